"""Predicting an engine's memory from its graph, for a runtime that does not report its own memory plan."""

import math

import onnx_ir as ir

from workbench.compiler.lifetimes import lifetimes, peak_size
from workbench.network.graph import computed_operands, static_shape
from workbench.targets.backend import MemoryPlan

_LISTED_BYTES = {ir.AttributeType.FLOATS: 4, ir.AttributeType.INTS: 8}


def plan_from_graph(model: ir.Model) -> MemoryPlan:
    """The weights, and the most bytes of tensors that are alive at once. `model` is fixed at its batch size.

    A tensor whose size follows the data counts as nothing.
    """
    graph = model.graph
    # A node with no computed operand only prepares weights, which the runtime does once or not at all.
    internal = {value for node in graph if computed_operands(node) for value in node.outputs} - set(graph.outputs)
    spans = lifetimes(internal.intersection((*node.inputs, *node.outputs)) for node in graph)
    ports = sum(_bytes(value) for value in (*graph.inputs, *graph.outputs) if not value.is_initializer())
    return MemoryPlan(_weight_bytes(model), ports + peak_size(spans, _bytes), is_planned=False)


def _weight_bytes(model: ir.Model) -> int:
    """Branches and loops can have weights of their own, and trees and other classical models keep theirs as lists."""
    stored = (value.const_value for graph in model.graphs() for value in graph.initializers.values())
    lists = (each for node in model.graph if node.domain == "ai.onnx.ml" for each in node.attributes.values())
    listed = sum(len(each.value) * _LISTED_BYTES[each.type] for each in lists if each.type in _LISTED_BYTES)
    return listed + sum(tensor.nbytes for tensor in stored if tensor is not None)


def _bytes(value: ir.Value) -> int:
    shape = static_shape(value)
    return 0 if shape is None or value.dtype is None else math.ceil(math.prod(shape) * value.dtype.itemsize)
