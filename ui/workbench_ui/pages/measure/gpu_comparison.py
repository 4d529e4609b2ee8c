"""Two GPUs side by side in each precision: where the estimated time goes, as bars and in words."""

import re
from collections.abc import Sequence
from typing import get_args

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from workbench.viewmodel import Estimate, Estimates, Limit, roughly
from workbench_ui import theme
from workbench_ui.pages.common.series_key import SeriesKey
from workbench_ui.widgets.controls import label, set_help
from workbench_ui.widgets.layout import ScrollArea, add_to, clear, column, frame, row

_LINE, _BAR = 18, 10
_LIMITS: tuple[Limit, ...] = get_args(Limit)


class GpuComparison(ScrollArea):
    def __init__(self) -> None:
        self._parts = column(gap=3)
        super().__init__("Why one leads", row(column(self._parts, None, gap=0), 6, gap=0))

    def show_pair(self, found: Estimates, first: str, second: str) -> None:
        clear(self._parts)
        if first == second:
            self._parts.addWidget(label("Choose two different GPUs.", tone="muted"))
            return
        for precision, sentence in found.compare(first, second).items():
            both = [each for gpu in (first, second) if (each := found.of(gpu, precision))]
            add_to(
                self._parts, label(_kept_with_units(sentence), wrap=True), *([_Bars(both)] if len(both) > 1 else []), 10
            )


def _kept_with_units(sentence: str) -> str:
    return re.sub(r"(?<=\d) (?=[mµ]s|[A-Z]+/s)", "\N{NO-BREAK SPACE}", sentence)


def legend() -> QWidget:
    keys = (row(SeriesKey(index), label(limit.capitalize(), "small"), gap=4) for index, limit in enumerate(_LIMITS))
    return frame(row(label("Time goes to", "small"), *keys, None))


class _Bars(QWidget):
    def __init__(self, estimates: Sequence[Estimate]) -> None:
        super().__init__()
        self._estimates = estimates
        self.setFixedHeight(_LINE * len(estimates))
        set_help(self, " ".join(f"{each.gpu}: {each.division}." for each in estimates))

    def paintEvent(self, event: QPaintEvent) -> None:
        metrics, middle = self.fontMetrics(), Qt.AlignmentFlag.AlignVCenter
        start = min(max(metrics.horizontalAdvance(each.gpu) for each in self._estimates), self.width() // 3) + theme.GAP
        room = self.width() - start - metrics.horizontalAdvance("  0,000 ms")
        scale = room / max(*(each.ms for each in self._estimates), 1e-9)
        with QPainter(self) as painter:
            painter.setPen(QColor(theme.colours().muted))
            for line, each in enumerate(self._estimates):
                top, left = line * _LINE, float(start)
                name = metrics.elidedText(each.gpu, Qt.TextElideMode.ElideRight, start - theme.GAP + 1)
                painter.drawText(QRectF(0, top, start, _LINE), middle, name)
                for index, limit in enumerate(_LIMITS):
                    width = scale * each.spent_ms[limit]
                    bar = QRectF(left, top + (_LINE - _BAR) / 2, width, _BAR)
                    painter.fillRect(bar, QColor(theme.series_colour(index)))
                    left += width
                painter.drawText(QRectF(left + 6, top, self.width(), _LINE), middle, roughly(each.ms))
