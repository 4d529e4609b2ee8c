"""What one element of a tensor is computed from.

A value has one of three kinds: float64, int64 for every integer type, and float32 for the narrower floats and for
truth values, which are 0 and 1.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx_ir as ir

from workbench.compiler.ir.index import Bound, Index, Shape
from workbench.network.shapes.extents import Extent, is_open, largest
from workbench.network.tensors import Array

DType = np.dtype[Any]
FLOAT64: DType = np.dtype(np.float64)
FLOAT32: DType = np.dtype(np.float32)
FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = ir.DataType.BFLOAT16.numpy()
FLOAT8: DType = ir.DataType.FLOAT8E4M3FN.numpy()
INT64: DType = np.dtype(np.int64)
UINT8: DType = np.dtype(np.uint8)
BOOL: DType = np.dtype(np.bool_)
FLOATS = (FLOAT32, FLOAT64, FLOAT16, BFLOAT16)
# The function that rounds a float32 to each narrower type.
ROUNDINGS = {FLOAT16: "round_to_half", BFLOAT16: "round_to_bfloat"}
# Expressions are trees, which double in size each time that a value is used twice. No pass makes a larger one.
LARGEST_EXPRESSION = 96

# The functions whose result is not of their arguments' kind.
_RESULT_KINDS = {
    "less": FLOAT32,
    "less_equal": FLOAT32,
    "equal": FLOAT32,
    "to_float32": FLOAT32,
    "to_float64": FLOAT64,
    "to_int64": INT64,
    "to_e4m3": INT64,
    "from_e4m3": FLOAT32,
}


def kind_for(dtype: DType) -> DType:
    """The kind that elements of this type are computed in."""
    return INT64 if dtype.kind in "iu" else FLOAT64 if dtype == FLOAT64 else FLOAT32


@dataclass(frozen=True, eq=False)
class QuantizedWeights:
    """What float weights were dequantized from: `(values - zeros) * scales`. The last two broadcast to the first."""

    values: Array
    scales: Array
    zeros: Array


@dataclass(frozen=True, eq=False)
class Buffer:
    """A stretch of memory that is written once: in the arena, or in the weights file if it has `data`."""

    name: str
    dtype: DType
    count: int
    data: Array | None = None
    quantized: QuantizedWeights | None = None

    @property
    def size_bytes(self) -> int:
        """At the largest sizes."""
        return largest(self.count) * self.dtype.itemsize


@dataclass(frozen=True)
class Load:
    """An element of a buffer. Where a bound fails, memory is not touched and the value is 0."""

    buffer: Buffer
    index: Index
    bounds: tuple[Bound, ...] = ()
    # An integer that is added to the index while running. Whoever makes it keeps the sum inside the buffer.
    shift: "Expression | None" = None


@dataclass(frozen=True)
class Number:
    value: float
    kind: DType = FLOAT32


@dataclass(frozen=True)
class Dimension:
    """The value of an extent in this run."""

    extent: int
    kind: DType = INT64


@dataclass(frozen=True)
class Position:
    """The value of an index itself, as an integer."""

    index: Index


@dataclass(frozen=True)
class Apply:
    """A function of `dialect.FUNCTIONS`, or of `dialect.INTEGER_FUNCTIONS`."""

    function: str
    arguments: tuple["Expression", ...]


@dataclass(frozen=True)
class Select:
    """`inside` where all bounds hold, and `outside` elsewhere: padding and concatenation."""

    bounds: tuple[Bound, ...]
    inside: "Expression"
    outside: "Expression"


@dataclass(frozen=True)
class Total:
    """The result of the reduction of the loop that this stands in. In an activation, its argument."""

    kind: DType = FLOAT32


Expression = Load | Number | Dimension | Position | Apply | Select | Total


def kind_of(expression: Expression) -> DType:
    while isinstance(expression, Apply | Select):
        if isinstance(expression, Apply) and expression.function in _RESULT_KINDS:
            return _RESULT_KINDS[expression.function]
        expression = expression.outside if isinstance(expression, Select) else expression.arguments[-1]
    if isinstance(expression, Load):
        return kind_for(expression.buffer.dtype)
    return INT64 if isinstance(expression, Position) else expression.kind


def number(value: float, kind: DType) -> Number | Dimension:
    if isinstance(value, Extent):
        return Dimension(value, kind)
    return Number(int(value) if kind == INT64 else float(value), kind)


def call(function: str, *arguments: Expression | float) -> Apply:
    """Plain numbers take the kind of the other arguments. The condition of `where` is a truth value."""
    first = int(function == "where")
    kind = next((kind_of(a) for a in arguments[first:] if isinstance(a, Expression)), FLOAT32)
    return Apply(function, tuple(a if isinstance(a, Expression) else number(a, kind) for a in arguments))


def converted(expression: Expression, kind: DType) -> Expression:
    """Floats become integers by dropping their fraction."""
    return expression if kind_of(expression) == kind else call(f"to_{kind.name}", expression)


def wrapped(expression: Expression, dtype: DType) -> Expression:
    """An integer as `dtype` holds it, with the higher bits dropped. Other values pass."""
    return call(f"wrap_{dtype.name}", expression) if dtype.kind in "iu" and dtype != INT64 else expression


def walk(expression: Expression) -> list[Expression]:
    """Every part, each before its own parts."""
    parts, waiting = [], [expression]
    while waiting:
        parts.append(part := waiting.pop())
        if isinstance(part, Apply):
            waiting += part.arguments[::-1]
        elif isinstance(part, Select):
            waiting += (part.outside, part.inside)
        elif isinstance(part, Load) and part.shift is not None:
            waiting.append(part.shift)
    return parts


def loads_in(expression: Expression) -> list[Load]:
    if isinstance(expression, Load) and expression.shift is None:
        return [expression]
    return list(dict.fromkeys(part for part in walk(expression) if isinstance(part, Load)))


def size_of(expression: Expression) -> int:
    return len(walk(expression))


def rewritten(expression: Expression, change: Callable[[Expression], Expression]) -> Expression:
    """`expression` with `change` applied to each part, from the leaves up."""
    if isinstance(expression, Apply):
        expression = Apply(expression.function, tuple([rewritten(a, change) for a in expression.arguments]))
    elif isinstance(expression, Select):
        inside, outside = rewritten(expression.inside, change), rewritten(expression.outside, change)
        expression = Select(expression.bounds, inside, outside)
    elif isinstance(expression, Load) and expression.shift is not None:
        expression = replace(expression, shift=rewritten(expression.shift, change))
    return change(expression)


def substituted(expression: Expression, old: Expression, new: Expression) -> Expression:
    return rewritten(expression, lambda part: new if part == old else part)


def indices_in(expression: Expression) -> list[Index]:
    parts = walk(expression)
    bounds = [bound.index for part in parts if isinstance(part, Load | Select) for bound in part.bounds]
    return bounds + [part.index for part in parts if isinstance(part, Load | Position)]


def has_extents(expression: Expression) -> bool:
    """Whether it depends on the sizes of a run."""
    parts = walk(expression)
    limits = [bound.limit for part in parts if isinstance(part, Load | Select) for bound in part.bounds]
    steps = [step for index in indices_in(expression) for step in (index.offset, *index.strides)]
    return is_open(*limits, *steps) or any(isinstance(part, Dimension) for part in parts)


def reindexed(expression: Expression, change: Callable[[Index], Index]) -> Expression:
    def moved(part: Expression) -> Expression:
        if isinstance(part, Position):
            return Position(change(part.index))
        if not isinstance(part, Load | Select):
            return part
        bounds = part.bounds and tuple(Bound(change(bound.index), bound.limit) for bound in part.bounds)
        if isinstance(part, Select):
            return Select(bounds, part.inside, part.outside)
        return Load(part.buffer, change(part.index), bounds, part.shift)

    return rewritten(expression, moved)


def rebased(expression: Expression, starts: Mapping[Buffer, int]) -> Expression:
    """With each buffer's elements counted from its start. Loops over different parts of tensors can then share code."""

    def moved(part: Expression) -> Expression:
        if not isinstance(part, Load):
            return part
        return replace(part, index=Index(part.index.strides, part.index.offset - starts.get(part.buffer, 0)))

    return rewritten(expression, moved)


def guarded(inside: Expression, bounds: tuple[Bound, ...], outside: Expression, shape: Shape) -> Expression:
    """A Select whose `inside` reads no memory where a bound fails, so that both sides can be evaluated."""
    bounds = tuple(Bound(b.index.over(shape), b.limit) for b in bounds if not b.always_holds(shape))
    if not bounds:
        return inside

    def guard(part: Expression) -> Expression:
        return replace(part, bounds=part.bounds + bounds) if isinstance(part, Load) else part

    inside = rewritten(inside, guard)
    if isinstance(outside, Number):
        outside = number(outside.value, kind_of(inside))
        if isinstance(inside, Load) and outside == number(0, kind_of(inside)):
            return inside
    return Select(bounds, inside, outside)
