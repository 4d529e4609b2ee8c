"""A batch normalization that trains, with its residual Add and its Relu, as one operation.

Large channels-last tensors on a GPU get the kernels of `batch_norm_kernels.py`, once those have been seen to give
PyTorch's results there. Everything else gets PyTorch's own three operations, and so does `torch.compile`, which fuses
them itself.
"""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from workbench.training.module.layer import Layer
from workbench.training.module.operators.normalization import MOMENTUM
from workbench.training.module.operators.table import OPERATORS

# A smaller tensor stays in the cache, and would not repay the seconds that Triton takes to compile on its first use.
FEWEST_VALUES = 2**20
_FEWEST_CHANNELS, _VECTOR = 32, 16


def batch_norm_with_epilogue(
    layer: Layer,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    shortcut: Tensor | None,
    *,
    has_relu: bool,
) -> Tensor:
    """A shortcut comes only with a Relu."""
    if x.is_cuda and _suits_the_kernels(x, scale, shortcut) and kernels_work(x.device, x.dtype):
        from workbench.training.module.batch_norm_kernels import normalized

        return normalized(x, scale, bias, mean, variance, shortcut, has_relu, MOMENTUM, layer.get("epsilon", 1e-5))
    return _with_epilogue(OPERATORS["BatchNormalization"](layer, x, scale, bias, mean, variance), shortcut, has_relu)


def _with_epilogue(y: Tensor, shortcut: Tensor | None, has_relu: bool) -> Tensor:
    y = y if shortcut is None else y + shortcut
    return y.relu() if has_relu else y


def _suits_the_kernels(x: Tensor, scale: Tensor, shortcut: Tensor | None) -> bool:
    if torch.compiler.is_compiling() or (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return False  # Processes that train together pool their statistics.
    return (
        x.ndim == 4
        and scale.dtype == torch.float32
        and FEWEST_VALUES <= x.numel() < 2**30
        and x.shape[1] >= _FEWEST_CHANNELS
        and x.shape[1] % _VECTOR == 0
        and all(
            (each.shape, each.dtype) == (x.shape, x.dtype) and each.is_contiguous(memory_format=torch.channels_last)
            for each in (x, shortcut)
            if each is not None
        )
    )


@cache
def kernels_work(device: torch.device, dtype: torch.dtype) -> bool:
    """They need Triton, a C compiler, and a GPU that Triton supports."""
    # The caller may have hooks of its own, as the count of a step's memory has.
    saving = torch.autograd.graph.saved_tensors_hooks(Tensor.detach, Tensor.detach)
    try:
        with torch.enable_grad(), torch.autocast(device.type, enabled=False), saving:
            errors = [kernel_error(device, dtype, *form) for form in ((False, False), (False, True), (True, True))]
    except Exception:
        return False
    return all(error < max(2 * torch.finfo(dtype).eps, 1e-4) for error in errors)


def kernel_error(
    device: torch.device,
    dtype: torch.dtype,
    has_shortcut: bool,
    has_relu: bool,
    shape: tuple[int, ...] = (3, 80, 13, 11),
) -> float:
    """The largest relative error, against PyTorch in fp64, of the result, the running statistics and the gradients."""
    from workbench.training.module.batch_norm_kernels import normalized

    generator = torch.Generator().manual_seed(0)
    maps = [
        (torch.randn(shape, generator=generator) + offset).to(device, dtype, memory_format=torch.channels_last)
        for offset in (3, 0, 0.5)
    ]
    rows = [(torch.rand(shape[1], generator=generator) + 0.5).to(device) for _ in range(4)]
    results = []
    for is_reference in (False, True):
        x, added, direction, scale, bias, mean, variance = (
            each.to(torch.float64 if is_reference else each.dtype, copy=True) for each in (*maps, *rows)
        )
        trained = [each.requires_grad_() for each in (x, scale, bias, added)[: 3 + has_shortcut]]
        shortcut = added if has_shortcut else None
        if is_reference:
            y = functional.batch_norm(x, mean, variance, scale, bias, True, MOMENTUM, 1e-5)
            y = _with_epilogue(y, shortcut, has_relu)
        else:
            y = normalized(x, scale, bias, mean, variance, shortcut, has_relu, MOMENTUM, 1e-5)
        results.append([y.detach(), mean, variance, *torch.autograd.grad(y, trained, direction)])
    return float(
        torch.stack([(given - right).norm() / right.norm() for given, right in zip(*results, strict=True)]).max()
    )
