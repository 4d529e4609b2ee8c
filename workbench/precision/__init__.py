"""Running a network in a lower precision. Each line here imports only those after it.

- `calibration/`, `sensitivity.py` and `emulation.py` run the network on data.
- `pipeline.py` holds the ordered list of passes.
- `passes/` rewrite the graph, and `analysis/` decides where.
- The other modules are what those share: quantization, retyping, patterns, weights, records and number formats.
"""
