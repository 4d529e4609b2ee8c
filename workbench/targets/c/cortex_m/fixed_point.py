"""Fixed-point conversion: the float arithmetic between quantized tensors as arithmetic on 32-bit integers.

    round((a * 0.04 + (b - 132) * 0.1) / 0.05)    ->    (a * 419430 + (b - 132) * 1048576 + 262144) >> 19

A float is followed as a `Linear`: a sum of integers, each with a real coefficient. Scaling and adding only change the
coefficients. They become integers where a value is multiplied, clamped or rounded, with as many bits as its range
leaves. Any function of a single byte becomes a table. A bound on the error is carried along, and an expression whose
result could be off by more than a small part of a step is left in floats.
"""

from dataclasses import dataclass, replace
from math import floor, inf, isfinite, log2

import numpy as np

from workbench.compiler.ir.evaluate import evaluate
from workbench.compiler.ir.expressions import (
    FLOAT32,
    INT64,
    Apply,
    Buffer,
    Expression,
    Load,
    Number,
    Select,
    call,
    kind_of,
    substituted,
    walk,
)
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.tensor import weight_buffer
from workbench.network.tensors import Array
from workbench.targets.c.cortex_m.integer_ranges import MULTIPLY_HIGH, Range, Ranges, TooWide

_LARGEST_ERROR = 0.125  # In steps of the result.
_MOST_BRANCHES = 64
# An integer of up to this size is multiplied by a coefficient of up to 21 bits, as in LiteRT's sum of two tensors.
_SMALL, _COEFFICIENT_BITS = 255, 20


@dataclass(frozen=True)
class Linear:
    """`clamp(offset + sum(integer * coefficient), low, high)`, to within `error`."""

    terms: tuple[tuple[Expression, float], ...] = ()
    offset: float = 0.0
    error: float = 0.0
    low: float = -inf
    high: float = inf

    @property
    def is_clamped(self) -> bool:
        return (self.low, self.high) != (-inf, inf)

    def times(self, factor: float) -> "Linear":
        if not factor or not isfinite(factor):
            raise TooWide
        low, high = sorted((self.low * factor, self.high * factor))
        terms = tuple((integer, coefficient * factor) for integer, coefficient in self.terms)
        return Linear(terms, self.offset * factor, self.error * abs(factor), low, high)

    def plus(self, number: float) -> "Linear":
        if not isfinite(number):
            raise TooWide
        return replace(self, offset=self.offset + number, low=self.low + number, high=self.high + number)


