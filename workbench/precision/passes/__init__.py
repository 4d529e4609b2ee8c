"""The rewrites that write a precision into an ONNX graph."""
