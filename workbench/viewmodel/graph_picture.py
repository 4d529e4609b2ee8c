"""What the canvas draws of a graph, given which of its repeated blocks are open.

The summary has a layout of the graph with each run of like blocks as one box, and one of each block. A run with open
blocks becomes a stack in the place of its box: the open blocks in frames, and those between them still folded
together. Its row grows to hold the stack, and whatever else is in that row moves aside.
"""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from os.path import commonprefix
from typing import NamedTuple

from workbench.base.formatting import count
from workbench.network.summary import Block, Folding, GraphSummary, LayerInfo, Layout, Point

# A role and a name, as in a selection. Folded blocks have the role "block", and the name of the first of them.
Key = tuple[str, str]
# In rows: the room for the heading of an open block, and that below it.
_HEADING, _FOOT = 0.5, 0.15
_SIDE = 0.1
_ROOM_FOR_NAMES = 16


class Line(NamedTuple):
    source: int  # Indices into the picture's keys.
    target: int
    label: str
    via: Sequence[Point]
    is_stub: bool


class Frame(NamedTuple):
    """An open block, and the centres of the boxes at its corners."""

    block: Block
    first: Point
    last: Point


@dataclass
class Picture:
    keys: list[Key] = field(default_factory=list)  # In the order of the graph.
    positions: list[Point] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    frames: list[Frame] = field(default_factory=list)
    folded: dict[Key, Sequence[Block]] = field(default_factory=dict)


def picture_of(graph: GraphSummary, opened: Container[str]) -> Picture:
    """`opened` has the names of blocks."""
    if graph.folding is not None:
        return _Unfolding(graph, graph.folding, opened).picture
    boxes, arrows = graph.drawing.boxes, graph.drawing.arrows
    lines = [Line(arrow.source, arrow.target, arrow.label, arrow.via, arrow.is_stub) for arrow in arrows]
    return Picture([(box.role, box.name) for box in boxes], [box.position for box in boxes], lines)


def blocks_of(graph: GraphSummary) -> Iterator[Block]:
    return (block for run in (graph.folding.runs if graph.folding else ()) for block in run)


def layers_in(graph: GraphSummary, blocks: Sequence[Block]) -> list[LayerInfo]:
    inputs = len(graph.inputs)  # Their boxes come first, and then those of the layers.
    return [graph.layers[box - inputs] for block in blocks for box in block.boxes]


def caption_of(graph: GraphSummary, blocks: Sequence[Block]) -> tuple[str, str]:
    """Such as "encoder.layer.0 to 4" and "5 × 10 layers · 3 Conv"."""
    first, last, layers = blocks[0].name, blocks[-1].name, layers_in(graph, blocks[:1])
    shared = len(commonprefix([first, last]).rstrip("0123456789"))  # noqa: RUF071  # They are no paths.
    is_short = len(first + last) <= _ROOM_FOR_NAMES and " " not in last
    title = first if len(blocks) == 1 else f"{first} to {last if is_short else last[shared:] or last}"
    size = f"{len(blocks)} × " * (len(blocks) > 1) + count(len(layers), "layer")
    work = Counter(layer.op for layer in layers if layer.family == "weighted").most_common(1)
    return title, " · ".join([size, *(f"{number} {op}" for op, number in work)])


class _Shape:
    """A layout, as it is looked up. For a block, positions count from the point at which arrows arrive."""

    def __init__(self, layout: Layout, *, is_block: bool) -> None:
        points = layout.positions[:-1] if is_block else layout.positions
        x, y = (layout.positions[-1][0], min(y for _, y in points)) if is_block else (0, 0)
        self.points = [(across - x, down - y) for across, down in points]
        # None for an arrow that is drawn as stubs.
        self.routes = {
            (arrow.source, arrow.target): None if arrow.is_stub else [(a - x, d - y) for a, d in arrow.via if d >= y]
            for arrow in layout.arrows
        }
        across = [point[0] for points in (self.points, *self.routes.values()) for point in points or ()]
        self.left, self.right, self.depth = min(0, *across), max(0, *across), max(y for _, y in self.points)


class _Piece(NamedTuple):
    """One open block, or folded ones, in the stack of a run."""

    blocks: Sequence[Block]
    shape: _Shape | None  # None if folded.
    top: float  # Below the top of the stack.

    @property
    def bottom(self) -> float:
        return self.top + (self.shape.depth + _FOOT if self.shape else 0)


class _Place(NamedTuple):
    """Where a box of the whole drawing is."""

    item: int  # In the folded layout.
    piece: int = 0  # In that item's stack.
    member: int = -1  # In that piece's block, if it is open.


