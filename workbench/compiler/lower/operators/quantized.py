"""Rounding to integers and back, and the operators that work on such integers."""

from functools import partial

import numpy as np

from workbench.compiler.ir.expressions import FLOAT32, INT64, DType, Expression, Number, call, converted, wrapped
from workbench.compiler.ir.tensor import Tensor, constant_tensor, filled
from workbench.compiler.lower.layer import INTEGERS, NUMBERS, Layer, Rule
from workbench.compiler.lower.operators.linear import convolution_window, matrix_product
from workbench.compiler.lower.operators.selection import taken


def _parameter(layer: Layer, index: int, shape: tuple[int, ...], axis: int) -> Tensor:
    """A scale or a zero point, shaped to broadcast against the tensor that it is for."""
    if not layer.has(index):
        return filled((), INT64, 0)
    found = layer.input(index, NUMBERS)
    if block := layer.attribute("block_size"):
        return taken(layer, found, axis % len(shape), [at // block for at in range(shape[axis])])
    if found.count == 1:
        return found.reshaped(())
    return found.reshaped((found.count, *(1,) * (len(shape) - 1 - axis % len(shape)))) if found.rank == 1 else found


def _real(x: Expression) -> Expression:
    return Number(float(x.value)) if isinstance(x, Number) else converted(x, FLOAT32)


def _rounded(x: Expression, zero: Expression, dtype: DType) -> Expression:
    level, limits = call("add", call("round", x), _real(zero)), np.iinfo(dtype)
    return converted(call("min", call("max", level, limits.min), limits.max), INT64)


def _quantize(layer: Layer) -> Tensor:
    x, axis = layer.input(0, NUMBERS), layer.attribute("axis", 1)
    scale, zero = (_parameter(layer, index, x.shape, axis) for index in (1, 2))
    return layer.combined(
        lambda x, by, zero: _rounded(call("div", _real(x), _real(by)), zero, layer.dtype), x, scale, zero
    )


def _dequantize(layer: Layer) -> Tensor:
    def formula(x: Expression, scale: Expression, zero: Expression) -> Expression:
        level = _real(x) if zero == Number(0, INT64) else call("sub", _real(x), _real(zero))
        return call("mul", level, _real(scale))

    x, axis = layer.input(0, INTEGERS), layer.attribute("axis", 1)
    scale, zero = (_parameter(layer, index, x.shape, axis) for index in (1, 2))
    levels, scales, zeros = x.constant, scale.constant, zero.constant
    if levels is None or scales is None or zeros is None:
        return layer.combined(formula, x, scale, zero)
    weights = (levels.astype(np.float32) - zeros.astype(np.float32)) * scales.astype(np.float32)
    return constant_tensor(layer.names[0], np.asarray(weights, layer.dtype))


def _centred(layer: Layer, index: int, zero_at: int, axis: int) -> Tensor:
    x = layer.input(index, INTEGERS)
    zero = _parameter(layer, zero_at, x.shape, axis)
    levels, zeros = x.constant, zero.constant
    if levels is None or zeros is None:
        return layer.combined(partial(call, "sub"), x, zero, dtype=np.dtype(np.int16))
    return constant_tensor(layer.names[0], levels.astype(np.int16) - zeros.astype(np.int16))


def _integer_convolution(layer: Layer, weights_at: int, zeros_at: tuple[int, int]) -> Tensor:
    x, weights = _centred(layer, 0, zeros_at[0], 1), _centred(layer, weights_at, zeros_at[1], 0)
    return layer.kernels.convolve(layer, x, weights, convolution_window(layer, weights_at))


def _integer_product(layer: Layer, weights_at: int, zeros_at: tuple[int, int]) -> Tensor:
    return matrix_product(layer, _centred(layer, 0, zeros_at[0], -2), _centred(layer, weights_at, zeros_at[1], -1))


def _requantized(layer: Layer, total: Tensor, axes: tuple[int, int]) -> Tensor:
    """`axes` are those of the result along which the scales of the two operands run."""

    def formula(total: Expression, a: Expression, b: Expression, scale: Expression, zero: Expression) -> Expression:
        return _rounded(call("mul", _real(total), call("div", call("mul", a, b), scale)), zero, layer.dtype)

    places = ((1, axes[0]), (4, axes[1]), (6, axes[1]), (7, axes[1]))
    return layer.combined(formula, total, *(_parameter(layer, index, layer.shape, axis) for index, axis in places))


def _linear_convolution(layer: Layer) -> Tensor:
    total, bias = _integer_convolution(layer, 3, (2, 5)), _parameter(layer, 8, layer.shape, 1)
    return _requantized(layer, layer.combined(partial(call, "add"), total, bias, dtype=INT64), (1, 1))


def _in_own_type(layer: Layer, total: Tensor) -> Tensor:
    return layer.combined(partial(wrapped, dtype=layer.dtype), total)


RULES: dict[str, Rule] = {
    "ConvInteger": lambda layer: _in_own_type(layer, _integer_convolution(layer, 1, (2, 3))),
    "DequantizeLinear": _dequantize,
    "MatMulInteger": lambda layer: _in_own_type(layer, _integer_product(layer, 1, (2, 3))),
    "QLinearConv": _linear_convolution,
    "QLinearMatMul": lambda layer: _requantized(layer, _integer_product(layer, 3, (2, 5)), (-2, -1)),
    "QuantizeLinear": _quantize,
}
