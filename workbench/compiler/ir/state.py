"""The buffers that keep their values from one run to the next."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from workbench.compiler.ir.expressions import Buffer
from workbench.network.shapes.extents import Extent
from workbench.network.state import State


@dataclass(frozen=True)
class Growth:
    """Of a cache: the number of the size that is its length before a run, and how many positions the run adds."""

    length: int
    added: int

    @property
    def sizes(self) -> frozenset[int]:
        return frozenset({self.length, *(self.added.sizes if isinstance(self.added, Extent) else ())})


@dataclass(frozen=True)
class KeptState:
    state: State
    # For each of its tensors: the buffer that a run reads, and the one in the same place that the run then writes.
    held: tuple[Buffer, ...]
    renewed: tuple[Buffer, ...]
    growth: Growth | None = None

    def described(self, offsets: Mapping[Buffer, int]) -> dict[str, Any]:
        """For `engine.json`. `spans` are the offset in the arena and the bytes of each stream that a reset clears."""
        fixed = (held for held, tensor in zip(self.held, self.state.tensors, strict=True) if 0 not in tensor.shape)
        spans = [[offsets[buffer], buffer.size_bytes // self.state.streams] for buffer in fixed]
        return self.state.model_dump(mode="json") | {"spans": spans}
