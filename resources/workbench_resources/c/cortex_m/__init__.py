"""What an engine for a Cortex-M is made of: its kernels, the emulated board, and the code that drives that board."""
