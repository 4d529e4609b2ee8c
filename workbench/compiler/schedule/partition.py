"""Loop partitioning: cutting a loop where its padding and its concatenations begin and end.

A padded or concatenated operand tests its bounds for every element, which is slow and rules out vectors. Most of those
tests have the same answer over a whole box of elements, so the loop is cut into such boxes:

    for i in 0..6: y[i] = x[i - 1] if 1 <= i < 5 else 0

becomes `y[0] = 0`, `for i in 1..5: y[i] = x[i - 1]` and `y[5] = 0`. Each partition is code of its own, so an axis
whose cuts would make too many keeps its tests.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise, product
from math import prod

import numpy as np

from workbench.compiler.ir.expressions import Expression, Load, Select, kind_of, number, reindexed, rewritten, walk
from workbench.compiler.ir.index import Bound, Index, Shape
from workbench.compiler.ir.program import Loop, Reduction
from workbench.network.shapes.extents import OpenSize, always_at_most, clamped, is_open, lowest

_MOST_PARTITIONS = 40
# The middle of an image, its sides and its corners.
_MOST_REDUCING_PARTITIONS = 9


@dataclass(frozen=True)
class Partition:
    """A box of a loop's elements, whose coordinates start at 0. `destination` is where each is written."""

    shape: Shape
    destination: Index
    element: Expression
    reduction: Reduction | None

    @property
    def expressions(self) -> list[Expression]:
        return [self.reduction.term, self.element] if self.reduction else [self.element]


def partition_loop(loop: Loop) -> list[Partition]:
    extents = loop.reduction.extents if loop.reduction else ()
    parts = (*walk(loop.element), *(walk(loop.reduction.term) if loop.reduction else ()))
    bounds = {bound for part in parts if isinstance(part, Load | Select) for bound in part.bounds}
    most = _MOST_REDUCING_PARTITIONS if loop.reduction else _MOST_PARTITIONS
    spans = [[(0, size)] for size in loop.shape]
    for axis in reversed(range(len(spans))):
        cuts = {0, loop.shape[axis]}.union(*(_cuts(bound, axis, loop.shape, extents) for bound in bounds))
        if (len(cuts) - 1) * prod(map(len, spans)) <= most:
            with suppress(OpenSize):  # Their order changes with the sizes.
                spans[axis] = list(pairwise(sorted(cuts)))
    return [_partition(loop, box) for box in product(*spans)]


def _cuts(bound: Bound, axis: int, shape: Shape, extents: Shape) -> list[int]:
    """The coordinates at which a bound that depends on no other axis starts or ceases to hold for all terms."""
    steps, inner = bound.index.strides[: len(shape)], bound.index.strides[len(shape) :]
    if not steps[axis] or sum(map(bool, steps)) > 1:
        return []
    low, high = Index(inner, bound.index.offset).extremes(extents[: len(inner)])
    if is_open(shape[axis], steps[axis], low, high, bound.limit):
        if lowest(steps[axis]) < 1:
            return []
        return [clamped(-(-gap // steps[axis]), 0, shape[axis]) for gap in (-low, bound.limit - high)]
    values = np.arange(shape[axis]) * steps[axis]
    return [int(at) + 1 for at in np.flatnonzero(np.diff((values + low >= 0) & (values + high < bound.limit)))]


def _partition(loop: Loop, box: tuple[tuple[int, int], ...]) -> Partition:
    shape = tuple(end - start for start, end in box)

    def moved(index: Index) -> Index:
        return Index(
            index.strides,
            index.offset + sum(stride * start for stride, (start, _) in zip(index.strides, box, strict=False)),
        )

    reduction = loop.reduction
    if reduction:
        reduction = replace(reduction, term=_simplified(reindexed(reduction.term, moved), shape + reduction.extents))
    element = _simplified(reindexed(loop.element, moved), shape)
    return Partition(shape, moved(Index.packed(loop.shape)), element, reduction)


def _simplified(expression: Expression, shape: Shape) -> Expression:
    """Without the bounds that always hold, and the parts whose bounds never do."""

    def simplify(part: Expression) -> Expression:
        if not isinstance(part, Load | Select) or not part.bounds:
            return part
        extremes = ((*bound.index.extremes(shape), bound.limit) for bound in part.bounds)
        if any(always_at_most(high, -1) or always_at_most(limit, low) for low, high, limit in extremes):
            return part.outside if isinstance(part, Select) else number(0, kind_of(part))
        open_ = tuple(dict.fromkeys(bound for bound in part.bounds if not bound.always_holds(shape)))
        return part.inside if isinstance(part, Select) and not open_ else replace(part, bounds=open_)

    return rewritten(expression, simplify)
