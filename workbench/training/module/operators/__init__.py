"""ONNX's operators as PyTorch functions. A new one is a function, and a line in its module's `OPERATORS`."""
