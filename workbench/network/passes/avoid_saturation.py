"""Running a network that came quantized without saturating ONNX Runtime's fast kernels for AVX2.

The runtime's remedy rewrites int8 weights and their zero points as uint8. It fails on one that two layers share.
"""

from collections.abc import Iterator

import onnx_ir as ir

from workbench.network.graph import GraphEditor, constant_of, name_of, operand, rank_of
from workbench.network.passes.unsigned_weights import WEIGHT_OPERANDS


def exact_int8_entries(model: ir.Model) -> list[str]:
    """The session's settings, for a model that has been through `separate_int8_weights`."""
    restoring = (node for node in model.graph.all_nodes() if node.op_type == "DequantizeLinear")
    if any(map(_defeats_the_remedy, restoring)):
        return ["session.disable_quant_qdq"]  # They compute in float.
    return ["session.x64quantprecision"]


def separate_int8_weights(model: ir.Model) -> None:
    """Give each layer its own int8 weights and zero points."""
    editor = None
    for node, index, value in _shared_uses(model):
        editor, levels = editor or GraphEditor(model.graph), constant_of(value)
        assert levels is not None
        node.replace_input_with(index, editor.weight(name_of(value), levels))


def _defeats_the_remedy(restore: ir.Node) -> bool:
    lacks_zero_points = operand(restore, 2) is None and rank_of(restore.inputs[1]) != 0
    return lacks_zero_points or (_is_int8_constant(restore.inputs[0]) and len(restore.outputs[0].uses()) > 1)


def _shared_uses(model: ir.Model) -> Iterator[tuple[ir.Node, int, ir.Value]]:
    for node in model.graph.all_nodes():
        restores_weights = node.op_type == "DequantizeLinear" and _is_int8_constant(node.inputs[0])
        if restores_weights or node.op_type in WEIGHT_OPERANDS:
            for index, value in enumerate(node.inputs):
                if value is not None and len(value.uses()) > 1 and _is_int8_constant(value):
                    yield node, index, value


def _is_int8_constant(value: ir.Value | None) -> bool:
    return value is not None and value.const_value is not None and value.const_value.dtype == ir.DataType.INT8
