"""The `c` target on microcontrollers: its own kernels, integer loops, arena, toolchain and emulated board."""
