"""A program: operations over buffers, in the order in which they run. `Loop` is the general operation."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Literal, get_args

from workbench.compiler.ir.dimensions import Sizes
from workbench.compiler.ir.expressions import (
    Apply,
    Buffer,
    DType,
    Expression,
    Load,
    has_extents,
    indices_in,
    loads_in,
    reindexed,
    walk,
)
from workbench.compiler.ir.index import Index, Shape
from workbench.compiler.ir.state import KeptState
from workbench.compiler.ir.tensor import Tensor
from workbench.network.shapes.extents import is_open, largest

Reducer = Literal["add", "mul", "max", "min"]
REDUCERS: tuple[Reducer, ...] = get_args(Reducer)


class Operation:
    """What the IR's operations and a target's kernel calls have in common. Each is a frozen record."""

    if TYPE_CHECKING:

        @property
        def layers(self) -> tuple[str, ...]:
            """The user's layers whose work it does."""

        @property
        def writes(self) -> Buffer:
            """Its first result."""

    @property
    def reads(self) -> tuple[Buffer, ...]:
        """Unless a class says otherwise: the buffers in its fields, or that they are views of, less its results."""
        held = (getattr(value, "buffer", value) for value in vars(self).values())
        return tuple(dict.fromkeys(x for x in held if isinstance(x, Buffer) and x not in self.results))

    @property
    def results(self) -> tuple[Buffer, ...]:
        return (self.writes,)

    @property
    def may_overwrite(self) -> Buffer | None:
        """An operand of the result's size, whose every element is read just before the result's is written."""
        return None

    def bytes_of(self, buffer: Buffer) -> int:
        """How much of one of its buffers it reads or writes."""
        return buffer.size_bytes

    @property
    def flops(self) -> int:
        """Its arithmetic at the largest sizes. A multiplication and its addition are two."""
        raise NotImplementedError


@dataclass(frozen=True)
class Reduction:
    """`term` combined over `extents`. Its indices run over the loop's axes and then over these."""

    reducer: Reducer
    extents: Shape
    term: Expression


@dataclass(frozen=True, eq=False)
class Loop(Operation):
    """Fills `writes`, in row-major order over `shape`, with `element`."""

    layers: tuple[str, ...]
    shape: Shape
    writes: Buffer
    element: Expression
    reduction: Reduction | None = None
    # Nothing has asked for its result in memory, so it may be computed where it is read.
    is_inlinable: bool = False

    @cached_property
    def loads(self) -> list[Load]:
        return (loads_in(self.reduction.term) if self.reduction else []) + loads_in(self.element)

    @cached_property
    def reads(self) -> tuple[Buffer, ...]:
        return tuple(dict.fromkeys(load.buffer for load in self.loads))

    @cached_property
    def has_symbols(self) -> bool:
        """Whether anything in it depends on the sizes of a run."""
        if self.reduction and (is_open(*self.reduction.extents) or has_extents(self.reduction.term)):
            return True
        return is_open(*self.shape) or has_extents(self.element)

    @property
    def tensor(self) -> Tensor:
        """What it computes, if it has no reduction."""
        return Tensor(self.shape, self.writes.dtype, self.element, self.layers)

    @property
    def work(self) -> int:
        """The number of its iterations, at the largest sizes."""
        return largest(prod(self.shape) * (prod(self.reduction.extents) if self.reduction else 1))

    @property
    def flops(self) -> int:
        def functions(expression: Expression) -> int:
            return len({part for part in walk(expression) if isinstance(part, Apply)})

        terms = self.work * (1 + functions(self.reduction.term)) if self.reduction else 0
        return terms + largest(prod(self.shape)) * functions(self.element)

    def bytes_of(self, buffer: Buffer) -> int:
        """It may look up a few rows of a large table."""
        loads = sum(load.buffer is buffer for load in self.loads)
        return min(buffer.size_bytes, loads * self.work * buffer.dtype.itemsize) if loads else buffer.size_bytes

    def reshaped(self, shape: Shape) -> "Loop":
        """The same loop over other axes. Raises NotAffine if its indices do not allow that."""
        if shape == self.shape:
            return self
        element, reduction = self.tensor.reshaped(shape).element, self.reduction
        if reduction:
            terms = Tensor(self.shape + reduction.extents, self.writes.dtype, reduction.term)
            reduction = replace(reduction, term=terms.reshaped(shape + reduction.extents).element)
        return replace(self, shape=shape, element=element, reduction=reduction)

    def coalesced(self) -> "Loop":
        """The same loop with the fewest axes, and at least one: less index arithmetic, longer vectors."""
        rank, reduction = len(self.shape), self.reduction
        in_term = indices_in(reduction.term) if reduction else []
        shape, outer = _merged(self.shape, 0, in_term + indices_in(self.element))
        if reduction:
            extents, inner = _merged(reduction.extents, rank, in_term)
            reduction = Reduction(reduction.reducer, extents, reindexed(reduction.term, _along(outer + inner)))
        return Loop(self.layers, shape, self.writes, reindexed(self.element, _along(outer)), reduction)


def _merged(sizes: Shape, first: int, indices: Sequence[Index]) -> tuple[Shape, list[int | None]]:
    """Merges the neighbouring axes that every index walks evenly. Gives their sizes, and the last old axis of each."""
    merged: list[int] = []
    axes: list[int] = []
    for axis, size in enumerate(sizes, first):
        if size == 1:
            continue
        if merged and all(index.strides[axes[-1]] == size * index.strides[axis] for index in indices):
            size *= merged.pop()
            axes.pop()
        merged.append(size)
        axes.append(axis)
    return (tuple(merged), [*axes]) if merged else ((1,), [None])


def _along(axes: Sequence[int | None]) -> Callable[[Index], Index]:
    return lambda index: Index(tuple(0 if axis is None else index.strides[axis] for axis in axes), index.offset)


@dataclass(frozen=True)
class Port:
    """An input or an output, packed in row-major order."""

    name: str
    shape: Shape
    buffer: Buffer
    # An output's axis whose size depends on the data, and where a run leaves the number of its elements. Those are
    # packed at the buffer's start, and `shape` is the largest that there can be.
    counted_axis: int | None = None
    elements: Buffer | None = None


@dataclass
class Program:
    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    # Buffers that lie inside another, each with its first element there. No operation writes the whole one itself.
    parts: dict[Buffer, tuple[Buffer, int]] = field(default_factory=dict)
    # Types that tensors between operations are held in, in place of their own.
    held_as: dict[DType, DType] = field(default_factory=dict)
    # What each check of indices says if it fails, and where a run leaves the number of the first that did, or 0.
    index_faults: list[str] = field(default_factory=list)
    status: Buffer | None = None
    # Where the inputs have ranges. A nested program has none of its own.
    sizes: Sizes | None = None
    # The layers that a pass found it could not compile, each with the reason.
    refusals: list[tuple[str, Exception]] = field(default_factory=list)
    state: KeptState | None = None

    @property
    def kept(self) -> tuple[Buffer, ...]:
        """What the next run reads."""
        return (*self.state.held, *self.state.renewed) if self.state else ()

    @property
    def results(self) -> list[Buffer]:
        """What is read after the last operation."""
        numbers = (*(port.elements for port in self.outputs), self.status)
        return [*(port.buffer for port in self.outputs), *filter(None, numbers)]

    def count_readers(self) -> Counter[Buffer]:
        """How many operations read each buffer. The caller counts as one more reader of the results."""
        reads = (buffer for operation in self.operations for buffer in operation.reads)
        return Counter([*reads, *self.results, *self.kept])
