"""Operators that only move elements. They become index expressions of whatever reads them."""

from functools import partial
from itertools import accumulate
from math import prod

import numpy as np

from workbench.compiler.ir.builder import Unsupported
from workbench.compiler.ir.expressions import BOOL, INT64, Expression, Position, call, converted
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.tensor import Tensor, filled, positions
from workbench.compiler.lower.computed_slices import computed_slice
from workbench.compiler.lower.index_checks import check_range
from workbench.compiler.lower.layer import ALL_TYPES, INTEGERS, Layer, Rule
from workbench.compiler.lower.operators.selection import gather, gather_along, joined, repeated, take
from workbench.compiler.lower.ranges import known_shape, size_values
from workbench.network.graph import operand
from workbench.network.shapes.extents import clamped, from_start, is_open, largest, lowest


def _data(layer: Layer) -> Tensor:
    return layer.claimed(layer.input(0, ALL_TYPES))


def _reshape(layer: Layer) -> Tensor:
    x = _data(layer)
    if x.count != prod(layer.shape):
        raise Unsupported("Its output does not have as many elements as its input, at this batch size.")
    return layer.builder.reshaped(x, layer.shape)


def _dropout(layer: Layer) -> list[Tensor]:
    if layer.has(2) and ((training := layer.constant(2)) is None or training.any()):
        raise Unsupported("It is in training mode. Export the network in evaluation mode.")
    return [_data(layer), *([filled(layer.shape, BOOL, 1)] if layer.opset >= 10 else [])]


def _transpose(layer: Layer) -> Tensor:
    x = _data(layer)
    return x.transposed(layer.attribute("perm", range(x.rank)[::-1]))


def _slice_at_computed_starts(layer: Layer, cuts: list[tuple[int, range | int]]) -> Tensor:
    def place(last: int, start: Expression, step: Expression) -> Expression:
        return call("add", call("min", call("max", start, 0), last), step)

    x, starts = _data(layer), layer.builder.stored(layer.input(1, INTEGERS))
    coordinates: list[Index | Tensor] = [Index.axis(x.rank, axis) for axis in range(x.rank)]
    for number, (axis, taken) in enumerate(cuts):
        if isinstance(taken, range):
            coordinates[axis] = Index.axis(x.rank, axis, offset=taken.start)
            continue
        start, last = starts.sliced(0, range(number, number + 1)), x.shape[axis] - taken
        check_range(layer, 1, start, range(last + 1), "a start")
        coordinates[axis] = layer.combined(partial(place, last), start, positions(layer.shape, axis), dtype=INT64)
    return gather(layer, x, layer.shape, coordinates)


def _slice(layer: Layer) -> Tensor:
    if size_values(operand(layer.node, 1)) is None and (cuts := computed_slice(layer.node)):
        return _slice_at_computed_starts(layer, cuts)
    x = _data(layer)
    starts = layer.integers("starts", 1) or []
    axes = layer.integers("axes", 3) or range(len(starts))
    steps = layer.integers("steps", 4) or [1] * len(starts)
    for axis, start, step in zip(axes, starts, steps, strict=True):
        size = x.shape[axis]
        start = start if is_open(start) else clamped(start, -largest(size) - 1, largest(size))
        first = clamped(from_start(start, size), 0, size - (step < 0))
        x = x.cut(axis % x.rank, first, layer.shape[axis], step)
    return x


def _split(layer: Layer) -> list[Tensor]:
    x = layer.claimed(layer.builder.stored(layer.input(0, ALL_TYPES)))
    axis = layer.attribute("axis", 0) % x.rank
    sizes = [layer.output_shape(index)[axis] for index in range(len(layer.node.outputs))]
    return [x.cut(axis, end - size, size) for size, end in zip(sizes, accumulate(sizes), strict=True)]


def _concat(layer: Layer) -> Tensor:
    present = [v for v in layer.node.inputs if v is not None and 0 not in (known_shape(v) or ())]
    parts = [layer.tensor(value, ALL_TYPES) for value in present]
    return joined(layer, parts, layer.attribute("axis", 1) % parts[0].rank)


