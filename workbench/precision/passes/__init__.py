"""The rewrites that put a precision into a graph, one to a file. `mixed_precision.py` runs them in order."""
