"""What an expression means: its value at every coordinate of a shape, computed with NumPy."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.compiler.ir.expressions import (
    BFLOAT16,
    FLOAT8,
    Apply,
    Buffer,
    Dimension,
    Expression,
    Load,
    Number,
    Position,
    Select,
    kind_of,
    number,
    reindexed,
    rewritten,
)
from workbench.compiler.ir.index import Bound, Index, Shape
from workbench.network.shapes.extents import Point, value_at
from workbench.network.tensors import Array

# The functions that NumPy does not have under the same name.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sub": np.subtract,
    "mul": np.multiply,
    "div": lambda a, b: (a - np.fmod(a, b)) // b if a.dtype.kind == "i" else a / b,
    "remainder": np.fmod,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
    "max": np.maximum,
    "min": np.minimum,
    "neg": np.negative,
    "pow": np.power,
    "erf": np.vectorize(math.erf),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(x, 0),
    "round_to_half": lambda x: x.astype(np.float16),
    "round_to_bfloat": lambda x: x.astype(BFLOAT16),
    "to_e4m3": lambda x: np.asarray(x.clip(-448, 448)).astype(FLOAT8).view(np.uint8),
    "from_e4m3": lambda x: x.astype(np.uint8).view(FLOAT8),
}


def at_sizes(expression: Expression, point: Point) -> Expression:
    """With the value of each extent in its place."""

    def fixed(part: Expression) -> Expression:
        if isinstance(part, Dimension):
            return number(value_at(part.extent, point), part.kind)
        if not isinstance(part, Load | Select):
            return part
        return replace(part, bounds=tuple(Bound(each.index, value_at(each.limit, point)) for each in part.bounds))

    def index_at(index: Index) -> Index:
        return Index(tuple(value_at(stride, point) for stride in index.strides), value_at(index.offset, point))

    return reindexed(rewritten(expression, fixed), index_at)


def places_of(index: Index, shape: Shape) -> Array:
    terms = (step * axis for step, axis in zip(index.strides, np.indices(shape, sparse=True), strict=True) if step)
    return np.broadcast_to(sum(terms, index.offset), shape)


def evaluate(
    expression: Expression, shape: Shape, memory: Callable[[Buffer], Array] | None = None, total: Array | None = None
) -> Array:
    """`memory` gives a buffer's elements, and `total` is the value of `Total`. A read outside a buffer is an error."""

    def inside(bounds: Sequence[Bound]) -> Array:
        mask = np.ones(shape, bool)
        for bound in bounds:
            mask &= ((places := places_of(bound.index, shape)) >= 0) & (places < bound.limit)
        return mask

    def loaded(load: Load) -> Array:
        assert memory is not None
        mask, result = inside(load.bounds), np.zeros(shape, kind_of(load))
        places: Array = np.asarray(places_of(load.index, shape) + (0 if load.shift is None else value(load.shift)))[
            mask
        ]
        assert places.min(initial=0) >= 0, f"{load.buffer.name} is read before its start."
        result[mask] = memory(load.buffer)[places]
        return result

    def value(part: Expression) -> Array:
        if isinstance(part, Load):
            return loaded(part)
        result: Any = total
        if isinstance(part, Position):
            result = places_of(part.index, shape)
        elif isinstance(part, Apply) and part.function.startswith(("to_float", "to_int", "wrap_")):
            result = value(part.arguments[0]).astype(part.function.partition("_")[2])
        elif isinstance(part, Apply):
            kinds = {kind_of(argument) for argument in part.arguments[part.function == "where" :]}
            assert len(kinds) == 1, f"The arguments of {part.function} are of several kinds."
            result = (_FUNCTIONS.get(part.function) or getattr(np, part.function))(*map(value, part.arguments))
        elif isinstance(part, Select):
            result = np.where(inside(part.bounds), value(part.inside), value(part.outside))
        elif isinstance(part, Number):
            result = part.value
        return np.asarray(result).astype(kind_of(part))

    with np.errstate(all="ignore"):
        return np.broadcast_to(value(expression), shape)
