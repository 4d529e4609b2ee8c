"""What a `c` engine is made of: kernels, templates, and the code that loads one into Python."""
