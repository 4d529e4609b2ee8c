"""Vectorization: how a loop maps to a CPU's vectors and threads.

Compilers do not reorder sums of floats or vectorize `exp`, so the schedule decides. The lanes of a vector run along
whichever axis is contiguous in memory. With 8 lanes and `x` of 64 by 256:

    y[i] = sum of x[i, r]    "terms": 4 accumulators of 8 terms each, which are added up at the end
    y[j] = sum of x[r, j]    "outputs": 4 accumulators of 8 neighbouring outputs each
    y[i] = sum of int(x)     "scalar", since vectors hold only float32

Threads share the outermost axis that is long enough. Each partition of a loop is mapped by itself.
"""

from dataclasses import dataclass, replace
from math import prod
from typing import Literal

from workbench.compiler.ir.expressions import (
    BOOL,
    FLOAT32,
    INT64,
    UINT8,
    Apply,
    DType,
    Expression,
    Load,
    Total,
    converted,
    kind_of,
    loads_in,
    rewritten,
    walk,
)
from workbench.compiler.ir.program import Loop
from workbench.compiler.schedule.partition import Partition, partition_loop
from workbench.compiler.schedule.vectorizable import TRANSCENDENTAL, is_vectorizable
from workbench.network.shapes.extents import is_open, largest

# What the lanes of a vector run along.
Mode = Literal["scalar", "outputs", "terms"]
# Handing a step to other threads takes about as long as this many elements.
LEAST_PARALLEL_WORK = 2**15
# A long reduction keeps several accumulators, so that one addition need not wait for the one before.
_MOST_ACCUMULATORS = 4
_LEAST_ACCUMULATED_TERMS = 4 * _MOST_ACCUMULATORS
# An accumulator takes a longer sum in blocks, so that small terms are not lost on a large total.
_LONGEST_SUM = 512
# In a large partition, inner loops of up to this many iterations are unrolled.
_MOST_UNROLLED = 9


@dataclass(frozen=True)
class VectorMapping:
    partition: Partition
    mode: Mode
    lanes: int
    # The axis whose iterations the threads share.
    parallel_axis: int | None
    accumulators: int

    @property
    def output_stride(self) -> int:
        """The outputs of one iteration of the last axis."""
        return self.lanes * self.accumulators if self.mode == "outputs" else 1

    @property
    def term_width(self) -> int:
        """The terms that one accumulator takes at a time."""
        return self.lanes if self.mode == "terms" else 1

    @property
    def term_stride(self) -> int:
        """The terms of one iteration of the reduction's last axis."""
        return 1 if self.mode == "outputs" else self.accumulators * self.term_width

    @property
    def block(self) -> int | None:
        """The terms of each partial sum, if the reduction is taken in blocks."""
        reduction, longest = self.partition.reduction, _LONGEST_SUM * self.term_stride
        is_float_sum = reduction and reduction.reducer == "add" and kind_of(reduction.term) != INT64
        return longest if reduction and is_float_sum and largest(prod(reduction.extents)) > longest else None

    def unrolls(self, iterations: int) -> bool:
        """Whether an innermost loop of that length is unrolled."""
        is_large = largest(prod(self.partition.shape)) >= LEAST_PARALLEL_WORK
        return is_large and not is_open(iterations) and iterations <= _MOST_UNROLLED


@dataclass(frozen=True)
class CpuSchedule:
    loop: Loop
    mappings: tuple[VectorMapping, ...]
    # How many threads can share the loop.
    parts: int

    @property
    def uses_vectors(self) -> bool:
        return any(mapping.mode != "scalar" for mapping in self.mappings)


def map_vectors(loop: Loop, lanes: int, threads: int) -> CpuSchedule:
    parts, mappings = max(1, min(threads, loop.work // LEAST_PARALLEL_WORK)), []
    for partition in partition_loop(_with_bytes_as_floats(loop)):
        mode, shape = _mode(partition, loop.writes.dtype), partition.shape
        axis = next((axis for axis, size in enumerate(shape) if largest(size) >= 2 * parts), len(shape) - 1)
        accumulators = _accumulators(partition, mode, lanes)
        mappings.append(VectorMapping(partition, mode, lanes, axis if parts > 1 else None, accumulators))
    return CpuSchedule(loop, tuple(mappings), parts)


def vector_element(element: Expression, dtype: DType) -> Expression:
    """What vectors compute of an element. Quantization ends with floats that are whole numbers and fit a byte."""
    if dtype == UINT8 and isinstance(element, Apply) and element.function == "to_int64":
        return element.arguments[0]
    return element


def _with_bytes_as_floats(loop: Loop) -> Loop:
    """Floats hold bytes exactly, so the largest of some bytes, as in a quantized MaxPool, can be found on vectors."""
    reduction = loop.reduction
    if reduction is None or reduction.reducer != "max" or not isinstance(reduction.term, Load):
        return loop
    if reduction.term.buffer.dtype != UINT8:
        return loop
    as_integer = converted(Total(), INT64)
    changes: dict[Expression, Expression] = {Total(INT64): as_integer, converted(as_integer, FLOAT32): Total()}
    element = rewritten(loop.element, lambda part: changes.get(part, part))
    return replace(loop, element=element, reduction=replace(reduction, term=converted(reduction.term, FLOAT32)))


def _mode(partition: Partition, dtype: DType) -> Mode:
    reduction, last = partition.reduction, len(partition.shape) - 1

    def strides(axis: int, expression: Expression) -> set[int]:
        return {load.index.strides[axis] for load in loads_in(expression)} - {0}

    functions = {part.function for whole in partition.expressions for part in walk(whole) if isinstance(part, Apply)}
    across = (
        dtype in (FLOAT32, UINT8, BOOL)
        and is_vectorizable(vector_element(partition.element, dtype), last)
        and (reduction is None or is_vectorizable(reduction.term, last))
        and largest(partition.shape[-1]) >= (2 if functions & TRANSCENDENTAL else 4)
    )
    if reduction is None:
        return "outputs" if across and (functions or strides(last, partition.element) <= {1}) else "scalar"
    if across and strides(last, reduction.term) <= {1}:
        return "outputs"
    innermost, term = last + len(reduction.extents), reduction.term
    if largest(reduction.extents[-1]) >= 4 and strides(innermost, term) == {1} and is_vectorizable(term, innermost):
        return "terms"
    return "outputs" if across else "scalar"


def _accumulators(partition: Partition, mode: Mode, lanes: int) -> int:
    reduction = partition.reduction
    if reduction is None or largest(prod(reduction.extents)) < _LEAST_ACCUMULATED_TERMS:
        return 1
    if mode == "outputs":
        return next((n for n in range(_MOST_ACCUMULATORS, 1, -1) if partition.shape[-1] % (n * lanes) == 0), 1)
    is_long = largest(reduction.extents[-1]) >= _LEAST_ACCUMULATED_TERMS * (lanes if mode == "terms" else 1)
    # Compilers reorder sums of integers themselves, and GCC 12 miscompiles several accumulators of 16-bit products.
    return _MOST_ACCUMULATORS if is_long and kind_of(reduction.term) != INT64 else 1
