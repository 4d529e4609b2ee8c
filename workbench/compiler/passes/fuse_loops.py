"""Loop fusion: joins a loop with the one that alone reads its result, so that the result never goes to memory.

    a = Loop total = add x[i, r] * w[r]
    b = Loop max(a[i], 0)                ->    b = Loop total = add x[i, r] * w[r]; max(total, 0)

Unlike inlining, it takes in a reduction. It does not apply if the reader takes the elements in another order, or if
both loops reduce. Each loop then has its axes coalesced, so no later pass may rely on their number.
"""

from dataclasses import replace

from workbench.compiler.ir.expressions import LARGEST_EXPRESSION, Buffer, Load, loads_in, size_of, substituted
from workbench.compiler.ir.index import Index, NotAffine
from workbench.compiler.ir.program import Loop, Operation, Program
from workbench.compiler.kernels import KernelTable
from workbench.network.shapes.extents import largest

_SHORTEST_ROW = 32


def fuse_loops(program: Program, table: KernelTable) -> None:
    readers = program.count_readers()
    done: dict[Buffer, Operation] = {}
    for operation in program.operations:
        for buffer in operation.reads:
            producer = done.get(buffer)
            if isinstance(operation, Loop) and isinstance(producer, Loop) and readers[buffer] == 1:
                fused = _fused(producer, operation)
                if fused:
                    operation = fused
                    del done[buffer]
        done[operation.writes] = operation
    program.operations = [each.coalesced() if isinstance(each, Loop) else each for each in done.values()]


def _fused(producer: Loop, consumer: Loop) -> Loop | None:
    """One loop for both, if the consumer reads each element once, at the place where it writes its own."""
    in_order = Load(producer.writes, Index.packed(consumer.shape))
    reduction = consumer.reduction
    if reduction and (producer.reduction or any(x.buffer is producer.writes for x in loads_in(reduction.term))):
        return None
    if producer.writes.count != consumer.writes.count:
        return None
    if any(load != in_order for load in loads_in(consumer.element) if load.buffer is producer.writes):
        return None
    try:
        inner = producer.reshaped(consumer.shape)
    except NotAffine:
        return _over_axes_of(producer, consumer)
    element = substituted(consumer.element, in_order, inner.element)
    if size_of(element) > LARGEST_EXPRESSION:
        return None
    layers = tuple(dict.fromkeys(producer.layers + consumer.layers))
    return replace(consumer, layers=layers, element=element, reduction=reduction or inner.reduction)


def _over_axes_of(producer: Loop, consumer: Loop) -> Loop | None:
    """The consumer may take the producer's axes instead, if that leaves it whole vectors."""
    is_contiguous = all(load.index.strides[-1] in (0, 1) for load in producer.loads)
    if producer.reduction or consumer.reduction or largest(producer.shape[-1]) < _SHORTEST_ROW or not is_contiguous:
        return None
    try:
        return _fused(producer, consumer.reshaped(producer.shape))
    except NotAffine:
        return None
