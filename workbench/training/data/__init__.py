"""Training data: what each sample should give, the held-out split, and seeded batches. Only `loader` needs PyTorch."""
