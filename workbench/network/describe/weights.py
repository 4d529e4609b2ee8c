"""Reading one weight for the user to look at, whatever its size and its type."""

from collections.abc import Iterator
from math import ceil, prod, sqrt

import numpy as np
import onnx_ir as ir

from workbench.base.errors import InputError, unknown_name
from workbench.network.graph import name_of, nodes_with_functions, tensor_info
from workbench.network.tensors import Array
from workbench.network.weight_view import MOST_COLUMNS, MOST_ROWS, WeightStatistics, WeightView

_BINS, _CHUNK = 64, 2**20
_LARGEST_KERNEL, _MOST_FILTER_VALUES = 64, 2**18
# In pixels: the height and the width of a mosaic of kernels, and the least that a small kernel is enlarged to.
_MOSAIC, _TILE = (208, 312), 12
_NEGATIVE, _ZERO, _POSITIVE, _NON_FINITE = (33, 102, 172), (247, 247, 247), (178, 24, 43), (0, 200, 0)
_SIGNS = "Blue is negative, and red positive."


def view_weight(model: ir.Model, layer: str, weight: str | None, start: tuple[int, int]) -> WeightView:
    """With no `weight`, the layer's largest."""
    node, value = _find(model, layer, weight)
    assert value.const_value is not None
    if value.dtype in (ir.DataType.STRING, ir.DataType.COMPLEX64, ir.DataType.COMPLEX128) or not value.const_value.size:
        raise InputError(f"The weight '{value.name}' of {layer} holds no real numbers.", "Choose another weight.")
    array = value.const_value.numpy()
    table = array.reshape(len(array) if array.ndim else 1, -1)
    for word, first, size in zip(("row", "column"), start, table.shape, strict=True):
        if not 0 <= first < size:
            raise InputError(f"The weight '{value.name}' has no {word} {first}.", f"Give one from 0 to {size - 1}.")
    part = table[start[0] : start[0] + MOST_ROWS, start[1] : start[1] + MOST_COLUMNS]
    values = part.copy() if part.dtype.kind in "iuf" and part.dtype.isbuiltin == 1 else part.astype(np.float32)
    picture, caption = _picture(array, values, start, is_transposed=node.op_type == "ConvTranspose")
    return WeightView(layer, tensor_info(value), _statistics(array), table.shape, start, values, picture, caption)


def _find(model: ir.Model, layer: str, weight: str | None) -> tuple[ir.Node, ir.Value]:
    nodes = {name_of(node): node for node in nodes_with_functions(model)}
    if layer not in nodes:
        raise unknown_name("layer", layer, nodes)
    stored = [(value, value.const_value) for value in nodes[layer].inputs if value is not None]
    sizes = {value: tensor.size for value, tensor in stored if tensor is not None}
    if not sizes:
        raise InputError(f"The layer '{layer}' has no weights.", "Choose one for which `inspect` lists parameters.")
    named = [value for value in sizes if weight in (None, value.name)]
    if not named:
        raise unknown_name(f"weight of {layer}", str(weight), map(name_of, sizes))
    return nodes[layer], max(named, key=sizes.__getitem__)


def _finite_chunks(array: Array) -> Iterator[Array]:
    flat = array.reshape(-1)
    for start in range(0, flat.size, _CHUNK):
        chunk = flat[start : start + _CHUNK].astype(np.float64)
        if (finite := chunk[np.isfinite(chunk)]).size:
            yield finite


def _statistics(array: Array) -> WeightStatistics:
    found = [(chunk.size, np.count_nonzero(chunk), chunk.min(), chunk.max()) for chunk in _finite_chunks(array)]
    if not found:
        return WeightStatistics(count=array.size, zeros=0, non_finite=array.size)
    sizes, others, lows, highs = zip(*found, strict=True)
    finite, low, high = sum(sizes), float(min(lows)), float(max(highs))
    # In units of the largest value, so that nothing overflows in a weight of doubles.
    unit, total, squares, counts = max(-low, high) or 1.0, 0.0, 0.0, np.zeros(_BINS, int)
    for chunk in _finite_chunks(array):
        total += float((chunk / unit).sum())
        shares = (chunk / unit - low / unit) / ((high / unit - low / unit) or 1)
        counts += np.bincount(np.minimum(shares * _BINS, _BINS - 1).astype(int), minlength=_BINS)
    for chunk in _finite_chunks(array):
        squares += float(np.square(chunk / unit - total / finite).sum())
    return WeightStatistics(
        count=array.size,
        zeros=finite - sum(others),
        non_finite=array.size - finite,
        low=low,
        high=high,
        mean=total / finite * unit,
        deviation=sqrt(squares / finite) * unit,
        histogram=counts.tolist() if high > low else [finite],
    )


