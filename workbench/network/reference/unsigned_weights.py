"""Storing int8 weights as uint8, so that ONNX Runtime's integer kernels give exact sums.

On a CPU without VNNI, its kernels for uint8 times int8 add pairs of products in 16 bits, and saturate. Those for
uint8 times uint8 do not. Adding 128 to a weight and to its zero point leaves their difference as it was.
"""

import numpy as np
import onnx_ir as ir

from workbench.network.editor import GraphEditor
from workbench.network.graph import constant_of, name_of, operand
from workbench.network.operators import WEIGHT_OPERANDS

# Where the zero point is optional, the position of the scale whose shape it must have.
_SCALES = {"DynamicQuantizeMatMul": 2, "MatMulIntegerToFloat": 3, "QAttention": 4}


def store_weights_unsigned(model: ir.Model) -> None:
    """Layers whose activations are int8 do not saturate, and stay as they are."""
    editor = GraphEditor(model.graph)
    for node in [node for node in model.graph.all_nodes() if node.op_type in WEIGHT_OPERANDS]:
        if _is_int8(operand(node, 0)):
            continue
        for weight_at, zero_at in WEIGHT_OPERANDS[node.op_type]:
            if (weight := operand(node, weight_at)) is None or not _is_int8(weight):
                continue
            node.resize_inputs(max(len(node.inputs), zero_at + 1))
            zero = node.inputs[zero_at] or editor.weight(f"{node.name}.zero_point", np.zeros(_zero_shape(node), "i1"))
            node.replace_input_with(weight_at, _shifted(editor, weight, node))
            node.replace_input_with(zero_at, _shifted(editor, zero, node))


def _is_int8(value: ir.Value | None) -> bool:
    return value is not None and value.dtype == ir.DataType.INT8


def _zero_shape(node: ir.Node) -> tuple[int, ...]:
    scales = constant_of(operand(node, _SCALES[node.op_type])) if node.op_type in _SCALES else None
    return () if scales is None else scales.shape


def _shifted(editor: GraphEditor, value: ir.Value, reader: ir.Node) -> ir.Value:
    name = f"{name_of(value)}.unsigned"
    if (array := constant_of(value)) is not None:
        return editor.weight(name, (array.astype(np.int16) + 128).astype(np.uint8))
    wide = editor.node("Cast", name, [value], to=int(ir.DataType.INT32))
    added = editor.node("Add", name, [wide.outputs[0], editor.weight(name, np.array(128, np.int32))])
    narrow = editor.node("Cast", name, added.outputs, to=int(ir.DataType.UINT8))
    reader.prepend([wide, added, narrow])
    return narrow.outputs[0]
