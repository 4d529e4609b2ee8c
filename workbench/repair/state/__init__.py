"""Tying outputs to inputs: offering it, checking it, and preparing the graph for engines that keep state."""
