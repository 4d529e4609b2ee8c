"""Inlining: computes a layer's elementwise result where it is read, so that it never goes to memory.

    a = Loop max(x[8*i0 + i1], 0)
    b = Loop a[i0 + 8*i1] * 2        ->    b = Loop max(x[i0 + 8*i1], 0) * 2

A view is inlined into all its readers. Arithmetic is inlined only if it is then still done once: it has one reader,
which does not broadcast it. It is stored if its expression has grown large, or if the reader's index is not affine.
"""

from collections import Counter
from dataclasses import replace

from workbench.compiler.ir.builder import Builder
from workbench.compiler.ir.dataflow import is_plain_copy, read_through
from workbench.compiler.ir.expressions import (
    INT64,
    LARGEST_EXPRESSION,
    UINT8,
    Buffer,
    Expression,
    Load,
    Number,
    Select,
    loads_in,
    rewritten,
    size_of,
)
from workbench.compiler.ir.index import NotAffine, Shape, is_many
from workbench.compiler.ir.operations import TensorOperation
from workbench.compiler.ir.program import Loop, Operation, Program
from workbench.compiler.ir.tensor import Tensor
from workbench.compiler.kernels import KernelTable


def inline_loops(program: Program, table: KernelTable) -> None:
    inliner = Inliner(program, Builder(program))
    for operation in inliner.operations:
        inliner.keep(inliner.inlined(operation))


class Inliner:
    """Takes a program's operations out, so that they can be added again in order, or be defined as expressions."""

    def __init__(self, program: Program, builder: Builder) -> None:
        self._builder, self._readers = builder, program.count_readers()
        # A part is read through the buffer that it lies in, so it has to be written.
        self._results = {*program.results, *program.parts}
        self.operations, program.operations = program.operations, []
        self._definitions: dict[Buffer, Tensor] = {}

    def define(self, buffer: Buffer, tensor: Tensor) -> None:
        """From here on, `buffer` stands for `tensor` in row-major order."""
        is_shared = self._readers[buffer] > 1 and not _is_cheap(tensor)
        if buffer in self._results or is_shared or size_of(tensor.element) > LARGEST_EXPRESSION // 2:
            self._store(buffer, tensor)
        else:
            self._definitions[buffer] = tensor

    def keep(self, operation: Operation) -> None:
        # The layout that a kernel chose can turn a transposition into a plain copy.
        if isinstance(operation, Loop) and (operation.is_inlinable or is_plain_copy(operation)):
            self.define(operation.writes, operation.tensor)
        else:
            self._builder.add(operation)

    def inlined(self, operation: Operation) -> Operation:
        """The operation with the definitions in place of the buffers that it reads."""
        if not any(buffer in self._definitions for buffer in operation.reads):
            return operation
        if isinstance(operation, TensorOperation):
            uses = Counter(load.buffer for x in operation.operands.values() for load in loads_in(x.element))
            return operation.with_operands(lambda x: self._into(x, uses))
        assert isinstance(operation, Loop)
        uses, reduction = Counter(load.buffer for load in operation.loads), operation.reduction
        layers = operation.layers
        if reduction:
            terms = self._into(
                Tensor(operation.shape + reduction.extents, operation.writes.dtype, reduction.term, layers), uses
            )
            reduction, layers = replace(reduction, term=terms.element), terms.layers
        result = self._into(Tensor(operation.shape, operation.writes.dtype, operation.element, layers), uses)
        return Loop(result.layers, result.shape, operation.writes, result.element, reduction, operation.is_inlinable)

    def _into(self, tensor: Tensor, uses: Counter[Buffer]) -> Tensor:
        layers: list[str] = []
        values: dict[Load, Expression] = {}

        def value_of(load: Load) -> Expression:
            source = self._definitions[load.buffer]
            if _is_cheap(source) or (uses[load.buffer] == 1 and not _is_broadcast(load, tensor.shape)):
                try:
                    value = read_through(load, tensor.shape, source)
                except NotAffine:
                    pass
                else:
                    layers.extend(source.layers)
                    return value
            self._store(load.buffer, source)
            return load

        def change(part: Expression) -> Expression:
            if isinstance(part, Load) and part.buffer in self._definitions:
                return values.get(part) or values.setdefault(part, value_of(part))
            return _without_inner_guard(part) if isinstance(part, Select) else part

        element = rewritten(tensor.element, change)
        return Tensor(tensor.shape, tensor.dtype, element, tuple(dict.fromkeys((*layers, *tensor.layers))))

    def _store(self, buffer: Buffer, tensor: Tensor) -> None:
        if buffer not in self._builder.producers:
            self._builder.add(Loop(tensor.layers, tensor.shape, buffer, tensor.element))


def _is_cheap(tensor: Tensor) -> bool:
    """A view, or indices that follow from bytes, as a pooling's do. Storing those would take eight times the memory."""
    if tensor.is_view or tensor.dtype != INT64:
        return tensor.is_view
    return {load.buffer.dtype for load in loads_in(tensor.element) if load.buffer.data is None} == {UINT8}


def _is_broadcast(load: Load, shape: Shape) -> bool:
    return not load.bounds and any(
        is_many(size) and not step for step, size in zip(load.index.strides, shape, strict=True)
    )


def _without_inner_guard(select: Select) -> Select:
    """A padded load that is inlined brings a Select of its own, which the padding's makes needless."""
    inner = select.inside
    if isinstance(inner, Select) and isinstance(inner.outside, Number) and inner.bounds == select.bounds:
        return Select(select.bounds, inner.inside, select.outside)
    return select