class FixedPoint:
    """Converts the expressions of one loop over `rank` axes. Its methods raise TooWide for what they cannot convert."""

    def __init__(self, ranges: Ranges, name: str, rank: int, total: Range | None = None) -> None:
        self._ranges, self._name, self._rank, self._total = ranges, name, rank, total
        self._branches = 0

    def integer(self, expression: Expression) -> Expression:
        """An integer expression, with every quantization in it computed in integers."""
        if isinstance(expression, Select):
            return Select(expression.bounds, self.integer(expression.inside), self.integer(expression.outside))
        if not isinstance(expression, Apply):
            return expression
        if expression.function != "to_int64":
            return Apply(expression.function, tuple(map(self.integer, expression.arguments)))
        if branch := next((part for part in walk(expression) if _is_float_branch(part)), None):
            # Padding and concatenation: each side is quantized by itself.
            assert isinstance(branch, Select)
            self._branches += 1
            if self._branches > _MOST_BRANCHES:
                raise TooWide
            sides = (self.integer(substituted(expression, branch, x)) for x in (branch.inside, branch.outside))
            return Select(branch.bounds, *sides)
        if all(isinstance(part, Apply | Number) for part in walk(expression)):
            return Number(int(evaluate(expression, ())), INT64)
        if table := self._tabulated(expression, sole_integer(expression.arguments[0])):
            return self._looked_up(*table)
        return self._whole(self.linear(expression.arguments[0]))

    def linear(self, expression: Expression) -> Linear:
        if kind_of(expression) != FLOAT32:
            raise TooWide
        try:
            return self._linear(expression)
        except TooWide:
            if (table := self._tabulated(expression, sole_integer(expression))) is None:
                raise
        values, unit = _in_integers(table[1], bits=15)
        return Linear(((self._looked_up(table[0], values), unit),), error=unit / 2)

    def single(self, x: Linear, bits: int) -> tuple[Expression, float, float]:
        """One integer of up to `bits` bits beside its sign, its unit, and the error."""
        if len(x.terms) == 1 and not x.offset and not x.is_clamped and self.size_of(x.terms[0][0]) < 2**bits:
            return *x.terms[0], x.error
        value, exponent, error = self._summed(x)
        limits = (_nearest(each * 2.0**exponent) for each in (x.low, x.high))
        value = self._clamped(value, *limits)
        if (dropped := max(0, self.size_of(value).bit_length() - bits)) > 0:
            value = call("shift_right", value, dropped)
        unit = 2.0 ** (dropped - exponent)
        return value, unit, error + unit

    def _linear(self, expression: Expression) -> Linear:
        match expression:
            case Number(value):
                return Linear().plus(value)
            case Load(buffer) if buffer.data is not None:
                values, unit = _in_integers(buffer.data.ravel(), bits=22)
                load = replace(expression, buffer=weight_buffer(buffer.name, values.astype(np.int32)))
                return Linear(((load, unit),), error=unit / 2)
            case Select(bounds, inside, Number(0)):
                whole, unit, error = self.single(self.linear(inside), 20)
                return Linear(((Select(bounds, whole, Number(0, INT64)), unit),), error=error)
            case Apply("to_float32", (integer,)) if kind_of(integer) == INT64:
                return Linear(((self.integer(integer), 1.0),))
            case Apply("sub", (Apply("to_float32", (integer,)), Number(zero))) if float(zero).is_integer():
                return Linear(((call("sub", self.integer(integer), zero), 1.0),))
            case Apply("round", (argument,)):
                return Linear(((self._rounded(self.linear(argument)), 1.0),))
            case Apply("neg", (argument,)):
                return self.linear(argument).times(-1)
            case Apply("div", (argument, Number(divisor))) if divisor:
                return self.linear(argument).times(1 / divisor)
            case Apply("div", (argument, Load(buffer) as divisors)) if buffer.data is not None:
                with np.errstate(all="ignore"):
                    inverses = replace(divisors, buffer=weight_buffer(buffer.name, 1 / buffer.data))
                return self._product(self.linear(argument), self.linear(inverses))
            case Apply("add" | "sub" as function, (a, b)):
                return self._sum(self.linear(a), self.linear(b).times(1 if function == "add" else -1))
            case Apply("mul", (a, b)):
                return self._product(self.linear(a), self.linear(b))
            case Apply("max" | "min" as function, (x, Number(limit)) | (Number(limit), x)) if limit == limit:
                inner, bound = self.linear(x), max if function == "max" else min
                return replace(inner, low=bound(inner.low, limit), high=bound(inner.high, limit))
            case Apply("max", (a, b)):
                return self.linear(call("add", a, call("max", call("sub", b, a), 0)))
            case Apply("min", (a, b)):
                return self.linear(call("add", a, call("min", call("sub", b, a), 0)))
            case Apply("where", (Apply("less", (x, Number(0))), Apply("mul", (a, slope)), b)) if a == b == x:
                return self.linear(call("add", call("max", x, 0), call("mul", call("min", x, 0), slope)))
        raise TooWide

    def _sum(self, a: Linear, b: Linear) -> Linear:
        for one, other in ((a, b), (b, a)):
            if not other.terms and not other.is_clamped:
                return one.plus(other.offset)
        a, b = (self._unclamped(each) for each in (a, b))
        return Linear(a.terms + b.terms, a.offset + b.offset, a.error + b.error)

    def _unclamped(self, x: Linear) -> Linear:
        if not x.is_clamped:
            return x
        value, unit, error = self.single(x, 24)
        return Linear(((value, unit),), error=error)

    def _product(self, a: Linear, b: Linear) -> Linear:
        for one, other in ((a, b), (b, a)):
            if not other.terms and not other.is_clamped:
                return one.times(other.offset)
        # A byte is exact, and leaves the other factor more bits.
        a, b = sorted((a, b), key=lambda x: self.size_of(self.single(x, 15)[0]))
        first, first_unit, first_error = self.single(a, 15)
        second, second_unit, second_error = self.single(b, 30 - self.size_of(first).bit_length())
        error = first_error * self.size_of(second) * abs(second_unit) + second_error * self.size_of(first) * abs(
            first_unit
        )
        return Linear(((call("mul", first, second), first_unit * second_unit),), error=error)

    def _summed(self, x: Linear, rounding: float = 0.0) -> tuple[Expression, int, float]:
        """`x + rounding` without its clamp in units of 2^-exponent, that exponent, and the error."""
        sizes = [self.size_of(integer) for integer, _ in x.terms]
        largest = (
            sum(size * abs(each) for size, (_, each) in zip(sizes, x.terms, strict=True)) + abs(x.offset) + rounding
        )
        if not x.terms or not 0 < largest < inf:
            raise TooWide
        if max(sizes) > _SMALL:
            exponent = floor(28 - log2(largest))
        else:
            coefficient = max(abs(each) for _, each in x.terms)
            exponent = min(floor(30.9 - log2(largest)), _COEFFICIENT_BITS - floor(log2(coefficient)))
        exponent = min(exponent, 30) if rounding else exponent
        value: Expression = Number(round((x.offset + rounding) * 2.0**exponent), INT64)
        error = 0.5
        for size, (integer, coefficient) in zip(sizes, x.terms, strict=True):
            if size > _SMALL:
                spare = 31 - size.bit_length()
                multiplier = round(coefficient * 2.0 ** (exponent + 32 - spare))
                term, error = call(MULTIPLY_HIGH, call("mul", integer, 2**spare), multiplier), error + 2
            else:
                multiplier = round(float(np.float32(coefficient)) * 2.0**exponent)
                term, error = call("mul", integer, multiplier), error + size / 2
            value = call("add", term, value)
        return value, exponent, x.error + error * 2.0**-exponent

    def _rounded(self, x: Linear) -> Expression:
        value, exponent, error = self._summed(x, rounding=0.5)
        if error > _LARGEST_ERROR:
            raise TooWide
        return self._clamped(call("shift_right", value, exponent), _nearest(x.low), _nearest(x.high))

    def _whole(self, x: Linear) -> Expression:
        """For what ends a quantization: a whole number, plus a zero point, between limits."""
        if len(x.terms) != 1 or x.terms[0][1] != 1 or x.error or not float(x.offset).is_integer():
            raise TooWide
        value, low, high = x.terms[0][0], x.low, x.high
        # The limits of an activation join those of the type.
        while isinstance(value, Apply) and value.function in ("min", "max") and isinstance(value.arguments[1], Number):
            limit = min(max(value.arguments[1].value + x.offset, low), high)
            low, high = (limit, high) if value.function == "max" else (low, limit)
            value = value.arguments[0]
        return self._clamped(call("add", value, x.offset) if x.offset else value, low, high)

    def _clamped(self, value: Expression, low: float, high: float) -> Expression:
        least, most = self._ranges.of(value, self._total)
        value = call("max", value, low) if low > least else value
        return call("min", value, high) if high < max(most, low) else value

    def _tabulated(self, expression: Expression, operand: Expression | None) -> tuple[Expression, Array] | None:
        """If the operand is a byte: its form in integers, and the expression's value for each value that it has."""
        if operand is None:
            return None
        byte = self.integer(operand)
        low, high = self._ranges.of(byte, self._total)
        if high - low > _SMALL:
            return None
        every = np.arange(low, high + 1)
        source = Load(Buffer("bytes", INT64, len(every)), Index((1,)))
        values = evaluate(_replaced(expression, operand, source), every.shape, lambda _: every)
        if not (np.abs(values) < 2**31).all():
            raise TooWide
        return byte, np.array(values)

    def _looked_up(self, byte: Expression, values: Array) -> Expression:
        first = self._ranges.of(byte, self._total)[0]
        if np.ptp(values - np.arange(len(values))) == 0:
            return call("add", byte, int(values[0]) - first) if values[0] != first else byte
        dtype = next(x for x in (np.uint8, np.int8, np.int16, np.int32) if np.array_equal(values.astype(x), values))
        table = weight_buffer(f"{self._name}.table", values.astype(dtype))
        return Load(table, Index((0,) * self._rank, -first), shift=byte)

    def size_of(self, integer: Expression) -> int:
        return max(map(abs, self._ranges.of(integer, self._total)))


