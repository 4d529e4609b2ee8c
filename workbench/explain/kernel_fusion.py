"""Predicting the kernels that a well-fused GPU engine would make of a network, and the memory that they need.

Each product and each reduction starts a kernel, which takes in the elementwise layers and the copies after it. So
Conv, Add, Relu, MaxPool are two kernels. This serves the estimates for GPUs that are not at hand, and builds nothing.
"""

from dataclasses import dataclass

from workbench.compiler.lifetimes import lifetimes, peak_size
from workbench.explain.workload import Work, Workload


@dataclass(frozen=True)
class FusedKernel:
    """At the workload's own batch. Tensors are counted in values."""

    layers: tuple[str, ...]
    products: tuple[Work, ...]
    other_operations: int
    weights: int
    reads: frozenset[int]
    writes: frozenset[int]
    # Whether an int8 engine runs it on int8 values. That holds for pooling, and for a product with weights.
    can_be_quantized: bool


def fused_kernels(workload: Workload, *, fuses_attention: bool) -> list[FusedKernel]:
    groups: list[list[int]] = []
    group_of: dict[int, int] = {}
    for index, node in enumerate(workload.nodes):
        last = max((group_of[workload.producers[t]] for t in node.reads if t in workload.producers), default=None)
        if last is None or not _joins(node, [workload.nodes[i] for i in groups[last]], fuses_attention):
            last = len(groups)
            groups.append([])
        groups[last].append(index)
        group_of[index] = last
    kernels = []
    for group in groups:
        nodes = [workload.nodes[index] for index in group]
        if all(node.kind == "view" for node in nodes):
            continue
        reads, writes = workload.crossing(group)
        kernels.append(
            FusedKernel(
                layers=tuple(dict.fromkeys(layer for node in nodes for layer in node.layers)),
                products=tuple(node for node in nodes if node.kind == "product"),
                other_operations=sum(node.operations for node in nodes if node.kind != "product"),
                weights=sum(node.weights for node in nodes),
                reads=frozenset(reads),
                writes=frozenset(writes),
                can_be_quantized=nodes[0].kind == "window" or any(map(_has_int8_kernel, nodes)),
            )
        )
    return kernels


def _has_int8_kernel(node: Work) -> bool:
    return node.kind == "product" and node.weights > 0 and node.time_steps == 1


def _joins(node: Work, before: list[Work], fuses_attention: bool) -> bool:
    products = [other for other in before if other.kind == "product"]
    has_scores = fuses_attention and len(products) == 1 and not products[0].weights
    if node.kind == "rows":
        return has_scores or not products
    if node.kind == "product":
        return has_scores and not node.weights and any(other.kind == "rows" for other in before)
    return node.kind in ("view", "move", "elementwise")


def most_live(workload: Workload, kernels: list[FusedKernel]) -> int:
    """The most values that the tensors between the kernels hold at one time, without the inputs and outputs."""
    internal = {tensor for kernel in kernels for tensor in kernel.writes} - workload.outputs
    return peak_size(
        lifetimes(internal & (kernel.reads | kernel.writes) for kernel in kernels), workload.sizes.__getitem__
    )
