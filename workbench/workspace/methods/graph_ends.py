"""Editing a network's ends: its inputs, its state, and a detector's outputs."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from numpy.typing import ArrayLike

from workbench.jobs.job import Job
from workbench.network.signature import Signature
from workbench.network.state import Tie
from workbench.repair.edits import Evidence
from workbench.workspace.methods.base import Methods
from workbench.workspace.operations import graph_ends
from workbench.workspace.operations.network import path_of
from workbench.workspace.operations.ties import Ties, remove_state, set_state, step_signature, suggested_ties


class GraphEndMethods(Methods):
    def set_constants(self, values: Mapping[str, ArrayLike]) -> Job[tuple[Evidence, ...]]:
        """Make inputs constants, by name. A value is one number for every element, or a number for each."""
        return self._quick("Make an input a constant", graph_ends.set_constants, values)

    def set_state(self, ties: Ties, *, limit: int | None = None, shown: Iterable[str] = ()) -> Job[Evidence]:
        """Tie each output to the input that it feeds at the next step. Engines then keep those tensors as state.

        `limit` is the most positions that a key-value cache holds. Tied outputs are hidden, unless they are `shown`.
        """
        return self._quick("Tie outputs to inputs", set_state, ties, limit, shown)

    def suggested_ties(self) -> Job[tuple[Tie, ...]]:
        """The ties that names, shapes and layers suggest, and that have not been made."""
        return self._quick("Look for state", suggested_ties)

    def signature(self) -> Job[Signature]:
        """What an engine takes and gives at each step, and the `state` that it keeps between steps."""
        return self._quick("Read the signature", step_signature)

    def remove_state(self) -> Job[tuple[Tie, ...]]:
        """Take out every tie, and give those that there were."""
        return self._quick("Untie the state", remove_state)

    def add_suppression(
        self,
        *,
        min_score: float | None = None,
        overlap: float | None = None,
        max_boxes: int | None = None,
        anchors: str | Path | None = None,
    ) -> Job[Evidence]:
        """Add a detector's decoding and non-maximum suppression to its graph.

        The least score, the overlap and the anchors start as those by which the project judges boxes.
        """
        given = {"min_score": min_score, "overlap": overlap, "max_boxes": max_boxes}
        file = None if anchors is None else str(path_of(anchors))
        return self._quick("Add suppression", graph_ends.add_suppression, given, file)
