"""x"""

from collections.abc import Iterator

import onnx_ir as ir

from workbench.network.graph import GraphEditor, constant_of, name_of
from workbench.network.operators import WEIGHT_OPERANDS


def separate_int8_weights(model: ir.Model) -> None:
    """Give each layer its own int8 weights and zero points."""
    editor = None
    for node, index, value in _shared_uses(model):
        editor, levels = editor or GraphEditor(model.graph), constant_of(value)
        assert levels is not None
        node.replace_input_with(index, editor.weight(name_of(value), levels))


def _shared_uses(model: ir.Model) -> Iterator[tuple[ir.Node, int, ir.Value]]:
    for node in model.graph.all_nodes():
        restores_weights = node.op_type == "DequantizeLinear" and _is_int8_constant(node.inputs[0])
        if restores_weights or node.op_type in WEIGHT_OPERANDS:
            for index, value in enumerate(node.inputs):
                if value is not None and len(value.uses()) > 1 and _is_int8_constant(value):
                    yield node, index, value


def _is_int8_constant(value: ir.Value | None) -> bool:
    return value is not None and value.const_value is not None and value.const_value.dtype == ir.DataType.INT8
