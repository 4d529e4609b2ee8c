"""Gather, Scatter and the other operators that take indices, and those that work on coordinates, such as Trilu.

A gather becomes a load whose address depends on another tensor, and constant indices become slices where they can.
A loop writes only its own element, so a scatter is turned around: each element of the result finds its own update.
An index that is computed is clamped for the load, and a check beside it fails the run (`lower/index_checks.py`).
"""

from functools import partial
from math import prod

import numpy as np
import onnx_ir as ir

from workbench.compiler.ir.builder import Unsupported
from workbench.compiler.ir.expressions import INT64, Expression, Number, call, converted
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.tensor import Tensor, filled, positions
from workbench.compiler.lower.index_checks import Span, check_range
from workbench.compiler.lower.layer import ALL_TYPES, INTEGERS, NUMBERS, Layer, Rule
from workbench.compiler.lower.operators.selection import (
    clamped_indices,
    gather,
    gather_along,
    index_table,
    scatter,
    take,
)
from workbench.compiler.lower.operators.unpooling import scattered_by_pooling
from workbench.network.graph import static_shape
from workbench.network.shapes.extents import always_at_most, is_open, lowest

# The operators that give places along an axis, each with the output that holds them.
_CHOOSERS = {("ArgMax", 0), ("ArgMin", 0), ("TopK", 1)}


def _coordinates(layer: Layer, indices: Tensor, size: int) -> Tensor:
    """The indices of the layer's second input, for an axis of `size`. A run fails if one is out of range."""
    known = indices.constant
    if known is not None and is_open(size) and known.min() >= 0 and known.max() < lowest(size):
        return index_table("indices", known)
    if lowest(size) < 1:
        raise Unsupported("It picks from an axis that can be empty.")
    if (known is None or is_open(size)) and not _are_places_within(layer.node.inputs[1], size):
        indices = layer.builder.stored(indices)
        check_range(layer, 1, indices, Span(-size, size))
    return clamped_indices(layer, indices, size)


def _are_places_within(indices: ir.Value | None, size: int) -> bool:
    """Whether they were chosen along an axis that is no longer, and so need no check."""
    chooser = indices.producer() if indices is not None else None
    if indices is None or chooser is None or (chooser.op_type, indices.index()) not in _CHOOSERS:
        return False
    shape = static_shape(chooser.inputs[0]) if chooser.inputs[0] is not None else None
    return shape is not None and shape[chooser.attributes.get_int("axis", -(chooser.op_type == "TopK"))] <= lowest(size)


def _operands(layer: Layer) -> tuple[Tensor, Tensor, int]:
    """The data, the indices as coordinates, and their axis."""
    x = layer.input(0, ALL_TYPES)
    axis = layer.attribute("axis", 0) % x.rank
    return x, _coordinates(layer, layer.input(1, INTEGERS), x.shape[axis]), axis


def _gather(layer: Layer) -> Tensor:
    x, axis = layer.input(0, ALL_TYPES), layer.attribute("axis", 0)
    if is_open(x.shape[axis]) and (known := layer.constant(1)) is not None and known.size == 1:
        first = known.item() + x.shape[axis] * (known.item() < 0)  # Shape inference has seen to it that it exists.
        return layer.builder.reshaped(layer.claimed(x).cut(axis % x.rank, first, 1), layer.shape)
    x, chosen, axis = _operands(layer)
    if (known := chosen.constant) is not None:
        return layer.builder.reshaped(take(layer, x, axis, known.ravel().tolist()), layer.shape)
    rank, after = len(layer.shape), x.rank - 1 - axis
    chosen = layer.builder.stored(chosen) if x.count != x.shape[axis] else chosen
    coordinates: list[Index | Tensor] = [Index.axis(rank, other) for other in range(axis)]
    coordinates.append(chosen.reshaped(chosen.shape + (1,) * after))
    coordinates += [Index.axis(rank, other) for other in range(rank - after, rank)]
    return gather(layer, x, layer.shape, coordinates)


