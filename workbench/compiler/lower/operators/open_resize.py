"""Resize along an axis with a range. No table can hold where each output lies in the input, so a loop finds that."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

from workbench.compiler.ir.builder import Unsupported
from workbench.compiler.ir.expressions import FLOAT32, INT64, Expression, call, converted, number
from workbench.compiler.ir.tensor import Tensor, positions
from workbench.compiler.lower.layer import Layer
from workbench.compiler.lower.operators.selection import gather_along


@dataclass(frozen=True)
class OpenAxis:
    size: int
    resized: int
    # None where the layer is given sizes.
    scale: float | None

    def source(self, mode: str, place: Expression) -> Expression:
        """Where an output lies in the input, in float32 as in the runtimes, so that ties fall the same way."""
        at, size, resized = converted(place, FLOAT32), number(self.size, FLOAT32), number(self.resized, FLOAT32)
        scale = call("div", resized, size) if self.scale is None else number(self.scale, FLOAT32)
        if mode == "asymmetric":
            return call("div", at, scale)
        centre = call("div", call("add", at, 0.5), scale)
        if mode in ("half_pixel", "tf_half_pixel_for_nn"):
            return call("sub", centre, 0.5) if mode == "half_pixel" else centre
        if mode == "pytorch_half_pixel":
            spread = call("sub", centre, 0.5)
        elif mode == "align_corners":
            spread = call("div", call("mul", at, call("sub", size, 1)), call("sub", resized, 1))
        else:
            raise Unsupported(f"It resizes an axis with a range in the mode {mode}, which needs a fixed size.")
        return call("where", call("less", 1, resized), spread, 0)

    def coordinate(self, place: Expression) -> Expression:
        return call("min", call("max", converted(place, INT64), 0), self.size - 1)


def resized_along(layer: Layer, x: Tensor, at: int, axis: OpenAxis, mode: str, rounding: str) -> Tensor:
    """`rounding` is the layer's way to choose the nearest element."""
    x, shape = layer.builder.stored(x), (*x.shape[:at], axis.resized, *x.shape[at + 1 :])
    places = positions((axis.resized, *(1,) * (x.rank - 1 - at)), 0)
    sources = layer.builder.stored(layer.combined(partial(axis.source, mode), places, dtype=FLOAT32))

    def picked(choose: Callable[[Expression], Expression]) -> Tensor:
        chosen = layer.builder.stored(layer.combined(lambda s: axis.coordinate(choose(s)), sources, dtype=INT64))
        return gather_along(layer, x, at, chosen.broadcast(shape))

    if layer.attribute("mode", "nearest") == "nearest":
        shift = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(rounding, 0)
        function = "ceil" if rounding in ("ceil", "round_prefer_floor") else "floor"
        return layer.builder.stored(picked(lambda s: call(function, call("add", s, shift))), x.natural_order())
    if layer.attribute("antialias") or layer.attribute("exclude_outside"):
        raise Unsupported("It resizes an axis with a range with antialias or exclude_outside, which need a fixed size.")
    terms = []
    for tap in range(-1, 3) if layer.attribute("mode") == "cubic" else range(2):
        weights = layer.builder.stored(layer.combined(partial(_weight, layer, tap), sources, dtype=layer.kind))
        terms.append(layer.combined(partial(call, "mul"), picked(partial(_neighbour, tap)), weights))
    total = layer.combined(lambda *each: reduce(partial(call, "add"), each), *terms)
    return layer.builder.stored(total, x.natural_order())


def _neighbour(tap: int, source: Expression) -> Expression:
    return call("add", call("floor", source), tap)


def _weight(layer: Layer, tap: int, source: Expression) -> Expression:
    distance = converted(call("abs", call("sub", _neighbour(tap, source), source)), layer.kind)
    if layer.attribute("mode") != "cubic":
        return call("sub", 1, distance)
    a = layer.attribute("cubic_coeff_a", -0.75)
    first, *others = (a + 2, -a - 3, 0, 1) if tap in (0, 1) else (a, -5 * a, 8 * a, -4 * a)
    total: Expression = number(first, layer.kind)
    for factor in others:
        total = call("add", call("mul", total, distance), factor)
    return total
