"""The records of a network's operations, weights and tensor sizes, which hold for any device and precision."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from workbench.precision.formats import FORMATS

# A view moves no data. A move only copies or converts. "rows" are reductions that take one pass over each row.
Kind = Literal["product", "elementwise", "rows", "window", "move", "view", "unknown"]


def value_bytes(precision: str) -> int:
    """A step's precision can also be empty, or be a text such as "fp16 to fp32"."""
    return FORMATS.get(precision, FORMATS["fp32"]).bytes


@dataclass(frozen=True)
class Work:
    """One node of the simplified network, at the workload's own batch. Tensors are named by their position."""

    layers: tuple[str, ...]
    kind: Kind
    operations: int
    weights: int  # The values that it reads of them.
    reads: tuple[int, ...]
    writes: tuple[int, ...]
    # Of a product: the terms of each sum, the sums that share an input, and the time steps of a recurrence.
    depth: int = 0
    width: int = 0
    time_steps: int = 1
    # Whether a batch normalization was folded into it, which training has to compute.
    has_batch_norm: bool = False


@dataclass(frozen=True)
class Workload:
    batch: int
    nodes: tuple[Work, ...]
    sizes: tuple[int, ...]  # The values in each tensor.
    inputs: frozenset[int]
    outputs: frozenset[int]
    weights: int
    is_batch_fixed: bool

    @cached_property
    def producers(self) -> dict[int, int]:
        return {tensor: index for index, node in enumerate(self.nodes) for tensor in node.writes}

    @cached_property
    def readers(self) -> dict[int, list[int]]:
        found = defaultdict(list)
        for index, node in enumerate(self.nodes):
            for tensor in node.reads:
                found[tensor].append(index)
        return dict(found)

    @property
    def uncounted(self) -> tuple[str, ...]:
        """The layers whose work cannot be known without running them."""
        return tuple(dict.fromkeys(layer for node in self.nodes if node.kind == "unknown" for layer in node.layers))

    def crossing(self, group: Sequence[int]) -> tuple[set[int], set[int]]:
        """The tensors that enter and that leave some fused nodes. The others never reach memory."""
        inside = set(group)
        made = {tensor for index in group for tensor in self.nodes[index].writes}
        read = {tensor for index in group for tensor in self.nodes[index].reads}
        return read - made, {t for t in made if t in self.outputs or not inside.issuperset(self.readers.get(t, ()))}