def _gather_elements(layer: Layer) -> Tensor:
    x, chosen, axis = _operands(layer)
    if any(not always_at_most(chosen.shape[other], size) for other, size in enumerate(x.shape) if other != axis):
        raise Unsupported("Its indices are larger than its data along another axis.")
    return gather_along(layer, x, axis, chosen)


def _tuples(layer: Layer, sizes: tuple[int, ...]) -> list[Tensor]:
    """The coordinates that lie along the last axis of the indices, one tensor for each."""
    indices = layer.builder.stored(layer.input(1, INTEGERS))
    parts = [indices.sliced(indices.rank - 1, range(at, at + 1)) for at in range(indices.shape[-1])]
    return [_coordinates(layer, part.reshaped(part.shape[:-1]), n) for part, n in zip(parts, sizes, strict=False)]


def _gather_nd(layer: Layer) -> Tensor:
    x, batch, rank = layer.input(0, ALL_TYPES), layer.attribute("batch_dims", 0), len(layer.shape)
    tuples = _tuples(layer, x.shape[batch:])
    after = x.rank - batch - len(tuples)
    coordinates: list[Index | Tensor] = [Index.axis(rank, axis) for axis in range(batch)]
    coordinates += [layer.builder.stored(part).reshaped(part.shape + (1,) * after) for part in tuples]
    coordinates += [Index.axis(rank, axis) for axis in range(rank - after, rank)]
    return gather(layer, x, layer.shape, coordinates)


def _scatter_elements(layer: Layer) -> Tensor:
    if unpooled := scattered_by_pooling(layer):
        return unpooled
    x, places, axis = _operands(layer)
    updates = layer.input(2, ALL_TYPES)
    shape = (*x.shape[:axis], places.shape[axis], *x.shape[axis + 1 :])
    if shape != places.shape:
        # Where the indices are smaller than the data, the rest names a slot that does not exist.
        places = layer.claimed(places.padded([0] * x.rank, shape, Number(-1)))
        updates = updates.padded([0] * x.rank, shape)
    places, updates = (tensor.moved(axis, 0).with_axis(0) for tensor in (places, updates))
    return scatter(layer, x.moved(axis, 0), places, updates, layer.attribute("reduction", "none")).moved(0, axis)


def scatter_nd(layer: Layer, in_use: Tensor | None = None) -> Tensor:
    """`in_use` says which of the tuples count, if not all do."""
    x, reshaped = layer.input(0, ALL_TYPES), layer.builder.reshaped
    tuples = _tuples(layer, x.shape)
    sizes, count = x.shape[: len(tuples)], tuples[0].count
    known = [array for part in tuples if (array := part.constant) is not None]
    if len(known) == len(tuples):
        places = index_table("places", np.ravel_multi_index(known, sizes))
    else:
        places = tuples[0]
        for part, size in zip(tuples[1:], sizes[1:], strict=True):
            scaled = layer.combined(partial(call, "mul"), places, filled((), INT64, size), dtype=INT64)
            places = layer.combined(partial(call, "add"), scaled, part, dtype=INT64)
    if in_use:
        used = reshaped(in_use, places.shape)
        places = layer.combined(lambda use, place: call("where", use, place, -1), used, places, dtype=INT64)
    slots, width = prod(sizes), x.count // prod(sizes)
    data, updates = reshaped(x, (slots, width)), reshaped(layer.input(2, ALL_TYPES), (1, count, width))
    result = scatter(layer, data, reshaped(places, (1, count, 1)), updates, layer.attribute("reduction", "none"))
    return reshaped(result, layer.shape)


