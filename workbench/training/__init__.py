"""Training the working network with PyTorch, which only workers import."""
