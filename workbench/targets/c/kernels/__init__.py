"""The `c` target's kernels. Each module says which operations its kernel accepts, packs their operands and calls it."""
