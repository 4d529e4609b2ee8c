"""Quantization parameters, and the expressions that quantize and dequantize a value."""

from dataclasses import dataclass

import numpy as np

from workbench.compiler.ir.expressions import FLOAT32, INT64, DType, Expression, Number, call, converted


@dataclass(frozen=True)
class Quantization:
    """One scale and zero point for a whole tensor. An integer stands for `(integer - zero) * scale`."""

    scale: float
    zero: int

    def quantized(self, x: Expression, dtype: DType) -> Expression:
        return rounded(call("div", x, self.scale), Number(self.zero, INT64), dtype)

    def dequantized(self, x: Expression) -> Expression:
        return dequantized(x, Number(self.scale), Number(self.zero, INT64))


def as_float(x: Expression) -> Expression:
    return Number(float(x.value)) if isinstance(x, Number) else converted(x, FLOAT32)


def rounded(x: Expression, zero: Expression, dtype: DType) -> Expression:
    """The nearest integer to `x`, plus `zero`, saturated to `dtype`."""
    value, limits = call("add", call("round", x), as_float(zero)), np.iinfo(dtype)
    return converted(call("min", call("max", value, limits.min), limits.max), INT64)


def dequantized(x: Expression, scale: Expression, zero: Expression) -> Expression:
    centred = as_float(x) if zero == Number(0, INT64) else call("sub", as_float(x), as_float(zero))
    return call("mul", centred, as_float(scale))
