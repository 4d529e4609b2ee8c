"""Cutting a loop where its padding and its concatenations begin and end, so that the pieces test nothing."""

from dataclasses import dataclass, replace
from itertools import pairwise, product
from math import prod

import numpy as np

from workbench.compiler.ir.expressions import Expression, Load, Select, kind_of, number, reindexed, rewritten, walk
from workbench.compiler.ir.index import Bound, Index, Shape
from workbench.compiler.ir.program import Loop, Reduction

_MOST_PIECES = 40
# The middle of an image, its sides and its corners.
_MOST_REDUCING_PIECES = 9


@dataclass(frozen=True)
class Piece:
    """A box of a loop's elements, whose coordinates start at 0. `place` is where each is written."""

    shape: Shape
    place: Index
    element: Expression
    reduction: Reduction | None


def pieces_of(loop: Loop) -> list[Piece]:
    extents = loop.reduction.extents if loop.reduction else ()
    parts = (*walk(loop.element), *(walk(loop.reduction.term) if loop.reduction else ()))
    bounds = {bound for part in parts if isinstance(part, Load | Select) for bound in part.bounds}
    most = _MOST_REDUCING_PIECES if loop.reduction else _MOST_PIECES
    spans = [[(0, size)] for size in loop.shape]
    for axis in reversed(range(len(spans))):
        cuts = {0, loop.shape[axis]}.union(*(_cuts(bound, axis, loop.shape, extents) for bound in bounds))
        if (len(cuts) - 1) * prod(map(len, spans)) <= most:
            spans[axis] = list(pairwise(sorted(cuts)))
    return [_piece(loop, box) for box in product(*spans)]


def _cuts(bound: Bound, axis: int, shape: Shape, extents: Shape) -> list[int]:
    """The coordinates at which a bound that depends on no other axis starts or ceases to hold for all terms."""
    steps, inner = bound.index.steps[: len(shape)], bound.index.steps[len(shape) :]
    if not steps[axis] or np.count_nonzero(steps) > 1:
        return []
    low, high = Index(inner, bound.index.offset).extremes(extents[: len(inner)])
    values = np.arange(shape[axis]) * steps[axis]
    return [int(at) + 1 for at in np.flatnonzero(np.diff((values + low >= 0) & (values + high < bound.limit)))]


def _piece(loop: Loop, box: tuple[tuple[int, int], ...]) -> Piece:
    shape = tuple(end - start for start, end in box)

    def moved(index: Index) -> Index:
        return Index(
            index.steps, index.offset + sum(step * start for step, (start, _) in zip(index.steps, box, strict=False))
        )

    reduction = loop.reduction
    if reduction:
        reduction = replace(reduction, term=_settled(reindexed(reduction.term, moved), shape + reduction.extents))
    return Piece(shape, moved(Index.packed(loop.shape)), _settled(reindexed(loop.element, moved), shape), reduction)


def _settled(expression: Expression, shape: Shape) -> Expression:
    """Without the bounds that always hold, and the parts whose bounds never do."""

    def settle(part: Expression) -> Expression:
        if not isinstance(part, Load | Select) or not part.bounds:
            return part
        extremes = ((*bound.index.extremes(shape), bound.limit) for bound in part.bounds)
        if any(high < 0 or low >= limit for low, high, limit in extremes):
            return part.outside if isinstance(part, Select) else number(0, kind_of(part))
        open_ = tuple(dict.fromkeys(bound for bound in part.bounds if not bound.always_holds(shape)))
        return part.inside if isinstance(part, Select) and not open_ else replace(part, bounds=open_)

    return rewritten(expression, settle)
