"""The arithmetic of a step, and the bytes that it moves."""

from collections import Counter
from collections.abc import Sequence

from workbench.compiler.ir.expressions import Buffer
from workbench.compiler.ir.program import Operation


def work_of(operations: Sequence[Operation], flops: int) -> dict[str, int]:
    """The fields of an EngineLayer, for operations that run as one step. What they hand each other is not counted."""
    written = {buffer: each.bytes_of(buffer) for each in operations for buffer in each.results}
    read: Counter[Buffer] = Counter()
    for each in operations:
        read.update({buffer: each.bytes_of(buffer) for buffer in each.reads})
    moved = {buffer: min(amount, buffer.size_bytes) for buffer, amount in read.items() if buffer not in written}
    weights = sum(amount for buffer, amount in moved.items() if buffer.data is not None)
    results = sum(size for buffer, size in written.items() if buffer not in read or buffer in operations[-1].results)
    return {"operations": flops, "weight_bytes": weights, "tensor_bytes": sum(moved.values()) - weights + results}
