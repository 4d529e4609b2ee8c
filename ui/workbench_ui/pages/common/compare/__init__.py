"""Showing where two sets of answers differ: those of an engine and its network, or those of two networks."""
