"""The rewrites that put a precision into a graph, one to a file. `pipeline.py` runs them in order."""
