"""Joining a loop with the one that alone reads its result, so that the result never goes to memory."""

from collections import Counter
from dataclasses import replace

from workbench.compiler.ir.expressions import Buffer, Expression, Load, loads_in, rewritten, size_of
from workbench.compiler.ir.index import Index, NotAffine
from workbench.compiler.ir.program import Loop, Program, Step

# Expressions are trees, which double in size each time that a value is used twice.
LARGEST_EXPRESSION = 96


def fuse_loops(program: Program) -> None:
    """Drop the steps that no output needs, fuse the loops that can be, and coalesce their axes."""
    steps = _needed(program)
    readers = Counter(buffer for step in steps for buffer in step.reads)
    readers.update(program.results)
    done: dict[Buffer, Step] = {}
    for step in steps:
        for buffer in step.reads:
            producer = done.get(buffer)
            if isinstance(step, Loop) and isinstance(producer, Loop) and readers[buffer] == 1:
                fused = _fused(producer, step)
                if fused:
                    step = fused
                    del done[buffer]
        done[step.writes] = step
    program.steps = [step.coalesced() if isinstance(step, Loop) else step for step in done.values()]


def _needed(program: Program) -> list[Step]:
    """The steps that an output depends on. Of two that write the same buffer, the later one is kept."""
    wanted = set(program.results)
    kept = []
    for step in reversed(program.steps):
        if step.writes in wanted:
            wanted.remove(step.writes)
            wanted.update(step.reads)
            kept.append(step)
    return kept[::-1]


def _fused(producer: Loop, consumer: Loop) -> Loop | None:
    """One loop for both, if the consumer reads each element once, at the place where it writes its own."""
    in_step = Load(producer.writes, Index.packed(consumer.shape))
    reduction = consumer.reduction
    if reduction and (producer.reduction or any(x.buffer is producer.writes for x in loads_in(reduction.term))):
        return None
    if producer.writes.count != consumer.writes.count:
        return None
    if any(load != in_step for load in loads_in(consumer.element) if load.buffer is producer.writes):
        return None
    try:
        inner = producer.reshaped(consumer.shape, producer.reduction.extents if producer.reduction else ())
    except NotAffine:
        return None

    def inline(part: Expression) -> Expression:
        return inner.element if part == in_step else part

    element = rewritten(consumer.element, inline)
    if size_of(element) > LARGEST_EXPRESSION:
        return None
    layers = tuple(dict.fromkeys(producer.layers + consumer.layers))
    return replace(consumer, layers=layers, element=element, reduction=reduction or inner.reduction)
