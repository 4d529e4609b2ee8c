"""Recognizing GELU and SiLU in an expression, in whatever order an exporter multiplies their factors."""

from math import pi, sqrt

import numpy as np
from numpy.polynomial import Polynomial

from workbench.compiler.ir.expressions import FLOAT64, Apply, Expression, Load, Number, kind_of, walk
from workbench.targets.cudnn.convolution import Activation

_X = Polynomial([0, 1])
_CUBIC = (_X + 0.044715 * _X**3) * sqrt(2 / pi)
# Each is `rest + factor * function(argument)`. By function: the name, the argument, the factor and the rest.
_FORMS: dict[str, list[tuple[Activation, Polynomial, Polynomial, Polynomial]]] = {
    "erf": [("gelu", _X * sqrt(0.5), _X / 2, _X / 2)],
    "tanh": [("gelu_tanh", _CUBIC, _X / 2, _X / 2)],
    "sigmoid": [("silu", _X, _X, _X * 0), ("gelu_tanh", 2 * _CUBIC, _X, _X * 0)],
}


class _NoPolynomial(Exception):
    pass


def gated_activation(expression: Expression, x: Load) -> Activation | None:
    """The activation of `x` that the expression computes, to within the rounding of its constants."""
    gates = {part for part in walk(expression) if isinstance(part, Apply) and part.function in _FORMS}
    if len(gates) != 1 or kind_of(expression) == FLOAT64:
        return None
    gate = gates.pop()
    try:
        found = [_polynomial(gate.arguments[0], {x: _X})]
        found += [_polynomial(expression, {x: _X, gate: Polynomial([value])}) for value in (0, 1, 2)]
    except _NoPolynomial:
        return None
    tolerance = 1e-6 if x.buffer.dtype.itemsize > 2 else 4e-3
    for activation, argument, factor, rest in _FORMS[gate.function]:
        wanted = [argument, rest, rest + factor, rest + 2 * factor]
        pairs = [(a.trim().coef, b.trim().coef) for a, b in zip(found, wanted, strict=True)]
        if all(len(a) == len(b) and np.allclose(a, b, tolerance, 0) for a, b in pairs):
            return activation
    return None


def _polynomial(expression: Expression, known: dict[Expression, Polynomial]) -> Polynomial:
    if expression in known:
        return known[expression]
    if isinstance(expression, Number):
        return Polynomial([expression.value])
    if isinstance(expression, Apply) and len(expression.arguments) == 2:
        (first, second), function = expression.arguments, expression.function
        a, b = _polynomial(first, known), _polynomial(second, known)
        if function in ("add", "mul"):
            return a + b if function == "add" else a * b
        if function == "div" and isinstance(second, Number) and second.value:
            return a / second.value
        if function == "pow" and isinstance(second, Number) and second.value == 3:
            return a**3
    raise _NoPolynomial
