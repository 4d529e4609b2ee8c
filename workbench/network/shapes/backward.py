"""Backward shape inference: what the layers after an unknown one require of its result.

Nothing can be inferred forwards through a layer whose meaning is unknown, but its readers still constrain it. If it
feeds Relu and then a Conv whose weights take 16 channels, axis 1 of its result must be 16. Repair uses this to suggest
a replacement's settings and to refuse those that cannot fit. The search stops at the first layer that changes sizes.
"""

import onnx_ir as ir

from workbench.network.graph import computed_operands, constant_of, operand, shape_of

_ELEMENTWISE = {"Relu", "LeakyRelu", "Elu", "Tanh", "Sigmoid", "Clip", "Softplus", "Identity", "Dropout", "Cast"}
_ELEMENTWISE |= {"Add", "Sub", "Mul", "Div", "BatchNormalization"}
_KEEPS_CHANNELS = {"MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool", "LRN"}
_MAX_DEPTH = 8


def required_sizes(value: ir.Value, rank: int) -> dict[int, int]:
    """By axis, the sizes that a tensor of this rank is declared with or must have for its readers."""
    sizes: dict[int, int] = {}
    # Each tensor comes with the axes on which it still has the sizes of `value`.
    waiting = {value: range(rank)}
    for _ in range(_MAX_DEPTH):
        following = {}
        for tensor, axes in waiting.items():
            for asked in (_known_sizes(tensor, rank), *(_asked_by(use.node, use.idx, rank) for use in tensor.uses())):
                sizes = {axis: size for axis, size in asked.items() if axis in axes} | sizes
            for node in (
                node for node in tensor.consumers() if not node.domain and computed_operands(node) == [tensor]
            ):
                if node.op_type in _ELEMENTWISE or node.op_type in _KEEPS_CHANNELS:
                    following[node.outputs[0]] = axes if node.op_type in _ELEMENTWISE else axes[:2]
        waiting = following
    return sizes


def _known_sizes(value: ir.Value | None, rank: int) -> dict[int, int]:
    shape = () if value is None else shape_of(value) or ()
    return {axis: size for axis, size in enumerate(shape) if isinstance(size, int) and len(shape) == rank}


def _asked_by(node: ir.Node, position: int, rank: int) -> dict[int, int]:
    weights = constant_of(operand(node, 1)) if position == 0 and not node.domain else None
    if weights is not None and weights.ndim:
        if node.op_type == "Conv":
            return {1: weights.shape[1] * (node.attributes.get_int("group") or 1)}
        if node.op_type in ("ConvTranspose", "BatchNormalization", "InstanceNormalization"):
            return {1: len(weights)}
        if node.op_type in ("Gemm", "MatMul") and weights.ndim == 2 and (rank == 2 or node.op_type == "MatMul"):
            return {rank - 1: weights.shape[node.attributes.get_int("transB") or 0]}
    others = [value for index, value in enumerate(node.inputs) if index != position]
    beside = {axis: size for value in others for axis, size in _known_sizes(value, rank).items()}
    if node.op_type == "Concat":
        joined = (node.attributes.get_int("axis") or 0) % rank
        return {axis: size for axis, size in beside.items() if axis != joined}
    # A constant beside it may well be meant to broadcast. Another activation seldom is.
    if node.op_type in ("Add", "Sum") and all(constant_of(value) is None for value in others):
        return {axis: size for axis, size in beside.items() if size > 1}
    return {}
