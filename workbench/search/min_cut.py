"""Choosing which layers to leave in float for the least time, as a minimum cut of the network's graph.

A layer in float among int8 ones has its tensors converted on both sides, so the choices are not independent: to keep
the second and the fourth of five layers in float, it can be fastest to take the third too. Each node is tied to the
source (int8) or the sink (float) by the time that it saves there, and to its neighbours by the time of a conversion.
A price on each layer's error is added. Higher prices move more layers to float and never one back, which orders the
candidates from the fastest to the most exact.

It applies only where the profiles of both engines give a time for every quantized layer.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import onnx_ir as ir
from scipy import sparse

from workbench.network.graph import computed_operands, source_layers
from workbench.network.tensors import Array
from workbench.precision.analysis.placement import can_run_between_layers
from workbench.precision.weights import Weights, values_in
from workbench.targets.spec import EngineLayer

_INT8, _FLOAT = 0, 1  # The two ends of the flow.
_UNITS, _NEVER = 1e7, 2**28  # The solver takes whole numbers: the engine's time, and a cost that is never paid.
_PRICES = 120
_LEAST_GAIN = 0.01


class MinCut:
    def __init__(
        self, graph: ir.Graph, in_int8: Collection[str], low: Sequence[EngineLayer], high: Sequence[EngineLayer]
    ) -> None:
        """`low` is the profile of the engine that has the layers `in_int8`, and `high` that of one with none."""
        nodes = list(graph)
        self._layers = {
            source_layers(n)[0]: i for i, n in enumerate(nodes, 2) if Weights.of(n) and source_layers(n)[0] in in_int8
        }
        low_times, high_times = (_times_by_layer(profile, self._layers) for profile in (low, high))
        self.are_known = all(layer in low_times and layer in high_times for layer in self._layers)
        unit = _UNITS / (sum(step.ms or 0 for step in high) or 1)
        # What a node's time would fall by in int8. One that cannot run in int8 is tied to float.
        self._savings = np.zeros(len(nodes) + 2)
        for index, node in enumerate(nodes, 2):
            layer = source_layers(node)[0]
            is_free = self._layers.get(layer) == index or (can_run_between_layers(node) and layer not in self._layers)
            saving = (high_times.get(layer, 0) - low_times.get(layer, 0)) * unit
            self._savings[index] = saving if is_free else 0 if can_run_between_layers(node) else -_NEVER
        self._links = _links_of(graph, {node: index for index, node in enumerate(nodes, 2)})
        self._size = max(len(self._savings), 1 + max((max(link[:2]) for link in self._links), default=0))
        tied_to_float = np.where(self._savings > -_NEVER, 0, -_NEVER)
        _, converted = self._cut(dict.fromkeys(self._layers, -_NEVER), 1.0, tied_to_float)
        self._per_value = sum(step.ms or 0 for step in low if not step.layers) * unit / max(converted, 1)

    def increments(self, sensitivities: Mapping[str, float], held: Collection[str]) -> list[list[str]]:
        """The layers that each candidate adds, the first those that are faster in float. `held` stay in int8.

        It ends before the mix that would be no faster than float, and so may be empty.
        """
        fixed, whole = dict.fromkeys(held, -float(_NEVER)), sum(sensitivities.values())
        prices = [0, *np.geomspace(_UNITS / 1e3, _UNITS * 1e6, _PRICES) / whole] if whole else [0]
        found: list[list[str]] = []
        raised: set[str] = set()
        for price in prices:
            in_int8, _ = self._cut(
                {layer: price * each for layer, each in sensitivities.items()} | fixed, self._per_value, self._savings
            )
            new = [layer for layer, index in self._layers.items() if index not in in_int8 and layer not in raised]
            if self._gain(in_int8) < _LEAST_GAIN * _UNITS:
                break
            if new or not found:
                found.append(new)
                raised.update(new)
        return found

    def _gain(self, in_int8: set[int]) -> float:
        converted = sum(values for one, other, values in self._links if (one in in_int8) != (other in in_int8))
        return float(
            sum(self._savings[index] for index in in_int8 if index < len(self._savings)) - converted * self._per_value
        )

    def _cut(self, charges: Mapping[str, float], per_value: float, savings: Array) -> tuple[set[int], int]:
        """The nodes on the int8 side, and the cost of the cut. `charges` is what else int8 costs a layer."""
        savings = savings.astype(np.float64)
        for layer in charges.keys() & self._layers.keys():
            savings[self._layers[layer]] -= charges[layer]
        edges = [(_INT8, i, gain) if gain > 0 else (i, _FLOAT, -gain) for i, gain in enumerate(savings) if gain]
        edges += [
            (*ends, values * per_value) for one, other, values in self._links for ends in ((one, other), (other, one))
        ]
        starts, ends, sizes = zip(*edges, strict=True)
        capacities = sparse.csr_array((np.minimum(sizes, _NEVER).astype(np.int32), (starts, ends)), (self._size,) * 2)
        flow = sparse.csgraph.maximum_flow(capacities, _INT8, _FLOAT)
        reached = sparse.csgraph.breadth_first_order((capacities - flow.flow) > 0, _INT8, return_predecessors=False)
        return set(reached.tolist()), int(flow.flow_value)


def _times_by_layer(profile: Sequence[EngineLayer], weighted: Collection[str]) -> dict[str, float]:
    times: dict[str, float] = defaultdict(float)
    for step in profile:
        owners = [layer for layer in step.layers if layer in weighted] or step.layers[:1]
        for layer in owners:
            times[layer] += (step.ms or 0) / len(owners)
    return dict(times)


def _links_of(graph: ir.Graph, indices: Mapping[ir.Node, int]) -> list[tuple[int, int, int]]:
    """Pairs between which a tensor of so many values would be converted. Its readers share one conversion."""
    readers: dict[ir.Value, list[int]] = defaultdict(list)
    for node, index in indices.items():
        for value in computed_operands(node):
            readers[value].append(index)
    for value in graph.outputs:
        readers[value].append(_FLOAT)
    links = []
    for hub, (value, ends) in enumerate(readers.items(), len(indices) + 2):
        producer = value.producer()
        links += [(end, hub, values_in(value)) for end in (_FLOAT if producer is None else indices[producer], *ends)]
    return links
