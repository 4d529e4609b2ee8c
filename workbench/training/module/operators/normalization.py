"""Normalizations, and the softmax family."""

from collections.abc import Callable
from math import prod

import torch
from torch import Tensor
from torch.nn import functional

from workbench.training.module.layer import Layer, Operator, UnsupportedForm, widened

# The file's own suits the long run that made it. At Keras's 0.01, the statistics would trail a short one.
MOMENTUM = 0.1


def _batch_norm(layer: Layer, x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    if layer.get("training_mode") or len(layer.outputs) > 1:
        raise UnsupportedForm("an export in training mode")
    # One value has no variance. Processes that train together pool theirs, and all have to take part in that.
    is_shared = torch.distributed.is_available() and torch.distributed.is_initialized()
    has_statistics = layer.training and (is_shared or x.numel() > x.shape[1])
    return functional.batch_norm(x, mean, variance, scale, bias, has_statistics, MOMENTUM, layer.get("epsilon", 1e-5))


def _layer_norm(layer: Layer, x: Tensor, scale: Tensor, bias: Tensor | None = None) -> Tensor | tuple[Tensor, ...]:
    axis, epsilon = layer.get("axis", -1) % x.ndim, layer.get("epsilon", 1e-5)
    shape = x.shape[axis:]
    if scale.shape == shape and (bias is None or bias.shape == shape):
        y = functional.layer_norm(x, shape, scale, bias, epsilon)
    else:
        y = functional.layer_norm(x, shape, None, None, epsilon) * scale + (0 if bias is None else bias)
    if len(layer.outputs) == 1:
        return y
    variance, mean = torch.var_mean(x, list(range(axis, x.ndim)), correction=0, keepdim=True)
    return y, mean, torch.rsqrt(variance + epsilon)


def _rms_norm(layer: Layer, x: Tensor, scale: Tensor) -> Tensor:
    return functional.rms_norm(x, list(x.shape[layer.get("axis", -1) :]), None, layer.get("epsilon", 1e-5)) * scale


def _group_norm(layer: Layer, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    if (repeats := x.shape[1] // len(scale)) > 1:  # Before opset 21, they are given for each group.
        scale, bias = scale.repeat_interleave(repeats), bias.repeat_interleave(repeats)
    return torch.group_norm(x, layer.get("num_groups", x.shape[1]), scale, bias, layer.get("epsilon", 1e-5))


def _local_response_norm(layer: Layer, x: Tensor) -> Tensor:
    size = layer.get("size")
    squares = functional.pad(widened(x).square().flatten(2), [0, 0, (size - 1) // 2, size // 2]).unsqueeze(1)
    means = functional.avg_pool2d(squares, (size, 1), 1).reshape(x.shape)
    divisor = torch.pow(layer.get("bias", 1.0) + layer.get("alpha", 1e-4) * means, layer.get("beta", 0.75))
    return (x / divisor).to(x.dtype)


def _mean_variance_norm(layer: Layer, x: Tensor) -> Tensor:
    deviation, mean = torch.std_mean(x, list(layer.get("axes", (0, 2, 3)) or range(x.ndim)), correction=0, keepdim=True)
    return (x - mean) / (deviation + float(layer.get("epsilon", 1e-9)))


def _lp_norm(layer: Layer, x: Tensor) -> Tensor:
    return functional.normalize(x, layer.get("p", 2), layer.get("axis", -1), torch.finfo(x.dtype).tiny)


def _along_axis(function: Callable[[Tensor, int], Tensor]) -> Operator:
    def apply(layer: Layer, x: Tensor) -> Tensor:
        if layer.opset >= 13:
            return function(x, layer.get("axis", -1))
        return function(x.reshape(prod(x.shape[: layer.get("axis", 1)]), -1), 1).reshape(x.shape)

    return apply


def _hardmax(x: Tensor, axis: int) -> Tensor:
    return torch.zeros_like(x).scatter(axis, x.argmax(axis, keepdim=True), 1)


OPERATORS: dict[str, Operator] = {
    "BatchNormalization": _batch_norm,
    "GroupNormalization": _group_norm,
    "Hardmax": _along_axis(_hardmax),
    "InstanceNormalization": _group_norm,
    "LRN": _local_response_norm,
    "LayerNormalization": _layer_norm,
    "LogSoftmax": _along_axis(torch.log_softmax),
    "LpNormalization": _lp_norm,
    "MeanVarianceNormalization": _mean_variance_norm,
    "RMSNormalization": _rms_norm,
    "Softmax": _along_axis(torch.softmax),
}
