"""Pooling over windows."""

import math
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from workbench.compiler.ir.builder import Unsupported
from workbench.compiler.ir.expressions import BOOL, INT64, Expression, Number, Position, call
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.tensor import Tensor, constant_tensor, filled, positions
from workbench.compiler.ir.window import Window
from workbench.compiler.lower.layer import NUMBERS, Layer, Rule
from workbench.compiler.lower.operators.reductions import is_match, power, root
from workbench.compiler.lower.operators.selection import clamped_indices, gather, index_table
from workbench.compiler.lower.operators.window import window_of
from workbench.network.shapes.extents import is_open


def _pooling_window(layer: Layer) -> tuple[Tensor, Window]:
    x = layer.claimed(layer.input(0, NUMBERS))
    return x, window_of(layer, x.shape[2:], tuple(layer.attribute("kernel_shape")))


def _max_pool(layer: Layer) -> list[Tensor]:
    x, window = _pooling_window(layer)
    x = layer.claimed(layer.builder.stored(x)) if layer.wants(1) else x
    patches, axes = window.patches(x, np.iinfo(x.dtype).min if layer.kind == INT64 else -math.inf), len(window.kernel)
    largest = layer.builder.reduced("max", patches, axes, layer.dtype)
    if not layer.wants(1):
        return [largest]

    def tap_if_largest(value: Expression, largest: Expression, inside: Expression, tap: Expression) -> Expression:
        return call("where", call("mul", inside, is_match(value, largest)), tap, taps - 1)

    # Only the place within the window is stored, which mostly fits a byte.
    taps, spread = math.prod(window.kernel), largest.reshaped(largest.shape + (1,) * axes)
    operands = patches, spread, window.patches(filled(x.shape, BOOL, 1), 0), positions(window.kernel)
    element = tap_if_largest(*(operand.broadcast(patches.shape).element for operand in operands))
    candidates, held = (
        layer.claimed(Tensor(patches.shape, INT64, element)),
        np.dtype(np.uint8 if taps <= 256 else np.int32),
    )
    tap = layer.builder.reduced("min", candidates, axes, held, largest.natural_order())
    steps = np.multiply(Index.packed(x.shape).strides[2:], window.dilations)
    distance = gather(
        layer, index_table("distances", np.tensordot(steps, np.indices(window.kernel), 1).ravel()), tap.shape, [tap]
    )
    corners = [Index.axis(x.rank, 0), Index.axis(x.rank, 1)]
    corners += [Index.axis(x.rank, 2 + axis, window.strides[axis], -window.before[axis]) for axis in range(axes)]
    first = layer.combined(partial(call, "add"), positions(x.shape).viewed(tap.shape, corners), distance, dtype=INT64)
    if layer.attribute("storage_order"):
        column_major = Tensor(x.shape, INT64, Position(Index.packed(x.shape, (0, 1, *range(x.rank - 1, 1, -1)))))
        flat = layer.builder.reshaped(column_major, (x.count,))
        first = gather(layer, flat, first.shape, [clamped_indices(layer, first, x.count)])
    return [largest, first]


def _average_pool(layer: Layer) -> Tensor:
    x, window = _pooling_window(layer)
    total = layer.builder.reduced("add", window.patches(x, 0.0), len(window.kernel), layer.kind)
    if is_open(*x.shape[2:]):
        return layer.combined(partial(call, "div"), total, _window_sizes(layer, x, window))
    counts = []
    for axis, size in enumerate(x.shape[2:]):
        starts = np.arange(window.positions[axis]) * window.strides[axis] - window.before[axis]
        places = starts[:, None] + np.arange(window.kernel[axis]) * window.dilations[axis]
        padded = layer.attribute("count_include_pad", 0)
        low, high = (-window.before[axis], size + window.after[axis]) if padded else (0, size)
        if padded and places.max() >= high and window.dilations[axis] > 1:
            raise Unsupported("Its dilated window hangs over the padding, and runtimes differ on what that counts as.")
        counts.append(((places >= low) & (places < high)).sum(axis=1))
    divisor = reduce(np.multiply.outer, counts).astype(layer.kind)
    divisor = divisor if np.ptp(divisor) else np.asarray(divisor.max())
    return layer.combined(partial(call, "div"), total, constant_tensor("window_sizes", divisor))


def _window_sizes(layer: Layer, x: Tensor, window: Window) -> Tensor:
    """What an average divides by, counted while the network runs."""
    sizes, axes = x.shape[2:], len(window.kernel)
    if layer.attribute("count_include_pad", 0):
        sizes = tuple(map(sum, zip(sizes, window.before, window.after, strict=True)))
        window = replace(window, before=(0,) * axes)
    ones = layer.claimed(window.patches(filled(sizes, layer.kind, 1), 0.0))
    if isinstance(ones.element, Number):
        return filled((), layer.kind, math.prod(window.kernel))
    if layer.attribute("count_include_pad", 0) and max(window.dilations) > 1:
        raise Unsupported("Its dilated window hangs over the padding, and runtimes differ on what that counts as.")
    return layer.builder.reduced("add", ones, axes, layer.kind)


def _lp_pool(layer: Layer) -> Tensor:
    x, window = _pooling_window(layer)
    terms = window.patches(layer.combined(partial(power, layer), x), 0.0)
    return layer.combined(partial(root, layer), layer.builder.reduced("add", terms, len(window.kernel), layer.kind))


RULES: dict[str, Rule] = {
    "AveragePool": _average_pool,
    "LpPool": _lp_pool,
    "MaxPool": _max_pool,
}
