"""A tensor's values with the points where int8 clips them: in a table's cell, or larger in the details."""

import math
from collections.abc import Sequence

from PySide6.QtCore import QObject, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QStyledItemDelegate, QStyleOptionViewItem, QWidget

from workbench.viewmodel import Method, TensorRange
from workbench_ui import theme
from workbench_ui.widgets.table import Index


def limit_text(limit: float) -> str:
    """Three digits, with no exponent below a million."""
    return f"{float(f'{limit:.3g}'):g}"


def draw_histogram(painter: QPainter, area: QRectF, found: TensorRange, method: Method) -> None:
    """Heights are logarithmic, or the few values that are clipped would not show. They are grey, beyond a line."""
    (low, high), kept, colours = found.limits["minmax"], found.limits[method], theme.colours()
    painter.fillRect(QRectF(area.left(), area.bottom(), area.width(), 1), QColor(colours.border))
    if high <= low or not found.histogram:
        return
    tallest, width = math.log1p(max(found.histogram)) or 1, area.width() / len(found.histogram)
    marks = [area.left() + area.width() * (limit - low) / (high - low) for limit in kept]
    edges = [round(area.left() + index * width) for index in range(len(found.histogram) + 1)]
    for index, count in enumerate(found.histogram):
        left, height = area.left() + index * width, area.height() * math.log1p(count) / tallest
        is_kept = marks[0] <= left + width / 2 <= marks[1]
        bar = QRectF(edges[index], area.bottom() - height, edges[index + 1] - edges[index], height)
        painter.fillRect(bar, QColor(colours.accent if is_kept else colours.faint))
    for mark, limit in zip(marks, kept, strict=True):
        if low < limit < high:
            painter.fillRect(QRectF(round(mark) - 1, area.top(), 2, area.height()), QColor(colours.warning))


class HistogramCells(QStyledItemDelegate):
    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.ranges: Sequence[TensorRange] = ()
        self.method: Method = "minmax"

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        painter.save()
        draw_histogram(painter, QRectF(option.rect).adjusted(10, 6, -10, -6), self.ranges[index.row()], self.method)
        painter.restore()


class Histogram(QWidget):
    def __init__(self, found: TensorRange, method: Method) -> None:
        super().__init__()
        self._found, self._method = found, method
        self.setFixedHeight(84)
        self.setAccessibleName(f"The values of {found.tensor}")
        self.setToolTip("How often each value other than 0 came, on a logarithmic scale. int8 clips at the lines.")

    def paintEvent(self, event: QPaintEvent) -> None:
        area = QRectF(self.rect()).adjusted(0, 2, 0, -18)
        with QPainter(self) as painter:
            draw_histogram(painter, area, self._found, self._method)
            font = painter.font()
            font.setPointSizeF(9)
            painter.setFont(font)
            painter.setPen(QColor(theme.colours().muted))
            sides = (Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight)
            for side, limit in zip(sides, self._found.limits["minmax"], strict=True):
                painter.drawText(self.rect(), side | Qt.AlignmentFlag.AlignBottom, limit_text(limit))
