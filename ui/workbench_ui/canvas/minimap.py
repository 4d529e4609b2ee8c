"""The whole graph in a strip, with the part in view outlined and the selection marked at its edge."""

from PySide6.QtCore import QEvent, QPointF, QRectF, QSizeF, Qt, QTimer
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap, QTransform
from PySide6.QtWidgets import QWidget

from workbench_ui import theme
from workbench_ui.canvas.graph_view import GraphView
from workbench_ui.canvas.items import BOX, BoxItem, mixed

_WIDTH, _INSET = 56, 6


class Minimap(QWidget):
    """Stretched to its strip, since networks are far longer than they are wide."""

    def __init__(self, view: GraphView) -> None:
        super().__init__(accessibleName="Overview of the graph")
        self._view = view
        self._picture: QPixmap | None = None
        self.setFixedWidth(_WIDTH)
        self._pending = QTimer(self, singleShot=True, interval=theme.AFTER_PAINTING_MS)
        self._pending.timeout.connect(self._redraw_now)
        view.moved.connect(self.update)

    def redraw(self) -> None:
        """Once the view has been painted, so that with thousands of boxes the two do not stall the window together."""
        self._pending.start()

    def _redraw_now(self) -> None:
        self._picture = None
        self.update()

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Resize, QEvent.Type.PaletteChange):
            self._picture = None
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        extent, visible = self._view.extent, self._view.visible_area
        if extent.isEmpty() or visible.contains(extent) or (self._picture is None and self._pending.isActive()):
            return
        self._picture = self._picture or self._draw()
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._picture)
            tint, to_strip = QColor(theme.colours().accent), self._to_strip()
            for item in self._view.selected_boxes:
                painter.fillRect(QRectF(_WIDTH - 4, to_strip.map(item.pos()).y() - 2, 3, 4), tint)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(tint, 1))
            tint.setAlpha(36)
            painter.setBrush(tint)
            painter.drawRoundedRect(to_strip.mapRect(visible.intersected(extent)).adjusted(-3, -2, 3, 2), 3, 3)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        extent, visible = self._view.extent, self._view.visible_area
        if not extent.isEmpty() and not visible.contains(extent):
            point = self._to_strip().inverted()[0].map(event.position())
            self._view.look_at(
                QPointF(extent.center().x() if visible.width() > extent.width() else point.x(), point.y())
            )

    def _to_strip(self) -> QTransform:
        extent, room = self._view.extent, QRectF(self.rect()).adjusted(_INSET, _INSET, -_INSET, -_INSET)
        across = min(room.width() / extent.width(), 0.12)
        transform = QTransform.fromTranslate(room.center().x(), room.top()).scale(
            across, room.height() / extent.height()
        )
        return transform.translate(-extent.center().x(), -extent.top())

    def _draw(self) -> QPixmap:
        picture = QPixmap(self.size() * self.devicePixelRatio())
        picture.setDevicePixelRatio(self.devicePixelRatio())
        picture.fill(Qt.GlobalColor.transparent)
        to_strip, colours = self._to_strip(), theme.colours()
        size, across, down = to_strip.mapRect(BOX), to_strip.m11(), to_strip.m22()
        # Of the many boxes that fall on one pixel, the most alarming is drawn.
        alarms: dict[tuple[int, int], float] = {}
        for item in self._view.boxes.values():
            pixel = round(item.x * across), round(item.y * down)
            alarms[pixel] = max(alarms.get(pixel, 0), _alarm(item))
        with QPainter(picture) as painter:
            for (x, y), alarm in sorted(alarms.items(), key=lambda pair: pair[1]):
                area = size.translated(x, y)
                area.setSize(area.size().expandedTo(QSizeF(2, 3 if alarm else 1)).boundedTo(QSizeF(_WIDTH, 8)))
                painter.fillRect(area, mixed(colours.border, colours.bad, alarm))
        return picture


def _alarm(item: BoxItem) -> float:
    return 1 if item.is_blocker else item.heat.level if item.heat else 0
