"""Networks as ONNX graphs. Each room imports only those that are listed after it.

`importers/` reads files, `describe/` summarizes a network, and `batch_axis/` finds whether its inputs can be batched.
`passes/` rewrites a graph without changing its results, `reference/` evaluates one to check that, and `shapes/` infers
shapes. The modules at this level hold the records that describe a network, and the helpers for working on a graph.
"""
