"""What the canvas draws: a box for each layer, input, output and folded block, and an arrow for each tensor.

They are plain objects, since making a Qt item for each of thousands of layers would stall the window.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRect, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPainterPath, QPen

from workbench.base.colours import Colours
from workbench_ui import theme

BOX = QRectF(-104, -22, 208, 44)
COLUMN, ROW = 240, 72
# Below these zooms, text and then outlines are too small to be worth their time.
TEXT_ZOOM, OUTLINE_ZOOM = 0.4, 0.2
LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_STUB = 22
_HOTTEST = 0.5  # How far a box's colour may go toward red and leave its text legible.


def scene_point(point: tuple[float, float]) -> QPointF:
    return QPointF(point[0] * COLUMN, point[1] * ROW)


def mixed(one: str, other: str, share: float) -> QColor:
    start, end = QColor(one), QColor(other)
    parts = ((start.redF(), end.redF()), (start.greenF(), end.greenF()), (start.blueF(), end.blueF()))
    return QColor.fromRgbF(*(first + (last - first) * share for first, last in parts))


def font_of(pixels: int, weight: QFont.Weight = QFont.Weight.Normal) -> QFont:
    font = QFont()
    font.setPixelSize(pixels)
    font.setWeight(weight)
    return font


def write(painter: QPainter, area: QRectF, text: str, font: QFont, colour: str) -> None:
    """One line. Its middle gives way, or in a name such as /encoder/layer.0/MatMul its start, which says the least."""
    is_path = text.count("/") + text.count(".") > 1 and " · " not in text and " to " not in text
    mode = Qt.TextElideMode.ElideLeft if is_path else Qt.TextElideMode.ElideMiddle
    painter.setFont(font)
    painter.setPen(QColor(colour))
    painter.drawText(area, LEFT, QFontMetricsF(font).elidedText(text, mode, area.width()))


class BoxLook(NamedTuple):
    title: str
    subtitle: str
    series: int | None  # The colour of its stripe. None is grey.
    blocks: int = 0  # How many are folded into it.


@dataclass(frozen=True)
class Heat:
    level: float  # From 0 to 1.
    text: str  # Takes the place of the box's details.


class Badge(NamedTuple):
    icon: str
    text: str


@dataclass(eq=False, slots=True)
class BoxItem:
    look: BoxLook
    x: float
    y: float
    blocker: str = ""  # Takes the place of its details, such as "blocker" or "2 blockers".
    is_selected: bool = False
    heat: Heat | None = None
    badges: Sequence[Badge] = ()

    @property
    def is_blocker(self) -> bool:
        return bool(self.blocker)

    @property
    def area(self) -> QRectF:
        return BOX.translated(self.x, self.y)

    def pos(self) -> QPointF:
        return QPointF(self.x, self.y)

    def stripe(self, colours: Colours) -> str:
        if self.blocker:
            return colours.bad
        if self.heat is not None:
            return _heat_colour(colours.border, colours.bad, round(self.heat.level, 2))
        return colours.muted if self.look.series is None else colours.of_series(self.look.series)

    def paint(self, painter: QPainter, colours: Colours, zoom: float) -> None:
        area, level = self.area, self.heat.level if self.heat else 0
        edge = colours.bad if self.blocker else colours.accent if self.is_selected else colours.border
        painter.setBrush(mixed(colours.selected if self.is_selected else colours.field, colours.bad, _HOTTEST * level))
        painter.setPen(QPen(QColor(colours.faint), 1))
        for sheet in range(min(self.look.blocks, 2), 0, -1):
            painter.drawRoundedRect(area.adjusted(5 * sheet, 0, -5 * sheet, 3.5 * sheet), 7, 7)
        is_marked = self.is_blocker or self.is_selected
        painter.setPen(QPen(QColor(colours.faint if self.look.blocks and not is_marked else edge), 1 + is_marked))
        painter.drawRoundedRect(area, 7, 7)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(self.stripe(colours)))
        painter.drawRoundedRect(QRectF(area.left() + 8, self.y - 13, 4, 26), 2, 2)
        if zoom >= TEXT_ZOOM:
            self._write(painter, colours, self.blocker or (self.heat.text if self.heat else ""), is_hot=level > 0)
            self._paint_badges(painter, colours)

    def paint_as_ghost(self, painter: QPainter, colours: Colours, tone: str, beside: "BoxItem") -> None:
        """For what a layer would become, or what it was."""
        painter.setPen(QPen(QColor(getattr(colours, tone)), 1.5, Qt.PenStyle.DashLine))
        painter.drawLine(QPointF(beside.x + (BOX.right() if beside.x < self.x else BOX.left()), beside.y), self.pos())
        painter.setBrush(QColor(colours.field))
        painter.drawRoundedRect(self.area, 7, 7)
        self._write(painter, colours, "", is_hot=False)

    def _write(self, painter: QPainter, colours: Colours, remark: str, *, is_hot: bool) -> None:
        line = QRectF(self.x + BOX.left() + 20, self.y - 18, BOX.width() - 28, 18)
        subtitle = f"{self.look.subtitle.partition(' · ')[0]} · {remark}" if remark else self.look.subtitle
        write(painter, line.translated(0, 18), subtitle, font_of(11), colours.text if is_hot else colours.muted)
        if self.look.blocks:
            line.setRight(line.right() - 16)
            theme.draw_icon(painter, QRect(round(line.right()) + 2, round(line.top()) + 1, 16, 16), "plus-box-outline")
        write(painter, line, self.look.title, font_of(13, QFont.Weight.DemiBold), colours.text)

    def _paint_badges(self, painter: QPainter, colours: Colours) -> None:
        """They sit on the box's upper edge, on the left of the arrow that arrives there."""
        left, font = self.x + BOX.left() + 6, font_of(10, QFont.Weight.DemiBold)
        for icon, text in self.badges:
            width = QFontMetricsF(font).horizontalAdvance(text) + (25 if text else 20)
            pill = QRectF(left, self.y + BOX.top() - 12, width, 15)
            painter.setPen(QPen(QColor(colours.accent), 1))
            painter.setBrush(QColor(colours.selected))
            painter.drawRoundedRect(pill, 7.5, 7.5)
            theme.draw_icon(painter, QRect(round(pill.left()) + 4, round(pill.top()) + 2, 12, 12), icon, "accent")
            write(painter, pill.adjusted(18, 0, 0, 0), text, font, colours.text)
            left = pill.right() + 3


