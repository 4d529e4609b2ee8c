"""The view of a scene: drag or scroll to pan, Ctrl and the wheel to zoom, click or use the arrow keys to select."""

from collections.abc import Collection

from PySide6.QtCore import QEvent, QPoint, QPointF, QRect, QRectF, Qt, Signal
from PySide6.QtGui import (
    QContextMenuEvent,
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QResizeEvent,
    QTransform,
    QWheelEvent,
)
from PySide6.QtWidgets import QApplication, QGraphicsScene, QGraphicsView, QToolTip

from workbench.viewmodel.graph_picture import Key
from workbench_ui import theme
from workbench_ui.canvas.callout import REACH
from workbench_ui.canvas.items import BOX, COLUMN, ROW, TEXT_ZOOM, BoxItem, BoxLook
from workbench_ui.canvas.scene import Marks, Scene
from workbench_ui.widgets.controls import tooltip

_LEAST_ZOOM, _MOST_ZOOM, _LEAST_READABLE_ZOOM = 0.002, 2.5, 0.66
_NARROW_ZOOM = 0.8  # Beside a chart.
_MARGIN = 16


class GraphView(QGraphicsView):
    picked = Signal(object)  # A Key, or None for the background.
    entered = Signal()  # The user asks to see inside what is current: a subgraph, or folded blocks.
    folded = Signal(str)  # The name of an open block. Empty for the one that holds what is current.
    remedy_chosen = Signal()  # For the current blocker.
    menu_wanted = Signal(QPoint)  # For what is current, at this place of the screen.
    moved = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Network graph")
        self.content = Scene()
        # The selection, or the folded blocks that the keyboard is at.
        self.current: Key | None = None
        self._selected: set[Key] = set()
        self._proposal: tuple[BoxLook, str] | None = None
        self._pressed_at: QPoint | None = None
        # Until the user moves the view, it adjusts itself to the room that it has.
        self._is_at_home = True
        self.setScene(QGraphicsScene(self))  # It stays empty, and serves for scrolling.
        self.setAcceptDrops(False)  # They are the window's.
        self.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.TextAntialiasing)
        self.setDragMode(QGraphicsView.DragMode.ScrollHandDrag)
        self.setResizeAnchor(QGraphicsView.ViewportAnchor.AnchorViewCenter)
        self.setViewportUpdateMode(QGraphicsView.ViewportUpdateMode.FullViewportUpdate)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.viewport().setMouseTracking(True)

    @property
    def boxes(self) -> dict[Key, BoxItem]:
        return self.content.boxes

    @property
    def extent(self) -> QRectF:
        return self.content.extent

    @property
    def zoom(self) -> float:
        return self.transform().m11()

    @property
    def visible_area(self) -> QRectF:
        return self.mapToScene(self.viewport().rect()).boundingRect()

    @property
    def selected_boxes(self) -> list[BoxItem]:
        return [self.boxes[key] for key in self._selected]

    def show_scene(self, scene: Scene, *, is_another: bool = False) -> None:
        """Unless it is of another graph, the first box that was in view and is still there keeps its place."""
        before, area = self.boxes, self.visible_area
        kept = (key for key, box in before.items() if box.y >= area.top() and key in scene.boxes and key[0] != "block")
        anchor = self.current if self._is_in_view(self.current) and self.current in scene.boxes else next(kept, None)
        self.content, self._selected = scene, set()
        if is_another or self._is_at_home:
            self._go_home()
        else:
            self._allow_scrolling()
            if anchor is not None and area.intersects(before[anchor].area):
                self._scroll_by(scene.boxes[anchor].pos() - before[anchor].pos())
            if not self.visible_area.intersects(self.extent):
                self._go_home()
        self.viewport().update()

    def mark(self, marks: Marks) -> None:
        extent = self.extent
        self.content.mark(marks)
        if self.extent != extent:
            is_elsewhere = self.current in self.boxes and not self.boxes[self.current].is_blocker
            self._go_home() if self._is_at_home and not is_elsewhere else self._allow_scrolling()
        self.viewport().update()

    def follow(self, current: Key | None, others: Collection[Key] = ()) -> None:
        """Show the selection, bringing it into view if it is not, and what was selected with it."""
        selected = {key for key in (current, *others) if key in self.boxes}
        if selected != self._selected:
            for key in selected ^ self._selected:
                self.boxes[key].is_selected = key in selected
            self._selected = selected
            self.moved.emit()
        if current != self.current:
            self.current, self._proposal = current, None
            self.setAccessibleDescription(", ".join(self.boxes[current].look[:2]) if current in self.boxes else "")
            if current in self.boxes and not self._is_in_view(current):
                self._go_home() if self._is_at_home else self.centerOn(self.boxes[current].pos())
        self.viewport().update()

    def propose(self, look: BoxLook | None, tone: str = "accent") -> None:
        """Beside the selected layer, draw what it would become, or what it was."""
        self._proposal = (look, tone) if look else None
        if look is not None and self.current in self.boxes:
            self.ensureVisible(self.content.beside(self.current, look).area, 8, 8)
        self.viewport().update()

    def show_what_follows(self) -> None:
        """Scroll so that some rows below the current box are in view too."""
        if self.current in self.boxes:
            below = min(3 * ROW, self.visible_area.height() / 2)
            self.ensureVisible(self.boxes[self.current].area.adjusted(0, -ROW * 0.6, 0, below), 4, 4)

    def hold_still(self) -> None:
        """From now on it moves only when the user moves it, or to bring the selection into view."""
        self._is_at_home = False

    def set_zoom(self, zoom: float, around: QPoint | None = None) -> None:
        middle = self.viewport().rect().center()
        around = middle if around is None else around
        fixed, zoom = self.mapToScene(around), min(max(zoom, _LEAST_ZOOM), _MOST_ZOOM)
        self.setTransform(QTransform.fromScale(zoom, zoom))
        self._allow_scrolling()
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

    def drawForeground(self, painter: QPainter, rect: QRectF | QRect) -> None:
        self.content.paint(painter, self.visible_area)
        if self._proposal is not None and self.current in self.boxes and self.zoom >= TEXT_ZOOM:
            ghost = self.content.beside(self.current, self._proposal[0])
            ghost.paint_as_ghost(painter, theme.colours(), self._proposal[1], self.boxes[self.current])

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            QToolTip.showText(event.globalPos(), tooltip(self._tip_at(event.pos())), self)
            return True
        return super().viewportEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if self._is_at_home:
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

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        if event.buttons() == Qt.MouseButton.NoButton:
            is_over = self._key_at(place := event.position().toPoint()) or self._heading_at(place)
            self.viewport().setCursor(Qt.CursorShape.PointingHandCursor if is_over else Qt.CursorShape.OpenHandCursor)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        place, pressed_at, self._pressed_at = event.position().toPoint(), self._pressed_at, None
        if pressed_at is None or event.button() != Qt.MouseButton.LeftButton:  # The first is a click's second.
            return
        if (place - pressed_at).manhattanLength() >= QApplication.startDragDistance():
            self._is_at_home = False
        elif block := self._heading_at(place):
            self.folded.emit(block)
        else:
            found = self.content.callout_at(point := self.mapToScene(place)) if self.zoom >= TEXT_ZOOM else None
            self.picked.emit(key := self._key_at(place))
            if found and found[1].button.contains(point):
                self.remedy_chosen.emit()
            elif key and key[0] == "block":
                self.entered.emit()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self.current and self.current[0] == "layer" and self.current == self._key_at(event.position().toPoint()):
            self.entered.emit()

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if event.reason() == QContextMenuEvent.Reason.Mouse:
            self.picked.emit(self._key_at(event.pos()))
            self.menu_wanted.emit(event.globalPos())
        else:
            self._ask_for_menu()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, keys = event.key(), self.content.picture.keys
        if key in (Qt.Key.Key_Up, Qt.Key.Key_Down) and keys:
            direction = 1 if key == Qt.Key.Key_Down else -1
            index = keys.index(self.current) + direction if self.current in self.boxes else 0
            self.picked.emit(keys[min(max(index, 0), len(keys) - 1)])
        elif key in (Qt.Key.Key_Plus, Qt.Key.Key_Equal, Qt.Key.Key_Minus):
            self.zoom_by(0.8 if key == Qt.Key.Key_Minus else 1.25)
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            is_blocker = self.current in self.boxes and self.content.callout_of(self.current)
            (self.remedy_chosen if is_blocker else self.entered).emit()
        elif key == Qt.Key.Key_Backspace:
            self.folded.emit("")
        elif key == Qt.Key.Key_Menu or (key, event.modifiers()) == (Qt.Key.Key_F10, Qt.KeyboardModifier.ShiftModifier):
            self._ask_for_menu()
        elif key == Qt.Key.Key_0:
            self.fit()
        elif key == Qt.Key.Key_Escape and self.current is not None:
            self.picked.emit(None)
        else:
            super().keyPressEvent(event)

    def _ask_for_menu(self) -> None:
        if QApplication.activePopupWidget() is None:  # Some systems send both the key and an event for the menu.
            place = self.viewport().rect().center()
            if self.current in self.boxes:
                self.ensureVisible(self.boxes[self.current].area, 8, 8)
                place = self.mapFromScene(self.boxes[self.current].pos() + QPointF(0, BOX.bottom()))
            self.menu_wanted.emit(self.viewport().mapToGlobal(place))

    def _key_at(self, place: QPoint) -> Key | None:
        point = self.mapToScene(place)
        found = self.content.callout_at(point) if self.zoom >= TEXT_ZOOM else None
        return found[0] if found else self.content.key_at(point)

    def _heading_at(self, place: QPoint) -> str:
        frames = self.content.frames_within(self.visible_area) if self.zoom >= TEXT_ZOOM else ()
        return next((frame.name for frame in frames if frame.heading.contains(self.mapToScene(place))), "")

    def _tip_at(self, place: QPoint) -> str:
        if block := self._heading_at(place):
            return f"Click to fold {block}."
        if (key := self._key_at(place)) is None:
            return ""
        box = self.boxes[key]
        if key[0] == "block":
            return f"{box.look.title}. Click to open {'it' if box.look.blocks == 1 else 'the first of them'}."
        return f"{key[1]}: {self.content.marks.blockers[key[1]].reason}" if box.is_blocker else key[1]

    def _is_in_view(self, key: Key | None) -> bool:
        return key in self.boxes and self.visible_area.contains(self.boxes[key].area)

    def _allow_scrolling(self) -> None:
        """Room to drag the graph almost, but not quite, out of sight."""
        across, down = self.width() * 0.8 / self.zoom, self.height() * 0.8 / self.zoom
        self.setSceneRect(self.extent.adjusted(-across, -down, across, down))
        self.moved.emit()

    def _scroll_by(self, distance: QPointF) -> None:
        for bar, length in ((self.horizontalScrollBar(), distance.x()), (self.verticalScrollBar(), distance.y())):
            bar.setValue(bar.value() + round(length * self.zoom))

    def _fitting_zoom(self) -> float:
        room = self.viewport().rect().adjusted(_MARGIN, _MARGIN, -_MARGIN, -_MARGIN)
        return min(1.0, room.width() / max(self.extent.width(), 1), room.height() / max(self.extent.height(), 1))

    def _go_home(self) -> None:
        """The whole graph if it stays readable so, or else the selection, the first blocker or the top."""
        self._is_at_home = True
        if not self.boxes:
            return
        has_blockers = any(box.is_blocker for box in self.boxes.values()) and self.content.marks.has_callouts
        if (zoom := self._fitting_zoom()) >= (_NARROW_ZOOM if has_blockers else _LEAST_READABLE_ZOOM):
            self.set_zoom(zoom)
            self.centerOn(self.extent.center())
            return
        wanted = COLUMN + BOX.width() + REACH + 2 * _MARGIN if has_blockers else 2 * COLUMN
        self.set_zoom(zoom := min(max(self.viewport().width() / wanted, _NARROW_ZOOM), 1.0))
        reach = self.viewport().height() / 2 / zoom - _MARGIN
        first = next((box for box in self.boxes.values() if has_blockers and box.is_blocker), None)
        anchor = self.boxes[self.current] if self.current in self.boxes else first or next(iter(self.boxes.values()))
        down = max(min(anchor.y, self.extent.bottom() - reach), self.extent.top() + reach)
        is_all_in_view = self.extent.width() <= self.viewport().width() / zoom
        self.centerOn(
            self.extent.center().x() if is_all_in_view else anchor.x + (REACH - COLUMN) / 2 * has_blockers, down
        )
