"""The session settings under which ONNX Runtime gives exact sums for a network that came quantized.

Its fast int8 kernels for AVX2 saturate. One setting rewrites int8 weights as uint8, which avoids that, but it fails on
some DequantizeLinear layers. A network with one of those is computed in float instead.
"""

import onnx_ir as ir

from workbench.network.graph import operand, rank_of
from workbench.network.passes.unshare_int8_weights import is_int8_constant


def exact_int8_entries(model: ir.Model) -> list[str]:
    """The session's settings, for a model that has been through `unshare_int8_weights`."""
    dequantizing = (node for node in model.graph.all_nodes() if node.op_type == "DequantizeLinear")
    if any(map(_cannot_become_unsigned, dequantizing)):
        return ["session.disable_quant_qdq"]  # They compute in float.
    return ["session.x64quantprecision"]


def _cannot_become_unsigned(node: ir.Node) -> bool:
    lacks_zero_points = operand(node, 2) is None and rank_of(node.inputs[1]) != 0
    return lacks_zero_points or (is_int8_constant(node.inputs[0]) and len(node.outputs[0].uses()) > 1)
