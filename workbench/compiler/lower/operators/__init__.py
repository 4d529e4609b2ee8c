"""The rules that lower ONNX operators to expressions and loops."""
