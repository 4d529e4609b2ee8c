"""Each operation of the IR in terms of loops, for a target that has no kernel for it."""
