"""Running a network that came quantized without saturating ONNX Runtime's fast kernels for AVX2.

The runtime's remedy rewrites int8 weights and their zero points as uint8. It fails on one that two layers share.
"""

import onnx_ir as ir

from workbench.network.graph import operand, rank_of
from workbench.network.passes.unshare_int8_weights import _is_int8_constant


def exact_int8_entries(model: ir.Model) -> list[str]:
    """The session's settings, for a model that has been through `separate_int8_weights`."""
    restoring = (node for node in model.graph.all_nodes() if node.op_type == "DequantizeLinear")
    if any(map(_defeats_the_remedy, restoring)):
        return ["session.disable_quant_qdq"]  # They compute in float.
    return ["session.x64quantprecision"]


def _defeats_the_remedy(restore: ir.Node) -> bool:
    lacks_zero_points = operand(restore, 2) is None and rank_of(restore.inputs[1]) != 0
    return lacks_zero_points or (_is_int8_constant(restore.inputs[0]) and len(restore.outputs[0].uses()) > 1)
