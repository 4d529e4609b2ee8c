"""Pruning a network to a share of its multiply-adds.

1. `channels.py` finds the groups of channels that can be removed.
2. `importance.py` ranks each group's channels on samples.
3. `allocation.py` decides how many each group keeps.
4. `surgery.py` cuts the others out.
5. `reconstruction.py` refits the layers that are left.
"""

from collections.abc import Callable, Collection
from itertools import count
from math import ceil, sqrt

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass
from torch import Tensor

from workbench.base.errors import InputError
from workbench.jobs.reporter import Reporter
from workbench.network.graph import name_of, signature_of, source_layers
from workbench.network.tensors import Array, Arrays
from workbench.training.module.head import inlined
from workbench.training.module.weights import untie_coincidences
from workbench.training.pruning.allocation import Work, allocate
from workbench.training.pruning.channels import ChannelGraph
from workbench.training.pruning.feature_matching import FeatureMap, last_feature_map
from workbench.training.pruning.importance import rank_channels
from workbench.training.pruning.reconstruction import live_tensors, reconstruct
from workbench.training.pruning.surgery import cut_channels
from workbench.training.pruning.trace import Trace, runs_of

_FEWEST_RUNS, _MOST_RUNS = 8, 2048
_MOST_HELD_BYTES = 2**29
# In multiply-adds, with the cost of calling a layer among them.
_WORK_TO_RANK, _WORK_TO_REFIT, _WORK_OF_A_CALL = 1.5e11, 1e12, 1e6


class Pruner:
    """`read_samples` gives the inputs of up to so many samples. Layers in `frozen` keep their weights whole."""

    def __init__(
        self, model: ir.Model, read_samples: Callable[[int], Arrays], frozen: Collection[str], reporter: Reporter
    ) -> None:
        self._model, self._reporter = inlined(model), reporter
        RemoveUnusedNodesPass()(self._model)
        untie_coincidences(self._model)
        self.original, self._read_samples, self._frozen = self._model.clone(), read_samples, frozen
        self._trace = Trace(self._model, runs_of(self._model, read_samples(1))[0])
        self._channels = ChannelGraph(self._model.graph, self._trace, frozen)
        self._work = Work(self._channels, self._trace)
        self.multiply_adds_before = self.multiply_adds = self._work.at(self._work.sizes)

    def choose(self, keep: float) -> list[int]:
        """The numbers of the channels to remove."""
        most = keep * self.multiply_adds_before
        if not self._work.least() <= most or not most:
            raise self._too_little(keep)
        runs, done = self._runs(_WORK_TO_RANK), count(1)
        rankings = rank_channels(
            self._model,
            self._channels,
            runs,
            lambda: self._reporter.progress("Ranking the channels", next(done), 2 * len(runs)),
        )
        counts = allocate(self._work, [each.losses / sqrt(self._pixels(each.numbers)) for each in rankings], most)
        return [int(n) for each, kept in zip(rankings, counts, strict=True) for n in each.numbers[:-kept]]

    def without(self, removed: list[int]) -> ir.Model:
        """The pruned network. It can be made only once."""
        is_kept = np.isin(np.arange(self._channels.count), removed, invert=True)
        self.multiply_adds = self._work.at(np.array([is_kept[group].sum() for group in self._channels.groups]))
        runs = self._runs(_WORK_TO_REFIT)
        cut_channels(self._model, self._channels, self._trace, is_kept)
        reconstruct(
            self.original,
            self._model,
            self._channels,
            is_kept,
            runs,
            lambda done, total: self._reporter.progress("Refitting the layers", done, total),
        )
        return self._model

    def feature_map(self, removed: list[int]) -> FeatureMap | None:
        """A classifier's last one, with the channels that it keeps."""
        if (value := last_feature_map(self._model.graph, self._trace)) is None:
            return None
        axis, numbers = self._channels.tensors.get(value) or (1, np.zeros(self._trace.shapes[value][1], int))
        return FeatureMap(name_of(value), axis, np.isin(numbers, removed, invert=True))

    def _pixels(self, group: Array) -> float:
        """How many values of one of its channels a run has. A loss counts for less where they are many.

        Each pixel is an example for the layers that have to make up for a loss. So a few hundred pictures mend the
        early layers, whose maps are large, but cannot teach the late ones again what they knew.
        """
        tensors = self._channels.tensors.items()
        own = [self._trace.elements(value) / len(each.numbers) for value, each in tensors if group[0] in each.numbers]
        return max(float(np.median(own)), 1.0)

    def _runs(self, work: float) -> list[list[Tensor]]:
        """As many as that work and the memory allow."""
        graph = self._model.graph
        fronts = (live_tensors(graph, node) for node in self._channels.readers)
        held = sum(map(self._trace.elements, graph.inputs))
        held += 2 * max(sum(map(self._trace.elements, values)) for values in fronts)
        fitting = min(_MOST_HELD_BYTES / (4 * held), work / (self.multiply_adds_before + _WORK_OF_A_CALL * len(graph)))
        wanted = int(np.clip(fitting, _FEWEST_RUNS, _MOST_RUNS)) * (signature_of(self._model).fixed_batch or 1)
        samples = self._read_samples(wanted)
        if not all(np.isfinite(rows).all() for rows in samples.values()):
            raise InputError("Some of the samples hold NaN or infinity.", "Prune with data that has neither.")
        return runs_of(self._model, samples)

    def _too_little(self, keep: float) -> InputError:
        before, least = self.multiply_adds_before, self._work.least()
        kinds = dict.fromkeys(node.op_type for node in self._channels.obstacles)
        first = next((source_layers(node)[0] for node in self._channels.obstacles), None)
        why = "Its inputs and outputs keep their channels"
        why += f", and so do layers such as '{first}' ({', '.join(list(kinds)[:4])})." if first else "."
        unfreeze = " Frozen layers are not pruned, so unfreezing them may help." * bool(self._frozen)
        if least == before or (share := ceil(100 * least / before) / 100) >= 1:
            return InputError(
                f"The network has no channels that pruning can remove. {why}",
                f"Make it smaller with a lower precision instead.{unfreeze}",
            )
        return InputError(
            f"Pruning cannot bring the network down to {keep:g} of its multiply-adds. {why}",
            f"Keep {share:g} or more.{unfreeze}",
        )
