"""Putting values back where a MaxPool found them."""

import math
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from workbench.compiler.ir.builder import Unsupported
from workbench.compiler.ir.expressions import Number, Position, call
from workbench.compiler.ir.index import Index, Shape
from workbench.compiler.ir.tensor import Tensor, filled
from workbench.compiler.ir.window import Window
from workbench.compiler.lower.index_checks import check_range
from workbench.compiler.lower.layer import ALL_TYPES, INTEGERS, NUMBERS, Layer, Rule
from workbench.compiler.lower.operators.selection import scatter
from workbench.compiler.lower.operators.window import window_of


def _max_unpool(layer: Layer) -> Tensor:
    x, places = layer.input(0), layer.input(1, INTEGERS)
    if (pool := _pooling(layer, layer.node.inputs[1])) and pool[0] == layer.shape:
        return _unpooled(layer, x, places, *pool)
    kernel = layer.attribute("kernel_shape")
    strides, pads = layer.attribute("strides", [1] * len(kernel)), layer.attribute("pads", [0] * 2 * len(kernel))
    own = [(n - 1) * strides[a] + kernel[a] - pads[a] - pads[a + len(kernel)] for a, n in enumerate(x.shape[2:])]
    if list(layer.shape[2:]) != own:
        raise Unsupported("It is given an output shape, and runtimes differ on which shape its indices count in.")
    check_range(layer, 1, places, range(math.prod(layer.shape)))
    x, places = (layer.builder.reshaped(tensor, (1, x.count)) for tensor in (x, places))
    empty = filled((math.prod(layer.shape),), x.dtype, 0)
    return layer.builder.reshaped(scatter(layer, empty, places, x, "none"), layer.shape)


def scattered_by_pooling(layer: Layer) -> Tensor | None:
    """The result of a ScatterElements that spells unpooling out: flattened indices of a MaxPool, into zeros."""
    canvas, places = layer.input(0, ALL_TYPES), layer.node.inputs[1]
    flattening = places.producer() if places is not None else None
    if flattening is None or flattening.op_type != "Reshape" or layer.attribute("reduction", "none") != "none":
        return None
    source, zeros = flattening.inputs[0], canvas.constant
    pool = _pooling(layer, source)
    if source is None or pool is None or canvas.shape != (math.prod(pool[0]),) or zeros is None or zeros.any():
        return None
    indices = layer.tensor(source, INTEGERS)
    x = layer.builder.reshaped(layer.input(2, ALL_TYPES), indices.shape)
    return layer.builder.reshaped(_unpooled(layer, x, indices, *pool), layer.shape)


def _pooling(layer: Layer, indices: ir.Value | None) -> tuple[Shape, Window] | None:
    """The input's shape and the window of the MaxPool that gave these indices, if one did."""
    pool = indices.producer() if indices is not None and indices.index() == 1 else None
    if pool is None or pool.op_type != "MaxPool" or pool.attributes.get_int("storage_order"):
        return None
    pooling = replace(layer, node=pool)
    shape = pooling.input(0, NUMBERS).shape
    window = window_of(pooling, shape[2:], tuple(pooling.attribute("kernel_shape")))
    return (shape, window) if max(window.dilations) == 1 else None


def _unpooled(layer: Layer, x: Tensor, places: Tensor, shape: Shape, window: Window) -> Tensor:
    """Each output looks at the few windows that cover it. The last one that chose it gives its value."""
    x = layer.builder.stored(x)
    # An axis is split into the window that starts last before an element, and the distance from that start.
    sizes = zip(shape[2:], window.before, window.strides, strict=True)
    split = (*x.shape[:2], *(n for size, before, stride in sizes for n in (-(-(size + before) // stride), stride)))
    rank, steps = len(split), Index.packed(shape).strides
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
        result = layer.builder.stored(layer.claimed(Tensor(split, x.dtype, element)), order)
    result = result.reshaped((*x.shape[:2], *(split[axis] * split[axis + 1] for axis in range(2, rank, 2))))
    return result.padded([0, 0, *(-before for before in window.before)], shape)


RULES: dict[str, Rule] = {"MaxUnpool": _max_unpool}
