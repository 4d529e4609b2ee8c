"""Measuring the ranges of tensors, and the files that hold them."""
