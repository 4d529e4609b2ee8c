"""Batch normalization over the samples of all processes, so that several devices compute what one would.

Each process would otherwise normalize with the statistics of its own share of the batch. PyTorch's `SyncBatchNorm`
runs only on GPUs, and only as a layer. This takes the place of `torch.nn.functional.batch_norm` wherever a network
calls it, on any device, and the shares can differ in size.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from workbench.training.devices.group import Group


class SynchronizedBatchNorm(TorchFunctionMode):
    def __init__(self, group: Group) -> None:
        super().__init__()
        self._group = group

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        return (self._batch_norm if func is torch.nn.functional.batch_norm else func)(*args, **(kwargs or {}))

    def _batch_norm(
        self,
        values: torch.Tensor,
        running_mean: torch.Tensor | None,
        running_var: torch.Tensor | None,
        weight: torch.Tensor | None = None,
        bias: torch.Tensor | None = None,
        training: bool = False,
        momentum: float = 0.1,
        eps: float = 1e-5,
    ) -> torch.Tensor:
        if not training:
            return torch.nn.functional.batch_norm(values, running_mean, running_var, weight, bias, False, momentum, eps)
        mean, variance, count = self._statistics(values)
        if running_mean is not None and running_var is not None:
            with torch.no_grad():
                running_mean.lerp_(mean.to(running_mean.dtype), momentum)
                running_var.lerp_((variance * count / (count - 1).clamp(min=1)).to(running_var.dtype), momentum)
        weight = torch.ones_like(mean) if weight is None else weight
        bias = torch.zeros_like(mean) if bias is None else bias
        result: torch.Tensor = _Normalize.apply(  # type: ignore[no-untyped-call]
            values, weight, bias, mean, (variance + eps).rsqrt(), count, self._group
        )
        return result

    def _statistics(self, values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The mean, the variance and the count, combined from each share's own so that no digits cancel."""
        wide = _widened(values.detach())
        variance, mean = torch.var_mean(wide, _other_axes(values), correction=0)
        shares = wide.new_zeros((self._group.size, 3, len(mean)))
        shares[self._group.rank] = torch.stack([mean, variance, torch.full_like(mean, wide.numel() // len(mean))])
        self._group.sum_in_place(shares)
        means, variances, counts = shares.unbind(1)
        count = counts.sum(0)
        mean = (counts * means).sum(0) / count
        return mean, (counts * (variances + (means - mean).square())).sum(0) / count, count


class _Normalize(torch.autograd.Function):
    """It saves only its input for the backward pass, as PyTorch's own batch normalization does."""

    @staticmethod
    def forward(
        ctx: Any,
        values: torch.Tensor,
        weight: torch.Tensor,
        bias: torch.Tensor,
        mean: torch.Tensor,
        inverse_deviation: torch.Tensor,
        count: torch.Tensor,
        group: Group,
    ) -> torch.Tensor:
        ctx.save_for_backward(values, weight, mean, inverse_deviation, count)
        ctx.group = group
        centred = values - _by_channel(mean, values)
        scale = _by_channel(weight * inverse_deviation, values)
        return torch.addcmul(_by_channel(bias, values), centred, scale).to(values.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        values, weight, mean, inverse_deviation, count = ctx.saved_tensors
        gradient, axes = _widened(gradient), _other_axes(values)
        normalized = (values - _by_channel(mean, values)) * _by_channel(inverse_deviation, values)
        own = torch.stack([gradient.sum(axes), (gradient * normalized).sum(axes)])
        shift, slope = ctx.group.sum(own) / count
        result = gradient - _by_channel(shift, values) - normalized * _by_channel(slope, values)
        result *= _by_channel(weight * inverse_deviation, values)
        return result.to(values.dtype), own[1], own[0], None, None, None, None


def _widened(values: torch.Tensor) -> torch.Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def _other_axes(values: torch.Tensor) -> list[int]:
    return [0, *range(2, values.ndim)]


def _by_channel(row: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    return row.reshape(-1, *[1] * (values.ndim - 2))
