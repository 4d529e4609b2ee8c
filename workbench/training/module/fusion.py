"""Fusing each batch normalization that trains with the residual Add and the Relu that follow it.

    Relu(Add(BatchNormalization(x), shortcut))  becomes  batch_norm_with_epilogue(x, shortcut, has_relu=True)

These layers do almost no arithmetic, yet half of a ResNet's step on tensor cores goes on moving their tensors. A layer
is not fused if anything else reads its result, or if its function has been replaced, as in training for int8.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial

from workbench.training.module.fused_batch_norm import batch_norm_with_epilogue
from workbench.training.module.operators.table import OPERATORS
from workbench.training.module.steps import NOTHING, Step, with_dead_slots


def fused(steps: Sequence[Step], outputs: Collection[int]) -> tuple[Step, ...]:
    """A fused step takes the place of its last layer, by when the shortcut has been computed."""
    readers = defaultdict[int, list[int]](list)
    for index, step in enumerate(steps):
        for slot in step.operands:
            readers[slot].append(index)
    remaining = dict(enumerate(steps))

    def follower(index: int | None, op: str) -> int | None:
        if index is None or (slot := steps[index].results[0]) in outputs or len(readers[slot]) != 1:
            return None
        (reader,) = readers[slot]
        return reader if reader in remaining and _is(remaining[reader], op) else None

    for index, step in enumerate(steps):
        if not (_is(step, "BatchNormalization") and step.layer.training):
            continue
        add, shortcut = follower(index, "Add"), NOTHING
        if add is not None and (relu := follower(add, "Relu")) is not None:
            (shortcut,) = set(remaining.pop(add).operands) - set(step.results)
        else:
            relu = follower(index, "Relu")
        last = index if relu is None else relu
        del remaining[index]
        remaining[last] = step._replace(
            operator=partial(batch_norm_with_epilogue, has_relu=relu is not None),
            operands=(*step.operands, shortcut),
            results=steps[last].results,
        )
    return with_dead_slots([remaining[index] for index in sorted(remaining)], outputs)


def _is(step: Step, op: str) -> bool:
    # An old Add with the attribute `broadcast` treats its two operands differently.
    return step.layer.op == op and step.operator is OPERATORS[op] and not step.layer.get("broadcast")
