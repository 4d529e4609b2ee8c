"""Matrix products."""

import torch
from torch import Tensor
from torch.nn import functional

from workbench.training.module.layer import Layer, Operator


def _gemm(layer: Layer, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    a = a.flatten(1) if layer.opset < 7 else a
    a = a.mT if layer.get("transA") and a.ndim > 1 else a
    rows = b if layer.get("transB") else b.T
    alpha, beta = layer.get("alpha", 1.0), layer.get("beta", 1.0)
    if alpha == 1 and (c is None or (beta == 1 and c.shape == rows.shape[:1])):
        return functional.linear(a, rows, c)
    product: Tensor = alpha * functional.linear(a, rows)
    return product if c is None or not beta else product + beta * c


def _einsum(layer: Layer, *operands: Tensor) -> Tensor:
    return torch.einsum(layer.get("equation").replace(" ", ""), *operands)


OPERATORS: dict[str, Operator] = {
    "Einsum": _einsum,
    "Gemm": _gemm,
    "MatMul": lambda layer, a, b: torch.matmul(a, b),
}
