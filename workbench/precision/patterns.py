"""The patterns that several passes look for: a layer with its activation, its neighbours, and the output heads."""

from collections.abc import Callable, Collection, Iterable
from typing import Literal

import onnx_ir as ir

from workbench.network.graph import computed_operands, constant_of, operand, rank_of
from workbench.network.traversal import reachable
from workbench.precision.weights import Weights

WEIGHTED = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
# These pick or move values, so their result keeps their input's quantization parameters.
KEEPS_SCALE = {"MaxPool", "Flatten", "Reshape", "Transpose", "Squeeze", "Unsqueeze"}
_ACTIVATIONS = {
    "Relu",
    "LeakyRelu",
    "PRelu",
    "Clip",
    "HardSwish",
    "HardSigmoid",
    "Sigmoid",
    "Tanh",
    "Mul",
    "Div",
    "Add",
}

Axis = Literal[1, -1]


def with_activation(node: ir.Node) -> tuple[ir.Node, ...]:
    """The node, and the ReLU or ReLU6 after it. Quantizing to the range of their result does that one's work."""
    readers = node.outputs[0].consumers()
    if len(readers) != 1 or node.outputs[0].is_graph_output() or readers[0].domain or node.op_type in KEEPS_SCALE:
        return (node,)
    low = constant_of(operand(readers[0], 1))
    clips_at_zero = readers[0].op_type == "Clip" and low is not None and low == 0
    return (node, readers[0]) if readers[0].op_type == "Relu" or clips_at_zero else (node,)


def result_of(node: ir.Node) -> ir.Value:
    """The node's output, after the activation that is fused into it."""
    return with_activation(node)[-1].outputs[0]


def layer_axis(node: ir.Node) -> Axis:
    """Where the channels are in what a weighted layer reads and gives."""
    return 1 if node.op_type.startswith("Conv") and rank_of(node.outputs[0]) != 2 else -1


def layers_by_result(graph: ir.Graph) -> dict[ir.Value, Weights]:
    return {result_of(node): weights for node in graph if (weights := Weights.of(node))}


def layers_before(nodes: Collection[ir.Node]) -> list[Weights]:
    """The nearest weighted layers that feed these, through activations and gates."""

    def producers(node: ir.Node) -> list[ir.Node]:
        found = (value.producer() for value in computed_operands(node))
        return [each for each in found if each is not None and each.op_type in _ACTIVATIONS | WEIGHTED]

    return _nearest_layers(nodes, producers)


def layers_after(nodes: Collection[ir.Node]) -> list[Weights]:
    """The nearest weighted layers that read these, through activations and gates."""
    return _nearest_layers(nodes, lambda node: node.outputs[0].consumers())


def _nearest_layers(nodes: Collection[ir.Node], beside: Callable[[ir.Node], Iterable[ir.Node]]) -> list[Weights]:
    first = (other for node in nodes for other in beside(node))
    found = reachable(first, lambda node: beside(node) if is_on_one_branch(node) else ())
    return [weights for weights in map(Weights.of, found) if weights]


def is_on_one_branch(node: ir.Node) -> bool:
    """Whether it is an activation or a part of one. A residual sum is not, since it joins two branches."""
    is_sum = node.op_type == "Add" and len(computed_operands(node)) > 1
    return node.op_type in _ACTIVATIONS | {"Sub"} and not is_sum


def head_tensors(graph: ir.Graph) -> set[ir.Value]:
    """Those that become an output with no weighted layer on the way. A residual stream counts after its last reader."""
    heads = set(graph.outputs)
    for node in reversed(graph):
        if node.op_type not in (*WEIGHTED, "Shape") and not heads.isdisjoint(node.outputs):
            operands = computed_operands(node)
            is_stream = node.op_type == "Add" and len(operands) == 2
            heads.update(value for value in operands if not is_stream or not _is_read_by_a_layer(value))
    return heads


def _is_read_by_a_layer(value: ir.Value) -> bool:
    return any(node.op_type in WEIGHTED for node in value.consumers())
