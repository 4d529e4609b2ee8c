"""Schedules: how a loop maps to a CPU's vectors or to a GPU's threads. They are data, which `render` turns into text."""
