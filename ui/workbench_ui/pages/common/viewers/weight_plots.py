"""A weight's histogram, its picture and the table of its values."""

import math
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QObject, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from workbench.viewmodel.viewing import WeightStatistics, WeightView, value_text
from workbench_ui import theme
from workbench_ui.widgets.table import Index

_LARGEST_SQUARE, _STRIP_HEIGHT = 48, 96
_Role = Qt.ItemDataRole


class WeightHistogram(QWidget):
    def __init__(self) -> None:
        super().__init__(accessibleName="Histogram of the weight")
        self._found: WeightStatistics | None = None
        self.setFixedHeight(150)
        self.setToolTip("How many values lie in each range. Heights are logarithmic, so that outliers show.")

    def show_statistics(self, found: WeightStatistics | None) -> None:
        self._found = found
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        found, area, colours = self._found, QRectF(self.rect()).adjusted(0, 2, 0, -20), theme.colours()
        if found is None or found.low is None or found.high is None:
            return
        tallest, width = math.log1p(max(found.histogram)), area.width() / len(found.histogram)
        with QPainter(self) as painter:
            for index, count in enumerate(found.histogram):
                left, height = round(index * width), area.height() * math.log1p(count) / tallest
                bar = QRectF(left, area.bottom() - height, round((index + 1) * width) - left, height)
                painter.fillRect(bar, QColor(colours.accent))
            painter.fillRect(QRectF(0, area.bottom(), area.width(), 1), QColor(colours.border))
            font = painter.font()
            font.setPointSizeF(9)
            painter.setFont(font)
            painter.setPen(QColor(colours.muted))
            for side, limit in ((Qt.AlignmentFlag.AlignLeft, found.low), (Qt.AlignmentFlag.AlignRight, found.high)):
                painter.drawText(self.rect(), side | Qt.AlignmentFlag.AlignBottom, f"{limit:.3g}")
            zero = found.low / (found.low - found.high) if found.low < 0 < found.high else 0
            if 0.25 < zero < 0.75:
                place = QRectF(zero * area.width() - 10, area.bottom(), 20, self.height() - area.bottom())
                painter.drawText(place, Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignBottom, "0")


class WeightPicture(QWidget):
    """Each value is a square with sharp edges."""

    def __init__(self) -> None:
        super().__init__(accessibleName="Picture of the weight")
        self.image = QImage()

    def show_view(self, view: WeightView | None) -> None:
        self.image = QImage()
        if view is not None:
            height, width, _ = view.picture.shape
            self.image = QImage(view.picture.tobytes(), width, height, QImage.Format.Format_RGBA8888).copy()
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.image.isNull():
            return
        scale = min(self.width() / self.image.width(), self.height() / self.image.height(), _LARGEST_SQUARE)
        scale = math.floor(scale) if scale >= 4 else scale
        height = _STRIP_HEIGHT if self.image.height() == 1 else self.image.height() * scale
        area = QRectF(0, 0, self.image.width() * scale, height)
        area.moveTo((self.width() - area.width()) // 2, (self.height() - area.height()) // 2)
        with QPainter(self) as painter:
            painter.fillRect(area.adjusted(-2, -2, 2, 2), QColor(theme.colours().border))
            painter.drawImage(area, self.image)


class WeightValues(QAbstractTableModel):
    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._view: WeightView | None = None

    def show_view(self, view: WeightView | None) -> None:
        self.beginResetModel()
        self._view = view
        self.endResetModel()

    def rowCount(self, parent: Index | None = None) -> int:
        return self._view.values.shape[0] if self._view else 0

    def columnCount(self, parent: Index | None = None) -> int:
        return self._view.values.shape[1] if self._view else 0

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        if self._view is not None and role in (_Role.DisplayRole, _Role.ToolTipRole):
            value = self._view.values[index.row(), index.column()]
            return value_text(value) if role == _Role.DisplayRole else str(value)
        return None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        if self._view is None or role != _Role.DisplayRole:
            return None
        row, column = self._view.start
        is_row = orientation == Qt.Orientation.Vertical
        return str(row + section) if is_row else self._view.column_title(column + section) or "Value"
