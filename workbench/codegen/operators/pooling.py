"""Pooling over windows, and its inverse."""

import math
from functools import partial, reduce

import numpy as np

from workbench.codegen.expressions import BOOL, INT64, Expression, Number, Position, call
from workbench.codegen.index import Index
from workbench.codegen.layer import INTEGERS, NUMBERS, Layer, Rule, Unsupported
from workbench.codegen.operators.reductions import is_match, power, root
from workbench.codegen.operators.selection import looked_up, scattered, table, within
from workbench.codegen.operators.window import window_of
from workbench.codegen.tensor import Tensor, constant_tensor, filled, positions
from workbench.codegen.window import Window
from workbench.network.graph import static_shape


def _pooling_window(layer: Layer) -> tuple[Tensor, Window]:
    x = layer.claimed(layer.input(0, NUMBERS))
    return x, window_of(layer, x.shape[2:], tuple(layer.attribute("kernel_shape")))


def _max_pool(layer: Layer) -> list[Tensor]:
    x, window = _pooling_window(layer)
    x = layer.claimed(layer.program.stored(x)) if layer.wants(1) else x
    patches, axes = window.patches(x, np.iinfo(x.dtype).min if layer.kind == INT64 else -math.inf), len(window.kernel)
    largest = layer.program.reduced("max", patches, axes, layer.dtype)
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
    tap = layer.program.reduced("min", candidates, axes, held, largest.natural_order())
    steps = np.multiply(Index.packed(x.shape).steps[2:], window.dilations)
    distance = looked_up(
        layer, table("distances", np.tensordot(steps, np.indices(window.kernel), 1).ravel()), tap.shape, [tap]
    )
    corners = [Index.axis(x.rank, 0), Index.axis(x.rank, 1)]
    corners += [Index.axis(x.rank, 2 + axis, window.strides[axis], -window.before[axis]) for axis in range(axes)]
    first = layer.combined(partial(call, "add"), positions(x.shape).viewed(tap.shape, corners), distance, dtype=INT64)
    if layer.attribute("storage_order"):
        column_major = Tensor(x.shape, INT64, Position(Index.packed(x.shape, (0, 1, *range(x.rank - 1, 1, -1)))))
        flat = layer.program.reshaped(column_major, (x.count,))
        first = looked_up(layer, flat, first.shape, [within(layer, first, x.count)])
    return [largest, first]


def _average_pool(layer: Layer) -> Tensor:
    x, window = _pooling_window(layer)
    total = layer.program.reduced("add", window.patches(x, 0.0), len(window.kernel), layer.kind)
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


def _lp_pool(layer: Layer) -> Tensor:
    x, window = _pooling_window(layer)
    terms = window.patches(layer.combined(partial(power, layer), x), 0.0)
    return layer.combined(partial(root, layer), layer.program.reduced("add", terms, len(window.kernel), layer.kind))


def _max_unpool(layer: Layer) -> Tensor:
    x, places = layer.input(0), layer.input(1, INTEGERS)
    window = _window_undone(layer)
    if window is not None:
        return _unpooled(layer, layer.program.stored(x), places, window)
    kernel = layer.attribute("kernel_shape")
    strides, pads = layer.attribute("strides", [1] * len(kernel)), layer.attribute("pads", [0] * 2 * len(kernel))
    own = [(n - 1) * strides[a] + kernel[a] - pads[a] - pads[a + len(kernel)] for a, n in enumerate(x.shape[2:])]
    if list(layer.shape[2:]) != own:
        raise Unsupported("It is given an output shape, and runtimes differ on which shape its indices count in.")
    x, places = (layer.program.reshaped(tensor, (1, x.count)) for tensor in (x, places))
    empty = filled((math.prod(layer.shape),), x.dtype, 0)
    return layer.program.reshaped(scattered(layer, empty, places, x, "none"), layer.shape)


def _window_undone(layer: Layer) -> Window | None:
    """That of the MaxPool that gave the indices, if it pooled a tensor of this layer's shape."""
    indices = layer.node.inputs[1]
    pool = indices.producer() if indices is not None else None
    if pool is None or pool.op_type != "MaxPool" or pool.attributes.get_int("storage_order"):
        return None
    if pool.inputs[0] is None or static_shape(pool.inputs[0]) != layer.shape:
        return None
    pooling = Layer(pool, layer.opset, layer.program, layer.tensors, layer.kernels)
    window = window_of(pooling, layer.shape[2:], tuple(pooling.attribute("kernel_shape")))
    return window if max(window.dilations) == 1 else None


def _unpooled(layer: Layer, x: Tensor, places: Tensor, window: Window) -> Tensor:
    """Each output looks at the few windows that cover it. The last one that chose it gives its value."""
    # An axis is split into the window that starts last before an element, and the distance from that start.
    sizes = zip(layer.shape[2:], window.before, window.strides, strict=True)
    split = (*x.shape[:2], *(n for size, before, stride in sizes for n in (-(-(size + before) // stride), stride)))
    rank, steps = len(split), Index.packed(layer.shape).steps
    own = Index((*steps[:2], *(0,) * (rank - 2)))
    for axis, (stride, before) in enumerate(zip(window.strides, window.before, strict=True)):
        step = steps[2 + axis]
        own += Index.axis(rank, 2 + 2 * axis, stride * step) + Index.axis(rank, 3 + 2 * axis, step, -before * step)
    leading = [Index.axis(rank, 0), Index.axis(rank, 1)]
    order = [part for axis in x.natural_order() for part in ([axis] if axis < 2 else [2 * axis - 2, 2 * axis - 1])]
    result = filled(split, x.dtype, 0)
    overlaps = [-(-size // stride) for size, stride in zip(window.kernel, window.strides, strict=True)]
    for earlier in reversed(list(np.ndindex(*overlaps))):
        at = leading + [Index.axis(rank, 2 + 2 * axis, offset=-back) for axis, back in enumerate(earlier)]
        chose = call("equal", places.windowed(split, at, Number(-1)).element, Position(own.over(split)))
        value = x.windowed(split, at, Number(0))
        element = call("where", chose, value.element, result.element)
        result = layer.program.stored(layer.claimed(Tensor(split, x.dtype, element)), order)
    result = result.reshaped((*x.shape[:2], *(split[axis] * split[axis + 1] for axis in range(2, rank, 2))))
    return result.padded([0, 0, *(-before for before in window.before)], layer.shape)


RULES: dict[str, Rule] = {
    "AveragePool": _average_pool,
    "LpPool": _lp_pool,
    "MaxPool": _max_pool,
    "MaxUnpool": _max_unpool,
}
