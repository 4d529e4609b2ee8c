"""Suppression as a fixed number of steps. Each takes the best box that is left, and drops those that it covers."""

from collections.abc import Sequence

from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.expressions import FLOAT32, INT64, Expression, call
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.suppress import Suppress
from workbench.compiler.ir.tensor import Tensor, positions
from workbench.compiler.lower.operators.reductions import over
from workbench.compiler.lower.operators.selection import gather, gather_along, joined


def by_steps(operation: Suppress, scope: Scope) -> list[Tensor]:
    corners, scores, classes = map(scope.builder.stored, (operation.corners, operation.scores, operation.classes))
    (samples, boxes), every = scores.shape, positions(scores.shape, 1)
    sides = [corners.sliced(2, range(side, side + 1)).reshaped(scores.shape) for side in range(4)]

    def place_if_best(score: Expression, best: Expression, place: Expression) -> Expression:
        return call("where", call("equal", score, best), place, boxes - 1)

    def place_if_any(best: Expression, place: Expression) -> Expression:
        return call("where", call("less", 0, best), place, -1)

    kept = []
    for _ in range(operation.output.shape[1]):
        best = over(scope, "max", scores, [1])
        place = over(scope, "min", scope.combined(place_if_best, scores, best, every, dtype=INT64), [1])
        kept.append(scope.combined(place_if_any, best, place, dtype=INT64))
        coordinates = Index.axis(2, 0), place, Index.axis(2, 1)
        box = scope.builder.stored(gather(scope, corners, (samples, 4), coordinates))
        other = (box.sliced(1, range(side, side + 1)) for side in range(4))
        pairs = classes, gather_along(scope, classes, 1, place), every, place, *sides, *other
        scores = scope.builder.stored(scope.combined(_score_left, scores, operation.overlap, *pairs, dtype=FLOAT32))
    return [joined(scope, kept, 1)]


def _score_left(
    score: Expression,
    overlap: Expression,
    kind: Expression,
    best_kind: Expression,
    place: Expression,
    best_place: Expression,
    *corners: Expression,
) -> Expression:
    def area(box: Sequence[Expression]) -> Expression:
        return call("mul", *(call("max", call("sub", box[axis + 2], box[axis]), 0) for axis in range(2)))

    own, best = (
        [call(end, box[axis], box[axis + 2]) for end in ("min", "max") for axis in range(2)]
        for box in (corners[:4], corners[4:])
    )
    shared = area([call("max" if side < 2 else "min", own[side], best[side]) for side in range(4)])
    share = call("div", shared, call("sub", call("add", area(own), area(best)), shared))
    is_covered = call("mul", call("less", overlap, share), call("equal", kind, best_kind))
    return call("where", call("max", is_covered, call("equal", place, best_place)), 0, score)