def _tensor_scatter(layer: Layer) -> Tensor:
    past, updates = layer.input(0, ALL_TYPES), layer.input(1, ALL_TYPES)
    axis, is_circular = layer.attribute("axis", -2) % past.rank, layer.attribute("mode") == "circular"
    room, count = past.shape[axis], updates.shape[axis]
    if not always_at_most(count, room) or updates.shape != (*past.shape[:axis], count, *past.shape[axis + 1 :]):
        raise Unsupported("Its update does not fit its cache.")
    starts = layer.optional(2, INTEGERS) or filled((), INT64, 0)
    if layer.has(2) and not is_circular:
        check_range(layer, 2, starts, Span(0, room - count + 1))

    def distance(place: Expression, start: Expression) -> Expression:
        return call("remainder", call("add", call("remainder", call("sub", place, start), room), room), room)

    places = positions((room, *(1,) * (past.rank - 1 - axis)), 0)
    starts = starts.reshaped((starts.count, *(1,) * (past.rank - 1)))
    distances = layer.builder.stored(layer.combined(distance, places, starts, dtype=INT64))
    chosen = layer.combined(lambda at: call("min", at, count - 1), distances, dtype=INT64).broadcast(past.shape)
    new = gather_along(layer, updates, axis, chosen)
    return layer.combined(lambda at, new, old: call("where", call("less", at, count), new, old), distances, new, past)


def _one_hot(layer: Layer) -> Tensor:
    axis = layer.attribute("axis", -1) % len(layer.shape)
    depth, values = layer.shape[axis], layer.builder.stored(layer.input(2, ALL_TYPES))

    def formula(index: Expression, place: Expression, off: Expression, on: Expression) -> Expression:
        index = converted(index, INT64)
        from_end = call("equal", call("add", index, depth), place)
        return call("where", call("max", call("equal", index, place), from_end), on, off)

    off, on = (values.sliced(0, range(at, at + 1)).reshaped(()) for at in (0, 1))
    return layer.combined(formula, layer.input(0, NUMBERS).with_axis(axis), positions(layer.shape, axis), off, on)


def _trilu(layer: Layer) -> Tensor:
    def formula(x: Expression, row: Expression, column: Expression, k: Expression) -> Expression:
        distance = call("sub", column, row)
        ordered = (k, distance) if layer.attribute("upper", 1) else (distance, k)
        return call("where", call("less_equal", *ordered), x, 0)

    k = layer.input(1, INTEGERS).reshaped(()) if layer.has(1) else filled((), INT64, 0)
    return layer.combined(formula, layer.input(0, ALL_TYPES), positions(layer.shape, -2), positions(layer.shape, -1), k)


def _eye_like(layer: Layer) -> Tensor:
    def formula(row: Expression, column: Expression) -> Expression:
        return converted(call("equal", call("sub", column, row), layer.attribute("k", 0)), layer.kind)

    return layer.combined(formula, positions(layer.shape, 0), positions(layer.shape, 1))


def _reverse_sequence(layer: Layer) -> Tensor:
    x, time = layer.input(0, ALL_TYPES), layer.attribute("time_axis", 0)

    def source(step: Expression, length: Expression) -> Expression:
        length = call("min", length, x.shape[time])
        return call("where", call("less", step, length), call("sub", call("sub", length, step), 1), step)

    lengths = layer.input(1, INTEGERS)
    check_range(layer, 1, lengths, Span(0, x.shape[time] + 1), "a length")
    lengths = lengths.reshaped((lengths.count, *(1,) * (x.rank - 1 - layer.attribute("batch_axis", 1))))
    return gather_along(layer, x, time, layer.combined(source, positions(x.shape, time), lengths, dtype=INT64))


RULES: dict[str, Rule] = {
    "EyeLike": _eye_like,
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "OneHot": _one_hot,
    "ReverseSequence": _reverse_sequence,
    "Scatter": _scatter_elements,
    "ScatterElements": _scatter_elements,
    "ScatterND": scatter_nd,
    "TensorScatter": _tensor_scatter,
    "Trilu": _trilu,
}
