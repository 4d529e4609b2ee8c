"""Sorting by rank. No loop writes to a place that it computes, so each element counts those that come before it.

    [7, 9, 7] descending  ->  ranks [1, 0, 2]  ->  the position of each rank: [1, 0, 2]

That compares every pair of a row's elements.
"""

from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.expressions import INT64, Expression, call, converted
from workbench.compiler.ir.operations import Sort
from workbench.compiler.ir.tensor import Tensor, positions
from workbench.compiler.lower.operators.selection import check_pairs, gather_along


def by_rank(operation: Sort, scope: Scope) -> list[Tensor]:
    row, size = scope.builder.stored(operation.x), operation.x.shape[-1]
    check_pairs(row.count * size)

    def is_below(a: Expression, b: Expression) -> Expression:
        return call("where", call("equal", b, b), call("less", a, b), call("equal", a, a))

    def comes_before(own: Expression, other: Expression, own_place: Expression, place: Expression) -> Expression:
        low, high = (own, other) if operation.descending else (other, own)
        tie_break = call("where", is_below(high, low), 0, call("less", place, own_place))
        return converted(call("max", is_below(low, high), tie_break), INT64)

    def place_if_ranked(rank: Expression, wanted: Expression, place: Expression) -> Expression:
        return call("where", call("equal", rank, wanted), place, 0)

    pairs, wanted = (*row.shape, size), (*operation.output.shape, size)
    operands = row.with_axis(-1), row.with_axis(-2), positions(pairs, -2), positions(pairs, -1)
    ranks = scope.builder.reduced("add", scope.combined(comes_before, *operands, dtype=INT64), 1, INT64)
    places = scope.combined(
        place_if_ranked, ranks.with_axis(-2), positions(wanted, -2), positions(wanted, -1), dtype=INT64
    )
    indices = scope.builder.reduced("max", places, 1, INT64)
    return [gather_along(scope, row, row.rank - 1, indices), indices]
