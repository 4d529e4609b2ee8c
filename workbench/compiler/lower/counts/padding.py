"""Pad of a counted tensor. A constant amount adds to the count, and a computed one can fill it up to a fixed size.

Detectors are exported with the latter, as in `F.pad(boxes, (0, 0, 0, 300 - len(boxes)))`. Each exporter spells that
arithmetic in its own way, so it is evaluated for a count of 0 and of 1. The engine checks it again in each run.
"""

import numpy as np
import onnx_ir as ir
from onnx.reference import ReferenceEvaluator

from workbench.compiler.ir.expressions import BOOL, Expression, call
from workbench.compiler.ir.tensor import constant_tensor, filled
from workbench.compiler.lower.counts.site import Site
from workbench.compiler.lower.index_checks import fail_if
from workbench.compiler.lower.layer import Count, Size
from workbench.network.graph import constant_of, name_of, operand, static_shape
from workbench.network.tensors import Array

_MOST_LAYERS_BACK = 24


def pad(site: Site) -> Count | None:
    layer, count, x = site.layer, site.first(), site.input(0)
    pads, amounts = _amounts(site, 0), _amounts(site, 1)
    axes = [axis % x.rank for axis in layer.integers("axes", 3) or range(x.rank)]
    before, after = np.zeros((2, x.rank), int)
    before[axes], after[axes] = pads.reshape(2, -1)
    is_constant = np.array_equal(pads, amounts) and (not layer.has(1) or layer.constant(1) is not None)
    if is_constant and not before[count.axis] and not after[count.axis]:
        return count
    fill = layer.constant(2) if layer.has(2) else np.array(layer.attribute("value", 0))
    is_plain = layer.attribute("mode", "constant") == "constant" and min(before[count.axis], after[count.axis]) >= 0
    if not is_plain or fill is None or count.axis not in axes:
        raise site.refusal("pads a tensor")
    site.mask(0, fill.item())
    if is_constant:
        added = int(before[count.axis] + after[count.axis])
        return Count(count.axis, site.scalar(lambda size: call("add", size, added), count.size))

    def differs(amount: Expression, first: Expression, step: Expression, size: Expression) -> Expression:
        return call("sub", 1, call("equal", amount, call("add", first, call("mul", step, size))))

    shape = before + after + np.where(np.arange(x.rank) == count.axis, 0, x.shape)
    is_at_its_end = np.arange(len(pads)) == len(axes) + axes.index(count.axis)
    if not np.array_equal(pads - amounts, is_at_its_end) or shape.min() < 1:
        raise site.refusal("pads a tensor")
    expected = constant_tensor("pads", pads), constant_tensor("pads", amounts - pads), count.size
    fault = f"The layer '{layer.names[0]}' does not pad its input to {shape[count.axis]:,} rows."
    fail_if(layer, layer.combined(differs, site.input(1), *expected, dtype=BOOL), fault)
    sizes = tuple(shape.tolist())
    padding = filled((), x.dtype, fill.item()).broadcast(sizes).element
    site.results = [layer.claimed(site.input(0).padded(before.tolist(), sizes, padding))]
    return None


def _amounts(site: Site, count: int) -> Array:
    """The layer's pads, if every count were this one."""
    layer = site.layer

    def evaluated(value: ir.Value, depth: int) -> Array:
        if (known := constant_of(value)) is not None:
            return known
        if (sizes := layer.lowering.sizes.get(value)) is not None:
            numbers = [count if isinstance(each, Size) else each for each in sizes]
            return np.array(numbers, layer.tensors[value].dtype).reshape(static_shape(value) or ())
        if (node := value.producer()) is None or value in layer.lowering.counts or depth > _MOST_LAYERS_BACK:
            raise site.refusal("pads a tensor")
        if value not in found:
            operands = {name_of(each): evaluated(each, depth + 1) for each in node.inputs if each is not None}
            evaluator = ReferenceEvaluator(ir.serde.serialize_node(node), opsets={"": layer.opset})
            (result,) = evaluator.run([name_of(value)], operands)
            found[value] = np.asarray(result)
        return found[value]

    found: dict[ir.Value, Array] = {}
    given = operand(layer.node, 1)
    return np.array(layer.attribute("pads") or layer.attribute("paddings")) if given is None else evaluated(given, 0)
