"""Convolutions: plain, grouped and transposed."""

from dataclasses import replace
from math import prod

import numpy as np

from workbench.network.importers.matlab.activation import Activation, Translation, check_channels, size_text
from workbench.network.importers.matlab.layer_graph import Layer, Unreadable
from workbench.network.importers.matlab.layers.window import Window, read_window, with_axes
from workbench.network.tensors import Array

_PAD_MODES = {"replicate": "edge", "symmetric-exclude-edge": "reflect"}


def convolution(rank: int, net: Translation, layer: Layer, x: Activation) -> Activation:
    """Weights are window × channels × filters, with a group's filters side by side."""
    x, kernel, bias = with_axes(net, layer, x, rank), layer.integers("FilterSize", rank), layer.vector("Bias")
    weights = _weights(layer, kernel, (-1, bias.size), bias.size)
    groups = _groups(layer)
    if bias.size % groups:
        raise layer.error(f"cannot share {bias.size} filters among {groups} groups")
    check_channels(layer, x, weights.shape[1] * groups)
    x, window = _pad_apart(net, layer, x, read_window(layer, x, kernel))
    weights = weights.reshape(*weights.shape[:2], *window.kernel)
    operands = [x.value, net.floats(f"{layer.name}.Weights", weights), net.floats(f"{layer.name}.Bias", bias)]
    value = net.append("Conv", layer.name, operands, group=groups, dilations=window.dilations, **window.attributes())
    return Activation(value, (*window.spatial, bias.size), x.flat, x.time)


def transposed_convolution(rank: int, net: Translation, layer: Layer, x: Activation) -> Activation:
    """Weights are window × filters × channels."""
    if rank == 1:
        layer.expect("FilterSize", "Stride", "Weights", "Bias", "CroppingMode", "CroppingSize")
    if layer.flag("OutputSizeOffset"):
        raise Unreadable("it has an offset to its output size")
    x, kernel, bias = with_axes(net, layer, x, rank), layer.integers("FilterSize", rank), layer.vector("Bias")
    weights = _weights(layer, kernel, (bias.size, -1), bias.size)
    check_channels(layer, x, len(weights))
    idle = len(x.extents) - 1 - rank
    kernel, strides = kernel + [1] * idle, layer.integers("Stride", rank) + [1] * idle
    if layer.text("CroppingMode") == "same":
        totals = [size - stride for size, stride in zip(kernel, strides, strict=True)]
        if min(totals) < 0:
            raise Unreadable("it crops to the same size with a stride that is longer than its filter")
        before, after = [total // 2 for total in totals], [total - total // 2 for total in totals]
    else:
        stored = layer.integers("CroppingSize", 2 * rank, least=0) + [0, 0] * idle
        before, after = stored[::2], stored[1::2]
    spatial = [
        length and (length - 1) * strides[axis] + kernel[axis] - before[axis] - after[axis]
        for axis, length in enumerate(x.spatial)
    ]
    if any(length is not None and length < 1 for length in spatial):
        raise layer.error("crops away all of its output")
    weights = weights.reshape(*weights.shape[:2], *kernel)
    operands = [x.value, net.floats(f"{layer.name}.Weights", weights), net.floats(f"{layer.name}.Bias", bias)]
    value = net.append("ConvTranspose", layer.name, operands, kernel_shape=kernel, strides=strides, pads=before + after)
    return Activation(value, (*spatial, bias.size), x.flat, x.time)


def _groups(layer: Layer) -> int:
    """Before there was a grouped layer, a plain one listed the filters of two groups, as those of AlexNet do."""
    if "Grouped" in layer.matlab_class:
        return layer.integers("NumGroups", 1)[0]
    filters = layer.integers("NumFilters") if layer.optional("NumFilters") is not None else [0]
    if len(set(filters)) > 1:
        raise Unreadable("its groups have different numbers of filters")
    return len(filters)


def _weights(layer: Layer, kernel: list[int], last_two: tuple[int, int], filters: int) -> Array:
    """In ONNX's order, which has MATLAB's last two dimensions first, and reversed."""
    stored = layer.numbers("Weights")
    if list(stored.shape[: len(kernel)]) != kernel or stored.size % (prod(kernel) * filters):
        raise layer.error(f"has Weights of {size_text(stored.shape)} for {filters} filters of {size_text(kernel)}")
    return np.moveaxis(stored.reshape(*kernel, *last_two, order="F"), (-1, -2), (0, 1))


def _pad_apart(net: Translation, layer: Layer, x: Activation, window: Window) -> tuple[Activation, Window]:
    """Conv pads with zeros. Any other padding is a node of its own."""
    kind = layer.text("PaddingValue")
    if not (kind or layer.flag("PaddingValue")) or (window.pads is not None and not any(window.pads)):
        return x, window
    if window.pads is None or (kind and kind not in _PAD_MODES):
        raise Unreadable(f"it pads with {kind or 'a constant along an open length'}")
    half = len(window.kernel)
    pads = net.integers(f"{layer.name}.Padding", [0, 0, *window.pads[:half], 0, 0, *window.pads[half:]])
    fill = [] if kind else [net.floats(f"{layer.name}.PaddingValue", layer.number("PaddingValue"))]
    value = net.append("Pad", f"{layer.name}.pad", [x.value, pads, *fill], mode=_PAD_MODES.get(kind, "constant"))
    return x.holding(value), replace(window, pads=[0] * 2 * half)
