"""The operators that draw random numbers. They use PyTorch's generator, so the training's seed governs them."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from workbench.training.module.layer import Layer, Operator


def _dropout(
    layer: Layer, x: Tensor, ratio: float | None = None, is_always_on: bool | None = None
) -> Tensor | tuple[Tensor, Tensor]:
    share, is_on = layer.either(ratio, "ratio", 0.5), layer.training or bool(is_always_on)
    if len(layer.outputs) == 1:
        return functional.dropout(x, share, is_on)
    factors = functional.dropout(torch.ones_like(x), share, is_on)
    return x * factors, factors != 0


def _normal(layer: Layer, shape: Sequence[int]) -> Tensor:
    draws = torch.randn(list(shape), dtype=layer.float_type, device=layer.device)
    return draws * float(layer.get("scale", 1.0)) + float(layer.get("mean", 0.0))


def _uniform(layer: Layer, shape: Sequence[int]) -> Tensor:
    low, high = float(layer.get("low", 0.0)), float(layer.get("high", 1.0))
    return torch.rand(list(shape), dtype=layer.float_type, device=layer.device) * (high - low) + low


def _multinomial(layer: Layer, x: Tensor) -> Tensor:
    draws = torch.multinomial(x.softmax(1), layer.get("sample_size", 1), replacement=True)
    return draws.to(layer.type_of(layer.get("dtype"))) if layer.get("dtype") else draws.int()


OPERATORS: dict[str, Operator] = {
    "Dropout": _dropout,
    "Multinomial": _multinomial,
    "RandomNormal": lambda layer: _normal(layer, layer.get("shape")),
    "RandomNormalLike": lambda layer, x: _normal(layer, x.shape),
    "RandomUniform": lambda layer: _uniform(layer, layer.get("shape")),
    "RandomUniformLike": lambda layer, x: _uniform(layer, x.shape),
}
