"""The one table of activations: functions of one value, which every target can apply in a kernel's epilogue.

A row is all that an activation needs. It lowers the ONNX operator of that name, it serves as a recurrent layer's
activation, and it names the function wherever an exporter has spelled it out, so that a kernel can use a fast form:

    x * 0.5 * (1 + erf(x / 1.41421))    is named "gelu", in whatever order its factors are multiplied

A spelling is recognized by its values at points from 0.001 to 1e9 on both sides of zero. Only continuous functions are
compared, and also at the points that their own constants mark, since that is where a narrow peak would be.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from workbench.compiler.ir.evaluate import evaluate
from workbench.compiler.ir.expressions import (
    FLOAT64,
    Apply,
    DType,
    Expression,
    Number,
    Total,
    call,
    rewritten,
    walk,
)
from workbench.network.tensors import Array


@dataclass(frozen=True)
class Definition:
    # The ONNX operator that it lowers, or "" if ONNX has none for it.
    operator: str
    formula: Callable[..., Expression]
    # The operator's attributes with their defaults, in the order in which the formula takes them after `x`.
    attributes: Mapping[str, float] = field(default_factory=dict)


def if_negative(x: Expression, then: Expression, otherwise: Expression) -> Expression:
    return call("where", call("less", x, 0), then, otherwise)


def _hard_sigmoid(x: Expression, alpha: float, beta: float) -> Expression:
    return call("min", call("max", call("add", call("mul", x, alpha), beta), 0), 1)


def _elu(x: Expression, alpha: float) -> Expression:
    return if_negative(x, call("mul", call("expm1", x), alpha), x)


def _celu(x: Expression, alpha: float) -> Expression:
    return if_negative(x, call("mul", call("expm1", call("div", x, alpha)), alpha), x)


def _gelu(x: Expression) -> Expression:
    return call("mul", call("mul", x, 0.5), call("add", call("erf", call("mul", x, math.sqrt(0.5))), 1))


def _gelu_tanh(x: Expression) -> Expression:
    cubic = call("add", x, call("mul", call("mul", call("mul", x, x), x), 0.044715))
    # This is (1 + tanh) / 2, without the loss of digits where tanh is close to -1.
    return call("mul", x, call("sigmoid", call("mul", cubic, 2 * math.sqrt(2 / math.pi))))


def _shrink(x: Expression, bias: float, limit: float) -> Expression:
    above = call("where", call("less", limit, x), call("sub", x, bias), 0)
    return call("where", call("less", x, -limit), call("add", x, bias), above)


_SELU = {"alpha": 1.6732631921768188, "gamma": 1.0507010221481323}
ACTIVATIONS = {
    "celu": Definition("Celu", _celu, {"alpha": 1.0}),
    "elu": Definition("Elu", _elu, {"alpha": 1.0}),
    "gelu": Definition("Gelu", _gelu),
    "gelu_tanh": Definition("", _gelu_tanh),
    "hard_sigmoid": Definition("HardSigmoid", _hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "hard_swish": Definition("HardSwish", lambda x: call("mul", x, _hard_sigmoid(x, 1 / 6, 0.5))),
    "leaky_relu": Definition("LeakyRelu", lambda x, a: if_negative(x, call("mul", x, a), x), {"alpha": 0.01}),
    "mish": Definition("Mish", lambda x: call("mul", x, call("tanh", call("softplus", x)))),
    "relu": Definition("Relu", lambda x: call("max", x, 0)),
    "relu6": Definition("", lambda x: call("min", call("max", x, 0), 6)),
    "selu": Definition("Selu", lambda x, alpha, gamma: call("mul", _elu(x, alpha), gamma), _SELU),
    "shrink": Definition("Shrink", _shrink, {"bias": 0.0, "lambd": 0.5}),
    "sigmoid": Definition("Sigmoid", lambda x: call("sigmoid", x)),
    "silu": Definition("Swish", lambda x, a: call("mul", x, call("sigmoid", call("mul", x, a))), {"alpha": 1.0}),
    "softplus": Definition("Softplus", lambda x: call("softplus", x)),
    "softsign": Definition("Softsign", lambda x: call("div", x, call("add", call("abs", x), 1))),
    "tanh": Definition("Tanh", lambda x: call("tanh", x)),
    "thresholded_relu": Definition(
        "ThresholdedRelu", lambda x, a: call("where", call("less", a, x), x, 0), {"alpha": 1}
    ),
}

_ARITHMETIC = {"abs", "add", "div", "max", "min", "mul", "neg", "pow", "sub"}
_CONTINUOUS = _ARITHMETIC | {"erf", "exp", "expm1", "log", "log1p", "sigmoid", "softplus", "tanh"}
_MAGNITUDES = np.concatenate([np.geomspace(1e-3, 1e9, 49), np.linspace(0.1, 8, 80)])


@dataclass(frozen=True)
class Activation:
    """`expression` is a function of `Total` alone. Two activations of one name can differ in their constants."""

    # A key of ACTIVATIONS if it is that function with its defaults. Otherwise "clamp" or "function".
    name: str
    expression: Expression

    @property
    def limits(self) -> tuple[float, float] | None:
        """The lowest and the highest result, if it does nothing but clamp."""
        return _limits(self.expression)

    def of(self, x: Expression) -> Expression:
        return rewritten(self.expression, lambda part: x if isinstance(part, Total) else part)


def activation_named(name: str) -> Activation:
    definition = ACTIVATIONS[name]
    return Activation(name, definition.formula(Total(), *definition.attributes.values()))


@lru_cache(maxsize=256)
def recognized(expression: Expression, dtype: DType) -> Activation:
    """A function of `Total` with its name. Its constants may have been rounded to `dtype`."""
    rows = [activation_named(name) for name in ACTIVATIONS]
    if same := next((row for row in rows if row.expression == expression), None):
        return same
    if limits := _limits(expression):
        return Activation(next((row.name for row in rows if row.limits == limits), "clamp"), expression)
    if any(isinstance(part, Apply) and part.function not in _CONTINUOUS for part in walk(expression)):
        return Activation("function", expression)
    points = _points_for(expression)
    own = _sampled(expression, points)
    with np.errstate(all="ignore"):
        errors = {row.name: np.max(abs(own - (y := _sampled(row.expression, points))) / (abs(y) + 1)) for row in rows}
    tolerance = {"float16": 5e-4, "bfloat16": 4e-3}.get(dtype.name, 1e-6)
    close = [name for name, error in errors.items() if error < tolerance and not activation_named(name).limits]
    return Activation(min(close, key=errors.__getitem__, default="function"), expression)


def _points_for(expression: Expression) -> Array:
    """With each x at which `a * x + b`, `x / a + b` or `x + a + b` is zero, for any of its constants."""
    constants = np.unique([1, *(abs(part.value) for part in walk(expression) if isinstance(part, Number))])
    constants = constants[(constants > 0) & np.isfinite(constants)]
    marked = np.abs([join.outer(constants, constants) for join in (np.divide, np.multiply, np.add, np.subtract)])
    magnitudes = np.union1d(_MAGNITUDES, marked[marked <= _MAGNITUDES.max()])
    return np.concatenate([-magnitudes, magnitudes])


def _sampled(expression: Expression, points: Array) -> Array:
    def in_float64(part: Expression) -> Expression:
        if isinstance(part, Number):
            return Number(part.value, FLOAT64)
        return Total(FLOAT64) if isinstance(part, Total) else part

    return evaluate(rewritten(expression, in_float64), points.shape, total=points)


def _limits(expression: Expression) -> tuple[float, float] | None:
    if isinstance(expression, Total):
        return -math.inf, math.inf
    if not isinstance(expression, Apply) or expression.function not in ("max", "min"):
        return None
    for inner, limit in (expression.arguments, expression.arguments[::-1]):
        if isinstance(limit, Number) and not math.isnan(limit.value) and (limits := _limits(inner)):
            bound = max if expression.function == "max" else min
            return bound(limits[0], limit.value), bound(limits[1], limit.value)
    return None
