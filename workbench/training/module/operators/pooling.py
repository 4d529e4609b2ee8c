"""Poolings. PyTorch's own padding is used where it means the same as ONNX's, and the input is padded elsewhere."""

from math import inf, prod

import torch
from torch import Tensor
from torch.nn import functional

from workbench.training.module.layer import Layer, Operator, pad_order
from workbench.training.module.operators.convolution import CONVOLUTIONS
from workbench.training.module.operators.window import Window, window_of

_MAXIMA = {1: functional.max_pool1d, 2: functional.max_pool2d, 3: functional.max_pool3d}
_AVERAGES = {1: functional.avg_pool1d, 2: functional.avg_pool2d, 3: functional.avg_pool3d}


def _geometry(layer: Layer, x: Tensor) -> tuple[Window, list[int]]:
    """The window, and how far `ceil_mode` lets the last one reach past the padding."""
    window = window_of(layer, x.shape[2:], layer.get("kernel_shape"))
    overhang = []
    for i, size in enumerate(x.shape[2:]):
        room, stride = size + window.before[i] + window.after[i] - window.spans[i], window.strides[i]
        last = -(-room // stride) * stride
        overhang.append(last - room if layer.get("ceil_mode") and last < size + window.before[i] else 0)
    return window, overhang


def _is_native(window: Window, overhang: list[int]) -> bool:
    is_small = all(2 * pad <= size for pad, size in zip(window.before, window.kernel, strict=True))
    return window.before == window.after and is_small and not any(overhang)


def _padded(x: Tensor, window: Window, overhang: list[int], value: float) -> Tensor:
    after = [pad + more for pad, more in zip(window.after, overhang, strict=True)]
    return functional.pad(x, pad_order(window.before, after), value=value)


def _max_pool(layer: Layer, x: Tensor) -> Tensor | tuple[Tensor, Tensor]:
    if not x.is_floating_point():
        found = _max_pool(layer, x.float())
        return found.to(x.dtype) if isinstance(found, Tensor) else (found[0].to(x.dtype), found[1])
    window, overhang = _geometry(layer, x)
    is_native, rank = _is_native(window, overhang), x.ndim - 2
    source = x if is_native else _padded(x, window, overhang, -inf)
    arguments = source, window.kernel, window.strides, window.before if is_native else 0, window.dilations
    if len(layer.outputs) == 1:
        maxima: Tensor = _MAXIMA[rank](*arguments)
        return maxima
    y, places = _MAXIMA[rank](*arguments, return_indices=True)
    # PyTorch counts within one padded plane, and ONNX within the whole tensor.
    sizes = list(x.shape[2:])
    indices = torch.arange(x.shape[0] * x.shape[1], device=x.device).reshape(*x.shape[:2], *[1] * rank) * prod(sizes)
    for i in range(rank):
        along = places // prod(source.shape[3 + i :]) % source.shape[2 + i] - (0 if is_native else window.before[i])
        indices = indices + along * prod(sizes[:i] if layer.get("storage_order") else sizes[i + 1 :])
    return y, indices


def _max_unpool(layer: Layer, x: Tensor, indices: Tensor, shape: list[int] | None = None) -> Tensor:
    if shape is None:
        kernel, strides, _, _, before, after = window_of(layer, x.shape[2:], layer.get("kernel_shape"))
        sizes = [(size - 1) * strides[i] + kernel[i] - before[i] - after[i] for i, size in enumerate(x.shape[2:])]
        shape = [*x.shape[:2], *sizes]
    return x.new_zeros(prod(shape)).scatter(0, indices.flatten(), x.flatten()).reshape(shape)


def _window_sums(x: Tensor, window: Window) -> Tensor:
    ones = x.new_ones(x.shape[1], 1, *window.kernel)
    return CONVOLUTIONS[x.ndim - 2](x, ones, None, window.strides, 0, window.dilations, x.shape[1])


def _average_pool(layer: Layer, x: Tensor) -> Tensor:
    window, overhang = _geometry(layer, x)
    counts_padding = bool(layer.get("count_include_pad"))
    fits = all(span <= size for span, size in zip(window.spans, x.shape[2:], strict=True))
    if _is_native(window, overhang) and window.spans == window.kernel and fits:
        return _AVERAGES[x.ndim - 2](x, window.kernel, window.strides, window.before, False, counts_padding)
    counted = functional.pad(
        x.new_ones(1, 1, *x.shape[2:]), pad_order(window.before, window.after), value=float(counts_padding)
    )
    counted = functional.pad(counted, pad_order([0] * len(overhang), overhang))
    return _window_sums(_padded(x, window, overhang, 0), window) / _window_sums(counted, window)


def _lp_pool(layer: Layer, x: Tensor) -> Tensor:
    (window, overhang), power = _geometry(layer, x), layer.get("p", 2)
    return torch.pow(_window_sums(_padded(x.abs() ** power, window, overhang, 0), window), 1 / power)


def _spatial(x: Tensor) -> list[int]:
    return list(range(2, x.ndim))


OPERATORS: dict[str, Operator] = {
    "AveragePool": _average_pool,
    "GlobalAveragePool": lambda layer, x: x.mean(_spatial(x), keepdim=True),
    "GlobalLpPool": lambda layer, x: torch.linalg.vector_norm(x, layer.get("p", 2), _spatial(x), keepdim=True),
    "GlobalMaxPool": lambda layer, x: x.amax(_spatial(x), keepdim=True),
    "LpPool": _lp_pool,
    "MaxPool": _max_pool,
    "MaxUnpool": _max_unpool,
}
