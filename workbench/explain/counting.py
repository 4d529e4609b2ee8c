"""Counting the arithmetic and the values of each node of a network, for the roofline and the estimates.

A multiplication and its addition are two operations, so a Gemm from 576 to 10 values has 11,520. An elementwise layer
has one for each result. A node with a subgraph, an unknown shape or a foreign operator is of the kind "unknown".
"""

from dataclasses import replace
from math import prod

import onnx.defs
import onnx_ir as ir

from workbench.explain.workload import Kind, Work, Workload
from workbench.network.graph import operand, signature_of, source_layers, static_shape, subgraphs_of
from workbench.network.operation_counts import contraction_of
from workbench.network.passes.fold_constants import fold_constants
from workbench.network.passes.simplify import simplify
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


def count_work(network: ir.Model) -> Workload:
    """At the batch that the network fixes, or else at 1."""
    fixed = signature_of(network).fixed_batch
    model = simplify(network, check=False)
    fix_batch(model, fixed or 1)
    fold_constants(model)
    graph = model.graph
    numbers = {value: number for number, value in enumerate(v for v in graph.inputs if v.const_value is None)}
    inputs, nodes, stored = frozenset(numbers.values()), [], set[ir.Value]()
    batch_norms = {source_layers(node)[0] for node in network.graph if node.op_type == "BatchNormalization"}
    for node in graph:
        operands = list(dict.fromkeys(filter(None, node.inputs)))
        computed = [value for value in operands if value in numbers]
        if not computed and not subgraphs_of(node):
            continue  # It prepares a weight, as a DequantizeLinear does.
        weights = [value for value in operands if value not in numbers]
        stored.update(weights)
        writes = tuple(numbers.setdefault(value, len(numbers)) for value in node.outputs if value.name)
        work = _work(node, sum(map(_size, weights)), tuple(numbers[value] for value in computed), writes)
        nodes.append(replace(work, has_batch_norm=work.kind == "product" and not batch_norms.isdisjoint(work.layers)))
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
    if found := contraction_of(node):
        return Work(layers, "product", 2 * found.multiply_adds, weights, reads, writes, *found[1:])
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


def _size(value: ir.Value | None) -> int:
    shape = None if value is None else static_shape(value)
    return 0 if shape is None else prod(shape)
