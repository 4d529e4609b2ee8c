"""Reading a network from each kind of file into ONNX."""