class _Unfolding:
    def __init__(self, graph: GraphSummary, folding: Folding, opened: Container[str]) -> None:
        self._outline, self._shapes = _Shape(folding.layout, is_block=False), dict[int, _Shape]()
        self._stacks = {n: self._stack(run, opened) for n, run in enumerate(folding.runs, len(folding.boxes))}
        depths = [0.0] * (round(self._outline.depth) + 1)
        # By row, each stack with open blocks: where it is, and how far it reaches to the left and to the right.
        self._wide: dict[int, list[tuple[float, float, float]]] = {}
        for item, stack in self._stacks.items():
            x, row = self._outline.points[item][0], round(self._outline.points[item][1])
            if shapes := [piece.shape for piece in stack if piece.shape]:
                depths[row] = max(depths[row], stack[-1].bottom)
                reach = min(shape.left for shape in shapes) - _SIDE, max(shape.right for shape in shapes) + _SIDE
                self._wide.setdefault(row, []).append((x, *reach))
        self._tops = [0, *accumulate(depth + 1 for depth in depths)]
        self._origins = [self._moved(point) for point in self._outline.points]
        self.picture = Picture()
        self._add_lines(graph, *self._add_boxes(graph, folding))

    def _stack(self, run: Sequence[Block], opened: Container[str]) -> list[_Piece]:
        stack: list[_Piece] = []
        for is_open, group in groupby(run, lambda block: block.name in opened):
            for blocks in [(block,) for block in group] if is_open else [tuple(group)]:
                top, layout = stack[-1].bottom + 1 if stack else 0, blocks[0].layout
                if is_open and id(layout) not in self._shapes:  # Like blocks share their layout.
                    self._shapes[id(layout)] = _Shape(layout, is_block=True)
                stack.append(_Piece(blocks, self._shapes[id(layout)] if is_open else None, top + _HEADING * is_open))
        return stack

    def _moved(self, point: Point) -> Point:
        x, row = point[0], round(point[1])
        aside = sum(right if at < x else left if at > x else 0 for at, left, right in self._wide.get(row, ()))
        return x + aside, self._tops[row]

    def _add_boxes(self, graph: GraphSummary, folding: Folding) -> tuple[dict[int, _Place], dict[int, int]]:
        """For each box of the whole drawing, its place, and the index of what stands for it in the picture."""
        picture, boxes = self.picture, graph.drawing.boxes
        places = {box: _Place(item) for item, box in enumerate(folding.boxes)}
        positions = {box: self._origins[item] for item, box in enumerate(folding.boxes)}
        folded: dict[int, Sequence[Block]] = {}
        for item, stack in self._stacks.items():
            for number, (blocks, shape, top) in enumerate(stack):
                x, y = self._origins[item][0], self._origins[item][1] + top
                if shape is None:
                    places |= dict.fromkeys((box for block in blocks for box in block.boxes), _Place(item, number))
                    positions[blocks[0].boxes[-1]], folded[blocks[0].boxes[-1]] = (x, y), blocks
                    continue
                picture.frames.append(Frame(blocks[0], (x + shape.left, y), (x + shape.right, y + shape.depth)))
                for member, (box, (across, down)) in enumerate(zip(blocks[0].boxes, shape.points, strict=True)):
                    places[box], positions[box] = _Place(item, number, member), (x + across, y + down)
        indices = {box: index for index, box in enumerate(sorted(positions))}
        picture.keys = [
            ("block", folded[b][0].name) if b in folded else (boxes[b].role, boxes[b].name) for b in indices
        ]
        picture.positions = [positions[box] for box in indices]
        for first, blocks in folded.items():
            picture.folded[picture.keys[indices[first]]] = blocks
            indices |= dict.fromkeys((box for block in blocks for box in block.boxes), indices[first])
        return places, indices

    def _add_lines(self, graph: GraphSummary, places: dict[int, _Place], indices: dict[int, int]) -> None:
        drawn = set()
        for arrow in graph.drawing.arrows:
            ends = indices[arrow.source], indices[arrow.target]
            if ends[0] != ends[1] and ends not in drawn:
                drawn.add(ends)
                via = self._route(places[arrow.source], places[arrow.target], self.picture.positions[ends[0]])
                self.picture.lines.append(Line(*ends, arrow.label, via or (), via is None))

    def _route(self, source: _Place, target: _Place, start: Point) -> list[Point] | None:
        """None for an arrow that would have to pass beside a part of a stack."""
        if source.item == target.item and source.piece == target.piece:
            return self._within(target, source.member)
        stack = self._stacks.get(source.item)
        if stack and source.member not in (-1, len(stack[source.piece].blocks[0].boxes) - 1):
            return None
        if source.item == target.item:
            return self._within(target) if target.piece == source.piece + 1 else None
        between, within = self._outline.routes[source.item, target.item], self._within(target)
        if between is None or within is None or target.piece or (stack and source.piece < len(stack) - 1):
            return None
        via = self._down_the_row(start, round(self._outline.points[source.item][1]))
        for point in between:
            moved = self._moved(point)
            via += [moved, *self._down_the_row(moved, round(point[1]))]
        return via + within

    def _down_the_row(self, point: Point, row: int) -> list[Point]:
        bottom = self._tops[row + 1] - 1
        return [(point[0], bottom)] if bottom - point[1] >= 1 else []

    def _within(self, target: _Place, source: int | None = None) -> list[Point] | None:
        """The bends within an open block, from one of its boxes or else from above it."""
        if target.member < 0:
            return []
        _, shape, top = self._stacks[target.item][target.piece]
        assert shape is not None
        x, y = self._origins[target.item]
        route = shape.routes[len(shape.points) if source is None else source, target.member]
        return route and [(x + across, y + top + down) for across, down in route]
