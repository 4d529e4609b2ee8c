"""Giving each layer its own copy of the int8 weights and zero points that several layers share.

ONNX Runtime avoids saturation on AVX2 by rewriting each layer's weights as uint8, which fails on a shared one.
"""

import numpy as np
import onnx_ir as ir

from workbench.network.editor import GraphEditor
from workbench.network.graph import constant_of, name_of
from workbench.network.operators import WEIGHT_OPERANDS


def unshare_int8_weights(model: ir.Model) -> None:
    editor = GraphEditor(model.graph)
    for node in model.graph.all_nodes():
        dequantizes_weights = node.op_type == "DequantizeLinear" and is_int8_constant(node.inputs[0])
        for index, value in enumerate(node.inputs) if dequantizes_weights or node.op_type in WEIGHT_OPERANDS else ():
            if value is not None and len(value.uses()) > 1 and is_int8_constant(value):
                node.replace_input_with(index, editor.weight(name_of(value), np.asarray(constant_of(value))))


def is_int8_constant(value: ir.Value | None) -> bool:
    return value is not None and value.const_value is not None and value.const_value.dtype == ir.DataType.INT8
