"""Interval analysis of integer expressions, which shows that a loop can be computed in 32 bits."""

from collections.abc import Callable, Mapping
from itertools import product
from math import prod

import numpy as np

from workbench.compiler.ir.expressions import INT64, Apply, Buffer, Expression, Load, Number, Select, Total, kind_of
from workbench.compiler.ir.program import Loop

Range = tuple[int, int]
# The upper word of the 64-bit product of two numbers of 32 bits. Only a microcontroller's dialect has it.
MULTIPLY_HIGH = "multiply_high"
# Each takes its extremes where its arguments do.
_FUNCTIONS: dict[str, Callable[..., int]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: int(a / b),
    "min": min,
    "max": max,
    "neg": lambda a: -a,
    "shift_right": lambda a, b: a >> b,
    MULTIPLY_HIGH: lambda a, b: a * b >> 32,
}


class TooWide(Exception):
    """An expression involves floats, or integers that may not fit 32 bits."""


class Ranges:
    def __init__(self) -> None:
        # What is known of buffers beyond their types.
        self.of_buffers: dict[Buffer, Range] = {}

    def of(self, expression: Expression, total: Range | None = None) -> Range:
        """The least and the greatest value. Raises TooWide."""
        if kind_of(expression) != INT64:
            raise TooWide
        low, high = self._of(expression, total)
        if low < -(2**31) or high >= 2**31:
            raise TooWide
        return low, high

    def of_total(self, loop: Loop) -> Range | None:
        if (reduction := loop.reduction) is None:
            return None
        if reduction.reducer == "mul":
            raise TooWide
        low, high = self.of(reduction.term)
        count = prod(reduction.extents) if reduction.reducer == "add" else 1
        return self.of(Total(INT64), (min(low, low * count), max(high, high * count)))

    def fits(self, loop: Loop) -> bool:
        try:
            self.of(loop.element, self.of_total(loop))
        except TooWide:
            return False
        return loop.writes.dtype.kind in "iu" and loop.writes.dtype.itemsize <= 4

    def _of(self, expression: Expression, total: Range | None) -> Range:
        match expression:
            case Number(value):
                return int(value), int(value)
            case Total() if total is not None:
                return total
            case Load(buffer, _, bounds, shift):
                if shift is not None:
                    self.of(shift, total)
                low, high = _range_of(buffer, self.of_buffers)
                return (min(low, 0), max(high, 0)) if bounds else (low, high)
            case Select(_, inside, outside):
                both = (*self.of(inside, total), *self.of(outside, total))
                return min(both), max(both)
            case Apply(function, (argument,)) if function.startswith("wrap_"):
                (low, high), limits = self.of(argument, total), np.iinfo(function.removeprefix("wrap_"))
                return (low, high) if limits.min <= low and high <= limits.max else (limits.min, limits.max)
            case Apply(function, arguments) if function in _FUNCTIONS:
                ranges = [self.of(argument, total) for argument in arguments]
                least, most = ranges[-1]
                if (function == "div" and least < 1) or (function == "shift_right" and not 0 <= least <= most < 32):
                    raise TooWide
                corners = [_FUNCTIONS[function](*each) for each in product(*ranges)]
                return min(corners), max(corners)
        raise TooWide


def _range_of(buffer: Buffer, known: Mapping[Buffer, Range]) -> Range:
    if buffer.data is not None:
        return int(buffer.data.min()), int(buffer.data.max())
    return known.get(buffer) or (np.iinfo(buffer.dtype).min, np.iinfo(buffer.dtype).max)
