"""The arithmetic of a step, and the bytes that it moves."""

from collections import Counter
from collections.abc import Collection, Sequence

from workbench.compiler.ir.expressions import Buffer
from workbench.compiler.ir.program import Loop, Step


def work_of(steps: Sequence[Step], operations: int, scratch: Collection[Buffer] = ()) -> dict[str, int]:
    """The fields of an EngineLayer, for steps that run as one. What they hand each other is not counted."""
    written = {step.writes for step in steps}
    read: Counter[Buffer] = Counter()
    for step in steps:
        if isinstance(step, Loop):  # It may look up a few rows of a large table.
            for load in step.loads:
                read[load.buffer] += step.work * load.buffer.dtype.itemsize
        else:
            read.update({buffer: buffer.size_bytes for buffer in step.reads if buffer not in scratch})
    moved = {buffer: min(amount, buffer.size_bytes) for buffer, amount in read.items() if buffer not in written}
    weights = sum(amount for buffer, amount in moved.items() if buffer.data is not None)
    results = sum(buffer.size_bytes for buffer in written if buffer not in read or buffer is steps[-1].writes)
    return {"operations": operations, "weight_bytes": weights, "tensor_bytes": sum(moved.values()) - weights + results}
