"""Joining tensors and picking from them, for the rules that move data."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from workbench.compiler.ir.builder import Scope, Unsupported
from workbench.compiler.ir.expressions import INT64, Expression, Load, Number, call, kind_for, wrapped
from workbench.compiler.ir.index import Index, Shape
from workbench.compiler.ir.program import REDUCERS, Reducer
from workbench.compiler.ir.sequential import Scatter
from workbench.compiler.ir.tensor import Tensor, constant_tensor, filled, layers_of, positions
from workbench.compiler.lower.layer import Layer
from workbench.compiler.lower.operators.reductions import over
from workbench.network.shapes.extents import is_open, largest

# Each joined part, and each run of evenly spaced indices, is one more branch in the generated expression.
_MOST_PARTS = 32
_MOST_RUNS = 4
# No loop writes to a place that it computes. With no kernel, sorting and scattering compare up to this many pairs.
_MOST_PAIRS = 2**30


def check_pairs(count: int) -> None:
    if (count := largest(count)) > _MOST_PAIRS:
        raise Unsupported(f"It would compare {count:,} pairs of elements; the most is {_MOST_PAIRS:,}.")


def joined(scope: Scope, parts: Sequence[Tensor], axis: int) -> Tensor:
    while len(parts) > _MOST_PARTS:
        groups = [parts[at : at + _MOST_PARTS] for at in range(0, len(parts), _MOST_PARTS)]
        parts = [scope.builder.stored(joined(scope, group, axis)) for group in groups]
    first = parts[0]
    shape = (*first.shape[:axis], sum(part.shape[axis] for part in parts), *first.shape[axis + 1 :])
    element: Expression = Number(0.0)
    before = [0] * first.rank
    for part in parts:
        element = part.padded(before, shape, element).element
        before[axis] += part.shape[axis]
    return scope.claimed(Tensor(shape, first.dtype, element, layers_of(*parts)))


def repeated(layer: Layer, x: Tensor, shape: Shape, whole: bool) -> Tensor:
    """`x` grown to `shape` by repeating each axis as a whole, or else each element."""
    pairs = [(grown // size, size) for grown, size in zip(shape, x.shape, strict=True)]
    spaced = tuple(n for _, size in pairs for n in ((1, size) if whole else (size, 1)))
    full = tuple(n for pair in pairs for n in (pair if whole else pair[::-1]))
    order = [2 * axis + half for axis in x.natural_order() for half in (0, 1)]
    return layer.builder.stored(x.reshaped(spaced).broadcast(full), order).reshaped(shape)


def index_table(name: str, indices: object) -> Tensor:
    return constant_tensor(name, np.asarray(indices, np.int32))


def clamped_indices(layer: Layer, indices: Tensor, size: int) -> Tensor:
    """ONNX's indices as coordinates. One that leaves the axis takes its nearer end: `check_range` reports it."""

    def formula(index: Expression) -> Expression:
        counted = call("where", call("less", index, 0), call("add", index, size), index)
        return call("min", call("max", counted, 0), size - 1)

    known = indices.constant
    if known is None or is_open(size):
        return layer.combined(formula, indices, dtype=INT64)
    if known.min() < -size or known.max() >= size:
        raise Unsupported(f"One of its indices is outside an axis of {size} elements.")
    return index_table("indices", known.astype(np.int64) % size)


def gather(scope: Scope, x: Tensor, shape: Shape, coordinates: Sequence[Index | Tensor]) -> Tensor:
    """Like `Tensor.viewed`, where a coordinate can also be a tensor that broadcasts to `shape` and stays in `x`."""
    x = scope.builder.stored(x)
    if not isinstance(x.element, Load):
        x = scope.builder.stored(x, range(x.rank))
    assert isinstance(x.element, Load)
    strides, fixed = x.element.index.strides, Index((0,) * len(shape))
    view = x.viewed(shape, [at if isinstance(at, Index) else fixed for at in coordinates])
    computed = [(at, by) for at, by in zip(coordinates, strides, strict=True) if isinstance(at, Tensor) and by]
    if not computed:
        return scope.claimed(view)
    terms = [(at.broadcast(shape).element, stride) for at, stride in computed]
    shift = reduce(partial(call, "add"), [at if stride == 1 else call("mul", at, stride) for at, stride in terms])
    assert isinstance(view.element, Load)
    layers = layers_of(view, *(at for at, _ in computed))
    return scope.claimed(Tensor(shape, x.dtype, replace(view.element, shift=shift), layers))


