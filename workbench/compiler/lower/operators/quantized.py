"""Rounding to integers and back, and the operators that work on such integers."""

from dataclasses import replace
from functools import partial

import numpy as np

from workbench.compiler.ir.builder import Unsupported
from workbench.compiler.ir.expressions import (
    FLOAT8,
    FLOAT32,
    INT64,
    UINT8,
    Buffer,
    DType,
    Expression,
    QuantizedWeights,
    call,
    wrapped,
)
from workbench.compiler.ir.operations import Dequantize, Quantize
from workbench.compiler.ir.quantization import Quantization, as_float, dequantized, rounded
from workbench.compiler.ir.tensor import Tensor, constant_tensor, filled, view_of
from workbench.compiler.lower.layer import INTEGERS, NUMBERS, Layer, Rule, dtype_of
from workbench.compiler.lower.operators.linear import convolution_window, convolved, matrix_product
from workbench.compiler.lower.operators.selection import take


def _parameter(layer: Layer, index: int, shape: tuple[int, ...], axis: int) -> Tensor:
    """A scale or a zero point, shaped to broadcast against the tensor that it is for."""
    if not layer.has(index):
        return filled((), INT64, 0)
    found = layer.input(index, (*NUMBERS, FLOAT8))
    if block := layer.attribute("block_size"):
        return take(layer, found, axis % len(shape), [at // block for at in range(shape[axis])])
    if found.count == 1:
        return found.reshaped(())
    return found.reshaped((found.count, *(1,) * (len(shape) - 1 - axis % len(shape)))) if found.rank == 1 else found


def _per_tensor(layer: Layer, integers: DType, floats: DType) -> Quantization | None:
    """The layer's parameters, if it converts between float32 and bytes with one constant scale and zero point."""
    scale, zero = layer.constant(1), layer.constant(2) if layer.has(2) else np.zeros(())
    if scale is None or zero is None or (scale.size, zero.size, integers.itemsize) != (1, 1, 1):
        return None
    is_usable = floats == scale.dtype == FLOAT32 and integers in INTEGERS and 1e-30 < scale.item() < 1e30
    return Quantization(scale.item(), int(zero.item())) if is_usable else None


def _converted(layer: Layer, kind: type[Quantize | Dequantize], x: Tensor, parameters: Quantization) -> Tensor:
    order, names = x.natural_order(), layer.claimed(x).layers
    x = x.transposed(order)
    (output,) = layer.builder.emit(kind(names, (layer.builder.allocate(names, x.shape, layer.dtype),), x, parameters))
    return output.transposed(np.argsort(order).tolist())


def gives_fp8(layer: Layer) -> bool:
    return layer.table.has_fp8 and layer.node.op_type == "QuantizeLinear" and layer.dtype == FLOAT8


def _fp8_parameters(layer: Layer, floats: DType) -> Quantization:
    parameters = _per_tensor(layer, UINT8, floats)
    if not parameters or parameters.zero or not layer.attribute("saturate", 1):
        raise Unsupported("Generated code takes an fp8 tensor only if it saturates, and has one float32 scale.")
    return replace(parameters, is_fp8=True)


def _quantize(layer: Layer) -> Tensor:
    x, axis = layer.input(0, NUMBERS), layer.attribute("axis", 1)
    if gives_fp8(layer):
        result = layer.node.outputs[0]
        if result.is_graph_output() or any(node.op_type != "DequantizeLinear" for node in result.consumers()):
            raise Unsupported("Generated code takes an fp8 tensor only if DequantizeLinear alone reads it.")
        return _converted(replace(layer, dtype=UINT8), Quantize, x, _fp8_parameters(layer, x.dtype))
    if parameters := _per_tensor(layer, layer.dtype, x.dtype):
        return _converted(layer, Quantize, x, parameters)
    scale, zero = (_parameter(layer, index, x.shape, axis) for index in (1, 2))
    return layer.combined(
        lambda x, by, zero: rounded(call("div", as_float(x), as_float(by)), zero, layer.dtype), x, scale, zero
    )


def _dequantize(layer: Layer) -> Tensor:
    stored, axis = layer.node.inputs[0], layer.attribute("axis", 1)
    is_fp8 = layer.table.has_fp8 and stored is not None and dtype_of(stored) == FLOAT8
    x = layer.input(0, (UINT8, FLOAT8) if is_fp8 else INTEGERS)
    if is_fp8 and x.constant is None:
        return _converted(layer, Dequantize, x, _fp8_parameters(layer, layer.dtype))
    if x.constant is None and (parameters := _per_tensor(layer, x.dtype, layer.dtype)):
        return _converted(layer, Dequantize, x, parameters)
    scale, zero = (_parameter(layer, index, x.shape, axis) for index in (1, 2))
    values, scales, zeros = x.constant, scale.constant, zero.constant
    if values is None or scales is None or zeros is None:
        return layer.combined(dequantized, x, scale, zero)
    weights = np.asarray(
        (values.astype(np.float32) - zeros.astype(np.float32)) * scales.astype(np.float32), layer.dtype
    )
    if weights.size == 1:
        return constant_tensor(layer.names[0], weights)
    origin = QuantizedWeights(values, scales, zeros)
    return view_of(Buffer(layer.names[0], layer.dtype, weights.size, weights, origin), weights.shape)


def _centred(layer: Layer, index: int, zero_at: int, axis: int) -> Tensor:
    x = layer.input(index, INTEGERS)
    zero = _parameter(layer, zero_at, x.shape, axis)
    values, zeros = x.constant, zero.constant
    if values is None or zeros is None:
        return layer.combined(partial(call, "sub"), x, zero, dtype=np.dtype(np.int16))
    return constant_tensor(layer.names[0], values.astype(np.int16) - zeros.astype(np.int16))


def _integer_convolution(layer: Layer, weights_at: int, zeros_at: tuple[int, int]) -> Tensor:
    x, weights = _centred(layer, 0, zeros_at[0], 1), _centred(layer, weights_at, zeros_at[1], 0)
    return convolved(layer, x, weights, convolution_window(layer, weights_at))


def _integer_product(layer: Layer, weights_at: int, zeros_at: tuple[int, int]) -> Tensor:
    return matrix_product(layer, _centred(layer, 0, zeros_at[0], -2), _centred(layer, weights_at, zeros_at[1], -1))


def _requantized(layer: Layer, total: Tensor, axes: tuple[int, int]) -> Tensor:
    """`axes` are those of the result along which the scales of the two operands run."""

    def formula(total: Expression, a: Expression, b: Expression, scale: Expression, zero: Expression) -> Expression:
        return rounded(call("mul", as_float(total), call("div", call("mul", a, b), scale)), zero, layer.dtype)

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