def _pad(layer: Layer) -> Tensor:
    x = _data(layer)
    pads = layer.integers("pads", 1) or layer.attribute("paddings")
    before = [0] * x.rank
    for axis, amount in zip(layer.integers("axes", 3) or range(x.rank), pads, strict=False):
        before[axis] = amount
    mode = layer.attribute("mode", "constant")
    if mode == "constant":
        fill = filled((), x.dtype, layer.attribute("value", 0.0))
        fill = layer.input(2, ALL_TYPES).reshaped(()) if layer.has(2) else fill
        return x.padded(before, layer.shape, fill.broadcast(layer.shape).element)
    if min(map(lowest, pads)) < 0:
        raise Unsupported(f"It has negative padding in {mode} mode.")
    for axis, (amount, size) in enumerate(zip(before, layer.shape, strict=True)):
        if size != x.shape[axis] and is_open(size, amount, x.shape[axis]):
            x = _continued(layer, x, axis, amount, mode)
        elif size != x.shape[axis]:
            indices = np.pad(np.arange(x.shape[axis]), (amount, size - amount - x.shape[axis]), mode)
            x = take(layer, x, axis, indices.tolist())
    return x


def _continued(layer: Layer, x: Tensor, axis: int, before: int, mode: str) -> Tensor:
    """Padding from the tensor's own elements, along an axis with a range."""
    size, shape = x.shape[axis], (*x.shape[:axis], layer.shape[axis], *x.shape[axis + 1 :])
    if lowest(size) < 1:
        raise Unsupported(f"It pads an axis that can be empty in {mode} mode.")

    def source(place: Expression) -> Expression:
        at = call("sub", place, before)
        if mode == "wrap":
            return call("remainder", call("add", call("remainder", at, size), size), size)
        if mode == "reflect":  # Shape inference has seen to it that the padding is shorter than the axis.
            at = call("sub", size - 1, call("abs", call("sub", call("abs", at), size - 1)))
        return call("min", call("max", at, 0), size - 1)

    places = positions((shape[axis], *(1,) * (x.rank - 1 - axis)), 0)
    chosen = layer.combined(source, places, dtype=INT64).broadcast(shape)
    return layer.builder.stored(gather_along(layer, x, axis, chosen), x.natural_order())


def _range(layer: Layer) -> Tensor:
    """Only one that follows from the sizes comes here."""
    if layer.kind != INT64:
        start, step = (layer.input(index).reshaped(()) for index in (0, 2))
        places = layer.combined(partial(converted, kind=layer.kind), positions(layer.shape))
        return layer.combined(lambda at, start, step: call("add", call("mul", at, step), start), places, start, step)
    (first,), (delta,) = (layer.integers(*each) or [0] for each in (("start", 0), ("delta", 2)))
    return layer.claimed(Tensor(layer.shape, layer.dtype, Position(Index((delta,), first).over(layer.shape))))


def _tile(layer: Layer) -> Tensor:
    return repeated(layer, _data(layer), layer.shape, whole=True)


def _constant_of_shape(layer: Layer) -> Tensor:
    value = layer.attribute("value")
    return layer.claimed(filled(layer.shape, layer.dtype, 0 if value is None else value.numpy().item()))


def _depth_to_space(layer: Layer) -> Tensor:
    x, block = _data(layer), layer.attribute("blocksize")
    batch, channels, height, width = x.shape
    if layer.attribute("mode", "DCR") == "DCR":
        x = x.reshaped((batch, block, block, channels // block**2, height, width)).transposed((0, 3, 4, 1, 5, 2))
    else:
        x = x.reshaped((batch, channels // block**2, block, block, height, width)).transposed((0, 1, 4, 2, 5, 3))
    return layer.builder.reshaped(x, layer.shape)


def _space_to_depth(layer: Layer) -> Tensor:
    x, block = _data(layer), layer.attribute("blocksize")
    batch, channels, height, width = x.shape
    x = x.reshaped((batch, channels, height // block, block, width // block, block))
    order = (0, 3, 5, 1, 2, 4) if layer.attribute("mode", "DCR") == "DCR" else (0, 1, 3, 5, 2, 4)
    return layer.builder.reshaped(x.transposed(order), layer.shape)


RULES: dict[str, Rule] = {
    "Concat": _concat,
    "ConstantOfShape": _constant_of_shape,
    "DepthToSpace": _depth_to_space,
    "Dropout": _dropout,
    "Expand": lambda layer: _data(layer).broadcast(layer.shape),
    "Flatten": _reshape,
    "Identity": _data,
    "OptionalGetElement": _data,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Slice": _slice,
    "SpaceToDepth": _space_to_depth,
    "Split": _split,
    "Squeeze": _reshape,
    "Tile": _tile,
    "Transpose": _transpose,
    "Unsqueeze": _reshape,
}
