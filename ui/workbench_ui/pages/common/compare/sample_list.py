"""Samples with what changed in each: rows for classes and values, and larger tiles for boxes and masks."""

from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import QAbstractListModel, QRect, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QImage, QKeyEvent, QPainter, QResizeEvent
from PySide6.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from workbench.viewmodel.comparing import ShownSample, decoded_mask
from workbench_ui import theme
from workbench_ui.charts.axis import small_font
from workbench_ui.pages.common.compare.pictures import Pictures
from workbench_ui.widgets.controls import tooltip
from workbench_ui.widgets.picture_marks import Change, MarkedBox, Marks, draw_marks
from workbench_ui.widgets.table import Index

_Role = Qt.ItemDataRole
_PAD, _LINE = 4, 17
_ROW_PICTURE, _NARROWEST_TILE, _WIDEST_TILE = 52, 160, 360
_AHEAD, _MOST_DECODED = 16, 200


class _Model(QAbstractListModel):
    def __init__(self, pictures: Pictures, parent: QListView) -> None:
        super().__init__(parent)
        self.pictures = pictures
        self.samples: Sequence[ShownSample] = ()

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self.samples)

    def lines(self, row: int) -> list[str]:
        sample = self.samples[row]
        thumbnail = self.pictures.get(sample.index)
        name = sample.name or (thumbnail.name if thumbnail else f"sample {sample.index}")
        if thumbnail and not thumbnail.png:
            name += f":  {',  '.join(f'{number:.3g}' for number in thumbnail.numbers)}"
        change = f"Answered {sample.change}" if sample.label and " → " not in sample.change else sample.change
        return list(filter(None, (change, sample.label and f"Labelled {sample.label}", name)))

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        if role == _Role.ToolTipRole:
            return tooltip(" · ".join([*self.lines(index.row()), "Click to open it in Try"]))
        return ". ".join(self.lines(index.row())) if role == _Role.AccessibleTextRole else None


class _Delegate(QStyledItemDelegate):
    """It decodes only the pictures that are in view."""

    def __init__(self, model: _Model) -> None:
        super().__init__(model)
        self._model, self.cell = model, QSize(1, 1)
        self.are_tiles = self.has_pictures = False
        self.decoded: dict[int, tuple[QImage, Marks]] = {}

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return self.cell

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        colours, state = theme.colours(), QStyle.StateFlag
        painter.save()
        if option.state & (state.State_Selected | state.State_HasFocus | state.State_MouseOver):
            is_current = option.state & (state.State_Selected | state.State_HasFocus)
            painter.fillRect(option.rect, QColor(colours.selected if is_current else colours.hover))
        words, lines = option.rect.adjusted(_PAD, _PAD, -_PAD, -_PAD), self._model.lines(index.row())
        if self.are_tiles:
            self._draw_picture(painter, words.adjusted(0, 0, 0, -2 * _LINE - 2), index.row())
            words.setTop(words.bottom() - 2 * _LINE + 1)
        else:
            if self.has_pictures:
                self._draw_picture(painter, QRect(words.topLeft(), QSize(_ROW_PICTURE, _ROW_PICTURE)), index.row())
                words.setLeft(words.left() + _ROW_PICTURE + 8)
            words.setTop(words.top() + (words.height() - len(lines) * _LINE) // 2)
        for number, line in enumerate(lines):
            painter.setFont(small_font() if number or self.are_tiles else option.font)
            painter.setPen(QColor(colours.muted if number else colours.text))
            place = QRect(words.left(), words.top() + number * _LINE, words.width(), _LINE)
            painter.drawText(place, Qt.AlignmentFlag.AlignVCenter, _fitted(painter, line, words.width()))
        painter.restore()

    def _draw_picture(self, painter: QPainter, room: QRect, row: int) -> None:
        sample = self._model.samples[row]
        thumbnail = self._model.pictures.get(sample.index)
        if thumbnail is None or not thumbnail.png:
            painter.fillRect(room, QColor(theme.colours().page))
            theme.draw_icon(painter, QRect(room.center().x() - 11, room.center().y() - 11, 22, 22), "image-outline")
            return
        if row not in self.decoded:
            if len(self.decoded) > _MOST_DECODED:
                self.decoded.clear()
            self.decoded[row] = QImage.fromData(thumbnail.png), _marks_of(sample)
        image, marks = self.decoded[row]
        place = QRectF(room.topLeft(), image.size().scaled(room.size(), Qt.AspectRatioMode.KeepAspectRatio))
        place.moveTop(place.top() + (room.height() - place.height()) / 2)
        # Few pixels stay square, as the network gets them.
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, image.width() > place.width())
        painter.drawImage(place, image)
        painter.save()
        painter.setClipRect(place, Qt.ClipOperation.IntersectClip)
        draw_marks(painter, place, marks, captions=False)
        painter.restore()


