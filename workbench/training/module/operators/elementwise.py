"""Arithmetic, activations, comparisons and casts."""

from collections.abc import Callable
from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional

from workbench.training.module.layer import Layer, Operator, widened


def _unary(function: Callable[[Tensor], Tensor]) -> Operator:
    return lambda layer, x: function(x)


def _stepwise(function: Callable[[Tensor], Tensor]) -> Operator:
    """Its gradient is zero everywhere. Giving none lets the check name the weights that lie behind it."""
    return lambda layer, x: function(x.detach())


def _binary(function: Callable[[Tensor, Tensor], Tensor]) -> Operator:
    def apply(layer: Layer, a: Tensor, b: Tensor) -> Tensor:
        if layer.get("broadcast") and layer.get("axis") is not None:  # Before opset 7.
            b = b.reshape(*b.shape, *[1] * (a.ndim - layer.get("axis") % a.ndim - b.ndim))
        return function(a, b)

    return apply


def _variadic(function: Callable[[Tensor, Tensor], Tensor]) -> Operator:
    return lambda layer, *operands: reduce(function, operands)


def _divide(a: Tensor, b: Tensor) -> Tensor:
    return a / b if a.is_floating_point() else torch.div(a, b, rounding_mode="trunc")


def _power(layer: Layer, x: Tensor, exponent: Tensor | float) -> Tensor:
    result = torch.pow(x, exponent)
    return result if x.is_floating_point() else result.to(x.dtype)


def _clip(layer: Layer, x: Tensor, low: Tensor | float | None = None, high: Tensor | float | None = None) -> Tensor:
    low, high = layer.either(low, "min"), layer.either(high, "max")
    if isinstance(low, float) and isinstance(high, float) and -6e4 < low < high < 6e4:
        return functional.hardtanh(x, low, high)
    x = x if low is None else torch.clamp(x, min=_within_type(low, x))
    return x if high is None else torch.clamp(x, max=_within_type(high, x))


def _within_type(bound: Tensor | float, x: Tensor) -> Tensor | float:
    """Exporters write fp32's largest number for no limit, which a half type cannot hold."""
    if isinstance(bound, Tensor) or not x.is_floating_point():
        return bound
    return min(max(bound, torch.finfo(x.dtype).min), torch.finfo(x.dtype).max)


def _hard_sigmoid(layer: Layer, x: Tensor) -> Tensor:
    alpha, beta = layer.get("alpha", 0.2), layer.get("beta", 0.5)
    if abs(alpha - 1 / 6) < 1e-7 and beta == 0.5:
        return functional.hardsigmoid(x)
    return torch.clamp(alpha * x + beta, 0, 1)


def _prelu(layer: Layer, x: Tensor, slope: Tensor) -> Tensor:
    if layer.opset < 7 and slope.ndim == 1:
        slope = slope.reshape(-1, *[1] * (x.ndim - 2))
    return torch.where(x > 0, x, x * slope.to(x.dtype))


def _selu(layer: Layer, x: Tensor) -> Tensor:
    gamma: float = layer.get("gamma", 1.0507009873554805)
    return gamma * functional.elu(x, layer.get("alpha", 1.6732632423543772))


def _shrink(layer: Layer, x: Tensor) -> Tensor:
    bias, limit = layer.get("bias", 0.0), layer.get("lambd", 0.5)
    return torch.where(x < -limit, x + bias, torch.where(x > limit, x - bias, 0))


def _is_infinite(layer: Layer, x: Tensor) -> Tensor:
    above, below = bool(layer.get("detect_positive", 1)), bool(layer.get("detect_negative", 1))
    return (torch.isposinf(x) & above) | (torch.isneginf(x) & below)


def _cast(layer: Layer, x: Tensor) -> Tensor:
    # Autocast has chosen the type of a float tensor, and a Cast in the file must not undo that.
    dtype = layer.type_of(layer.get("to"))
    return x if layer.dtype is not None and dtype.is_floating_point and x.is_floating_point() else x.to(dtype)


def _gelu(layer: Layer, x: Tensor) -> Tensor:
    return functional.gelu(x, approximate=layer.get("approximate", "none"))


def _swish(layer: Layer, x: Tensor) -> Tensor:
    return x * torch.sigmoid(layer.get("alpha", 1.0) * x)


_PLAIN = "Abs Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Expm1 Log Log1p Neg Reciprocal Relu Sigmoid Sin Sinh"
_PLAIN += " Sqrt Tan Tanh"

OPERATORS: dict[str, Operator] = {
    **{op: _unary(getattr(torch, op.lower())) for op in _PLAIN.split()},
    **{op: _stepwise(getattr(torch, op.lower())) for op in ("Ceil", "Floor", "Round", "Sign")},
    "Add": _binary(torch.add),
    "And": _binary(torch.logical_and),
    "BitwiseAnd": _binary(torch.bitwise_and),
    "BitwiseOr": _binary(torch.bitwise_or),
    "BitwiseXor": _binary(torch.bitwise_xor),
    "Cast": _cast,
    "CastLike": lambda layer, x, like: x.to(like.dtype),
    "Celu": lambda layer, x: functional.celu(x, layer.get("alpha", 1.0)),
    "Clip": _clip,
    "Div": _binary(_divide),
    "Elu": lambda layer, x: functional.elu(x, layer.get("alpha", 1.0)),
    "Equal": _binary(torch.eq),
    "GeGLU": lambda layer, gate, x: _gelu(layer, widened(gate)).to(gate.dtype) * x,
    "Gelu": _gelu,
    "Greater": _binary(torch.gt),
    "GreaterOrEqual": _binary(torch.ge),
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": _unary(functional.hardswish),
    "Identity": lambda layer, x: x,
    "IsInf": _is_infinite,
    "IsNaN": _unary(torch.isnan),
    "LeakyRelu": lambda layer, x: functional.leaky_relu(x, layer.get("alpha", 0.01)),
    "Less": _binary(torch.lt),
    "LessOrEqual": _binary(torch.le),
    "Max": _variadic(torch.maximum),
    "Mean": lambda layer, *operands: reduce(torch.add, operands) / len(operands),
    "Min": _variadic(torch.minimum),
    "Mish": _unary(functional.mish),
    "Mod": lambda layer, a, b: torch.fmod(a, b) if layer.get("fmod") else torch.remainder(a, b),
    "Mul": _binary(torch.mul),
    "Not": _unary(torch.logical_not),
    "Or": _binary(torch.logical_or),
    "PRelu": _prelu,
    "Pow": _power,
    "Selu": _selu,
    "Shrink": _shrink,
    "Softplus": _unary(functional.softplus),
    "Softsign": _unary(functional.softsign),
    "Sub": _binary(torch.sub),
    "Sum": _variadic(torch.add),
    "SwiGLU": lambda layer, gate, x: _swish(layer, gate) * x,
    "Swish": _swish,
    "ThresholdedRelu": lambda layer, x: functional.threshold(x, layer.get("alpha", 1.0), 0.0),
    "Where": lambda layer, condition, a, b: torch.where(condition, a, b),
    "Xor": _binary(torch.logical_xor),
}
