"""Evaluating a network as it is written, to check everything else against."""
