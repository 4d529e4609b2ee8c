"""Expressions as statements of the C family. A dialect says how its language reads memory."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from workbench.compiler.ir.expressions import (
    FLOAT32,
    FLOAT64,
    INT64,
    Apply,
    DType,
    Expression,
    Load,
    Number,
    Position,
    Select,
    Total,
    kind_of,
)
from workbench.compiler.ir.index import Bound, Index

KIND_NAMES = {FLOAT32: "float", FLOAT64: "double", INT64: "int64_t"}
# Each argument is a name or a literal, so it can appear twice. `{f}` is the suffix of float's functions and literals.
_OF_ANY_KIND = {
    "less": "{0} < {1} ? 1.0f : 0.0f",
    "less_equal": "{0} <= {1} ? 1.0f : 0.0f",
    "equal": "{0} == {1} ? 1.0f : 0.0f",
    "where": "{0} != 0.0f ? {1} : {2}",
    "to_float32": "(float){0}",
    "to_float64": "(double){0}",
}
_LIBRARY = "acos acosh asin asinh atan atanh ceil cos cosh erf exp expm1 floor log log1p sin sinh sqrt tan tanh"
# Comparisons are written to pass NaN on. A dialect adds `round_to_half` and `round_to_bfloat`.
FUNCTIONS = {
    **_OF_ANY_KIND,
    **{name: name + "{f}({0})" for name in _LIBRARY.split()},
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "max": "{0} > {1} || {0} != {0} ? {0} : {1}",
    "min": "{0} < {1} || {0} != {0} ? {0} : {1}",
    "neg": "-{0}",
    "abs": "fabs{f}({0})",
    "pow": "pow{f}({0}, {1})",
    "remainder": "fmod{f}({0}, {1})",
    "round": "rint{f}({0})",
    "sigmoid": "1.0{f} / (1.0{f} + exp{f}(-{0}))",
    "softplus": "({0} < 0.0{f} ? 0.0{f} : {0}) + log1p{f}(exp{f}(-fabs{f}({0})))",
    "to_int64": "fabs{f}({0}) < 9.2e18{f} ? (int64_t){0} : 0",
}
# No value is undefined behaviour: sums wrap around, and a division by zero gives zero.
INTEGER_FUNCTIONS = {
    **_OF_ANY_KIND,
    **{f"wrap_{sign}int{bits}": f"({sign}int{bits}_t){{0}}" for sign in ("", "u") for bits in (8, 16, 32)},
    "add": "(int64_t)((uint64_t){0} + (uint64_t){1})",
    "sub": "(int64_t)((uint64_t){0} - (uint64_t){1})",
    "mul": "(int64_t)((uint64_t){0} * (uint64_t){1})",
    "div": "{1} == -1 ? (int64_t)(0 - (uint64_t){0}) : {1} == 0 ? 0 : {0} / ({1} + ({1} == 0))",
    "remainder": "{1} == -1 || {1} == 0 ? 0 : {0} % ({1} + ({1} == 0))",
    "max": "{0} > {1} ? {0} : {1}",
    "min": "{0} < {1} ? {0} : {1}",
    "neg": "(int64_t)(0 - (uint64_t){0})",
    "abs": "{0} < 0 ? (int64_t)(0 - (uint64_t){0}) : {0}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "shift_left": "(uint64_t){1} < 64 ? (int64_t)((uint64_t){0} << ({1} & 63)) : 0",
    "shift_right": "(int64_t){0} >> ((uint64_t){1} < 64 ? {1} & 63 : 63)",
}
STARTING_TOTALS = {"add": 0.0, "mul": 1.0, "max": -math.inf, "min": math.inf}


def literal(value: float, kind: DType = FLOAT32) -> str:
    """The shortest text that gives exactly this number. An infinite integer is the largest one."""
    if kind == INT64:
        value = min(max(value, -(2**63)), 2**63 - 1)
        return "INT64_MIN" if value == -(2**63) else f"({int(value)})" if value < 0 else str(int(value))
    with np.errstate(over="ignore"):
        held = kind.type(value)
    if np.isnan(held):
        return "NAN"
    text = "INFINITY" if np.isinf(held) else f"{abs(held)!s}{'f' * (kind == FLOAT32)}"
    return f"(-{text})" if np.signbit(held) else text


def index_text(index: Index, coordinates: Sequence[str]) -> str:
    terms = [
        (step, name if abs(step) == 1 else f"{name} * {abs(step)}")
        for step, name in zip(index.steps, coordinates, strict=True)
        if step
    ]
    if index.offset or not terms:
        terms.append((index.offset, str(abs(index.offset))))
    text = " ".join(f"{'-' if number < 0 else '+'} {term}" for number, term in terms)
    return text[2:] if text[0] == "+" else f"-{text[2:]}"


def bounds_text(bounds: Sequence[Bound], coordinates: Sequence[str]) -> str:
    return " && ".join(f"(unsigned)({index_text(b.index, coordinates)}) < {b.limit}u" for b in bounds)


class Dialect(ABC):
    """Writes one statement for each distinct part of an expression, into `statements`."""

    # Forms that it has for float32, in place of those in FUNCTIONS.
    functions: dict[str, str] = {}

    def __init__(self, coordinates: Sequence[str], total: str = "") -> None:
        self.coordinates = coordinates
        self.statements: list[str] = []
        self._total = total
        self._names: dict[Expression, str] = {}

    @abstractmethod
    def load(self, load: Load) -> str:
        """The text of this element's value."""

    def address(self, load: Load, coordinates: Sequence[str]) -> str:
        """The text of the element's position in its buffer."""
        text = index_text(load.index, coordinates)
        if load.shift is None:
            return text
        shift = f"(int){self.value(load.shift)}"
        return shift if text == "0" else f"{text} + {shift}"

    def value(self, expression: Expression) -> str:
        """The name or the literal that holds the expression's value."""
        if isinstance(expression, Number):
            return literal(expression.value, expression.kind)
        if isinstance(expression, Total):
            return self._total
        if expression not in self._names:
            text = self._text(expression)
            name = self._names[expression] = f"v{len(self._names)}"
            self.statements.append(f"const {KIND_NAMES[kind_of(expression)]} {name} = {text};")
        return self._names[expression]

    def applied(self, function: str, kind: DType, *arguments: str) -> str:
        """The text of a function of arguments of this kind."""
        own = self.functions.get(function) if kind == FLOAT32 else None
        form = own or (INTEGER_FUNCTIONS if kind == INT64 else FUNCTIONS)[function]
        return form.format(*arguments, f="f" * (kind == FLOAT32))

    def _text(self, expression: Load | Position | Apply | Select) -> str:
        if isinstance(expression, Load):
            return self.load(expression)
        if isinstance(expression, Position):
            return index_text(expression.index, self.coordinates)
        if isinstance(expression, Apply):
            arguments = expression.arguments
            return self.applied(expression.function, kind_of(arguments[-1]), *map(self.value, arguments))
        inside, outside = self.value(expression.inside), self.value(expression.outside)
        return f"{bounds_text(expression.bounds, self.coordinates)} ? {inside} : {outside}"
