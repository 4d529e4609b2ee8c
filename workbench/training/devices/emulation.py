"""16-bit convolutions and matrix products on a CPU that has no instructions for them.

PyTorch's own fallback is a plain loop, in which one step of a ResNet takes minutes. Here the operands are rounded to 16
bits, the product is computed in fp32, and the result is rounded again. Those are the values that tensor cores give,
since they too keep their sums in fp32. The casts round the gradients in the same way.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from workbench.training.devices.transfers import map_tensors, tensors_in

_PRODUCTS = {
    *(getattr(functional, f"conv{kind}{rank}d") for kind in ("", "_transpose") for rank in (1, 2, 3)),
    functional.linear,
    functional.scaled_dot_product_attention,
    torch.einsum,
    torch.matmul,
    torch.Tensor.matmul,
    torch.Tensor.__matmul__,
}
_SUPPORT_QUERIES = {torch.float16: "_is_mkldnn_fp16_supported", torch.bfloat16: "_is_mkldnn_bf16_supported"}


def cpu_has(dtype: torch.dtype) -> bool:
    """Whether oneDNN can train in it. With AVX2 alone, some processors have only the forward pass."""
    query = getattr(torch.ops.mkldnn, _SUPPORT_QUERIES[dtype], None)
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and query is not None and bool(query())


@contextmanager
def emulated_autocast(dtype: torch.dtype) -> Iterator[None]:
    with torch.autocast("cpu", dtype), _EmulatedProducts(dtype):
        yield


class _EmulatedProducts(TorchFunctionMode):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        given = (tuple(args), dict(kwargs or {}))
        is_autocast = func in _PRODUCTS and torch.is_autocast_enabled("cpu")
        if not (is_autocast and tensors_in(given)[0].dtype in (torch.float32, self._dtype)):
            return func(*given[0], **given[1])
        operands, options = map_tensors(given, lambda x: x.to(self._dtype).float() if x.is_floating_point() else x)
        with torch.autocast("cpu", enabled=False):
            return func(*operands, **options).to(self._dtype)
