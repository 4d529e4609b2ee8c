"""Liveness analysis: when each tensor of a schedule holds its value, and how much memory is live at the peak.

A schedule is given as the tensors that each of its steps reads or writes. The tensors can be of any type, so this
serves the compiler's buffers, the values of an ONNX graph, and the estimates for GPUs alike. For `b = f(a); c = g(b)`:

    lifetimes([("a", "b"), ("b", "c")])    gives    {"a": range(0, 1), "b": range(0, 2), "c": range(1, 2)}
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import accumulate
from typing import TypeVar

Tensor = TypeVar("Tensor", bound=Hashable)


def lifetimes(schedule: Iterable[Iterable[Tensor]]) -> dict[Tensor, range]:
    """The steps from the first that touches each tensor to the last."""
    spans: dict[Tensor, range] = {}
    for position, tensors in enumerate(schedule):
        for tensor in tensors:
            spans[tensor] = range(spans[tensor].start if tensor in spans else position, position + 1)
    return spans


def peak_size(spans: Mapping[Tensor, range], size_of: Callable[[Tensor], int]) -> int:
    """The largest total size of the tensors that are live during one step."""
    changes = Counter[int]()
    for tensor, span in spans.items():
        changes[span.start] += size_of(tensor)
        changes[span.stop] -= size_of(tensor)
    return max(accumulate(changes[position] for position in sorted(changes)), default=0)
