"""Lowering a layer that finds a count, or that reads a counted tensor or its size."""

from collections.abc import Callable
from math import prod

import numpy as np
import onnx_ir as ir

from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.expressions import INT64, Expression, call
from workbench.compiler.ir.tensor import Tensor, positions
from workbench.compiler.lower.counts import axes, layout, lookups, sizes, sources
from workbench.compiler.lower.counts.site import CountRule, Site
from workbench.compiler.lower.layer import Count, Layer, Size
from workbench.compiler.lower.operators.selection import gather
from workbench.compiler.lower.ranges import follows_sizes
from workbench.network.graph import outer_operands

RULES: dict[str, CountRule] = {**axes.RULES, **layout.RULES, **lookups.RULES, **sizes.RULES, **sources.RULES}
# These have no other rule.
OWN_OPERATORS = (*sources.RULES, "Range", "Shape", "Size")
# For those that can be given a size, the operand that holds it.
_SIZED = {"ConstantOfShape": 0, "Expand": 1, "Reshape": 1, "Slice": 2, "TopK": 1}


def concerns(layer: Layer) -> bool:
    known = layer.lowering
    reads = (known.counts or known.sizes) and any(
        x in known.counts or x in known.sizes for x in outer_operands(layer.node)
    )
    if layer.node.op_type == "Range" and follows_sizes(layer.node):
        return False
    return bool(reads) or layer.node.op_type in OWN_OPERATORS


def lower_counted(layer: Layer, lower: Callable[[Layer], list[Tensor]]) -> list[Tensor]:
    """`lower` applies the operator's usual rule."""
    site, node, known = Site(layer, lower), layer.node, layer.lowering
    is_sized = node.op_type in _SIZED and any(isinstance(x, Size) for x in site.sizes(_SIZED[node.op_type]) or ())
    if is_sized or node.op_type in OWN_OPERATORS or any(value in known.counts for value in outer_operands(node)):
        if node.op_type not in RULES:
            raise site.refusal()
        if count := RULES[node.op_type](site):
            known.counts |= dict.fromkeys(node.outputs, count)
            return site.results
    elements = sizes.follow_sizes(site) if site.results else None
    if elements is not None and any(isinstance(each, Size) for each in elements):
        known.sizes[node.outputs[0]] = elements
    elif elements is not None:
        node.outputs[0].const_value = ir.tensor(
            np.array(elements, site.results[0].dtype).reshape(site.results[0].shape)
        )
    return site.results


def packed_output(scope: Scope, x: Tensor, count: Count) -> tuple[Tensor, Tensor]:
    """The elements in use, in row-major order and followed by zeros, and their number."""
    room, inner = x.shape[count.axis], prod(x.shape[count.axis + 1 :])
    elements = scope.combined(lambda size: call("mul", size, x.count // room), count.size, dtype=INT64)
    elements, places = scope.builder.stored(elements), positions(x.shape)

    def source(place: Expression, size: Expression) -> Expression:
        padding = call("mul", call("div", place, call("mul", size, inner)), call("mul", call("sub", room, size), inner))
        return call("min", call("add", place, padding), x.count - 1)

    if x.count > room * inner:
        flat = scope.builder.reshaped(x, (x.count,))
        x = gather(scope, flat, x.shape, [scope.combined(source, places, count.size, dtype=INT64)])
    return scope.combined(lambda at, end, x: call("where", call("less", at, end), x, 0), places, elements, x), elements
