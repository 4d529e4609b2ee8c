"""MATLAB's layers as ONNX nodes. `table` lists those that are read."""
