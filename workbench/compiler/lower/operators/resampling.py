"""Resize, which weighs a few neighbours along one axis after the other, and GridSample."""

import math
from dataclasses import dataclass
from functools import partial, reduce
from itertools import product

import numpy as np

from workbench.compiler.ir.builder import Unsupported
from workbench.compiler.ir.expressions import FLOATS, INT64, Expression, call, converted
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.tensor import Tensor, constant_tensor
from workbench.compiler.lower.layer import ALL_TYPES, Layer, Rule
from workbench.compiler.lower.operators.open_resize import OpenAxis, resized_along
from workbench.compiler.lower.operators.selection import gather, gather_along, index_table, repeated, take
from workbench.network.shapes.extents import exact_quotient, is_open, largest
from workbench.network.shapes.resize_sizes import scaled_size
from workbench.network.tensors import Array

_MOST_UNROLLED_TAPS = 4
# Those in which an output's place in the input does not depend on the size.
_UNIFORM_MODES = ("asymmetric", "half_pixel", "pytorch_half_pixel", "tf_half_pixel_for_nn")


@dataclass(frozen=True)
class _Axis:
    size: int
    resized: int
    scale: np.float32
    region: tuple[float, ...] = (0.0, 1.0)

    def sources(self, mode: str) -> Array:
        """Where each output lies in the input. It is float32, as in the runtimes, so that ties fall the same way."""
        at, scale, last = np.arange(self.resized, dtype=np.float32), self.scale, self.size - 1
        if mode == "asymmetric":
            return at / scale
        if mode == "tf_half_pixel_for_nn":
            return (at + 0.5) / scale
        if mode in ("align_corners", "tf_crop_and_resize"):
            start, end = self.region if mode == "tf_crop_and_resize" else (0, 1)
            if self.resized == 1:
                return at + (mode == "tf_crop_and_resize") * (start + end) / 2 * last
            return start * last + at * (end - start) * last / (self.resized - 1)
        if mode == "pytorch_half_pixel" and self.resized == 1:
            return at
        centring = self.size / 2 * (1 - self.resized / (scale * self.size)) if mode == "half_pixel_symmetric" else 0
        return np.asarray(centring + (at + 0.5) / scale - 0.5)


def _setting(layer: Layer, index: int, name: str) -> Array | None:
    array = layer.constant(index)
    if array is None and layer.has(index):
        raise Unsupported(f"Its '{name}' input is computed while the network runs; it must be a constant.")
    return array if array is not None and array.size else None


def _axes(layer: Layer, x: Tensor, older: bool, crops: bool) -> list[_Axis]:
    chosen = [axis % x.rank for axis in layer.attribute("axes") or range(x.rank)]
    given = layer.attribute("scales", _setting(layer, 1 if older else 2, "scales"))
    for axis, scale in zip(chosen, () if given is None else given, strict=False):
        if (size := scaled_size(x.shape[axis], scale)) != layer.shape[axis]:
            raise Unsupported(
                f"Its scale of {scale:g} gives axis {axis} a size of {size}, but the network declares"
                f" {layer.shape[axis]}. Export it with sizes in place of scales."
            )
    scales = [new / old for new, old in zip(layer.shape, x.shape, strict=True)]
    if (policy := layer.attribute("keep_aspect_ratio_policy", "stretch")) != "stretch" and given is None:
        ratios = [size / x.shape[axis] for axis, size in zip(chosen, layer.integers("sizes", 3) or (), strict=True)]
        given = [(min if policy == "not_larger" else max)(ratios)] * len(chosen)
    for axis, scale in zip(chosen, () if given is None else given, strict=False):
        scales[axis] = scale
    region = _setting(layer, 1, "roi") if crops else None
    regions = {} if region is None else dict(zip(chosen, region.reshape(2, -1).T.tolist(), strict=True))
    return [
        _Axis(x.shape[axis], layer.shape[axis], np.float32(scales[axis]), tuple(regions.get(axis, (0.0, 1.0))))
        for axis in range(x.rank)
    ]


