"""Deciding how many channels each group keeps.

Channels go in steps that leave whole vectors: a kernel takes as long for 49 filters as for 64. Of the next step of
each group, the one is taken that costs the least error for each multiply-add that it saves, until few enough are left.
In a network with few channels, such steps can end far below what was asked for. Smaller ones are then taken.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import prod

import numpy as np
import onnx_ir as ir

from workbench.network.tensors import Array
from workbench.training.pruning.channels import ChannelGraph
from workbench.training.pruning.trace import Trace

# By the least size of a group, what its count is a multiple of. AVX-512 and the tensor cores' int8 take 16 channels at
# a time, and AVX2 and their fp16 take 8.
_MULTIPLES = {64: 16, 16: 8, 0: 4}
_DIVISORS = (1, 2, 4, 16)
_NEAR = 0.9  # Of the multiply-adds that may be kept.
_NARROWEST = 1 / 16  # Of a group. The estimates of the error do not hold that far.


def counts_for(size: int, divisor: int = 1) -> list[int]:
    """Those that a group can keep, from all of it down."""
    multiple = max(next(multiple for least, multiple in _MULTIPLES.items() if size >= least) // divisor, 1)
    return [
        size,
        *(n for n in range((size - 1) // multiple * multiple, 0, -multiple) if n >= max(_NARROWEST * size, 2)),
    ]


class Work:
    """The network's multiply-adds, as they follow from how many channels each group keeps."""

    def __init__(self, channels: ChannelGraph, trace: Trace) -> None:
        self.sizes = np.array([len(group) for group in channels.groups], int)
        firsts = np.array([group[0] for group in channels.groups], int)
        axes: dict[ir.Node, list[Array]] = defaultdict(list)
        for node, position, (_, numbers) in channels.weights:
            if position == 1:
                axes[node].append(numbers)
        # A layer's work is in proportion to the size of its weight, which has up to two axes that can shrink.
        layers = [(count, [*axes[node], np.zeros(1), np.zeros(1)][:2]) for node, count in trace.multiply_adds.items()]
        self._each = np.array([count // prod(map(len, both)) for count, both in layers], np.int64)
        self._lengths = np.array([[len(each) for each in both] for _, both in layers], np.int64).reshape(-1, 2)
        repeats = [[(each[:, None] == firsts).sum(0) for each in both] for _, both in layers]
        self._repeats = np.array(repeats, np.int64).reshape(len(layers), 2, len(firsts))

    def at(self, counts: Array) -> int:
        return int(self._each @ (self._lengths - self._repeats @ (self.sizes - counts)).prod(1))

    def least(self, divisor: int = _DIVISORS[-1]) -> int:
        return self.at(np.array([counts_for(size, divisor)[-1] for size in self.sizes], int))


def allocate(work: Work, losses: Sequence[Array], most: float) -> Array:
    """The count of each group, for at most `most` multiply-adds. `losses` are by the number of channels lost."""
    for divisor in _DIVISORS[:-1]:
        if work.least(divisor) <= most and work.at(counts := _by_steps(work, losses, most, divisor)) >= _NEAR * most:
            return counts
    return _by_steps(work, losses, most, _DIVISORS[-1])


def _by_steps(work: Work, losses: Sequence[Array], most: float, divisor: int) -> Array:
    counts, options = work.sizes.copy(), [counts_for(size, divisor) for size in work.sizes]

    def moves(direction: int) -> list[tuple[float, int, Array]]:
        """Each step that a group can take: the error for each multiply-add, the work after it, and the new counts."""
        found, now = [], work.at(counts)
        for group, (own, size) in enumerate(zip(options, work.sizes, strict=True)):
            if 0 <= (at := own.index(counts[group]) + direction) < len(own):
                moved = counts.copy()
                moved[group] = own[at]
                if (after := work.at(moved)) != now:
                    change = losses[group][size - own[at]] - losses[group][size - counts[group]]
                    found.append((change / (now - after), after, moved))
        return found

    while work.at(counts) > most:
        counts = min(moves(1), key=lambda move: move[0])[2]
    # The last step may have saved more than was needed.
    while fitting := [move for move in moves(-1) if move[1] <= most]:
        counts = max(fitting, key=lambda move: move[0])[2]
    return counts