def gather_along(scope: Scope, x: Tensor, axis: int, chosen: Tensor) -> Tensor:
    """The elements of `x` at the coordinates `chosen` along `axis`. `chosen` has the result's shape."""
    coordinates = [chosen if other == axis else Index.axis(x.rank, other) for other in range(x.rank)]
    return gather(scope, x, chosen.shape, coordinates)


def take(layer: Layer, x: Tensor, axis: int, indices: Sequence[int]) -> Tensor:
    """The elements of `x` at constant `indices` along `axis`."""
    runs: list[list[int]] = []
    for index in indices:
        if runs and (len(runs[-1]) == 1 or index - runs[-1][-1] == runs[-1][1] - runs[-1][0]):
            runs[-1].append(index)
        else:
            runs.append([index])
    x = layer.builder.stored(x) if len(runs) > 1 else x
    if len(runs) > _MOST_RUNS:
        chosen = index_table("indices", indices).reshaped((len(indices), *(1,) * (x.rank - 1 - axis)))
        shape = (*x.shape[:axis], len(indices), *x.shape[axis + 1 :])
        return layer.builder.stored(gather_along(layer, x, axis, chosen.broadcast(shape)), x.natural_order())
    parts = []
    for run in runs:
        step = run[1] - run[0] if len(run) > 1 else 0
        part = x.sliced(axis, range(run[0], run[-1] + step, step) if step else range(run[0], run[0] + 1))
        parts.append(part.broadcast((*x.shape[:axis], len(run), *x.shape[axis + 1 :])))
    return joined(layer, parts, axis)


def scatter(layer: Layer, data: Tensor, places: Tensor, updates: Tensor, reduction: str) -> Tensor:
    """`data` of [slots, ...] after `updates` of [1, n, ...] went to the slots that `places`, which broadcasts to them,
    names. With no reduction, the last update of a slot stays.
    """
    slots, count, rest = data.shape[0], places.shape[1], places.shape[2:]
    pairs = (slots, count, *rest)
    known = places.constant
    if reduction == "none" and known is not None:
        winners = np.full((slots, *rest), -1)
        np.maximum.at(winners, (known[0], *np.indices(known[0].shape)[1:]), np.indices(known[0].shape)[0])
        return _overwritten(layer, data, index_table("winners", winners), updates)
    reducer, kind = next((known for known in REDUCERS if known == reduction), None), kind_for(data.dtype)
    if reducer is None and reduction != "none":
        raise Unsupported(f"Generated code cannot scatter with the reduction '{reduction}'.")
    if layer.table.has(Scatter):
        rows, targets, changes = (
            layer.builder.reshaped(x, (n, x.count // n)) for x, n in ((data, slots), (places, count), (updates, count))
        )
        output = layer.builder.allocate(layer.names, (slots, data.count // slots), kind)
        (total,) = layer.builder.emit(Scatter(layer.names, (output,), rows, targets, changes, reducer))
        return layer.combined(partial(wrapped, dtype=data.dtype), total.reshaped(data.shape))
    check_pairs(slots * (updates.count if reducer else places.count))

    def reduced(reducer: Reducer, values: Tensor, otherwise: Tensor) -> Tensor:
        def term(place: Expression, slot: Expression, value: Expression, otherwise: Expression) -> Expression:
            return call("where", call("equal", place, slot), value, otherwise)

        terms = layer.combined(term, places, positions(pairs, 0), values, otherwise, dtype=values.dtype)
        total = over(layer, reducer, terms, [1])
        return total.reshaped((slots, *total.shape[2:]))

    if reducer is None:
        return _overwritten(layer, data, reduced("max", positions(pairs, 1), filled((), INT64, -1)), updates)
    data = layer.builder.stored(data)
    neutral = data.with_axis(1) if reducer in ("max", "min") else filled((), kind, reducer == "mul")
    total = reduced(reducer, updates, neutral)
    return layer.combined(lambda x, total: wrapped(call(reducer, x, total), data.dtype), data, total)


def _overwritten(layer: Layer, data: Tensor, winners: Tensor, updates: Tensor) -> Tensor:
    """`winners` holds the number of the update for each slot, or -1."""
    chosen = layer.combined(lambda winner: call("max", winner, 0), winners, dtype=INT64).broadcast(data.shape)
    new = gather_along(layer, updates.reshaped(updates.shape[1:]), 0, chosen)
    return layer.combined(lambda at, old, new: call("where", call("less", at, 0), old, new), winners, data, new)