def _picture(array: Array, values: Array, start: tuple[int, int], *, is_transposed: bool) -> tuple[Array, str]:
    """A convolution's kernels as tiles, and anything else as its table."""
    kernel = array.shape[2:]
    if not (len(kernel) in (1, 2) and prod(kernel) > 1 and max(kernel) <= _LARGEST_KERNEL):
        if values.shape[1] == 1:
            return _signed(values.T), f"Values {_span(start[0], len(values))}, from left to right. {_SIGNS}"
        rows, columns = map(_span, start, values.shape)
        return _signed(values), f"Rows {rows} and columns {columns}, a square for each value. {_SIGNS}"
    kernels = array.reshape(*array.shape[:2], -1, kernel[-1])[start[0] :]
    channels, height, width = kernels.shape[1:]
    first, second = ("Input channels", "filters") if is_transposed else ("Filters", "input channels")
    if channels == 1 or (channels == 3 and len(kernel) == 2 and not is_transposed):
        kernels = kernels[: min(MOST_ROWS, _MOST_FILTER_VALUES // (height * width))]
        tiles = _in_colour(kernels) if channels == 3 else np.stack([_signed(each[0]) for each in kernels])
        across = min(len(tiles), ceil(sqrt(1.5 * len(tiles) * (height + 1) / (width + 1))))
        across = next((n for n in range(across, across * 3 // 2 + 1) if not len(tiles) % n), across)
        tiles = np.pad(tiles, [(0, -len(tiles) % across), (0, 0), (0, 0), (0, 0)])
        colours = "Their three channels are red, green and blue." if channels == 3 else _SIGNS
        caption = f"{first} {_span(start[0], len(kernels))}, each at its own scale. {colours}"
        return _mosaic(tiles.reshape(-1, across, height, width, 4)), caption
    channel = start[1] // (height * width)
    most = [
        max(room // (side * _zoom(height, width) + 1), 8) for room, side in zip(_MOSAIC, (height, width), strict=True)
    ]
    kernels = kernels[: most[0], channel : channel + most[1]]
    down, along = _span(start[0], len(kernels)), _span(channel, kernels.shape[1])
    return _mosaic(_signed(kernels)), f"{first} {down} from top to bottom, and {second} {along} across. {_SIGNS}"


def _span(first: int, count: int) -> str:
    return f"{first:,} to {first + count - 1:,}"


def _scaled(values: Array) -> Array:
    """From -1 to 1, and NaN where they are not finite. The largest few in a thousand are clipped, or all would pale."""
    numbers = values.astype(np.float64)
    sizes = np.abs(numbers[is_finite := np.isfinite(numbers)])
    limit = (np.quantile(sizes, 0.998, method="higher") or sizes.max() or 1) if sizes.size else 1
    return np.where(is_finite, np.clip(numbers, -limit, limit) / limit, np.nan)


def _opaque(colours: Array) -> Array:
    colours = np.where(np.isnan(colours).any(axis=-1, keepdims=True), _NON_FINITE, colours)
    return np.concatenate([colours.round(), np.full_like(colours[..., :1], 255)], axis=-1).astype(np.uint8)


def _signed(values: Array) -> Array:
    shares = _scaled(values)[..., None]
    return _opaque(_ZERO + np.abs(shares) * (np.where(shares < 0, _NEGATIVE, _POSITIVE) - _ZERO))


def _in_colour(filters: Array) -> Array:
    """Grey is zero."""
    return _opaque(127.5 + 127.5 * np.stack([_scaled(each) for each in filters]).transpose(0, 2, 3, 1))


def _zoom(height: int, width: int) -> int:
    return ceil(_TILE / max(height, width))


def _mosaic(tiles: Array) -> Array:
    """Rows and columns of pictures as one, with a transparent line between them."""
    zoom = _zoom(*tiles.shape[2:4])
    spaced = np.pad(tiles.repeat(zoom, axis=2).repeat(zoom, axis=3), [(0, 0), (0, 0), (0, 1), (0, 1), (0, 0)])
    rows, columns, height, width, _ = spaced.shape
    return np.ascontiguousarray(spaced.transpose(0, 2, 1, 3, 4).reshape(rows * height, columns * width, 4)[:-1, :-1])
