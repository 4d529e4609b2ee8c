"""Counting a network's arithmetic."""

from math import prod

import onnx_ir as ir

from workbench.network.graph import operand

_WORK_PER_LAYER, _WORK_PER_VALUE = 1e5, 1e3


def multiply_adds(node: ir.Node) -> int:
    """Those of a convolution or a matrix product, with open dimensions counted as 1. Other layers count 0."""
    if node.op_type not in ("Conv", "ConvTranspose", "Gemm", "MatMul") or not node.outputs:
        return 0
    first, second, result = (
        sizes_or_ones(operand(node, 0)),
        sizes_or_ones(operand(node, 1)),
        sizes_or_ones(node.outputs[0]),
    )
    if not (first and second and result):
        return 0
    if node.op_type in ("Conv", "ConvTranspose"):
        return prod(result if node.op_type == "Conv" else first) * prod(second[1:])
    return prod(result) * first[0 if node.attributes.get_int("transA", 0) else -1]


def sizes_or_ones(value: ir.Value | None) -> list[int]:
    shape = value.shape if value is not None and value.shape is not None else ()
    return [size if isinstance(size, int) else 1 for size in shape]


def work_of(model: ir.Model) -> float:
    """Roughly what one run costs, in multiply-adds, with an open size counted as 1."""
    values = sum(prod(size for size in value.shape or () if isinstance(size, int)) for value in model.graph.inputs)
    return sum(multiply_adds(node) + _WORK_PER_LAYER for node in model.graph) + _WORK_PER_VALUE * values