def _fitted(painter: QPainter, line: str, width: int) -> str:
    """Of "cat → dog", both ends give way, so that a long first name does not hide the second."""
    metrics, (first, arrow, second) = painter.fontMetrics(), line.partition(" → ")
    if arrow and metrics.horizontalAdvance(line) > width:
        room = width - metrics.horizontalAdvance(arrow)
        share = max(room // 2, room - metrics.horizontalAdvance(second))
        line = f"{metrics.elidedText(first, Qt.TextElideMode.ElideRight, share)}{arrow}{second}"
    return metrics.elidedText(line, Qt.TextElideMode.ElideRight, width)


def _marks_of(sample: ShownSample) -> Marks:
    groups: dict[Change, Any] = {"": sample.kept_boxes, "lost": sample.lost_boxes, "added": sample.added_boxes}
    boxes = tuple(MarkedBox(corners, change=change) for change, group in groups.items() for corners in group)
    mask, differs = (decoded_mask(sample.mask) if sample.mask else None) or (None, None)
    return Marks(boxes, mask, differs)


class SampleList(QListView):
    chosen = Signal(int)  # The index of the sample that was clicked, or chosen with Enter or Space.

    def __init__(self, name: str, pictures: Pictures) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self._model = _Model(pictures, self)
        self._delegate = _Delegate(self._model)
        self.setModel(self._model)
        self.setItemDelegate(self._delegate)
        self.setUniformItemSizes(True)
        self.setFlow(QListView.Flow.LeftToRight)
        self.setWrapping(True)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setStyleSheet("QListView { background: transparent; border: none; }")
        self.viewport().setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.viewport().setCursor(Qt.CursorShape.PointingHandCursor)
        self.clicked.connect(lambda index: self.chosen.emit(self.samples[index.row()].index))
        pictures.changed.connect(self.viewport().update)

    @property
    def samples(self) -> Sequence[ShownSample]:
        return self._model.samples

    def lines(self, row: int) -> list[str]:
        return self._model.lines(row)

    def show_samples(self, samples: Sequence[ShownSample], *, has_pictures: bool, are_tiles: bool) -> None:
        self._model.beginResetModel()
        self._model.samples, self._delegate.decoded = samples, {}
        self._delegate.has_pictures, self._delegate.are_tiles = has_pictures, are_tiles and has_pictures
        self._model.endResetModel()
        self._size_cells()
        self.scrollToTop()
        if self.isVisible():
            self._model.pictures.want(sample.index for sample in samples[:_AHEAD])

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._size_cells()
        super().resizeEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space) and self.currentIndex().isValid():
            self.chosen.emit(self.samples[self.currentIndex().row()].index)
        else:
            super().keyPressEvent(event)

    def _size_cells(self) -> None:
        width, delegate = max(self.width() - self.verticalScrollBar().sizeHint().width() - 6, 1), self._delegate
        if delegate.are_tiles:  # A few get more room.
            across = min(width // max(min(width // _NARROWEST_TILE, len(self.samples)), 1), _WIDEST_TILE)
            cell = QSize(across, min(across * 3 // 4 + 2 * _LINE + _PAD, max(self.height(), _NARROWEST_TILE)))
        else:
            has_labels = any(sample.label for sample in self.samples[:1])
            cell = QSize(width, (_ROW_PICTURE if delegate.has_pictures or has_labels else 2 * _LINE) + 2 * _PAD)
        if cell != delegate.cell:
            delegate.cell = cell
            self.setGridSize(cell)
