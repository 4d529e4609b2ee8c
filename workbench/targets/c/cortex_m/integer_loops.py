"""The pass that takes the floats out from between quantized tensors.

    a = Loop (x[i] - 3) * 0.1
    b = Loop total = add a[i + 64*r]; total / 125
    y = Loop quantize(b[i])                          ->    s = Loop total = add x[i + 64*r] - 3
                                                           y = Loop s[i], rescaled in fixed point

A float result that follows from integers alone is remembered as an expression of them. A loop that writes integers has
those expressions put into it, and is converted by `fixed_point`. The float loops that nothing reads any more are then
dead code. Whatever cannot be converted stays as it was.
"""

from contextlib import suppress
from dataclasses import replace
from math import prod

import numpy as np

from workbench.compiler.ir.dataflow import is_in_order, read_through
from workbench.compiler.ir.expressions import (
    FLOAT32,
    INT64,
    LARGEST_EXPRESSION,
    Apply,
    Buffer,
    Expression,
    Load,
    Number,
    Total,
    call,
    guarded,
    kind_of,
    loads_in,
    rewritten,
    size_of,
    substituted,
    walk,
)
from workbench.compiler.ir.index import Index, NotAffine, Shape
from workbench.compiler.ir.program import Loop, Operation, Program, Reduction
from workbench.compiler.ir.tensor import Tensor
from workbench.compiler.passes.remove_dead_code import remove_dead_code
from workbench.targets.c.cortex_m.fixed_point import FixedPoint, sole_integer
from workbench.targets.c.cortex_m.integer_ranges import Ranges, TooWide

# A dequantization takes several parts, and a table then takes many away.
_LARGEST = 8 * LARGEST_EXPRESSION
_INT32 = np.dtype(np.int32)
_STORED_TYPES = ("uint8", "int8", "int16", "int32")


def integer_loops(program: Program, ranges: Ranges) -> None:
    """`ranges` learns those of the sums that it adds."""
    definitions: dict[Buffer, Tensor] = {}
    operations, program.operations = program.operations, []
    for operation in operations:
        converted: list[Operation] = [operation]
        if isinstance(operation, Loop) and not ranges.fits(operation):
            with suppress(TooWide, NotAffine):
                converted = _converted(operation, definitions, ranges)
        program.operations += converted
    remove_dead_code(program)


def _converted(loop: Loop, definitions: dict[Buffer, Tensor], ranges: Ranges) -> list[Operation]:
    layers = [name for buffer in loop.reads if buffer in definitions for name in definitions[buffer].layers]
    own = replace(loop, layers=tuple(dict.fromkeys((*layers, *loop.layers))))
    own = replace(own, element=_inlined(loop.element, loop.shape, definitions))
    name = (loop.layers or (loop.writes.name,))[-1]
    if reduction := loop.reduction:
        term = _inlined(reduction.term, loop.shape + reduction.extents, definitions)
        reduction, total = _in_integers(
            replace(reduction, term=term), FixedPoint(ranges, name, len(loop.shape + reduction.extents))
        )
        own = replace(own, reduction=reduction, element=substituted(own.element, Total(kind_of(term)), total))
    if loop.writes.dtype != FLOAT32:
        fixed_point = FixedPoint(ranges, name, len(loop.shape), ranges.of_total(own))
        own = replace(own, element=fixed_point.integer(own.element))
        return [own.coalesced() if ranges.fits(own) else loop]
    if not (limits := ranges.of_total(own)):
        definitions[loop.writes] = own.tensor
        if _is_elementwise(own.tensor):
            return [loop]
        stored, definitions[loop.writes] = _stored(own, FixedPoint(ranges, name, len(loop.shape)), ranges)
        return [stored, loop]
    sums = Buffer(name, _INT32, loop.writes.count)
    ranges.of_buffers[sums] = limits
    element = substituted(own.element, Total(INT64), Load(sums, Index.packed(loop.shape)))
    definitions[loop.writes] = Tensor(loop.shape, FLOAT32, element, own.layers)
    return [replace(own, writes=sums, element=Total(INT64)), replace(own, element=element, reduction=None)]


def _is_elementwise(tensor: Tensor) -> bool:
    """Whether it reads its operands in order, and holds no quantization that each of its readers would repeat."""
    parts = walk(tensor.element)
    is_cheap = not any(isinstance(part, Apply) and part.function == "to_int64" for part in parts)
    return is_cheap and all(isinstance(part, Apply | Number) or is_in_order(part, tensor.shape) for part in parts)


def _stored(loop: Loop, fixed_point: FixedPoint, ranges: Ranges) -> tuple[Loop, Tensor]:
    """A loop that stores a float result in integers, as it lies, and that result as a function of those."""
    if (source := sole_integer(loop.element)) is not None:
        value = fixed_point.integer(source)
        low, high = ranges.of(value)
        dtype = next(x for x in _STORED_TYPES if np.iinfo(x).min <= low and high <= np.iinfo(x).max)
        buffer = Buffer(loop.writes.name, np.dtype(dtype), loop.writes.count)
        element = substituted(loop.element, source, Load(buffer, Index.packed(loop.shape)))
    else:
        value, unit = _exactly(loop.element, fixed_point, 15)
        buffer = Buffer(loop.writes.name, np.dtype(np.int16), loop.writes.count)
        element = call("mul", call("to_float32", Load(buffer, Index.packed(loop.shape))), Number(unit))
    ranges.of_buffers[buffer] = ranges.of(value)
    return replace(loop, writes=buffer, element=value), Tensor(loop.shape, FLOAT32, element, loop.layers)


def _exactly(expression: Expression, fixed_point: FixedPoint, bits: int) -> tuple[Expression, float]:
    """An integer and its unit. Its error is not carried on, so that has to be far below the step of any byte."""
    value, unit, error = fixed_point.single(fixed_point.linear(expression), bits)
    if error > 2.0**-12 * fixed_point.size_of(value) * abs(unit):
        raise TooWide
    return value, unit


def _inlined(expression: Expression, shape: Shape, definitions: dict[Buffer, Tensor]) -> Expression:
    """Raises TooWide if it still reads floats that the network computes."""

    def change(part: Expression) -> Expression:
        if not isinstance(part, Load) or part.buffer not in definitions:
            return part
        source = definitions[part.buffer]
        if not _is_elementwise(source):
            return read_through(part, shape, source)
        # Whatever index reads it, as that of a gather, can read its integers.
        moved = {load: replace(part, buffer=load.buffer, bounds=()) for load in loads_in(source.element)}
        inside = rewritten(source.element, lambda x: moved.get(x, x) if isinstance(x, Load) else x)
        return guarded(inside, part.bounds, Number(0.0), shape)

    result = rewritten(expression, change)
    if size_of(result) > _LARGEST or any(x.buffer.data is None and kind_of(x) != INT64 for x in loads_in(result)):
        raise TooWide
    return result


def _in_integers(reduction: Reduction, fixed_point: FixedPoint) -> tuple[Reduction, Expression]:
    """The reduction of integers, and the original's total as a function of that one's."""
    term = reduction.term
    if kind_of(term) == INT64:
        return replace(reduction, term=fixed_point.integer(term)), Total(INT64)
    value, unit = _exactly(term, fixed_point, 30 - prod(reduction.extents).bit_length())
    if reduction.reducer == "mul" or (reduction.reducer != "add" and unit < 0):
        raise TooWide
    return replace(reduction, term=value), call("mul", call("to_float32", Total(INT64)), Number(unit))
