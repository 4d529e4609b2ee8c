"""Drawing boxes and masks over a picture, at any size."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QMarginsF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPainterPath, QPen

# Left, top, right and bottom, as shares of the picture's width and height.
Corners = tuple[float, float, float, float]
Change = Literal["", "lost", "added"]

# A picture looks the same in both themes, so these do not follow the theme. Red is kept for what differs.
_CLASS_COLOURS = (
    *("#22c55e", "#3b82f6", "#facc15", "#a855f7", "#22d3ee", "#fb923c"),
    *("#f0abfc", "#a3e635", "#a16207", "#99f6e4", "#6366f1", "#e5e7eb"),
)
DIFFERENCE = QColor("#ff2d2d")
_MASK_OPACITY, _SHADE = 115, QColor(0, 0, 0, 130)
_MOST_CAPTIONS = 40


def class_colour(index: int) -> QColor:
    return QColor(_CLASS_COLOURS[index % len(_CLASS_COLOURS)])


@dataclass(frozen=True)
class MarkedBox:
    corners: Corners
    caption: str = ""
    class_index: int = 0
    # Against another answer. A lost box is dashed, so that colour is not the only signal.
    change: Change = ""


@dataclass(frozen=True, eq=False)
class Marks:
    """What is drawn over a picture. The arrays cover the whole picture, and can have any resolution."""

    boxes: tuple[MarkedBox, ...] = ()
    # The class of each pixel. Pixels with a negative class stay bare.
    mask: NDArray[Any] | None = None
    # True where the mask differs from another.
    differs: NDArray[Any] | None = None
    # The part that the network sees, if preprocessing crops the picture. The rest is shaded.
    seen: Corners | None = None

    @cached_property
    def overlay(self) -> QImage | None:
        """The mask and its differences as one image."""
        if self.mask is None and self.differs is None:
            return None
        table = [0, DIFFERENCE.rgba()]
        table += [QColor(colour).rgb() & 0xFFFFFF | _MASK_OPACITY << 24 for colour in _CLASS_COLOURS]
        if self.mask is None:
            cells = np.zeros(np.shape(self.differs), np.uint8)  # type: ignore[arg-type]
        else:
            cells = np.where(self.mask < 0, 0, self.mask % len(_CLASS_COLOURS) + 2).astype(np.uint8)
        if self.differs is not None:
            cells[self.differs] = 1
        height, width = np.size(cells, 0), np.size(cells, 1)
        image = QImage(cells.tobytes(), width, height, width, QImage.Format.Format_Indexed8)
        image.setColorTable(table)
        return image.convertToFormat(QImage.Format.Format_ARGB32_Premultiplied)


def draw_marks(painter: QPainter, place: QRectF, marks: Marks, *, captions: bool = True) -> None:
    """Over a picture that has been drawn at `place`. Lines and captions keep their size at any zoom."""
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, False)
    if marks.overlay is not None:
        painter.drawImage(place, marks.overlay)
    if marks.seen is not None:
        unseen = QPainterPath()
        unseen.addRect(place)
        unseen.addRect(_rectangle(marks.seen, place))
        painter.fillPath(unseen, _SHADE)
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for box in marks.boxes:
        style = Qt.PenStyle.DashLine if box.change == "lost" else Qt.PenStyle.SolidLine
        painter.setPen(QPen(_colour_of(box), 3 if box.change else 2, style))
        painter.drawRect(_rectangle(box.corners, place))
    if captions:
        taken: list[QRectF] = []
        for box in sorted(marks.boxes, key=lambda box: not box.change)[:_MOST_CAPTIONS]:
            _draw_caption(painter, box, place, taken)
    painter.restore()


def with_marks(picture: QImage, marks: Marks, *, captions: bool = False) -> QImage:
    """A copy with the marks drawn in, such as for a thumbnail."""
    copy = picture.convertToFormat(QImage.Format.Format_RGB32)
    with QPainter(copy) as painter:
        draw_marks(painter, QRectF(QPointF(), copy.deviceIndependentSize()), marks, captions=captions)
    return copy


def _colour_of(box: MarkedBox) -> QColor:
    return DIFFERENCE if box.change else class_colour(box.class_index)


def _rectangle(corners: Corners, place: QRectF) -> QRectF:
    left, top, right, bottom = corners
    width, height = place.width(), place.height()
    return QRectF(place.x() + left * width, place.y() + top * height, (right - left) * width, (bottom - top) * height)


def _draw_caption(painter: QPainter, box: MarkedBox, place: QRectF, taken: list[QRectF]) -> None:
    """Above its box, unless it would cover another caption."""
    if not (text := " · ".join(filter(None, (box.change, box.caption)))):
        return
    metrics, outline = painter.fontMetrics(), _rectangle(box.corners, place)
    text = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, 220)
    tag = QRectF(0, 0, metrics.horizontalAdvance(text), metrics.height()).marginsAdded(QMarginsF(3, 0, 3, 0))
    tag.moveTo(max(min(outline.x() - 1, place.right() - tag.width()), place.x()), outline.y() - tag.height())
    tag.moveTop(max(tag.top(), place.top()))
    if any(tag.intersects(other) for other in taken):
        return
    taken.append(tag)
    colour = _colour_of(box)
    painter.fillRect(tag, colour)
    painter.setPen(QColor("black" if colour.greenF() > 0.55 else "white"))
    painter.drawText(tag, Qt.AlignmentFlag.AlignCenter, text)
