"""Who writes and who reads each buffer, and reading through a loop to what it computes."""

from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from math import prod

from workbench.compiler.ir.expressions import Buffer, Expression, Load, Number, guarded
from workbench.compiler.ir.index import Index, NotAffine, Shape
from workbench.compiler.ir.program import Loop, Operation, Program
from workbench.compiler.ir.tensor import Tensor


class Dataflow:
    """A program as it was when this was made."""

    def __init__(self, program: Program) -> None:
        self._operations, self.results = list(program.operations), set(program.results)

    @cached_property
    def producers(self) -> dict[Buffer, Operation]:
        return {buffer: operation for operation in self._operations for buffer in operation.results}

    @cached_property
    def readers(self) -> defaultdict[Buffer, list[Operation]]:
        readers = defaultdict(list)
        for operation in self._operations:
            for buffer in operation.reads:
                readers[buffer].append(operation)
        return readers

    def sole_reader(self, buffer: Buffer) -> Operation | None:
        readers = self.readers[buffer]
        return readers[0] if len(readers) == 1 and buffer not in self.results else None

    def only_feed(self, operations: Collection[Operation], last: Operation) -> bool:
        """Whether nothing but these operations and `last` reads their results."""
        return all(
            buffer not in self.results and all(each is last or each in operations for each in self.readers[buffer])
            for operation in operations
            for buffer in operation.results
        )

    def producer_of(self, expression: Expression) -> Operation | None:
        """The operation whose result a plain load reads."""
        is_plain = isinstance(expression, Load) and not expression.bounds and expression.shift is None
        return self.producers.get(expression.buffer) if is_plain and isinstance(expression, Load) else None

    def definition_of(self, expression: Expression, shape: Shape) -> tuple[Loop, Expression] | None:
        """For a plain load of what a loop with no reduction wrote: that loop, and its element as the load sees it."""
        loop = self.producer_of(expression)
        if not isinstance(loop, Loop) or loop.reduction or not isinstance(expression, Load):
            return None
        try:
            return loop, read_through(expression, shape, loop.tensor)
        except NotAffine:
            return None


def alias_of(buffer: Buffer, view: Tensor) -> Loop:
    """Has `buffer` stand for a view of another. Inlining then takes its readers there."""
    return Loop((), view.shape, buffer, view.element, is_inlinable=True)


def is_in_order(load: Expression, shape: Shape) -> bool:
    """Whether a row-major loop over `shape` reads a whole buffer with it, from front to back."""
    if not isinstance(load, Load) or prod(shape) != load.buffer.count:
        return False
    return load == Load(load.buffer, Index.packed(shape))


def is_plain_copy(loop: Loop) -> bool:
    source = loop.element
    is_same = isinstance(source, Load) and source.buffer.dtype == loop.writes.dtype and source.buffer.data is None
    return is_same and not loop.reduction and is_in_order(source, loop.shape)


def read_through(load: Load, shape: Shape, source: Tensor) -> Expression:
    """The value of `load` over `shape`, if its buffer stands for `source` in row-major order. Raises NotAffine."""
    own, packed = source.element, Index.packed(source.shape)
    if isinstance(own, Load) and source.is_view and own.index.strides == packed.strides:
        return Load(
            own.buffer, Index(load.index.strides, load.index.offset + own.index.offset), load.bounds, load.shift
        )
    if load.shift is not None:
        raise NotAffine
    if shape == source.shape and load.index == packed and not load.bounds:
        return own
    try:
        coordinates = load.index.delinearized(source.shape, shape, load.bounds)
    except NotAffine:
        source = Loop((), source.shape, load.buffer, own).coalesced().tensor
        coordinates = load.index.delinearized(source.shape, shape, load.bounds)
    return guarded(source.viewed(shape, coordinates).element, load.bounds, Number(0.0), shape)
