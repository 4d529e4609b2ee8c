"""Structured pruning: removing whole channels, so that every target runs the network faster.

`prune.py` lists the steps, and `student.py` hands their result to the training loop to recover.
"""
