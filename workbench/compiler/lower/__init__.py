"""From ONNX operators to the IR."""
