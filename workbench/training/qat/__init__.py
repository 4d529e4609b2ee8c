"""Quantization-aware training: changing a float network's weights so that it loses less in int8."""