def _nearest(layer: Layer, axis: _Axis, sources: Array, older: bool) -> Array:
    mode = layer.attribute("nearest_mode", ("ceil" if axis.scale < 1 else "floor") if older else "round_prefer_floor")
    shift = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(mode, 0)
    rounding = np.ceil if mode in ("ceil", "round_prefer_floor") else np.floor
    return np.asarray(rounding(sources + shift).clip(0, axis.size - 1), int)


def _taps(layer: Layer, axis: _Axis, sources: Array) -> tuple[Array, Array]:
    """For each output, its neighbours and their weights."""
    is_cubic, a = layer.attribute("mode") == "cubic", layer.attribute("cubic_coeff_a", -0.75)
    squeeze = min(float(axis.scale), 1) if layer.attribute("antialias") else 1
    reach = math.ceil((2 if is_cubic else 1) / squeeze)
    places = np.floor(sources).astype(int)[:, None] + np.arange(1 - reach, 1 + reach)
    d = np.abs(places - sources[:, None].astype(np.float64)) * squeeze
    cubic = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, np.where(d < 2, a * (((d - 5) * d + 8) * d - 4), 0))
    weights = cubic if is_cubic else np.maximum(1 - d, 0)
    if layer.attribute("exclude_outside"):
        weights = weights * ((places >= 0) & (places < axis.size))
    totals = weights.sum(axis=1, keepdims=True)
    return places.clip(0, axis.size - 1), weights / np.where(totals == 0, 1, totals)


def _weighed(layer: Layer, x: Tensor, axis: int, places: Array, weights: Array) -> Tensor:
    x = layer.builder.stored(x)
    order, spread = x.natural_order(), (len(places), *(1,) * (x.rank - 1 - axis), places.shape[1])
    shape = (*x.shape[:axis], len(places), *x.shape[axis + 1 :], places.shape[1])
    neighbours = gather_along(
        layer, x.with_axis(-1), axis, index_table("neighbours", places.reshape(spread)).broadcast(shape)
    )
    factors = constant_tensor("weights", weights.reshape(spread).astype(layer.kind))
    terms = layer.combined(partial(call, "mul"), neighbours, factors)
    if places.shape[1] > _MOST_UNROLLED_TAPS:
        return layer.builder.reduced("add", terms, 1, layer.dtype, order)
    parts = [terms.sliced(x.rank, range(tap, tap + 1)).reshaped(shape[:-1]) for tap in range(places.shape[1])]
    return layer.builder.stored(layer.combined(lambda *each: reduce(partial(call, "add"), each), *parts), order)


def _resize_ranges(layer: Layer, x: Tensor, mode: str, older: bool) -> Tensor:
    given = layer.attribute("scales", _setting(layer, 1 if older else 2, "scales"))
    chosen = [axis % x.rank for axis in layer.attribute("axes") or range(x.rank)]
    scales = dict(zip(chosen, () if given is None else map(float, given), strict=False))
    axes = {at: OpenAxis(x.shape[at], layer.shape[at], scales.get(at)) for at in chosen}
    changed = {at: axis for at, axis in axes.items() if axis.size != axis.resized or axis.scale not in (None, 1)}

    def repeats(axis: OpenAxis) -> bool:
        factor = exact_quotient(axis.resized, axis.size)
        if factor is None or is_open(factor) or axis.scale not in (None, factor) or mode not in _UNIFORM_MODES:
            return False
        size = largest(axis.size)
        longest = _Axis(size, size * factor, np.float32(factor))
        return np.array_equal(_nearest(layer, longest, longest.sources(mode), older), np.arange(size).repeat(factor))

    if layer.attribute("mode", "nearest") == "nearest" and all(map(repeats, changed.values())):
        return repeated(layer, x, layer.shape, whole=False)
    for at, axis in changed.items():
        rounding = ("ceil" if (axis.scale or 1) < 1 else "floor") if older else "round_prefer_floor"
        x = resized_along(layer, x, at, axis, mode, layer.attribute("nearest_mode", rounding))
    return x


