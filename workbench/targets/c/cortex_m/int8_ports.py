"""Giving a network int8 inputs and outputs, by taking away the quantization at its start and its end.

    x: float -> QuantizeLinear -> ... -> DequantizeLinear -> y: float        becomes        x: int8 -> ... -> y: int8

The kernels work on uint8, so 128 is added and taken off. A convolution does the former as it reads its input.
"""

from collections.abc import Collection
from typing import Any, Literal

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from workbench.compiler.ir.quantization import Quantization
from workbench.network.editor import GraphEditor
from workbench.network.graph import constant_of, name_of, operand, source_layers

Side = Literal["inputs", "outputs"]
# By the name of each tensor that is now int8, with the zero point as an int8.
Int8Ports = dict[Side, dict[str, Quantization]]


def make_ports_int8(model: ir.Model, except_for: Collection[str] = ()) -> Int8Ports:
    """An input stays a float if anything reads it unquantized, and an output if it is not dequantized."""
    graph, editor = model.graph, GraphEditor(model.graph)
    ports: Int8Ports = {"inputs": {}, "outputs": {}}
    for value in graph.inputs:
        found = {_parameters(node, "QuantizeLinear") for node in value.consumers()}
        if len(found) != 1 or value.is_graph_output() or value.name in except_for or not (parameters := found.pop()):
            continue
        ports["inputs"][name_of(value)] = parameters
        value.type = ir.TensorType(ir.DataType.INT8)
        for node in value.consumers():
            result = node.outputs[0]
            result.replace_all_uses_with(_as(editor, value, result.dtype, node), replace_graph_outputs=True)
    for number, value in enumerate(graph.outputs):
        last, name = value.producer(), name_of(value)
        if not (parameters := _parameters(last, "DequantizeLinear")) or name in except_for or name in ports["outputs"]:
            continue
        assert last is not None and last.inputs[0] is not None
        ports["outputs"][name] = parameters
        graph.outputs[number] = result = _as(editor, last.inputs[0], ir.DataType.INT8, last)
        value.name = editor.tensor_name(name)
        result.name = name
    RemoveUnusedNodesPass()(model)
    return ports


def _parameters(node: ir.Node | None, op: str) -> Quantization | None:
    if node is None or (node.domain, node.op_type) != ("", op):
        return None
    integers, floats = (node.outputs[0], node.inputs[0])[:: 1 if op == "QuantizeLinear" else -1]
    scale, zero = constant_of(operand(node, 1)), constant_of(operand(node, 2)) if operand(node, 2) else np.zeros(())
    if integers is None or floats is None or scale is None or zero is None or (scale.size, zero.size) != (1, 1):
        return None
    if floats.dtype != ir.DataType.FLOAT or integers.dtype not in (ir.DataType.INT8, ir.DataType.UINT8):
        return None
    return Quantization(scale.item(), int(zero.item()) - 128 * (integers.dtype == ir.DataType.UINT8))


def _as(editor: GraphEditor, value: ir.Value, dtype: ir.DataType | None, before: ir.Node) -> ir.Value:
    """A copy of some bytes that stands for the same numbers in `dtype`."""

    def add(op: str, inputs: list[ir.Value], result: ir.DataType | None, **attributes: Any) -> ir.Value:
        node = editor.node(op, f"{before.name}.{op.lower()}", inputs, sources=source_layers(before), **attributes)
        before.prepend(node)
        node.outputs[0].dtype, node.outputs[0].shape = result, value.shape  # type: ignore[assignment]
        return node.outputs[0]

    if value.dtype == dtype:
        return add("Identity", [value], dtype)
    change = editor.weight(f"{before.name}.offset", np.array(128 if dtype == ir.DataType.UINT8 else -128, np.int32))
    wide = add("Cast", [value], ir.DataType.INT32, to=ir.DataType.INT32)
    return add("Cast", [add("Add", [wide, change], ir.DataType.INT32)], dtype, to=dtype)
