"""Comparing two networks on the same samples, though their classes, class order or preprocessing differ."""
