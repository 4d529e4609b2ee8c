"""One step of a program's plan: an operator's function, and the numbered slots that it reads and writes."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from workbench.training.module.layer import Layer, Operator

NOTHING = 0  # The slot of an operand that is left out.
UNUSED = 1  # The slot of a result that nothing reads.


class Step(NamedTuple):
    operator: Operator
    layer: Layer
    operands: tuple[int, ...]
    to_read: tuple[int, ...]  # The positions of computed operands that the operator takes as Python numbers.
    results: tuple[int, ...]
    dead: tuple[int, ...]  # The slots that are emptied after it.


def with_dead_slots(steps: Sequence[Step], outputs: Collection[int]) -> tuple[Step, ...]:
    """Each slot is emptied by the last step that reads it."""
    last = {slot: index for index, step in enumerate(steps) for slot in step.operands if slot not in outputs}
    return tuple(
        step._replace(dead=(UNUSED, *(slot for slot in step.operands if last.get(slot) == index)))
        for index, step in enumerate(steps)
    )
