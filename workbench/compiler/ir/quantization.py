"""Quantization parameters, and the expressions that quantize and dequantize a value."""

from dataclasses import dataclass

import numpy as np

from workbench.compiler.ir.expressions import FLOAT32, INT64, Apply, DType, Expression, Number, call, converted


@dataclass(frozen=True)
class Quantization:
    """One scale and zero point for a whole tensor. An integer stands for `(integer - zero) * scale`."""

    scale: float
    zero: int
    # The bytes are the bits of fp8 numbers, which have no zero point.
    is_fp8: bool = False

    def quantized(self, x: Expression, dtype: DType) -> Expression:
        if self.is_fp8:
            return call("to_e4m3", call("div", x, self.scale))
        return rounded(call("div", x, self.scale), Number(self.zero, INT64), dtype)

    def dequantized(self, x: Expression) -> Expression:
        return dequantized(call("from_e4m3", x) if self.is_fp8 else x, Number(self.scale), Number(self.zero, INT64))


def quantized_in(element: Expression) -> tuple[Expression, Quantization | None]:
    """If `element` quantizes a value to uint8 or fp8, that value and the parameters. Otherwise `element` and None."""
    match element:
        case Apply("to_e4m3", (Apply("div", (x, Number(scale))),)):
            return x, Quantization(scale, 0, is_fp8=True)
        case Apply("to_int64", (Apply("min", (Apply("max", (shifted, Number(0))), Number(255))),)):
            match shifted:
                case Apply("add", (Apply("round", (Apply("div", (x, Number(scale))),)), Number(zero))):
                    return (x, Quantization(scale, int(zero))) if zero == int(zero) else (element, None)
    return element, None


def as_float(x: Expression) -> Expression:
    return Number(float(x.value)) if isinstance(x, Number) else converted(x, FLOAT32)


def rounded(x: Expression, zero: Expression, dtype: DType) -> Expression:
    """The nearest integer to `x`, plus `zero`, saturated to `dtype`."""
    value, limits = call("add", call("round", x), as_float(zero)), np.iinfo(dtype)
    return converted(call("min", call("max", value, limits.min), limits.max), INT64)


def dequantized(x: Expression, scale: Expression, zero: Expression) -> Expression:
    centred = as_float(x) if zero == Number(0, INT64) else call("sub", as_float(x), as_float(zero))
    return call("mul", centred, as_float(scale))
