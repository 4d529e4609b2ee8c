"""Refusing a network whose tensors or loops are past their limits."""

import math

import onnx_ir as ir

from workbench.base import limits
from workbench.network.graph import constant_of, operand, shape_of, subgraphs_of


def check_size_limits(graph: ir.Graph, iterations: float = 1) -> None:
    """An open size counts as 1. `iterations` is how often the loops around the graph run."""
    for value in (*graph.inputs, *(value for node in graph for value in node.outputs)):
        if shape := shape_of(value):
            limits.AXES.check(len(shape), f"The tensor '{value.name}' has")
            values = math.prod(size for size in shape if isinstance(size, int) and size > 0)
            limits.TENSOR.check(values, f"The tensor '{value.name}' has")
    for node in graph:
        for body in subgraphs_of(node):
            inner = iterations * _iterations(node, body)
            if inner == math.inf:
                raise limits.LOOP_TURNS.passed(f"The loop '{node.name}' has no count and never ends, so it takes")
            limits.LOOP_TURNS.check(inner, f"The loop '{node.name}' takes")
            check_size_limits(body, inner)


def _iterations(node: ir.Node, body: ir.Graph) -> float:
    """1 unless it is certain. Exporters give a while loop the largest count there is, and a condition that ends it."""
    if node.op_identifier()[:2] != ("", "Loop") or len(body.inputs) < 2 or not body.outputs:
        return 1
    count, starts, goes_on = operand(node, 0), operand(node, 1), body.outputs[0]
    while (producer := goes_on.producer()) and producer.op_type == "Identity" and (source := operand(producer, 0)):
        goes_on = source
    if not ((starts is None or _number(starts)) and (goes_on is body.inputs[1] or _number(goes_on))):
        return 1
    return math.inf if count is None else max(_number(count), 1)


def _number(value: ir.Value) -> int:
    """0 for what is not one constant whole number."""
    array = constant_of(value)
    return int(array.item()) if array is not None and array.size == 1 and array.dtype.kind in "biu" else 0
