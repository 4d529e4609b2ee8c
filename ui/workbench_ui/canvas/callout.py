"""The card beside a blocker, with its reason and the button that mends it."""

from dataclasses import dataclass
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPen

from workbench.base.colours import Colours
from workbench_ui.canvas.items import BOX, BoxItem, font_of, mixed

_WIDTH, _HEIGHT, _GAP, _BUTTON = 286, 64, 20, 78
# How far it reaches beyond its box.
REACH = _WIDTH + _GAP
_WRAPPED = Qt.AlignmentFlag.AlignVCenter.value | Qt.TextFlag.TextWordWrap.value


class Blocker(NamedTuple):
    reason: str
    remedy: str  # The text of its button. Empty if it has none.


@dataclass(frozen=True)
class Callout:
    box: BoxItem
    blocker: Blocker
    side: int  # 1 on the right of its box, and -1 on the left.

    @property
    def area(self) -> QRectF:
        centre = self.box.x + self.side * (BOX.right() + _GAP + _WIDTH / 2)
        return QRectF(centre - _WIDTH / 2, self.box.y - _HEIGHT / 2, _WIDTH, _HEIGHT)

    @property
    def button(self) -> QRectF:
        return (
            QRectF(self.area.right() - _BUTTON - 8, self.box.y - 14, _BUTTON, 28) if self.blocker.remedy else QRectF()
        )

    def paint(self, painter: QPainter, colours: Colours) -> None:
        area, edge = self.area, QPointF(self.box.x + self.side * BOX.right(), self.box.y)
        painter.setPen(QPen(QColor(colours.bad), 1))
        painter.drawLine(edge, edge + QPointF(self.side * _GAP, 0))
        painter.setPen(QPen(mixed(colours.card, colours.bad, 0.5), 1))
        painter.setBrush(mixed(colours.card, colours.bad, 0.07))
        painter.drawRoundedRect(area, 7, 7)
        room, font = area.adjusted(10, 3, -self.button.width() - 14, -3), font_of(11)
        painter.setFont(font)
        painter.setPen(QColor(colours.text))
        painter.drawText(room, _WRAPPED, _fitted(self.blocker.reason, QFontMetricsF(font), room))
        if self.blocker.remedy:
            painter.setPen(QPen(QColor(colours.faint), 1))
            painter.setBrush(QColor(colours.field))
            painter.drawRoundedRect(self.button, 6, 6)
            painter.setFont(font_of(12, QFont.Weight.DemiBold))
            painter.setPen(QColor(colours.accent))
            painter.drawText(self.button, Qt.AlignmentFlag.AlignCenter, self.blocker.remedy)


def _fitted(text: str, metrics: QFontMetricsF, room: QRectF) -> str:
    """As many of its words as there is room for. The tooltip has them all."""
    every = text.split()
    words = [metrics.elidedText(word, Qt.TextElideMode.ElideMiddle, room.width()) for word in every[:30]]
    while True:
        shown = " ".join(words) + "…" * (len(words) < len(every))
        if len(words) < 2 or metrics.boundingRect(room, _WRAPPED, shown).height() <= room.height():
            return shown
        words.pop()
