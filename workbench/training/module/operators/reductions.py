"""Reductions, searches and running sums along axes."""

from collections.abc import Callable
from math import inf

import torch
from torch import Tensor

from workbench.training.module.layer import Layer, Operator, widened

_Reduce = Callable[[Tensor, list[int]], Tensor]  # Keeps the axes that it reduces.


def _reduction(function: _Reduce) -> Operator:
    def apply(layer: Layer, x: Tensor, axes: list[int] | None = None) -> Tensor:
        axes = list(layer.either(axes, "axes", ()))
        if not axes and (layer.get("noop_with_empty_axes") or not x.ndim):
            return apply(layer, x.unsqueeze(0), [0]).reshape(x.shape)
        axes = axes or list(range(x.ndim))
        y = function(widened(x) if x.is_floating_point() else x.double(), axes)
        y = y if x.is_floating_point() else y > 0 if x.dtype == torch.bool else y.to(x.dtype)
        return y if layer.get("keepdims", 1) else y.squeeze(axes)

    return apply


def _sum(x: Tensor, axes: list[int]) -> Tensor:
    return x.sum(axes, keepdim=True)


def _product(x: Tensor, axes: list[int]) -> Tensor:
    for axis in axes:
        x = x.prod(axis, keepdim=True)
    return x


def _position(function: Callable[..., Tensor]) -> Operator:
    def apply(layer: Layer, x: Tensor) -> Tensor:
        axis, keeps = layer.get("axis", 0), bool(layer.get("keepdims", 1))
        if layer.get("select_last_index"):
            return torch.rsub(function(x.flip(axis), axis, keeps), x.size(axis) - 1)
        return function(x, axis, keeps)

    return apply


def _top_k(layer: Layer, x: Tensor, count: list[int] | None = None) -> tuple[Tensor, Tensor]:
    axis, kept = layer.get("axis", -1), layer.get("k") if count is None else count[0]
    # Of equal values the first comes first, which `topk` does not promise.
    values, indices = x.sort(dim=axis, descending=bool(layer.get("largest", 1)), stable=True)
    return values.narrow(axis, 0, kept), indices.narrow(axis, 0, kept)


def _cumulative_sum(layer: Layer, x: Tensor, axis: int | list[int]) -> Tensor:
    axis = axis[0] if isinstance(axis, list) else axis
    x = x.flip(axis) if layer.get("reverse") else x
    y = x.cumsum(axis, dtype=x.dtype)
    if layer.get("exclusive"):
        y = torch.cat([torch.zeros_like(y.narrow(axis, 0, 1)), y.narrow(axis, 0, y.shape[axis] - 1)], axis)
    return y.flip(axis) if layer.get("reverse") else y


OPERATORS: dict[str, Operator] = {
    "ArgMax": _position(torch.argmax),
    "ArgMin": _position(torch.argmin),
    "CumSum": _cumulative_sum,
    "ReduceL1": _reduction(lambda x, axes: _sum(x.abs(), axes)),
    "ReduceL2": _reduction(lambda x, axes: torch.linalg.vector_norm(x, 2, axes, keepdim=True)),
    "ReduceLogSum": _reduction(lambda x, axes: _sum(x, axes).log()),
    "ReduceLogSumExp": _reduction(lambda x, axes: x.logsumexp(axes, keepdim=True)),
    "ReduceMax": _reduction(lambda x, axes: x.amax(axes, keepdim=True) if x.numel() else _sum(x, axes) - inf),
    "ReduceMean": _reduction(lambda x, axes: x.mean(axes, keepdim=True)),
    "ReduceMin": _reduction(lambda x, axes: x.amin(axes, keepdim=True) if x.numel() else _sum(x, axes) + inf),
    "ReduceProd": _reduction(_product),
    "ReduceSum": _reduction(_sum),
    "ReduceSumSquare": _reduction(lambda x, axes: _sum(x.square(), axes)),
    "TopK": _top_k,
}
