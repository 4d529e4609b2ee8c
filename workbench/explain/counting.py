"""Counting the arithmetic and the values of each node of a network."""

from collections.abc import Callable
from math import prod

import onnx.defs
import onnx_ir as ir

from workbench.explain.workload import Kind, Work, Workload
from workbench.network.graph import operand, signature_of, source_layers, static_shape, subgraphs_of
from workbench.network.passes.simplify import fold_constants, simplify
from workbench.network.shapes.inference import fix_batch

_OPS_BY_KIND: dict[Kind, str] = {
    "view": "Reshape Flatten Squeeze Unsqueeze Identity Dropout Shape Size",
    "move": "Transpose Concat Split Slice Gather GatherElements GatherND Pad Expand Tile Cast CastLike DepthToSpace "
    "SpaceToDepth QuantizeLinear DequantizeLinear",
    "rows": "Softmax LogSoftmax LayerNormalization RMSNormalization ReduceMean ReduceSum ReduceMax ReduceMin ReduceL1 "
    "ReduceL2 ReduceProd ReduceSumSquare ReduceLogSumExp LpNormalization ArgMax ArgMin",
    "window": "MaxPool AveragePool LpPool GlobalAveragePool GlobalMaxPool GlobalLpPool MaxUnpool Resize Upsample LRN "
    "InstanceNormalization GroupNormalization GridSample RoiAlign TopK CumSum DynamicQuantizeLinear",
}
_KINDS = {op: kind for kind, ops in _OPS_BY_KIND.items() for op in ops.split()}
# For each value: the largest or the mean, the difference, its function, the sum and the scaling.
_NORMALIZING_OPERATIONS = 5

# The multiplications, and then the depth, the width and the turns of a Work.
_Product = tuple[int, int, int, int]


def count_work(network: ir.Model) -> Workload:
    """At the batch that the network fixes, or else at 1."""
    fixed = signature_of(network).fixed_batch
    model = simplify(network, check=False)
    fix_batch(model, fixed or 1)
    fold_constants(model)
    graph = model.graph
    numbers = {value: number for number, value in enumerate(v for v in graph.inputs if v.const_value is None)}
    inputs, nodes, stored = frozenset(numbers.values()), [], set[ir.Value]()
    for node in graph:
        operands = list(dict.fromkeys(filter(None, node.inputs)))
        computed = [value for value in operands if value in numbers]
        if not computed and not subgraphs_of(node):
            continue  # It prepares a weight, as a DequantizeLinear does.
        weights = [value for value in operands if value not in numbers]
        stored.update(weights)
        writes = tuple(numbers.setdefault(value, len(numbers)) for value in node.outputs if value.name)
        nodes.append(_work(node, sum(map(_size, weights)), tuple(numbers[value] for value in computed), writes))
    return Workload(
        batch=fixed or 1,
        nodes=tuple(nodes),
        sizes=tuple(map(_size, numbers)),
        inputs=inputs,
        outputs=frozenset(numbers[value] for value in graph.outputs if value in numbers),
        weights=sum(map(_size, stored)),
        is_batch_fixed=fixed is not None,
    )


def _work(node: ir.Node, weights: int, reads: tuple[int, ...], writes: tuple[int, ...]) -> Work:
    layers, op = source_layers(node), node.op_type
    values = [value for value in (*node.inputs, *node.outputs) if value is not None and value.name]
    is_foreign = not (op in _KINDS or op in ("FusedConv", "FusedGemm") or (node.domain == "" and onnx.defs.has(op)))
    if is_foreign or subgraphs_of(node) or any(static_shape(value) is None for value in values):
        return Work(layers, "unknown", 0, weights, reads, writes)
    if op in _PRODUCTS:
        multiplications, depth, width, turns = _PRODUCTS[op](node)
        return Work(layers, "product", 2 * multiplications, weights, reads, writes, depth, width, turns)
    kind, result = _KINDS.get(op, "elementwise"), max(map(_size, node.outputs), default=0)
    if kind in ("view", "move"):
        # A look-up reads only the rows that it gives.
        return Work(layers, kind, 0, min(weights, result) if kind == "move" else 0, reads, writes)
    if op in ("MaxPool", "AveragePool", "LpPool"):
        operations = result * prod(node.attributes.get_ints("kernel_shape", [1]))
    elif kind != "elementwise":
        normalizes = op.endswith(("Normalization", "Softmax", "LRN"))
        operations = max(result, _size(operand(node, 0))) * (_NORMALIZING_OPERATIONS if normalizes else 1)
    else:
        operations = result
    return Work(layers, kind, operations, weights, reads, writes)


def _shape(value: ir.Value | None) -> tuple[int, ...]:
    return (static_shape(value) or ()) if value is not None else ()


def _size(value: ir.Value | None) -> int:
    shape = None if value is None else static_shape(value)
    return 0 if shape is None else prod(shape)


def _convolution(node: ir.Node) -> _Product:
    filters, *rest = _shape(operand(node, 3 if node.op_type == "QLinearConv" else 1))
    return _size(node.outputs[0]) * prod(rest), prod(rest), filters // node.attributes.get_int("group", 1), 1


def _transposed_convolution(node: ir.Node) -> _Product:
    channels, *rest = _shape(operand(node, 1))
    return _size(operand(node, 0)) * prod(rest), channels // node.attributes.get_int("group", 1), prod(rest), 1


def _matrix_product(node: ir.Node) -> _Product:
    depth = _shape(operand(node, 0))[0 if node.attributes.get_int("transA", 0) and "Gemm" in node.op_type else -1]
    return _size(node.outputs[0]) * depth, depth, (_shape(node.outputs[0]) or (1,))[-1], 1


def _recurrence(node: ir.Node) -> _Product:
    first, second, features = _shape(operand(node, 0))
    directions, gates, hidden = _shape(operand(node, 2))
    steps = second if node.attributes.get_int("layout", 0) else first
    return first * second * directions * gates * (features + hidden), features + hidden, gates, steps


def _einsum(node: ir.Node) -> _Product:
    """Each result sums over the labels that it lacks."""
    given, arrow, kept = node.attributes.get_string("equation", "").replace(" ", "").partition("->")
    sizes: dict[str, int] = {}
    for labels, value in zip(given.split(","), node.inputs, strict=False):
        before, _, after = labels.partition("...")
        sizes.update(zip(before, _shape(value), strict=False))
        sizes.update(zip(reversed(after), reversed(_shape(value)), strict=False))
    depth = prod(size for label, size in sizes.items() if (label not in kept if arrow else given.count(label) > 1))
    return _size(node.outputs[0]) * depth, depth, (_shape(node.outputs[0]) or (1,))[-1], 1


def _attention(node: ir.Node) -> _Product:
    """The scores, and their product with the values."""
    keys = _shape(operand(node, 1))[-2] + (_shape(operand(node, 4)) or (0, 0))[-2]
    return keys * (_size(operand(node, 0)) + _size(node.outputs[0])), keys, keys, 1


_COUNTERS: dict[Callable[[ir.Node], _Product], str] = {
    _convolution: "Conv FusedConv QLinearConv ConvInteger DeformConv",
    _transposed_convolution: "ConvTranspose",
    _matrix_product: "Gemm FusedGemm MatMul QLinearMatMul MatMulInteger",
    _recurrence: "LSTM GRU RNN",
    _einsum: "Einsum",
    _attention: "Attention",
}
_PRODUCTS = {op: counter for counter, ops in _COUNTERS.items() for op in ops.split()}
