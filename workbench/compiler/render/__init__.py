"""From the IR to source code."""
