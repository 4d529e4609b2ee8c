"""Finding the blocks that a network repeats, from its structure alone, so that a drawing can fold them.

The *trunk* is the layers that carry data from the first layer with weights onward. It leaves out masks, arithmetic on
shapes and the preparation of weights, which would tie every block to every other. A *segment* is a single-entry,
single-exit region of the trunk: a layer, and all that lies between it and its immediate dominator. A residual branch
with its Add is one segment, and so is a lone Relu. Segments that follow each other form a *chain*, in which blocks are:

1. Segments that repeat back to back with the same shapes, such as attention and MLP, twelve times. They form one run.
2. Residual segments whose operators occur again elsewhere, each with the activation after it.
3. Segments that repeat back to back with other shapes, such as MobileNet's depthwise and pointwise convolutions.
4. What is left between two blocks, if it is of their size, such as a block that has no shortcut as it changes the size.

A segment that is in no block, such as the whole of a U-Net, is searched for chains of its own.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate, groupby, pairwise

from workbench.network.summary import Drawing, LayerInfo

# Blocks that follow each other and are alike. Each is the indices of its boxes, in their order.
Run = list[list[int]]

_ROOT = -1
_FEWEST_LAYERS, _LARGEST_SEGMENT, _LONGEST_PERIOD = 4, 2000, 64
_JOINS, _ROUNDING = ("Add", "Sum", "Concat"), ("QuantizeLinear", "DequantizeLinear")


@dataclass(frozen=True)
class _Segment:
    boxes: list[int]  # Its exit is the last.
    entry: int
    # Equal for segments with the same operators and connections. `exact` has their attributes and weights' shapes too.
    loose: int
    exact: int
    weighted: int  # How many of its layers are.


def find_runs(layers: Sequence[LayerInfo], drawing: Drawing) -> list[Run]:
    """In the order of the graph. Folding any of them leaves a graph with no cycle."""
    graph = _Graph(layers, drawing)
    segments = graph.segments()
    occurrences = Counter(segment.loose for segment in segments.values())
    runs: list[Run] = []
    done: set[int] = set()
    for last in reversed(segments):
        if last not in done:
            chain = graph.chain_to(last, segments)
            found = _Chain(chain, graph.layers).runs(occurrences)
            done.update(segment.boxes[-1] for segment in chain)
            done.update(box for run in found for block in run for box in block)
            runs += found
    graph.absorb_side_layers([block for run in runs for block in run])
    return sorted(graph.without_cycles(runs), key=lambda run: run[0][-1])


class _Graph:
    def __init__(self, layers: Sequence[LayerInfo], drawing: Drawing) -> None:
        places = [index for index, box in enumerate(drawing.boxes) if box.role == "layer"]
        self.layers = dict(zip(places, layers, strict=True))
        self._sources: list[list[int]] = [[] for _ in drawing.boxes]
        self._readers: list[list[int]] = [[] for _ in drawing.boxes]
        for arrow in drawing.arrows:
            self._sources[arrow.target].append(arrow.source)
            self._readers[arrow.source].append(arrow.target)
        self._signatures: dict[Hashable, int] = {}
        # Each box of the trunk, with those of the trunk that it reads.
        self._trunk: dict[int, list[int]] = {}
        has_data = {index for index, box in enumerate(drawing.boxes) if box.role == "input"}
        for box, layer in self.layers.items():
            sources = self._sources[box]
            if not has_data.isdisjoint(sources) and layer.op not in ("Shape", "Size"):
                has_data.add(box)
                before = [source for source in sources if source in self._trunk]
                if before or _is_weighted(layer):
                    self._trunk[box] = before

    def segments(self) -> dict[int, _Segment]:
        """By their exits, in order."""
        dominators: dict[int, int] = {}
        found = {}
        for box, sources in self._trunk.items():
            entry = sources[0] if sources else _ROOT
            for other in sources[1:]:
                while entry != other:  # A dominator comes before what it dominates, so the later one steps back.
                    entry, other = (dominators[entry], other) if entry > other else (entry, dominators[other])
            dominators[box] = entry
            if boxes := self._region(entry, box):
                loose, exact = (self._signature(boxes, label) for label in (_loose_label, _exact_label))
                found[box] = _Segment(boxes, entry, loose, exact, sum(_is_weighted(self.layers[b]) for b in boxes))
        return found

    def chain_to(self, last: int, segments: dict[int, _Segment]) -> list[_Segment]:
        """It starts after a layer whose result also goes elsewhere."""
        chain = [segments[last]]
        while (entry := chain[-1].entry) in segments and set(self._trunk_readers(entry)) <= set(chain[-1].boxes):
            chain.append(segments[entry])
        return chain[::-1]

    def absorb_side_layers(self, blocks: list[list[int]]) -> None:
        """A layer beside the trunk joins the block that alone reads it."""
        homes = {box: number for number, block in enumerate(blocks) for box in block}
        for box in reversed(self.layers):
            reading = {homes.get(reader) for reader in self._readers[box]}
            if box not in self._trunk and len(reading) == 1 and (home := reading.pop()) is not None:
                homes[box] = home
                blocks[home].append(box)
        for block in blocks:
            block.sort()

    def without_cycles(self, runs: list[Run]) -> list[Run]:
        """A layer outside a run may read a shape within it and feed it back. Its blocks then fold apart, if at all."""
        while True:
            groups = {box: ~number for number, run in enumerate(runs) for block in run for box in block}
            sorter = TopologicalSorter[int]()
            for box, sources in enumerate(self._sources):
                group = groups.get(box, box)
                sorter.add(group, *({groups.get(source, source) for source in sources} - {group}))
            try:
                sorter.prepare()
            except CycleError as error:
                caught = {~group for group in error.args[1] if group < 0}
                apart = [[block] for number in caught if len(runs[number]) > 1 for block in runs[number]]
                runs = [run for number, run in enumerate(runs) if number not in caught] + apart
            else:
                return runs

    def _trunk_readers(self, box: int) -> Iterator[int]:
        return (reader for reader in self._readers[box] if reader in self._trunk)

    def _region(self, entry: int, last: int) -> list[int]:
        """Empty if a result of a layer within it is read outside it."""
        inside, waiting = {last}, [last]
        while waiting:
            for source in self._trunk[waiting.pop()]:
                if source != entry and source not in inside:
                    if len(inside) == _LARGEST_SEGMENT or max(self._trunk_readers(source)) > last:
                        return []
                    inside.add(source)
                    waiting.append(source)
        is_closed = all(inside.issuperset(self._trunk_readers(box)) for box in inside if box != last)
        return sorted(inside) if is_closed else []

    def _signature(self, boxes: list[int], label: Callable[[LayerInfo], Hashable]) -> int:
        """A layer's follows from its label and from those of its sources, so the order of the file does not matter."""
        numbers: dict[int, int] = {}
        for box in boxes:
            key = label(self.layers[box]), *sorted(numbers.get(source, _ROOT) for source in self._trunk[box])
            numbers[box] = self._signatures.setdefault(key, len(self._signatures))
        return numbers[boxes[-1]]