def _resize(layer: Layer) -> Tensor:
    is_nearest, older = (
        layer.attribute("mode", "nearest") == "nearest",
        layer.opset < 11 or layer.node.op_type == "Upsample",
    )
    x = layer.claimed(layer.input(0, ALL_TYPES if is_nearest else FLOATS))
    mode = layer.attribute("coordinate_transformation_mode", "asymmetric" if older else "half_pixel")
    if x.has_symbols or is_open(*layer.shape):
        return _resize_ranges(layer, x, mode, older)
    axes = _axes(layer, x, older, crops=mode == "tf_crop_and_resize")
    changed = {
        at: axis.sources(mode) for at, axis in enumerate(axes) if axis != _Axis(axis.size, axis.size, np.float32(1))
    }
    if is_nearest:
        picks = {at: _nearest(layer, axes[at], sources, older) for at, sources in changed.items()}
        if all(np.array_equal(p, np.arange(axes[at].size).repeat(len(p) // axes[at].size)) for at, p in picks.items()):
            x = repeated(layer, x, layer.shape, whole=False)
        else:
            for at, chosen in picks.items():
                x = take(layer, x, at, chosen.tolist())
    else:
        for at, sources in changed.items():
            x = _weighed(layer, x, at, *_taps(layer, axes[at], sources))
    for at, sources in changed.items() if mode == "tf_crop_and_resize" else ():
        inside = ((sources >= 0) & (sources <= axes[at].size - 1)).reshape(-1, *(1,) * (x.rank - 1 - at))
        fill = layer.attribute("extrapolation_value", 0.0)
        x = layer.combined(
            lambda inside, x, fill=fill: call("where", inside, x, fill), constant_tensor("inside", inside), x
        )
    return x


def _grid_sample(layer: Layer) -> Tensor:
    x, grid = layer.builder.stored(layer.input(0)), layer.builder.stored(layer.input(1))
    mode, padding = layer.attribute("mode", "linear"), layer.attribute("padding_mode", "zeros")
    if "cubic" in mode or padding == "reflection":
        raise Unsupported("Generated code samples the nearest element or linearly, with zeros or the border outside.")

    def source(size: int, at: Expression) -> Expression:
        half = (size - 1) / 2 if layer.attribute("align_corners") else size / 2
        place = call("add", call("mul", converted(at, layer.kind), half), (size - 1) / 2)
        return call("min", call("max", place, 0), size - 1) if padding == "border" else place

    def corner(tap: int, place: Expression) -> Expression:
        return call("round", place) if mode == "nearest" else call("add", call("floor", place), tap)

    def coordinate(size: int, tap: int, place: Expression) -> Expression:
        return call("min", call("max", converted(corner(tap, place), INT64), 0), size - 1)

    def weight(size: int, tap: int, place: Expression) -> Expression:
        at = corner(tap, place)
        inside = call("mul", call("less_equal", 0, at), call("less", at, size))
        share = (
            converted(inside, layer.kind) if mode == "nearest" else call("sub", 1, call("abs", call("sub", place, at)))
        )
        return call("where", inside, share, 0)

    def stored(formula: partial[Expression], operand: Tensor, is_index: bool = False) -> Tensor:
        return layer.builder.stored(layer.combined(formula, operand, dtype=INT64 if is_index else layer.kind))

    neighbours = []
    for axis, size in enumerate(x.shape[2:]):
        last = x.rank - 3 - axis  # The grid lists the fastest axis first.
        place = stored(partial(source, size), grid.sliced(grid.rank - 1, range(last, last + 1)).moved(-1, 1))
        taps = (0,) if mode == "nearest" else (0, 1)
        neighbours.append(
            [(stored(partial(coordinate, size, t), place, True), stored(partial(weight, size, t), place)) for t in taps]
        )
    leading, terms = [Index.axis(x.rank, 0), Index.axis(x.rank, 1)], []
    for chosen in product(*neighbours):
        value = gather(layer, x, layer.shape, [*leading, *(at for at, _ in chosen)])
        terms.append(layer.combined(lambda *each: reduce(partial(call, "mul"), each), value, *(w for _, w in chosen)))
    return layer.combined(lambda *each: reduce(partial(call, "add"), each), *terms)


RULES: dict[str, Rule] = {"GridSample": _grid_sample, "Resize": _resize, "Upsample": _resize}
