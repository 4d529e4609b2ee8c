"""Convolutions in one to three dimensions."""

from torch import Tensor
from torch.nn import functional

from workbench.training.module.layer import Layer, Operator, pad_order
from workbench.training.module.operators.window import split_padding, window_of

CONVOLUTIONS = {1: functional.conv1d, 2: functional.conv2d, 3: functional.conv3d}
_TRANSPOSED = {1: functional.conv_transpose1d, 2: functional.conv_transpose2d, 3: functional.conv_transpose3d}


def _convolution(layer: Layer, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    window = window_of(layer, x.shape[2:], weight.shape[2:])
    padding = window.before
    if window.before != window.after:
        x, padding = functional.pad(x, pad_order(window.before, window.after)), [0] * len(padding)
    return CONVOLUTIONS[x.ndim - 2](x, weight, bias, window.strides, padding, window.dilations, layer.get("group", 1))


def _transposed_convolution(layer: Layer, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    sizes, rank, groups = x.shape[2:], x.ndim - 2, layer.get("group", 1)
    _, strides, dilations, spans, before, after = window_of(layer, sizes, weight.shape[2:])
    extra, mode = list(layer.get("output_padding") or [0] * rank), layer.get("auto_pad", "NOTSET")
    if layer.get("output_shape") or mode.startswith("SAME"):
        wanted = (layer.get("output_shape") or [sizes[i] * strides[i] for i in range(rank)])[-rank:]
        totals = [strides[i] * (sizes[i] - 1) + extra[i] + spans[i] - wanted[i] for i in range(rank)]
        before, after = split_padding([max(total, 0) for total in totals], mode)
        after = [cut + min(total, 0) for cut, total in zip(after, totals, strict=True)]
    added = [extra[i] + before[i] - after[i] for i in range(rank)]
    if all(0 <= size < stride for size, stride in zip(added, strides, strict=True)):
        return _TRANSPOSED[rank](x, weight, bias, strides, before, added, groups, dilations)
    y = _TRANSPOSED[rank](x, weight, None, strides, 0, 0, groups, dilations)
    y = functional.pad(y, pad_order([-cut for cut in before], [extra[i] - after[i] for i in range(rank)]))
    return y if bias is None else y + bias.to(y.dtype).reshape(-1, *[1] * rank)


OPERATORS: dict[str, Operator] = {"Conv": _convolution, "ConvTranspose": _transposed_convolution}
