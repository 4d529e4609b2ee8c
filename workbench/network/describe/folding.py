"""Naming a graph's repeated blocks, and laying out the graph with them folded and each of them alone.

The window opens a block by putting its layout in the place of its box, so it never has to wait for another.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from graphlib import TopologicalSorter
from os.path import commonprefix

from workbench.network.describe.graph_layout import Edge, layout_of
from workbench.network.describe.repeated_blocks import Run, find_runs
from workbench.network.summary import Block, Drawing, Folding, LayerInfo, Layout

# A graph of up to so many layers is drawn whole.
MOST_UNFOLDED = 30


def folding_of(layers: Sequence[LayerInfo], drawing: Drawing) -> Folding | None:
    runs = find_runs(layers, drawing) if len(layers) > MOST_UNFOLDED else []
    if not runs:
        return None
    sources: list[list[int]] = [[] for _ in drawing.boxes]
    for arrow in drawing.arrows:
        sources[arrow.target].append(arrow.source)

    @cache
    def shared_layout(edges: tuple[Edge, ...], count: int) -> Layout:
        return layout_of(dict.fromkeys(edges, ""), count)

    def block_of(boxes: list[int]) -> Block:
        places = {box: place for place, box in enumerate(boxes)}
        edges = ((places.get(source, len(boxes)), places[box]) for box in boxes for source in sources[box])
        return Block(name=next(names), boxes=tuple(boxes), layout=shared_layout(tuple(edges), len(boxes) + 1))

    names = iter(_names(runs, layers, drawing))
    folded = {box: number for number, run in enumerate(runs) for block in run for box in block}
    outside = [box for box in range(len(drawing.boxes)) if box not in folded]
    places = {box: place for place, box in enumerate(outside)} | {box: len(outside) + n for box, n in folded.items()}
    before: dict[int, dict[int, None]] = {}
    for arrow in drawing.arrows:
        if places[arrow.source] != places[arrow.target]:
            before.setdefault(places[arrow.target], {})[places[arrow.source]] = None
    order = TopologicalSorter(before).static_order()
    edges = {(source, target): "" for target in order for source in before.get(target, ())}
    return Folding(
        runs=tuple(tuple(map(block_of, run)) for run in runs),
        boxes=tuple(outside),
        layout=layout_of(edges, len(outside) + len(runs)),
    )


def _names(runs: list[Run], layers: Sequence[LayerInfo], drawing: Drawing) -> list[str]:
    """What the names of its layers with weights start with, where that tells a block from the others. Else a number."""
    weighted = {layer.name for layer in layers if layer.family == "weighted"}
    scopes = []
    for block in (block for run in runs for block in run):
        names = [name for box in block if (name := drawing.boxes[box].name) in weighted]
        shared = commonprefix(names) if len(names) > 1 else ""  # noqa: RUF071  # They are no paths.
        scopes.append(shared[: max(shared.rfind("/"), shared.rfind("."), 0)].strip("/."))
    counts = Counter(scopes)
    return [scope if scope and counts[scope] == 1 else f"Block {number}" for number, scope in enumerate(scopes, 1)]
