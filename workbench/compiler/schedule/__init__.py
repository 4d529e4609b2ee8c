"""Schedules: how a loop maps to a CPU's vectors or to a GPU's threads. They are data, and hold no source text."""
