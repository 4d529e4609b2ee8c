"""Values as colours: the map of an output over two inputs, and the scale that goes with it."""

from functools import cache
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QSizePolicy, QWidget

from workbench.viewmodel.predictions import number
from workbench_ui import theme

Ends = tuple[float, float]
_LINE, _AXIS, _KEY_STEP = 18, 20, 1 / 40
_ARROWS = {Qt.Key.Key_Left: (-1, 0), Qt.Key.Key_Right: (1, 0), Qt.Key.Key_Up: (0, 1), Qt.Key.Key_Down: (0, -1)}
_Align = Qt.AlignmentFlag


@cache
def _colour_table() -> list[int]:
    """255 colours, and then none."""
    return [*(QColor(*rgb).rgb() for rgb in pg.colormap.get("viridis").getLookupTable(nPts=255).tolist()), 0]


def coloured(values: NDArray[Any], low: float, high: float) -> QImage:
    """A pixel for each cell of a matrix. Those that are not finite stay clear."""
    with np.errstate(all="ignore"):
        levels = np.where(np.isfinite(values), ((values - low) * (254 / (high - low or 1))).clip(0, 254), 255)
    height, width = levels.shape
    image = QImage(levels.astype(np.uint8).tobytes(), width, height, width, QImage.Format.Format_Indexed8)
    image.setColorTable(_colour_table())
    return image.convertToFormat(QImage.Format.Format_ARGB32_Premultiplied)


class ColourScale(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setFixedSize(230, _LINE)
        self._ends: Ends = 0, 1

    def show_ends(self, low: float, high: float) -> None:
        self._ends = low, high
        self.setAccessibleName(f"Colours from {number(low)} to {number(high)}")
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.drawImage(QRectF(75, 4, 80, _LINE - 8), coloured(np.linspace(0, 1, 80)[None], 0, 1))
            painter.setPen(QColor(theme.colours().muted))
            painter.drawText(QRectF(0, 0, 70, _LINE), _Align.AlignRight | _Align.AlignVCenter, number(self._ends[0]))
            painter.drawText(QRectF(160, 0, 70, _LINE), _Align.AlignLeft | _Align.AlignVCenter, number(self._ends[1]))


class HeatMap(QWidget):
    """A ring marks the sample. Dragging or the arrow keys move it."""

    moved = Signal(float, float)  # As shares of the two axes.

    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumSize(120, 110)
        self._title, self.image, self._at = "", QImage(), (0.5, 0.5)
        self._axes: list[tuple[str, Ends]] = []

    def show_map(self, title: str, image: QImage, axes: list[tuple[str, Ends]], at: tuple[float, float]) -> None:
        """`axes` has the name and the ends of x, and of y."""
        self._title, self.image, self._axes, self._at = title, image, axes, at
        self.update()

    @property
    def place(self) -> QRectF:
        return QRectF(self.rect()).adjusted(_AXIS, _LINE + 2, -2, -_AXIS)

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._axes:
            return
        colours, place = theme.colours(), self.place
        with QPainter(self) as painter:
            painter.drawImage(place, self.image)
            painter.setPen(QColor(colours.accent if self.hasFocus() else colours.text))
            painter.drawText(QRectF(place.x(), 0, place.width(), _LINE), _Align.AlignLeft, self._title)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            ring = place.bottomLeft() + QPointF(self._at[0] * place.width(), -self._at[1] * place.height())
            for colour, width in (("black", 4), ("white", 2)):
                painter.setPen(QPen(QColor(colour), width))
                painter.drawEllipse(ring, 6, 6)
            painter.setPen(QColor(colours.muted))
            self._write_axis(painter, QRectF(place.x(), place.bottom(), place.width(), _AXIS), *self._axes[0])
            painter.translate(0, place.bottom())
            painter.rotate(-90)
            self._write_axis(painter, QRectF(0, 0, place.height(), _AXIS), *self._axes[1])

    def mousePressEvent(self, event: QMouseEvent) -> None:
        at, place = event.position(), self.place
        self._move((at.x() - place.x()) / place.width(), (place.bottom() - at.y()) / place.height())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if step := _ARROWS.get(Qt.Key(event.key())):
            self._move(self._at[0] + step[0] * _KEY_STEP, self._at[1] + step[1] * _KEY_STEP)
        else:
            super().keyPressEvent(event)

    def _move(self, across: float, up: float) -> None:
        self._at = min(max(across, 0), 1), min(max(up, 0), 1)
        self.moved.emit(*self._at)

    def _write_axis(self, painter: QPainter, line: QRectF, name: str, ends: Ends) -> None:
        metrics, (low, high) = painter.fontMetrics(), (f"{end:.3g}" for end in ends)
        room = line.width() - 2 * max(map(metrics.horizontalAdvance, (low, high))) - 12
        painter.drawText(line, _Align.AlignLeft | _Align.AlignVCenter, low)
        painter.drawText(line, _Align.AlignRight | _Align.AlignVCenter, high)
        painter.drawText(line, _Align.AlignCenter, metrics.elidedText(name, Qt.TextElideMode.ElideMiddle, int(room)))
