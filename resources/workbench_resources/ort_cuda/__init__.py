"""What the `ort-cuda` target puts into a bundle."""