class _Chain:
    def __init__(self, segments: list[_Segment], layers: dict[int, LayerInfo]) -> None:
        self._segments, self._layers = segments, layers
        self._sizes = [0, *accumulate(len(segment.boxes) for segment in segments)]
        self._weighted = [0, *accumulate(segment.weighted for segment in segments)]
        self._is_free = [True] * len(segments)
        self._runs: list[Run] = []

    def runs(self, occurrences: Counter[int]) -> list[Run]:
        for edges in self._repeats([segment.exact for segment in self._segments], fewest_in_a_block=1):
            self._take(edges)
        residual = [index for index, segment in enumerate(self._segments) if self._is_residual(segment)]
        self._take_residual(index for index in residual if occurrences[self._segments[index].loose] > 1)
        for edges in self._repeats([segment.loose for segment in self._segments], _FEWEST_LAYERS):
            for pair in pairwise(edges):
                self._take(pair)
        largest = 2 * max((len(block) for run in self._runs for block in run), default=0)
        self._take_residual(index for index in residual if len(self._segments[index].boxes) <= largest)
        for start, stop in self._free_stretches(0, len(self._segments)):
            is_between = start > 0 and stop < len(self._segments)
            if is_between and self._is_block(start, stop, _FEWEST_LAYERS) and self._size(start, stop) <= largest:
                self._take((start, stop))
        return self._runs

    def _repeats(self, tokens: list[int], fewest_in_a_block: int) -> Iterator[range]:
        """The edges of the blocks of each tandem repeat. Where two overlap, the one with more layers wins."""
        found = []
        for period in range(1, min(sum(self._is_free) // 2, _LONGEST_PERIOD) + 1):
            start = 0
            for is_alike, group in groupby(one == other for one, other in zip(tokens, tokens[period:], strict=False)):
                length = len(list(group))
                if is_alike and length >= period:
                    layers = self._size(start, start + period) * (length // period + 1)
                    found.append((-layers, period, start, start + length + period))
                start += length
        for _, period, first, last in sorted(found):
            for start, stop in self._free_stretches(first, last):
                # The same repeat can start at any of these. A block starts with its weights, and not with a Relu.
                starts = range(start, start + (stop - start) % period + 1)
                start = next((at for at in starts if self._segments[min(at, stop - 1)].weighted), start)
                edges = range(start, stop + 1, period)
                is_repeat = len(edges) > 2 and self._size(start, edges[-1]) >= _FEWEST_LAYERS
                if is_repeat and self._is_block(start, start + period, fewest_in_a_block):
                    yield edges

    def _is_residual(self, segment: _Segment) -> bool:
        has_join = self._layers[segment.boxes[-1]].op in _JOINS
        return has_join and segment.weighted > 1 and len(segment.boxes) >= _FEWEST_LAYERS

    def _take_residual(self, indices: Iterable[int]) -> None:
        for start in (index for index in indices if self._is_free[index]):
            stop = start + 1
            with suppress(IndexError):
                while self._is_free[stop] and self._is_epilogue(self._segments[stop]):
                    stop += 1
            self._take((start, stop))

    def _is_epilogue(self, segment: _Segment) -> bool:
        last = self._layers[segment.boxes[-1]]
        return not segment.weighted and (last.family == "activation" or last.op in _ROUNDING)

    def _free_stretches(self, start: int, stop: int) -> list[tuple[int, int]]:
        groups = (list(group) for is_free, group in groupby(range(start, stop), self._is_free.__getitem__) if is_free)
        return [(group[0], group[-1] + 1) for group in groups]

    def _size(self, start: int, stop: int) -> int:
        return self._sizes[stop] - self._sizes[start]

    def _is_block(self, start: int, stop: int, fewest: int) -> bool:
        return self._size(start, stop) >= fewest and self._weighted[stop] > self._weighted[start]

    def _take(self, edges: Sequence[int]) -> None:
        self._is_free[edges[0] : edges[-1]] = [False] * (edges[-1] - edges[0])
        self._runs.append([[box for each in self._segments[a:b] for box in each.boxes] for a, b in pairwise(edges)])


def _is_weighted(layer: LayerInfo) -> bool:
    is_table = layer.op == "Gather" and any(len(weight.tensor.shape or ()) > 1 for weight in layer.weights)
    return layer.family == "weighted" or is_table or layer.op in ("FusedConv", "FusedGemm", "QGemm", "MatMulInteger")


def _loose_label(layer: LayerInfo) -> Hashable:
    return layer.op, layer.attributes.get("group", "1") != "1"


def _exact_label(layer: LayerInfo) -> Hashable:
    """Without the shapes of its results, which inference often knows in only the first block."""
    return layer.op, tuple(sorted(layer.attributes.items())), tuple(weight.tensor.shape for weight in layer.weights)
