"""Operators whose every output element follows from the input elements at the same place."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

from workbench.compiler.ir.activations import ACTIVATIONS, Definition, if_negative
from workbench.compiler.ir.expressions import (
    BOOL,
    FLOAT64,
    FLOATS,
    INT64,
    ROUNDINGS,
    DType,
    Expression,
    Number,
    call,
    converted,
    kind_of,
    number,
    wrapped,
)
from workbench.compiler.ir.tensor import Tensor, filled
from workbench.compiler.lower.layer import ALL_TYPES, INTEGERS, NUMBERS, Layer, Lowered, Rule

Formula = Callable[[Expression, Layer], Expression]


def _unary(formula: Formula, types: Sequence[DType] = FLOATS) -> Rule:
    return lambda layer: layer.combined(lambda x: wrapped(formula(x, layer), layer.dtype), layer.input(0, types))


def _plain(function: str, types: Sequence[DType] = FLOATS) -> Rule:
    return _unary(lambda x, _: call(function, x), types)


def _folded(function: str, types: Sequence[DType] = NUMBERS) -> Rule:
    def rule(layer: Layer) -> Tensor:
        operands = layer.inputs(types)
        if layer.attribute("broadcast") and layer.attribute("axis") is not None:
            # Before opset 7, an attribute says where the second operand's axes start.
            first, second = operands
            trailing = first.rank - layer.attribute("axis") % first.rank - second.rank
            operands = [first, second.reshaped(second.shape + (1,) * trailing)]
        return layer.combined(lambda *terms: wrapped(reduce(partial(call, function), terms), layer.dtype), *operands)

    return rule


def _logical(formula: Callable[..., Expression]) -> Rule:
    return lambda layer: layer.combined(formula, *layer.inputs(ALL_TYPES))


def _activation(definition: Definition, types: Sequence[DType] = FLOATS) -> Rule:
    def formula(x: Expression, layer: Layer) -> Expression:
        return definition.formula(x, *(layer.attribute(*each) for each in definition.attributes.items()))

    return _unary(formula, types)


def _gelu(layer: Layer) -> Lowered:
    return _activation(ACTIVATIONS["gelu_tanh" if layer.attribute("approximate") == "tanh" else "gelu"])(layer)


def _prelu(layer: Layer) -> Tensor:
    x, slope = layer.inputs()
    if layer.opset < 7 and slope.rank == 1 and x.rank > 2:
        slope = slope.reshaped(slope.shape + (1,) * (x.rank - 2))
    return layer.combined(lambda x, slope: if_negative(x, call("mul", x, slope), x), x, slope)


def _clip(layer: Layer) -> Tensor:
    result = layer.input(0, NUMBERS)
    for index, name, function in ((1, "min", "max"), (2, "max", "min")):
        if layer.has(index):
            result = layer.combined(partial(call, function), result, layer.input(index, NUMBERS))
        elif layer.attribute(name) is not None:
            limit = filled((), result.dtype, layer.attribute(name))
            result = layer.combined(partial(call, function), result, limit)
    return result


def _pow(layer: Layer) -> Tensor:
    def power(base: Expression, exponent: Expression) -> Expression:
        if isinstance(exponent, Number) and exponent.value in (2, 3):
            return wrapped(reduce(partial(call, "mul"), [base] * int(exponent.value)), layer.dtype)
        kind = FLOAT64 if layer.kind == INT64 else layer.kind
        result = call("pow", converted(base, kind), converted(exponent, kind))
        return wrapped(converted(result, layer.kind), layer.dtype)

    return layer.combined(power, *layer.inputs(NUMBERS))


def _mod(layer: Layer) -> Tensor:
    def with_sign_of_divisor(x: Expression, divisor: Expression) -> Expression:
        rest = call("remainder", x, divisor)
        differs = call("where", call("less", divisor, 0), call("less", 0, rest), call("less", rest, 0))
        return call("where", differs, call("add", rest, divisor), rest)

    formula = partial(call, "remainder") if layer.attribute("fmod") else with_sign_of_divisor
    return layer.combined(formula, *layer.inputs(NUMBERS))


def _is_infinite(x: Expression, layer: Layer) -> Expression:
    sides = (("detect_negative", -math.inf), ("detect_positive", math.inf))
    tests: list[Expression] = [call("equal", x, value) for name, value in sides if layer.attribute(name, 1)]
    return call("max", tests[0], tests[-1]) if tests else Number(0.0)


def _sign(x: Expression, _: Layer) -> Expression:
    return if_negative(x, number(-1, kind_of(x)), call("where", call("less", 0, x), 1, x))


def _mean(layer: Layer) -> Tensor:
    return layer.combined(lambda *x: call("div", reduce(partial(call, "add"), x), len(x)), *layer.inputs())


def _cast(layer: Layer) -> Tensor:
    def formula(element: Expression) -> Expression:
        if layer.dtype == BOOL:
            return call("where", call("equal", element, 0), 0, 1)
        element = wrapped(converted(element, layer.kind), layer.dtype)
        return call(ROUNDINGS[layer.dtype], element) if layer.dtype in ROUNDINGS else element

    x = layer.input(0, ALL_TYPES)
    return layer.claimed(x) if x.dtype == layer.dtype else layer.combined(formula, x)


RULES: dict[str, Rule] = {
    "Abs": _plain("abs", NUMBERS),
    "Acos": _plain("acos"),
    "Acosh": _plain("acosh"),
    "Add": _folded("add"),
    "And": _logical(partial(call, "mul")),
    "Asin": _plain("asin"),
    "Asinh": _plain("asinh"),
    "Atan": _plain("atan"),
    "Atanh": _plain("atanh"),
    "BitShift": lambda layer: _folded(
        "shift_left" if layer.attribute("direction") == "LEFT" else "shift_right", INTEGERS
    )(layer),
    "BitwiseAnd": _folded("and", INTEGERS),
    "BitwiseNot": _unary(lambda x, _: call("xor", x, -1), INTEGERS),
    "BitwiseOr": _folded("or", INTEGERS),
    "BitwiseXor": _folded("xor", INTEGERS),
    "Cast": _cast,
    "CastLike": _cast,
    "Ceil": _plain("ceil"),
    "Clip": _clip,
    "Cos": _plain("cos"),
    "Cosh": _plain("cosh"),
    "Div": _folded("div"),
    "Equal": _logical(partial(call, "equal")),
    "Erf": _plain("erf"),
    "Exp": _plain("exp"),
    "Expm1": _plain("expm1"),
    "Floor": _plain("floor"),
    "Greater": _logical(lambda a, b: call("less", b, a)),
    "GreaterOrEqual": _logical(lambda a, b: call("less_equal", b, a)),
    "IsInf": _unary(_is_infinite),
    "IsNaN": _unary(lambda x, _: call("sub", 1, call("equal", x, x))),
    "Less": _logical(partial(call, "less")),
    "LessOrEqual": _logical(partial(call, "less_equal")),
    "Log": _plain("log"),
    "Log1p": _plain("log1p"),
    "Max": _folded("max"),
    "Mean": _mean,
    "Min": _folded("min"),
    "Mod": _mod,
    "Mul": _folded("mul"),
    "Neg": _plain("neg", NUMBERS),
    "Not": _logical(lambda x: call("sub", 1, x)),
    "Or": _logical(partial(call, "max")),
    "PRelu": _prelu,
    "Pow": _pow,
    "Reciprocal": _unary(lambda x, _: call("div", 1, x)),
    "Round": _plain("round"),
    "Sign": _unary(_sign, NUMBERS),
    "Sin": _plain("sin"),
    "Sinh": _plain("sinh"),
    "Sqrt": _plain("sqrt"),
    "Sub": _folded("sub"),
    "Sum": _folded("add"),
    "Tan": _plain("tan"),
    "Where": _logical(partial(call, "where")),
    "Xor": _logical(lambda a, b: call("sub", 1, call("equal", a, b))),
    # An activation's row takes the place of a rule above. Gelu has two rows, and Relu also takes integers.
    **{row.operator: _activation(row) for row in ACTIVATIONS.values() if row.operator},
    "Gelu": _gelu,
    "Relu": _activation(ACTIVATIONS["relu"], NUMBERS),
}
