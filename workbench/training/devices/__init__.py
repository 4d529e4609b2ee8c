"""Where and in which precision a network trains: one device or several, and what fits in their memory.

The caller's process imports `precisions`, `placement`, `results`, `choice` and `launch`, so they import no PyTorch.
"""
