"""One picture of a graph as the canvas's items: what is marked on them, what lies at a point, and painting them."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from workbench.base.formatting import count
from workbench.viewmodel import Family, GraphSummary
from workbench.viewmodel.graph_picture import Key, Picture, caption_of, layers_in
from workbench.viewmodel.shapes import brief_shape_text
from workbench_ui import theme
from workbench_ui.canvas.callout import REACH, Blocker, Callout
from workbench_ui.canvas.items import (
    BOX,
    COLUMN,
    OUTLINE_ZOOM,
    ROW,
    TEXT_ZOOM,
    ArrowItem,
    Badge,
    BoxItem,
    BoxLook,
    FrameItem,
    Heat,
    font_of,
    scene_point,
)

_SERIES: dict[Family, int] = {"weighted": 0, "arithmetic": 1, "activation": 2, "normalization": 4, "pooling": 5}
_MOST_OUTLINED = 400
_COLD = Heat(0, "")


@dataclass(frozen=True)
class Marks:
    """Each by the name of a layer. While any has a heat, the others lose their colours."""

    blockers: Mapping[str, Blocker] = field(default_factory=dict)
    heat: Mapping[str, Heat] = field(default_factory=dict)
    pins: Mapping[str, str] = field(default_factory=dict)
    frozen: Collection[str] = frozenset()
    has_callouts: bool = True


class Scene:
    def __init__(self, graph: GraphSummary | None = None, picture: Picture | None = None) -> None:
        self.picture = picture = picture or Picture()
        self.marks = Marks()
        # By the key of each box of folded blocks, the names of its layers.
        self.hidden = {
            key: [x.name for x in layers_in(graph, blocks)] for key, blocks in picture.folded.items() if graph
        }
        looks = _looks(graph, picture) if graph else {}
        self._items = [
            BoxItem(looks[key], x * COLUMN, y * ROW)
            for key, (x, y) in zip(picture.keys, picture.positions, strict=True)
        ]
        self.boxes = dict(zip(picture.keys, self._items, strict=True))
        self._centres = np.fromiter(itertools.chain(*picture.positions), float).reshape(-1, 2) * (COLUMN, ROW)
        sources, targets = (np.fromiter(map(itemgetter(end), picture.lines), int) for end in (0, 1))
        self._spans = np.stack([self._centres[sources, 1], self._centres[targets, 1]], axis=1)
        self._frames = ROW * np.array([(each.first[1], each.last[1]) for each in picture.frames]).reshape(-1, 2)
        # Each tensor's shape is written once, and not where arrows crowd together.
        alone = np.flatnonzero(np.bincount(targets)[targets] == 1)
        self._labelled = set(alone[np.unique(sources[alone], return_index=True)[1]].tolist())
        self._arrows: dict[int, list[ArrowItem]] = {}
        across = [point[0] for line in picture.lines for point in line.via] + [x for x, _ in picture.positions] or [0]
        bottom_right = QPointF(max(across) * COLUMN, self._centres[:, 1].max(initial=0))
        corners = QRectF(scene_point((min(across), 0)), bottom_right)
        self._extent = corners.adjusted(BOX.left(), BOX.top(), BOX.right(), BOX.bottom())
        self._has_callouts = False

    @property
    def extent(self) -> QRectF:
        """With blockers it has room for their callouts, and on the other side for what they would become."""
        if not self.boxes:
            return QRectF()
        return self._extent.adjusted(-COLUMN, 0, REACH, 0) if self._has_callouts else self._extent

    def mark(self, marks: Marks) -> None:
        self.marks, self._has_callouts = marks, False
        blockers, heat, cold = marks.blockers, marks.heat, _COLD if marks.heat else None
        badged = {*marks.pins, *marks.frozen}
        for (role, name), box in self.boxes.items():
            if role == "layer":
                box.heat, box.badges = heat.get(name, cold), self._badges([name]) if name in badged else ()
            elif role == "block":
                self._mark_folded(box, self.hidden[role, name])
                continue
            else:
                box.heat = cold
            box.blocker = "blocker" if role != "output" and name in blockers else ""
            self._has_callouts |= marks.has_callouts and bool(box.blocker)

    def callout_of(self, key: Key) -> Callout | None:
        """Where there is no room beside it, only a selected blocker has one."""
        box = self.boxes[key]
        if not box.blocker or key[0] == "block" or not self.marks.has_callouts:
            return None
        others = self._offsets_in_row(box)
        is_clear = not any(0 < offset < REACH + BOX.width() for offset in others)
        side = 1 if is_clear else -1 if min(others) >= 0 else int(box.is_selected)
        return Callout(box, self.marks.blockers[key[1]], side) if side else None

    def beside(self, key: Key, look: BoxLook) -> BoxItem:
        """A box in the nearest free place of that one's row."""
        box, callout = self.boxes[key], self.callout_of(key)
        taken = self._offsets_in_row(box) + ([callout.side * COLUMN, callout.side * REACH] if callout else [])
        offsets = (side * halves * COLUMN / 2 for halves in itertools.count(2) for side in (1, -1))
        offset = next(each for each in offsets if all(abs(each - other) > BOX.width() + 8 for other in taken))
        return BoxItem(look, box.x + offset, box.y)

    def key_at(self, point: QPointF) -> Key | None:
        return next((self.picture.keys[index] for index in self._within(QRectF(point, point), 0)), None)

    def callout_at(self, point: QPointF) -> tuple[Key, Callout] | None:
        found = reversed(self._callouts(QRectF(point, point)))
        return next(((key, callout) for key, callout in found if callout.area.contains(point)), None)

    def frames_within(self, area: QRectF) -> list[FrameItem]:
        frames = []
        for index in _crossing(self._frames, area):
            block, first, last = self.picture.frames[index]
            corners = QRectF(scene_point(first), scene_point(last))
            frames.append(FrameItem(block.name, corners.adjusted(BOX.left() - 12, -64, BOX.right() + 12, 37), area))
        return [frame for frame in frames if frame.area.intersects(area)]

    def paint(self, painter: QPainter, area: QRectF) -> None:
        colours, zoom, shown = theme.colours(), painter.worldTransform().m11(), self._within(area, 12)
        lines = _crossing(self._spans, area)
        if zoom < OUTLINE_ZOOM or len(shown) > _MOST_OUTLINED:
            self._paint_from_afar(painter, shown, lines)
            return
        frames = self.frames_within(area)
        for frame in frames:
            frame.paint(painter, colours)
        painter.setPen(QPen(QColor(colours.muted), 1.1 if zoom > TEXT_ZOOM else 0))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.setFont(font_of(10))
        for arrow in (arrow for index in lines for arrow in self._arrows_of(index)):
            arrow.paint(painter, zoom)
        for index in shown:
            self._items[index].paint(painter, colours, zoom)
        if zoom >= TEXT_ZOOM:
            for frame in frames:
                frame.paint_heading(painter, colours)
            for _, callout in self._callouts(area):
                callout.paint(painter, colours)

    def _paint_from_afar(self, painter: QPainter, shown: list[int], lines: list[int]) -> None:
        """Straight lines and plain boxes, a colour at a time."""
        colours, items = theme.colours(), self._items
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        painter.setPen(QPen(QColor(colours.faint), 0))
        ends = (self.picture.lines[index] for index in lines)
        painter.drawLines(
            [QLineF(items[a].x, items[a].y, items[b].x, items[b].y) for a, b, *_, stub in ends if not stub]
        )
        by_colour: dict[str, list[QRectF]] = defaultdict(list)
        for index in shown:
            by_colour[items[index].stripe(colours)].append(items[index].area)
        for colour in sorted(by_colour, key=colours.bad.__eq__):
            painter.setPen(QPen(QColor(colour), 0))
            painter.setBrush(QColor(colour))
            painter.drawRects(by_colour[colour])

    def _mark_folded(self, box: BoxItem, layers: Sequence[str]) -> None:
        marks = self.marks
        blockers = sum(name in marks.blockers for name in layers) if marks.blockers else 0
        box.blocker, box.badges, box.heat = count(blockers, "blocker") * bool(blockers), self._badges(layers), None
        if marks.heat:
            worst = max((marks.heat.get(name, _COLD) for name in layers), key=lambda heat: heat.level)
            box.heat = Heat(worst.level, f"worst {worst.text}" if worst.level and worst.text else "")

    def _badges(self, layers: Sequence[str]) -> list[Badge]:
        pins = [self.marks.pins[name] for name in layers if name in self.marks.pins]
        frozen = sum(name in self.marks.frozen for name in layers)
        badges = [Badge("pin", pins[0] if len(layers) == 1 else str(len(pins)))] if pins else []
        return badges + (
            [Badge("snowflake", str(frozen) if len(layers) > 1 else "" if pins else "frozen")] if frozen else []
        )

    def _within(self, area: QRectF, margin: float) -> list[int]:
        """The boxes that reach into it."""
        reach = np.array([area.width() + BOX.width(), area.height() + BOX.height()]) / 2 + margin
        is_near = np.abs(self._centres - (area.center().x(), area.center().y())) <= reach
        return list(np.flatnonzero(is_near.all(axis=1)).tolist())

    def _offsets_in_row(self, box: BoxItem) -> list[float]:
        return list((self._centres[np.abs(self._centres[:, 1] - box.y) < ROW - 8, 0] - box.x).tolist())

    def _callouts(self, area: QRectF) -> list[tuple[Key, Callout]]:
        """The selected one is last, and so on top."""
        keys = (self.picture.keys[index] for index in self._within(area.adjusted(-REACH, 0, REACH, 0), 12))
        found = [(key, callout) for key in keys if (callout := self.callout_of(key))] if self._has_callouts else []
        return sorted(found, key=lambda pair: pair[1].box.is_selected)

    def _arrows_of(self, index: int) -> list[ArrowItem]:
        if index not in self._arrows:
            source, target, label, via, is_stub = self.picture.lines[index]
            start, end, bends = self._items[source].pos(), self._items[target].pos(), list(map(scene_point, via))
            text = label if index in self._labelled else ""
            self._arrows[index] = ArrowItem.stubs(start, end) if is_stub else [ArrowItem(start, bends, end, text)]
        return self._arrows[index]


def _crossing(spans: NDArray[np.float64], area: QRectF) -> list[int]:
    """Which of these tops and bottoms reach to within a row of the area."""
    return list(np.flatnonzero((spans[:, 0] <= area.bottom() + ROW) & (spans[:, 1] >= area.top() - ROW)).tolist())


def _looks(graph: GraphSummary, picture: Picture) -> dict[Key, BoxLook]:
    looks, shown = dict[Key, BoxLook](), set(picture.keys)
    for layer in (layer for layer in graph.layers if ("layer", layer.name) in shown):
        detail = layer.detail or "double-click to enter" * bool(layer.inner)
        subtitle = f"{layer.op} · {detail}" if detail else layer.op
        looks["layer", layer.name] = BoxLook(layer.name, subtitle, _SERIES.get(layer.family))
    for role, tensors in (("input", graph.inputs), ("output", graph.outputs)):
        for tensor in tensors:
            looks[role, tensor.name] = BoxLook(
                tensor.name, f"{role.capitalize()} · {brief_shape_text(tensor.shape)}", None
            )
    for key, blocks in picture.folded.items():
        looks[key] = BoxLook(*caption_of(graph, blocks), _SERIES["weighted"], len(blocks))
    return looks
