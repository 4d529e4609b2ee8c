"""The canvas: drag or scroll to pan, Ctrl and the wheel to zoom, click or use the arrow keys to select."""

import itertools
from collections import Counter
from collections.abc import Collection, Mapping

from PySide6.QtCore import QPoint, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QResizeEvent, QTransform, QWheelEvent
from PySide6.QtWidgets import QApplication, QGraphicsScene, QGraphicsView

from workbench.viewmodel import Family, GraphSummary, shape_text
from workbench.viewmodel.state import Selection
from workbench_ui.canvas.items import BOX, COLUMN, ArrowItem, BoxItem, BoxLook, Heat, scene_point
from workbench_ui.widgets.controls import tooltip

_SERIES: dict[Family, int] = {"weighted": 0, "arithmetic": 1, "activation": 2, "normalization": 4, "pooling": 5}
_LEAST_ZOOM, _MOST_ZOOM, _LEAST_READABLE_ZOOM = 0.002, 2.5, 0.66
_NARROW_ZOOM = 0.8  # Beside a chart.
_MARGIN = 16


class GraphView(QGraphicsView):
    picked = Signal(object)  # A Selection, or None for the background.
    entered = Signal()  # The user asks to see inside the selected layer.
    moved = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Network graph")
        self.boxes: dict[Selection, BoxItem] = {}
        self.extent = QRectF()
        self._scene = QGraphicsScene(self)
        self._summary: GraphSummary | None = None
        self._current: Selection | None = None
        self._selected: set[Selection] = set()
        self._proposal: BoxItem | None = None
        self._pressed_at: QPoint | None = None
        # Until the user moves the view, it adjusts itself to the room that it has.
        self._is_at_home = True
        self.setScene(self._scene)
        self.setAcceptDrops(False)  # They are the window's.
        self.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.TextAntialiasing)
        self.setDragMode(QGraphicsView.DragMode.ScrollHandDrag)
        self.setResizeAnchor(QGraphicsView.ViewportAnchor.AnchorViewCenter)
        self.setViewportUpdateMode(QGraphicsView.ViewportUpdateMode.FullViewportUpdate)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    @property
    def zoom(self) -> float:
        return self.transform().m11()

    @property
    def visible_area(self) -> QRectF:
        return self.mapToScene(self.viewport().rect()).boundingRect()

    @property
    def selected_boxes(self) -> list[BoxItem]:
        return [self.boxes[key] for key in self._selected]

    def show_network(self, summary: GraphSummary, *, is_another: bool = False) -> None:
        if summary is self._summary:
            return
        self._summary, self._proposal, self._current, self.boxes = summary, None, None, {}
        self._selected = set()
        self._scene.clear()
        looks, drawing = _looks(summary), summary.drawing
        centres = [scene_point(box.position) for box in drawing.boxes]
        for box, centre in zip(drawing.boxes, centres, strict=True):
            item = self.boxes[box.role, box.name] = BoxItem(looks[box.role, box.name])
            item.setPos(centre)
            item.setToolTip(tooltip(box.name))
            self._scene.addItem(item)
        labelled, arriving = set(), Counter(arrow.target for arrow in drawing.arrows)
        for arrow in drawing.arrows:
            start, end = centres[arrow.source], centres[arrow.target]
            # Each tensor's shape is written once, and not where arrows crowd together.
            text = "" if arrow.source in labelled or arriving[arrow.target] > 1 else arrow.label
            if text:
                labelled.add(arrow.source)
            bends = [scene_point(point) for point in arrow.via]
            for line in ArrowItem.stubs(start, end) if arrow.is_stub else [ArrowItem(start, bends, end, text)]:
                self._scene.addItem(line)
        across = [point[0] * COLUMN for arrow in drawing.arrows for point in arrow.via] + [c.x() for c in centres]
        corners = QRectF(QPointF(min(across), 0), QPointF(max(across), max(centre.y() for centre in centres)))
        self.extent = corners.adjusted(BOX.left(), BOX.top(), BOX.right(), BOX.bottom())
        if is_another or self._is_at_home or not self.visible_area.intersects(self.extent):
            self._go_home()
        else:
            self.set_zoom(self.zoom)

    def mark_blockers(self, names: Collection[str]) -> None:
        for (role, name), item in self.boxes.items():
            item.is_blocker = role != "output" and name in names
        self.viewport().update()

    def show_heat(self, heat: Mapping[str, Heat]) -> None:
        """By layer. While any has one, the others lose their colours too."""
        for (role, name), item in self.boxes.items():
            item.heat = (heat.get(name) if role == "layer" else None) or (Heat(0, "") if heat else None)
        self.viewport().update()

    def follow(self, selection: Selection | None, layers: Collection[str] = ()) -> None:
        """Show the selection, bringing it into view if it is not, and the layers that were selected with it."""
        keys: list[Selection | None] = [selection, *(("layer", name) for name in layers)]
        selected = {key for key in keys if key in self.boxes}
        for key in selected ^ self._selected:
            self.boxes[key].is_selected = key in selected
            self.boxes[key].update()
        if selected != self._selected:
            self._selected = selected
            self.moved.emit()
        if selection == self._current:
            return
        self._current = selection
        self.propose(None)
        if selection in self.boxes and not self.visible_area.contains(self.boxes[selection].sceneBoundingRect()):
            if self._is_at_home:
                self._go_home()
            else:
                self.centerOn(self.boxes[selection])
        self.viewport().update()

    def propose(self, look: BoxLook | None, tone: str = "accent") -> None:
        """Beside the selected layer, draw what it would become, or what it was."""
        if self._proposal is not None:
            self._scene.removeItem(self._proposal)
            self._proposal = None
        if look is not None and self._current in self.boxes:
            own = self.boxes[self._current].pos()
            taken = [box.x() - own.x() for box in self.boxes.values() if abs(box.y() - own.y()) < BOX.height()]
            offsets = (side * halves * COLUMN / 2 for halves in itertools.count(2) for side in (1, -1))
            offset = next(each for each in offsets if all(abs(each - other) > BOX.width() + 8 for other in taken))
            self._proposal = BoxItem(look, ghost_tone=tone, tied_to=-offset)
            self._proposal.setPos(own + QPointF(offset, 0))
            self._proposal.setZValue(0.5)
            self._scene.addItem(self._proposal)
            self.ensureVisible(self._proposal, 8, 8)

    def set_zoom(self, zoom: float, around: QPoint | None = None) -> None:
        middle = self.viewport().rect().center()
        around = middle if around is None else around
        fixed, zoom = self.mapToScene(around), min(max(zoom, _LEAST_ZOOM), _MOST_ZOOM)
        self.setTransform(QTransform.fromScale(zoom, zoom))
        # Room to drag the graph almost, but not quite, out of sight.
        across, down = self.width() * 0.8 / zoom, self.height() * 0.8 / zoom
        self.setSceneRect(self.extent.adjusted(-across, -down, across, down))
        self.centerOn(fixed + QPointF(middle - around) / zoom)
        self.moved.emit()

    def zoom_by(self, factor: float, around: QPoint | None = None) -> None:
        self._is_at_home = False
        self.set_zoom(self.zoom * factor, around)

    def fit(self) -> None:
        self._is_at_home = False
        self.set_zoom(self._fitting_zoom())
        self.centerOn(self.extent.center())

    def look_at(self, point: QPointF) -> None:
        self._is_at_home = False
        self.centerOn(point)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if self._is_at_home and self.boxes:
            self._go_home()
        self.moved.emit()

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        super().scrollContentsBy(dx, dy)
        self.moved.emit()

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._is_at_home = False
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.zoom_by(1.0018 ** event.angleDelta().y(), event.position().toPoint())
        else:
            super().wheelEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed_at = event.position().toPoint()
        super().mousePressEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        if self._pressed_at is None:  # The second click of two.
            return
        place = event.position().toPoint()
        if (place - self._pressed_at).manhattanLength() >= QApplication.startDragDistance():
            self._is_at_home = False
        elif event.button() == Qt.MouseButton.LeftButton:
            under = self.items(place)
            self.picked.emit(next((key for key, item in self.boxes.items() if item in under), None))
        self._pressed_at = None

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self._current in self.boxes and self.boxes[self._current] in self.items(event.position().toPoint()):
            self.entered.emit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, keys = event.key(), list(self.boxes)
        if key in (Qt.Key.Key_Up, Qt.Key.Key_Down) and keys:
            direction = 1 if key == Qt.Key.Key_Down else -1
            index = keys.index(self._current) + direction if self._current in self.boxes else 0
            self.picked.emit(keys[min(max(index, 0), len(keys) - 1)])
        elif key in (Qt.Key.Key_Plus, Qt.Key.Key_Equal, Qt.Key.Key_Minus):
            self.zoom_by(0.8 if key == Qt.Key.Key_Minus else 1.25)
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.entered.emit()
        elif key == Qt.Key.Key_0:
            self.fit()
        elif key == Qt.Key.Key_Escape:
            self.picked.emit(None)
        else:
            super().keyPressEvent(event)

    def _fitting_zoom(self) -> float:
        room = self.viewport().rect().adjusted(_MARGIN, _MARGIN, -_MARGIN, -_MARGIN)
        return min(1.0, room.width() / max(self.extent.width(), 1), room.height() / max(self.extent.height(), 1))

    def _go_home(self) -> None:
        """The whole graph if it stays readable so, or else the selection or the top."""
        self._is_at_home = True
        if (zoom := self._fitting_zoom()) >= _LEAST_READABLE_ZOOM:
            self.set_zoom(zoom)
            self.centerOn(self.extent.center())
            return
        self.set_zoom(zoom := min(max(self.viewport().width() / (2 * COLUMN), _NARROW_ZOOM), 1.0))
        reach = self.viewport().height() / 2 / zoom - _MARGIN
        anchor = (self.boxes[self._current] if self._current in self.boxes else next(iter(self.boxes.values()))).pos()
        self.centerOn(anchor.x(), max(min(anchor.y(), self.extent.bottom() - reach), self.extent.top() + reach))


def _looks(summary: GraphSummary) -> dict[Selection, BoxLook]:
    looks: dict[Selection, BoxLook] = {}
    for layer in summary.layers:
        subtitle = " · ".join(filter(None, (layer.op, layer.detail or "double-click to enter" * bool(layer.inner))))
        looks["layer", layer.name] = BoxLook(layer.name, subtitle, _SERIES.get(layer.family))
    for tensor in summary.inputs:
        looks["input", tensor.name] = BoxLook(tensor.name, f"Input · {shape_text(tensor.shape)}", None)
    for tensor in summary.outputs:
        looks["output", tensor.name] = BoxLook(tensor.name, f"Output · {shape_text(tensor.shape)}", None)
    return looks
