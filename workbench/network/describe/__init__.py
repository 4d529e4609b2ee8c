"""Describing a network for the window and the commands: its layers, its weights and its drawing."""
