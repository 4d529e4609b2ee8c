"""Which samples each process gets at each step. It follows from the seed and the epoch alone.

So several processes together see what one would, and a resumed run sees what an unbroken one would.
"""

import math
import os
from dataclasses import dataclass

import numpy as np

from workbench.network.tensors import Array

_ORDER_STREAM = 0


@dataclass(frozen=True)
class BatchOrder:
    """`batch_size` counts the samples of all `world` processes, of which this is number `rank`."""

    count: int
    batch_size: int
    shuffle: bool = False
    seed: int = 0
    rank: int = 0
    world: int = 1

    @property
    def size(self) -> int:
        return max(min(self.batch_size, self.count), self.world)

    @property
    def steps(self) -> int:
        return math.ceil(self.count / self.size)

    def epoch(self, epoch: int, start: int = 0) -> list[tuple[Array, int]]:
        """For each step from `start`: this process's samples, and the number that all the processes have.

        Shuffled steps are all full, since the last is filled up from the first. Otherwise each sample comes once, and
        a process has no last step if that holds no sample for it.
        """
        order = np.arange(self.count)
        if self.shuffle:
            order = np.random.default_rng([self.seed, epoch, _ORDER_STREAM]).permutation(self.count)
            order = np.resize(order, self.steps * self.size)
        batches = (order[step * self.size : (step + 1) * self.size] for step in range(start, self.steps))
        shards = ((np.array_split(batch, self.world)[self.rank], len(batch)) for batch in batches)
        return [(shard, total) for shard, total in shards if len(shard)]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
