"""What an engine keeps from one step to the next, as `repair/state/` has prepared it.

Every tensor starts as zeros, and a key-value cache starts empty. Where the network takes a batch, each row is an
independent stream, and the first axis of every tensor here counts those streams.
"""

from collections.abc import Mapping

import numpy as np

from workbench.base.records import Record
from workbench.network.tensors import Array, Arrays

# The name of the range that is a cache's length before a step.
PAST = "cached"


class Tie(Record):
    """An output, and the input that it feeds at the next step."""

    output: str
    input: str

    def __str__(self) -> str:
        return f"{self.output}={self.input}"


class StateTensor(Tie):
    dtype: str
    # At the start of a sequence. An open batch is None, and an axis that grows is 0.
    shape: tuple[int | None, ...]

    @property
    def growing_axis(self) -> int | None:
        return self.shape.index(0) if 0 in self.shape else None

    def sized(self, batch: int, length: int = 0) -> tuple[int, ...]:
        return tuple(batch if size is None else size or length for size in self.shape)


class Cache(Record):
    """How the tensors that grow do so. They all have the same length."""

    limit: int
    # A step adds as many positions as this input has along this axis. With no input, it adds `growth`.
    input: str = ""
    axis: int = 0
    growth: int = 1

    def growth_for(self, inputs: Mapping[str, Array]) -> int:
        return int(inputs[self.input].shape[self.axis]) if self.input else self.growth


class State(Record):
    tensors: tuple[StateTensor, ...]
    cache: Cache | None = None
    # Whether the network's inputs have a row for each stream, unless its layers mix those rows.
    has_rows: bool = False
    # How many independent streams an engine runs, once its batch is known.
    streams: int = 1

    @property
    def names(self) -> set[str]:
        return {name for tensor in self.tensors for name in (tensor.input, tensor.output)}

    def at_batch(self, batch: int, *, is_batched: bool) -> "State":
        tensors = tuple(tensor.changed(shape=tensor.sized(batch)) for tensor in self.tensors)
        return self.changed(tensors=tensors, streams=batch if is_batched else 1)

    def zeros(self, batch: int) -> Arrays:
        return {tensor.input: np.zeros(tensor.sized(batch), tensor.dtype) for tensor in self.tensors}

    def after(self, outputs: Mapping[str, Array]) -> Arrays:
        """The next step's inputs."""
        return {tensor.input: outputs[tensor.output] for tensor in self.tensors}

    def has_room(self, held: Mapping[str, Array], inputs: Mapping[str, Array]) -> bool:
        """Whether the cache among the `held` tensors can take this step. With none held, it is empty."""
        if self.cache is None:
            return True
        grown = (each for each in self.tensors if each.growing_axis is not None and each.input in held)
        length = next((held[each.input].shape[each.growing_axis or 0] for each in grown), 0)
        return bool(length + self.cache.growth_for(inputs) <= self.cache.limit)
