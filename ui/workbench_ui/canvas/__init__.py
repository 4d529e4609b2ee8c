"""The canvas, on which a network's graph is drawn and its layers are selected."""