def _nearest(number: float) -> float:
    return round(number) if isfinite(number) else number


def _is_float_branch(part: Expression) -> bool:
    return isinstance(part, Select) and kind_of(part) != INT64


def _in_integers(values: Array, bits: int) -> tuple[Array, float]:
    """The values in a unit that gives the largest so many bits, and that unit."""
    if not np.isfinite(values).all():
        raise TooWide
    unit = float(np.abs(values).max() or 1) / (2**bits - 1)
    return np.rint(values.astype(np.float64) / unit).astype(np.int64), unit


def sole_integer(expression: Expression) -> Expression | None:
    """The integer that a float is a function of, if it depends on nothing else."""
    parts, waiting = set(), [expression]
    while waiting:
        if isinstance(part := waiting.pop(), Apply) and kind_of(part) != INT64:
            waiting += part.arguments
        elif not isinstance(part, Number):
            parts.add(part)
    return only if len(parts) == 1 and kind_of(only := parts.pop()) == INT64 else None


def _replaced(expression: Expression, old: Expression, new: Expression) -> Expression:
    """From the root down, since `old` may hold others like it."""
    if expression == old or not isinstance(expression, Apply):
        return new if expression == old else expression
    return Apply(expression.function, tuple(_replaced(each, old, new) for each in expression.arguments))
