"""Fake quantization: rounding as int8 does, in a way that training can differentiate.

The gradient passes straight through the rounding to the values. It also reaches the largest magnitude, from which
the scale follows. So a network learns both to put up with the error and to lower the peaks that make the steps coarse.

`stretch` multiplies the steps, and training draws it at random. An engine is calibrated afresh, on other samples and
perhaps for another target, so a network that had fitted itself to one grid of values would gain nothing there.
"""

from typing import Any

import torch
from torch import Tensor

from workbench.training.qat.centring import by_filter
from workbench.training.qat.rounding import Steps

_LARGEST_WEIGHT = 127
_TINY = 1e-20


def round_tensor(values: Tensor, steps: Steps, stretch: float) -> Tensor:
    axis = None if steps.axis is None else steps.axis % values.ndim
    sizes = values.new_tensor(steps.sizes).reshape([-1 if each == axis else 1 for each in range(values.ndim)])
    rounded: Tensor = _Round.apply(values, sizes * stretch, axis)  # type: ignore[no-untyped-call]
    return rounded


def round_filters(filters: Tensor, gains: Tensor, stretch: float) -> Tensor:
    """They are outputs × inputs of one group × kernel. `gains` has a number for each input of the layer."""
    spread = by_filter(gains, filters)
    reach = (filters / spread).abs().amax(list(range(1, filters.ndim)), keepdim=True)
    sizes = spread * reach.clamp_min(_TINY) * (stretch / _LARGEST_WEIGHT)
    with torch.no_grad():
        errors = (filters / sizes).round() - filters / sizes
    return filters + errors * sizes


class _Round(torch.autograd.Function):
    """The steps are known from calibration, and only their gradient comes from the batch.

    The error grows in proportion to the peak. The gradient for that is shared among all values by their cubes, as for
    their 4-norm, since the one largest value of a small batch says little about the next batch.
    """

    @staticmethod
    def forward(context: Any, values: Tensor, sizes: Tensor, axis: int | None) -> Tensor:
        rounded = (values / sizes).round_().mul_(sizes)
        context.save_for_backward(values, rounded, sizes)
        context.others = [each for each in range(values.ndim) if each != axis]
        return rounded

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        values, rounded, sizes = context.saved_tensors
        pull = (rounded - values).mul_(gradient).sum(context.others, keepdim=True)
        in_steps = values / sizes
        cubes = in_steps.square().mul_(in_steps)
        powers = in_steps.mul_(cubes).sum(context.others, keepdim=True).clamp_min(1)
        return torch.addcmul(gradient, cubes, pull / (powers * sizes)), None, None
