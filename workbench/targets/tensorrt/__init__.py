"""TensorRT and TensorRT-RTX: one back end over both modules."""
