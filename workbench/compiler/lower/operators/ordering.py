"""Operators that depend on the order of the elements along an axis."""

from collections.abc import Callable
from functools import partial
from math import inf, prod

from workbench.compiler.ir.expressions import INT64, Expression, Number, call, converted, wrapped
from workbench.compiler.ir.operations import Sort
from workbench.compiler.ir.program import Reducer
from workbench.compiler.ir.tensor import Tensor, positions
from workbench.compiler.lower.layer import NUMBERS, Layer, Rule
from workbench.compiler.lower.operators.reductions import is_match, over
from workbench.network.shapes.extents import largest


def place_of(layer: Layer, reducer: Reducer, x: Tensor, axis: int) -> Tensor:
    last = layer.attribute("select_last_index")

    def candidate(value: Expression, extreme: Expression, place: Expression) -> Expression:
        return call("where", is_match(value, extreme), place, 0 if last else x.shape[axis] - 1)

    x = layer.builder.stored(x)
    candidates = layer.combined(candidate, x, over(layer, reducer, x, [axis]), positions(x.shape, axis), dtype=INT64)
    return over(layer, "max" if last else "min", candidates, [axis])


def _arg(reducer: Reducer) -> Rule:
    return lambda at: place_of(at, reducer, at.input(0, NUMBERS), at.attribute("axis", 0)).reshaped(at.shape)


def _hardmax(layer: Layer) -> Tensor:
    x, axis = layer.input(0), layer.attribute("axis", -1 if layer.opset >= 13 else 1)
    if layer.opset < 13:
        rows = prod(x.shape[: axis % x.rank])
        x, axis = layer.builder.reshaped(x, (rows, x.count // rows)), 1
    operands = place_of(layer, "max", x, axis), positions(x.shape, axis)
    marked = layer.combined(lambda best, place: converted(call("equal", best, place), layer.kind), *operands)
    return layer.builder.reshaped(marked, layer.shape)


def _top_k(layer: Layer) -> list[Tensor]:
    x = layer.input(0, NUMBERS)
    axis = layer.attribute("axis", -1) % x.rank
    row = x.moved(axis, -1)
    shape = (*row.shape[:-1], layer.shape[axis])
    outputs = tuple(layer.builder.allocate(layer.names, shape, dtype) for dtype in (x.dtype, INT64))
    results = layer.builder.emit(Sort(layer.names, outputs, row, bool(layer.attribute("largest", 1))))
    return [result.moved(-1, axis) for result in results]


def _log_add_exp(a: Expression, b: Expression) -> Expression:
    distance = call("where", call("equal", a, b), 0, call("abs", call("sub", a, b)))  # Both can be infinite.
    return call("add", call("max", a, b), call("log1p", call("exp", call("neg", distance))))


def _cumulative(combine: Callable[[Expression, Expression], Expression], neutral: float) -> Rule:
    """Doubles the reach of each partial result in turn, which takes a loop for each bit of the axis's size."""

    def rule(layer: Layer) -> Tensor:
        x = layer.builder.stored(layer.input(0, NUMBERS))
        (axis,) = (layer.integers("axis", 1) or [0]) if layer.has(1) else [layer.attribute("axis", 0)]
        direction = -1 if layer.attribute("reverse") else 1

        def moved(x: Tensor, distance: int) -> Tensor:
            before = [distance * direction * (other == axis % x.rank) for other in range(x.rank)]
            return x.padded(before, x.shape, Number(neutral))

        total = layer.builder.stored(layer.claimed(moved(x, 1))) if layer.attribute("exclusive") else x
        for bit in range((largest(x.shape[axis]) - 1).bit_length()):
            total = layer.combined(combine, total, moved(total, 2**bit), dtype=layer.kind)
            total = layer.builder.stored(total)
        return layer.combined(partial(wrapped, dtype=layer.dtype), total)

    return rule


RULES: dict[str, Rule] = {
    "ArgMax": _arg("max"),
    "ArgMin": _arg("min"),
    "CumProd": _cumulative(partial(call, "mul"), 1.0),
    "CumSum": _cumulative(partial(call, "add"), 0.0),
    "Hardmax": _hardmax,
    "LogCumSumExp": _cumulative(_log_add_exp, -inf),
    "TopK": _top_k,
}
