"""Edits to a network, the catalogue of replacements for its layers, and the evidence that an edit kept the results."""
