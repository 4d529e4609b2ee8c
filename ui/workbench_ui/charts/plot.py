"""A chart drawn by pyqtgraph: hover or use the arrow keys to read it, click to select, scroll to zoom."""

import textwrap
from collections.abc import Collection
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent, QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QScrollBar

from workbench.charts import geometry
from workbench.charts.chart import Chart, Point, Series
from workbench_ui import theme
from workbench_ui.charts.axis import Axis
from workbench_ui.charts.marks import Labels, draw_series
from workbench_ui.widgets.controls import label

_REACH = 24  # How near the pointer must be to a point, in pixels.
_TALLEST_ROW = 64
_SHARE_FOR_NAMES = 0.36
_SIDEWAYS = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}
_UP_DOWN = {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}
_ZOOMS = {Qt.Key.Key_Plus: 0.8, Qt.Key.Key_Equal: 0.8, Qt.Key.Key_Minus: 1.25}


class Plot(pg.PlotWidget):  # type: ignore[misc]
    picked = Signal(object, object)  # A Series, and its Point.

    def __init__(self) -> None:
        self._axes = {side: Axis(side) for side in ("left", "bottom")}
        self.chart: Chart | None = None
        self.marks: list[tuple[Series, Point]] = []
        self._places = np.empty((0, 2))
        self._drawn: object = None
        self._current: int | None = None
        self._pressed_at: QPoint | None = None
        self._is_at_home = True
        super().__init__(background=None, enableMenu=False, axisItems=self._axes)
        self.setAntialiasing(True)
        self.setAcceptDrops(False)  # They are the window's.
        self.setMinimumSize(150, 110)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.hideButtons()
        self.plotItem.layout.setContentsMargins(0, 4, 10, 0)
        self.box = self.getViewBox()
        self.readout = label(look="readout")
        self.readout.setParent(self)
        self.readout.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.readout.hide()
        self._ring, self._labels = pg.ScatterPlotItem(size=16, brush=None), Labels(self.box)
        self.box.sigResized.connect(self._follow_size)
        self.scroll_bar = QScrollBar(self)
        self.scroll_bar.hide()
        self.scroll_bar.actionTriggered.connect(self._scroll)
        self.box.sigYRangeChanged.connect(self._follow_range)
        self.box.sigRangeChangedManually.connect(self._leave_home)

    def show_chart(self, chart: Chart, engine: str = "", layers: Collection[str] = ()) -> None:
        """The marks of `engine` and of `layers` stand out. The zoom stays for as long as the chart is the same."""
        colours, is_new = theme.colours(), chart is not self.chart and chart != self.chart
        if not is_new and self._drawn == (engine, layers, colours):
            return
        if is_new or self.chart is None:
            self.chart = chart
            self.marks = [(series, point) for series in chart.series for point in series.points]
            places = [place for series in chart.series for place in geometry.positions(chart, series)]
            self._places = np.array(places).reshape(-1, 2)
            self.point_at(None)
        chart, self._drawn = self.chart, (engine, layers, colours)
        self.setAccessibleName(chart.title)
        self.clear()
        for side, axis in (("bottom", chart.x), ("left", chart.y)):
            self._axes[side].show_axis(axis)
        chosen = frozenset(layers)
        for series in chart.series:
            for item in draw_series(chart, series, engine, chosen):
                self.addItem(item)
        self._labels.show_chart(chart, engine, chosen)
        self._ring.setPen(pg.mkPen(colours.text, width=1.5))
        for item in (self._labels, self._ring):
            item.setZValue(10)
            self.addItem(item, ignoreBounds=True)
        self.box.setMouseEnabled(True, bool(not chart.y.rows or self._has_bars))
        if is_new:
            self.go_home()
        if self._has_bars:
            self._reveal(next((index for index, mark in enumerate(self.marks) if chosen & set(mark[1].layers)), None))

    def go_home(self) -> None:
        """All of the chart, or as many of its rows as can be read."""
        if self.chart is None:
            return
        self._is_at_home = True
        (left, right), (bottom, top) = geometry.extent(self.chart, self.box.width())
        self.box.setLimits(xMin=None, yMin=None, yMax=None)
        if self._has_bars:
            fitting = self.box.height() / (8 + 15 * self.chart.bars_per_row)
            shown = min(max(top - bottom, self.box.height() / _TALLEST_ROW), max(int(fitting), 1) + 0.1)
            self.box.setLimits(xMin=left, yMin=min(bottom, top - shown), yMax=top)
            bottom = top - shown
        self.box.setRange(xRange=(left, right), yRange=(bottom, top), padding=0)
        self._follow_range()

    def pixel_of(self, index: int) -> QPoint:
        """Where one of `marks` is."""
        return QPoint(self.mapFromScene(self.box.mapViewToScene(QPointF(*self._places[index]))))

    def point_at(self, index: int | None) -> None:
        """Ring one of `marks`, and say its values."""
        self._current = index
        self.readout.setVisible(index is not None)
        if index is None or self.chart is None:
            self._ring.clear()
            return
        self._ring.setData(pos=[] if self._has_bars else self._places[[index]])
        text, metrics = self.chart.describe(*self.marks[index]), self.readout.fontMetrics()
        room = self.width() - 24
        letters = max(int(0.9 * room / metrics.averageCharWidth()), 1)
        lines = (part for line in text.split("\n") for part in textwrap.wrap(line, letters, max_lines=4))
        self.readout.setText("\n".join(metrics.elidedText(line, Qt.TextElideMode.ElideMiddle, room) for line in lines))
        self.readout.adjustSize()
        self.setAccessibleDescription(text)
        at, size = self.pixel_of(index), self.readout.size()
        x = at.x() + 14 if at.x() + 14 + size.width() <= self.width() else at.x() - 14 - size.width()
        y = at.y() + 14 if at.y() + 14 + size.height() <= self.height() else at.y() - 14 - size.height()
        self.readout.move(max(x, 0), max(y, 0))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        self.point_at(None if event.buttons() else self._under(event.position().toPoint()))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed_at = event.position().toPoint()
        super().mousePressEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        at, pressed_at, self._pressed_at = event.position().toPoint(), self._pressed_at, None
        is_click = pressed_at is not None and (at - pressed_at).manhattanLength() < 5
        if is_click and event.button() == Qt.MouseButton.LeftButton and (index := self._under(at)) is not None:
            self.picked.emit(*self.marks[index])

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.go_home()

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Bars scroll as a list does, and zoom with Ctrl."""
        self.point_at(None)
        if self._has_bars and not event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self._leave_home()
            self.box.translateBy(y=event.angleDelta().y() / 60)
        else:
            super().wheelEvent(event)

    def leaveEvent(self, event: QEvent) -> None:
        super().leaveEvent(event)
        self.point_at(None)

    def focusInEvent(self, event: QFocusEvent) -> None:
        super().focusInEvent(event)
        if self.marks and event.reason() in (Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason):
            self.point_at(0)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        self.point_at(None)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if self.marks and (key in _SIDEWAYS or key in _UP_DOWN):
            index = 0 if self._current is None else self._next(self._current, key)
            self._reveal(index)
            self.point_at(index)
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space) and self._current is not None:
            self.picked.emit(*self.marks[self._current])
        elif key in _ZOOMS:
            self._leave_home()
            centre = None if self._current is None else QPointF(*self._places[self._current])
            self.box.scaleBy([_ZOOMS[key] if can else 1 for can in self.box.mouseEnabled()], centre)
            self.point_at(self._current)
        elif key == Qt.Key.Key_0:
            self.go_home()
            self.point_at(self._current)
        else:
            event.ignore()

    @property
    def _has_bars(self) -> bool:
        return self.chart is not None and self.chart.bars_per_row > 0

    def _next(self, index: int, key: Qt.Key) -> int:
        """Left and right go from point to point. Up and down go to the next series, or to the next bar."""
        if key in _SIDEWAYS:
            return (index + _SIDEWAYS[key]) % len(self.marks)
        if self._has_bars:
            order = np.argsort(-self._places[:, 1], kind="stable").tolist()
            return int(order[min(max(order.index(index) + _UP_DOWN[key], 0), len(order) - 1)])
        starts = [at for at, mark in enumerate(self.marks) if at == 0 or mark[0] is not self.marks[at - 1][0]]
        return starts[(sum(start <= index for start in starts) - 1 + _UP_DOWN[key]) % len(starts)]

    def _under(self, pixel: QPoint) -> int | None:
        in_scene = self.mapToScene(pixel)
        area = self.sceneRect() if self._has_bars else self.box.sceneBoundingRect()  # A row's name stands for it.
        if not self.marks or not area.contains(in_scene) or in_scene.y() > self.box.sceneBoundingRect().bottom():
            return None
        at = self.box.mapSceneToView(in_scene)
        offsets = (self._places - (at.x(), at.y())) / self.box.viewPixelSize()
        distances = np.abs(offsets[:, 1]) if self._has_bars else np.hypot(*offsets.T)
        # A line often ends on a dot, which is the one that is meant.
        distances = distances + [8 * (series.shape == "guide") for series, _ in self.marks]
        return int(distances.argmin()) if distances.min() <= _REACH else None

    def _reveal(self, index: int | None) -> None:
        if index is None:
            return
        for side, (place, (low, high)) in enumerate(zip(self._places[index], self.box.viewRange(), strict=True)):
            if not low <= place <= high and (side or not self._has_bars):
                self._leave_home()
                self.box.translateBy(**{"xy"[side]: place - (low + high) / 2})

    def _leave_home(self, *_: Any) -> None:
        self._is_at_home = False

    def _follow_size(self, *_: Any) -> None:
        self._axes["left"].fit_rows(_SHARE_FOR_NAMES * self.width())
        self.scroll_bar.setGeometry(self.width() - 10, 4, 10, int(self.box.height()))
        if self._is_at_home:
            self.go_home()

    def _follow_range(self, *_: Any) -> None:
        """The scroll bar counts in tenths of a row."""
        low, high = self.box.viewRange()[1]
        first, last = self.box.state["limits"]["yLimits"] if self._has_bars else (low, high)
        self.scroll_bar.setRange(0, round(10 * (last - first - (high - low))))
        self.scroll_bar.setPageStep(round(10 * (high - low)) if self._has_bars else 1)
        self.scroll_bar.setValue(round(10 * (last - high)))
        self.scroll_bar.setVisible(self.scroll_bar.maximum() > 0)

    def _scroll(self) -> None:
        self._leave_home()
        self.box.translateBy(y=(self.scroll_bar.value() - self.scroll_bar.sliderPosition()) / 10)