@cache
def _heat_colour(cold: str, hot: str, level: float) -> str:
    return mixed(cold, hot, level).name()


class ArrowItem:
    """From the foot of one box to the head of another, by way of bends that each pass a row of boxes."""

    def __init__(self, start: QPointF, bends: Sequence[QPointF], end: QPointF, text: str) -> None:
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
        self._text_area = QRectF(end.x() + (-199 if self._comes_from_right else 9), self._tip.y() - 17, 190, 14)

    @classmethod
    def stubs(cls, start: QPointF, end: QPointF) -> list["ArrowItem"]:
        """The two ends of an arrow that is too long to follow."""
        aside, drop = QPointF(BOX.width() * 0.4, 0), QPointF(0, BOX.height() + _STUB)
        return [cls(start - aside, (), start - aside + drop, ""), cls(end - aside - drop, (), end - aside, "")]

    def paint(self, painter: QPainter, zoom: float) -> None:
        """With the painter's own pen and font."""
        painter.drawPath(self._path)
        if zoom >= TEXT_ZOOM:
            painter.drawPolyline([self._tip + QPointF(-4, -5), self._tip, self._tip + QPointF(4, -5)])
        if zoom >= 1.6 * TEXT_ZOOM and self._text:
            painter.drawText(self._text_area, _RIGHT if self._comes_from_right else LEFT, self._text)


@dataclass(frozen=True)
class FrameItem:
    """Around an open block. A click on its heading folds it."""

    name: str
    area: QRectF
    in_sight: QRectF  # What the view shows. The heading of a long block stays within it.

    @property
    def heading(self) -> QRectF:
        shown = self.area.intersected(self.in_sight)
        width = min(QFontMetricsF(_heading_font()).horizontalAdvance(self.name) + 36, self.area.width() - 8)
        left = min(shown.left(), self.area.right() - width - 8)
        return QRectF(left + 4, min(shown.top(), self.area.bottom() - 30) + 4, width, 22)

    def paint(self, painter: QPainter, colours: Colours) -> None:
        painter.setPen(QPen(QColor(colours.border), 1))
        painter.setBrush(mixed(colours.card, colours.muted, 0.07))
        painter.drawRoundedRect(self.area, 10, 10)

    def paint_heading(self, painter: QPainter, colours: Colours) -> None:
        """Over whatever passes there."""
        heading = self.heading
        painter.setPen(QPen(QColor(colours.border), 1))
        painter.setBrush(QColor(colours.card))
        painter.drawRoundedRect(heading, 6, 6)
        icon = QRect(round(heading.left()) + 5, round(heading.top()) + 3, 16, 16)
        theme.draw_icon(painter, icon, "minus-box-outline")
        write(painter, heading.adjusted(25, 0, -4, 0), self.name, _heading_font(), colours.muted)


def _heading_font() -> QFont:
    return font_of(12, QFont.Weight.DemiBold)
