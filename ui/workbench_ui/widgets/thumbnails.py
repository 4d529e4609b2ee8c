"""Samples side by side: as pictures where they are, and else as lines of numbers."""

from collections.abc import Sequence

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QIcon, QKeyEvent, QPixmap
from PySide6.QtWidgets import QListView, QListWidget, QListWidgetItem

from workbench.viewmodel import Thumbnail
from workbench_ui.widgets.controls import tooltip


def picture_of(thumbnail: Thumbnail, side: int) -> QPixmap:
    """At twice the size, for dense screens. Few pixels stay square, as the network gets them."""
    picture = QPixmap()
    picture.loadFromData(thumbnail.png)
    mode = Qt.TransformationMode
    smoothness = mode.SmoothTransformation if picture.width() > side else mode.FastTransformation
    picture = picture.scaled(2 * side, 2 * side, Qt.AspectRatioMode.KeepAspectRatio, smoothness)
    picture.setDevicePixelRatio(2)
    return picture


class Thumbnails(QListWidget):
    # The place in the list of the one that was clicked, or chosen with Enter or Space.
    chosen = Signal(int)

    def __init__(self, name: str, side: int) -> None:
        super().__init__()
        self._side = side
        self.setAccessibleName(name)
        self.setSelectionMode(QListWidget.SelectionMode.SingleSelection)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setIconSize(QSize(side, side))
        self.clicked.connect(lambda index: self.chosen.emit(index.row()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        is_choice = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space)
        if is_choice and self.currentRow() >= 0:
            self.chosen.emit(self.currentRow())
        else:
            super().keyPressEvent(event)

    def show_samples(self, thumbnails: Sequence[Thumbnail]) -> None:
        are_pictures = any(thumbnail.png for thumbnail in thumbnails)
        self.clear()
        self.setViewMode(QListView.ViewMode.IconMode if are_pictures else QListView.ViewMode.ListMode)
        self.setMovement(QListView.Movement.Static)
        self.setAcceptDrops(False)  # The icon mode would take them from the card.
        self.viewport().setAcceptDrops(False)
        lines = max((bool(each.remark) + bool(_label_text(each)) for each in thumbnails), default=0)
        self.setGridSize(QSize(self._side + 12, self._side + 12 + 18 * lines) if are_pictures else QSize())
        for thumbnail in thumbnails:
            captions = list(filter(None, (thumbnail.remark, _label_text(thumbnail))))
            item = QListWidgetItem("\n".join(captions), self)
            item.setToolTip(tooltip(" · ".join([thumbnail.name, *captions])))
            if are_pictures:
                item.setIcon(QIcon(picture_of(thumbnail, self._side)))
            else:
                numbers = ",  ".join(f"{number:.4g}" for number in thumbnail.numbers)
                item.setText(f"{thumbnail.name}:  {numbers}    {', '.join(captions)}")


def _label_text(thumbnail: Thumbnail) -> str:
    if thumbnail.label is None:
        return ""
    if thumbnail.remark:
        return f"labelled {thumbnail.class_name or thumbnail.label}"
    return thumbnail.class_name or f"class {thumbnail.label}"
