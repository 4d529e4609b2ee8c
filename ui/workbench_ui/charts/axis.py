"""An axis with the same ticks as the chart's SVG."""

import html
import math
from collections.abc import Sequence
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QFont, QFontMetrics

from workbench.charts import chart, geometry
from workbench_ui import theme

_TICK_ROOM = 28  # On the left axis, in pixels.


def small_font() -> QFont:
    font = QFont()
    font.setPointSizeF(9)
    return font


class Axis(pg.AxisItem):  # type: ignore[misc]
    def __init__(self, side: str) -> None:
        self._axis = chart.Axis("")
        super().__init__(side)
        self._look: object = None
        self._room = 150  # For the name of a row.
        self._texts: dict[float, str] = {}
        self.enableAutoSIPrefix(False)

    def show_axis(self, axis: chart.Axis) -> None:
        colours, font, self._axis = theme.colours(), small_font(), axis
        if (look := (colours, axis.caption, bool(axis.rows))) != self._look:  # Each of these lays out the caption.
            self._look = look
            self.setZValue(-1000)  # The grid goes behind the data.
            self.setPen(colours.border if self.orientation == "bottom" else pg.mkPen(None))
            self.setTickPen(colours.border)
            self.setTextPen(colours.text if axis.rows else colours.muted)
            self.setStyle(tickFont=font, tickLength=0, tickTextOffset=6, hideOverlappingLabels=False)
            self.setGrid(False if axis.rows else 130)
            self.setLabel(None if axis.rows else html.escape(axis.caption), color=colours.muted, **{"font-size": "9pt"})
        self.picture = None  # pyqtgraph's cache of the ticks.
        self.update()
        if self.orientation == "left":
            self.fit_rows(self._room)

    def fit_rows(self, room: float) -> None:
        self._room, rows = int(room), self._axis.rows
        widest = max(map(QFontMetrics(small_font()).horizontalAdvance, sorted(rows, key=len)[-20:]), default=0)
        if rows:
            self.setWidth(min(widest, self._room) + 12)
        else:
            self._fit_ticks()

    def setRange(self, low: float, high: float) -> None:
        super().setRange(low, high)
        if self.orientation == "left" and not self._axis.rows:
            self._fit_ticks()

    def _fit_ticks(self) -> None:
        """The title stands clear of the widest tick, however far the chart is zoomed."""
        metrics, (low, high) = QFontMetrics(small_font()), sorted(self.range)
        ticks = (geometry.ticks(self._axis, low, high, most) for most in (3, int(self.height() / _TICK_ROOM) + 1))
        widest = max((metrics.horizontalAdvance(text) for each in ticks for _, text in each), default=0)
        # In steps, so that the plot does not tremble as it is zoomed.
        if (width := 8 * math.ceil((widest + metrics.height() + 16) / 8)) != self.fixedWidth:
            self.setWidth(width)

    def boundingRect(self) -> QRectF:
        """With room for the text of a tick at either end, which pyqtgraph would otherwise leave out."""
        return QRectF(super().boundingRect().adjusted(-16, -10, 16, 10))

    def tickValues(self, low: float, high: float, size: float) -> list[tuple[float, list[float]]]:
        room = 14 if self._axis.rows else 30 if self._axis.ticks else 44 if self.orientation == "bottom" else _TICK_ROOM
        self._texts = dict(geometry.ticks(self._axis, min(low, high), max(low, high), int(size / room)))
        return [(1.0, list(self._texts))]

    def tickStrings(self, values: Sequence[float], *_: Any) -> list[str]:
        metrics = QFontMetrics(small_font())
        return [metrics.elidedText(self._texts[at], Qt.TextElideMode.ElideMiddle, self._room) for at in values]
