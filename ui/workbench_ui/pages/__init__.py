"""The pages of the rail. Each is listed in `registry.py`, and none imports another."""
