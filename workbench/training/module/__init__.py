"""A network as a PyTorch module, and the way back to ONNX. `network.py` is the place to start."""
