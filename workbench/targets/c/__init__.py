"""The `c` target: a network as C99 with no dependencies."""
