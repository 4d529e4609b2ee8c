"""Rows of bars, each with its name and its numbers: a classifier's best classes, or a policy's actions."""

import math
from collections.abc import Sequence

from PySide6.QtCore import QEvent, QRectF, Qt
from PySide6.QtGui import QColor, QHelpEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QToolTip, QWidget

from workbench.viewmodel.live_answers import BarRow
from workbench_ui import theme
from workbench_ui.widgets.controls import tooltip

ROW_HEIGHT = 28
_NUMBER_WIDTH, _GAP = 92, 10
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class Bars(QWidget):
    def __init__(self, name: str, share_for_names: float) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self._share_for_names = share_for_names
        self.rows: Sequence[BarRow] = ()
        self._headings: Sequence[str] = ()
        self._colours: Sequence[int] = ()

    def show_rows(self, rows: Sequence[BarRow], colours: Sequence[int], headings: Sequence[str] = ()) -> None:
        """`colours` has a series colour for each of a row's bars, and `headings` a title for each of its numbers."""
        self.rows, self._colours, self._headings = rows, colours, headings
        self.setFixedHeight(ROW_HEIGHT * (len(rows) + bool(headings)))
        self.setAccessibleDescription("; ".join(f"{each.name}: {', '.join(each.texts)}" for each in rows))
        self.update()

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            at = event.pos().y() // ROW_HEIGHT - bool(self._headings)
            QToolTip.showText(event.globalPos(), tooltip(self.rows[at].name) if 0 <= at < len(self.rows) else "", self)
            return True
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        colours, metrics = theme.colours(), self.fontMetrics()
        widths = [max(metrics.horizontalAdvance(f"● {title}") + _GAP, _NUMBER_WIDTH) for title in self._headings]
        widths = [min(width, 150) for width in widths] or [metrics.horizontalAdvance("> 99.9%") + _GAP]
        names = int(self._share_for_names * self.width())
        if self._headings:
            names = min(names, max((metrics.horizontalAdvance(each.name) for each in self.rows), default=0) + 4)
        lefts = [self.width() - sum(widths[at:]) for at in range(len(widths))]
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)

            def write(left: float, top: float, width: int, text: str, colour: str, side: Qt.AlignmentFlag) -> None:
                painter.setPen(QColor(colour))
                shown = metrics.elidedText(text, Qt.TextElideMode.ElideRight, width)
                painter.drawText(QRectF(left, top, width, ROW_HEIGHT), side, shown)

            for at, title in enumerate(self._headings):
                has_bar = at < len(self._colours)
                colour = theme.series_colour(self._colours[at] if has_bar else None)
                write(lefts[at], 0, widths[at], "● " * has_bar + title, colour, _RIGHT)
            for place, each in enumerate(self.rows, bool(self._headings)):
                top = place * ROW_HEIGHT
                if event.rect().top() < top + ROW_HEIGHT and top <= event.rect().bottom():
                    write(0, top, names, each.name, colours.bad if each.is_marked else colours.text, _LEFT)
                    self._draw_bars(painter, QRectF(names + _GAP, top, lefts[0] - names - _GAP, ROW_HEIGHT), each)
                    for at, text in enumerate(each.texts):
                        write(lefts[at], top, widths[at], text, colours.text if at < 2 else colours.muted, _RIGHT)

    def _draw_bars(self, painter: QPainter, place: QRectF, shown: BarRow) -> None:
        def across(value: float) -> float:
            return place.x() + place.width() * min(max((value - shown.low) / (shown.high - shown.low), 0), 1)

        thickness = 10 if len(shown.values) == 1 else 7
        top = place.center().y() - ((thickness + 2) * len(shown.values) - 2) / 2
        painter.setPen(Qt.PenStyle.NoPen)
        for value, colour in zip(shown.values, self._colours, strict=False):
            painter.setBrush(QColor(theme.colours().hover))
            painter.drawRoundedRect(QRectF(place.x(), top, place.width(), thickness), 2, 2)
            if not math.isnan(value):
                left, right = sorted((across(0), across(value)))
                painter.setBrush(QColor(theme.series_colour(colour)))
                painter.drawRoundedRect(QRectF(left, top, max(right - left, 1.5), thickness), 2, 2)
            top += thickness + 2
        if shown.low < 0:
            painter.fillRect(QRectF(round(across(0)), place.y() + 2, 1, place.height() - 4), theme.colours().faint)
