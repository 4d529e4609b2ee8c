"""The items of the canvas: a box for each layer, input and output, and an arrow for each tensor."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPainterPath, QPen
from PySide6.QtWidgets import QGraphicsItem, QStyleOptionGraphicsItem, QWidget

from workbench_ui import theme

BOX = QRectF(-104, -22, 208, 44)
COLUMN, ROW = 240, 72
# Below these zooms, text and then outlines are too small to be worth their time.
_TEXT_ZOOM, _OUTLINE_ZOOM = 0.4, 0.12
_STUB = 22
_HOTTEST = 0.5  # How far a box's colour may go toward red and leave its text legible.
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter


def scene_point(point: tuple[float, float]) -> QPointF:
    return QPointF(point[0] * COLUMN, point[1] * ROW)


def mixed(one: str, other: str, share: float) -> QColor:
    start, end = QColor(one), QColor(other)
    parts = ((start.redF(), end.redF()), (start.greenF(), end.greenF()), (start.blueF(), end.blueF()))
    return QColor.fromRgbF(*(first + (last - first) * share for first, last in parts))


def _font(pixels: int, weight: QFont.Weight = QFont.Weight.Normal) -> QFont:
    font = QFont()
    font.setPixelSize(pixels)
    font.setWeight(weight)
    return font


@dataclass(frozen=True)
class BoxLook:
    title: str
    subtitle: str
    series: int | None  # The colour of its stripe. None is grey.


@dataclass(frozen=True)
class Heat:
    level: float  # From 0 to 1.
    text: str  # Takes the place of the box's details.


class BoxItem(QGraphicsItem):
    def __init__(self, look: BoxLook, *, ghost_tone: str = "", tied_to: float = 0) -> None:
        super().__init__()
        self.look = look
        self.is_blocker = self.is_selected = False
        self.heat: Heat | None = None
        self._ghost_tone = ghost_tone  # Set for one that is drawn beside a layer, and is not in the network.
        self._tied_to = tied_to  # How far across that layer is.
        self.setZValue(1)

    def boundingRect(self) -> QRectF:
        return BOX.adjusted(min(self._tied_to, 0) - 4, -4, max(self._tied_to, 0) + 4, 4)

    def paint(self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None) -> None:
        colours, zoom = theme.colours(), painter.worldTransform().m11()
        stripe = colours.muted if self.look.series is None else theme.series_colour(self.look.series)
        if self.heat is not None:
            stripe = mixed(colours.border, colours.bad, self.heat.level).name()
        if zoom < _OUTLINE_ZOOM:
            painter.fillRect(BOX, QColor(colours.bad if self.is_blocker else stripe))
            return
        edge = colours.bad if self.is_blocker else colours.accent if self.is_selected else colours.border
        pen = QPen(QColor(edge), 2 if self.is_blocker or self.is_selected else 1)
        if self._ghost_tone:
            pen = QPen(QColor(getattr(colours, self._ghost_tone)), 1.5, Qt.PenStyle.DashLine)
            painter.setPen(pen)
            painter.drawLine(QPointF(self._tied_to, 0), QPointF())
        painter.setPen(pen)
        painter.setBrush(
            mixed(
                colours.selected if self.is_selected else colours.field,
                colours.bad,
                _HOTTEST * (self.heat.level if self.heat else 0),
            )
        )
        painter.drawRoundedRect(BOX, 7, 7)
        if not self._ghost_tone:
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(colours.bad if self.is_blocker else stripe))
            painter.drawRoundedRect(QRectF(BOX.left() + 8, -13, 4, 26), 2, 2)
        if zoom >= _TEXT_ZOOM:
            remark = "blocker" if self.is_blocker else self.heat.text if self.heat else ""
            subtitle = f"{self.look.subtitle.partition(' · ')[0]} · {remark}" if remark else self.look.subtitle
            self._write(painter, self.look.title, -18, _font(13, QFont.Weight.DemiBold), colours.text)
            self._write(
                painter, subtitle, 0, _font(11), colours.text if self.heat and self.heat.level else colours.muted
            )

    def _write(self, painter: QPainter, text: str, top: float, font: QFont, colour: str) -> None:
        area = QRectF(BOX.left() + 20, top, BOX.width() - 28, 18)
        painter.setFont(font)
        painter.setPen(QColor(colour))
        painter.drawText(area, _LEFT, QFontMetricsF(font).elidedText(text, Qt.TextElideMode.ElideMiddle, area.width()))


class ArrowItem(QGraphicsItem):
    """From the foot of one box to the head of another, by way of bends that each pass a row of boxes."""

    def __init__(self, start: QPointF, bends: Sequence[QPointF], end: QPointF, text: str) -> None:
        super().__init__()
        half = QPointF(0, BOX.height() / 2)
        self._path, self._tip, self._text = QPainterPath(start + half), end - half, text
        for above, below in pairwise((start, *bends, end)):
            foot, head = above + half, below - half
            middle = (foot.y() + head.y()) / 2
            self._path.lineTo(foot)
            self._path.cubicTo(QPointF(foot.x(), middle), QPointF(head.x(), middle - 4), head - QPointF(0, 4))
        self._path.lineTo(self._tip)
        # The text goes beside the tip, on the side that the arrow does not come from.
        self._comes_from_right = (start, *bends)[-1].x() > end.x() + 1
        self._text_area = QRectF(end.x() + (-159 if self._comes_from_right else 9), self._tip.y() - 19, 150, 14)
        self._bounds = self._path.controlPointRect().adjusted(-6, -2, 6, 2).united(self._text_area)
        self.setAcceptedMouseButtons(Qt.MouseButton.NoButton)

    @classmethod
    def stubs(cls, start: QPointF, end: QPointF) -> list["ArrowItem"]:
        """The two ends of an arrow that is too long to follow."""
        aside, drop = QPointF(BOX.width() * 0.4, 0), QPointF(0, BOX.height() + _STUB)
        return [cls(start - aside, (), start - aside + drop, ""), cls(end - aside - drop, (), end - aside, "")]

    def boundingRect(self) -> QRectF:
        return self._bounds

    def paint(self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None) -> None:
        zoom = painter.worldTransform().m11()
        painter.setPen(QPen(QColor(theme.colours().muted), 1.1 if zoom > _TEXT_ZOOM else 0))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawPath(self._path)
        if zoom >= _TEXT_ZOOM:
            painter.drawPolyline([self._tip + QPointF(-4, -5), self._tip, self._tip + QPointF(4, -5)])
        if zoom >= 1.6 * _TEXT_ZOOM and self._text:
            painter.setFont(_font(10))
            painter.drawText(self._text_area, _RIGHT if self._comes_from_right else _LEFT, self._text)
