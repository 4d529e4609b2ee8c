"""What the TensorRT targets put into a bundle. It needs only TensorRT, CUDA's bindings, NumPy and Python 3.10."""
