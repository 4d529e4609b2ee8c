"""The answer for a picture: its best classes beside it, or its boxes or its mask on it."""

import html
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QBoxLayout, QCheckBox, QLabel, QSlider, QWidget

from workbench.viewmodel import live_answers, live_samples
from workbench.viewmodel.predictions import LoadedSample, Prediction, SideBySide, class_title, share
from workbench_ui.pages.try_it.bars import Bars
from workbench_ui.widgets.controls import ElidedLabel, IconButton, label, named, set_help
from workbench_ui.widgets.layout import Card, Grow, column, frame, row
from workbench_ui.widgets.picture_marks import DIFFERENCE, Change, MarkedBox, Marks, class_colour
from workbench_ui.widgets.picture_view import ZOOM_STEP, PictureView

_MOST_IN_LEGEND = 8


class Panel(Card):
    """One picture under its title."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.view, self.title, self.remark = PictureView(name), ElidedLabel(look="strong"), ElidedLabel(look="small")
        set_help(self.view, "Scroll or press + and - to zoom. Drag or use the arrow keys to move.")
        zooms = (
            IconButton("magnify-minus-outline", "Zoom out", lambda: self.view.zoom_by(1 / ZOOM_STEP)),
            IconButton("magnify-plus-outline", "Zoom in", lambda: self.view.zoom_by(ZOOM_STEP)),
            IconButton("fit-to-screen-outline", "Show the whole picture", self.view.fit),
        )
        layout = column(row(self.title, 8, Grow(self.remark), *zooms, gap=0), Grow(self.view), gap=2)
        layout.setContentsMargins(12, 4, 12, 12)
        self.setLayout(layout)


class ClassesCard(Card):
    def __init__(self, name: str, colour: int) -> None:
        super().__init__()
        self._colour = colour
        self._title, self.bars = ElidedLabel(look="strong"), Bars(name, 0.42)
        self.setLayout(column(self._title, self.bars, None, gap=4, pad=(14, 10)))

    def show_classes(self, title: str, answer: Prediction, *, is_other: bool) -> None:
        self._title.setText(title)
        self.bars.show_rows(live_answers.class_rows(answer, is_other=is_other), [self._colour])


class PictureAnswer(QWidget):
    threshold_moved = Signal(float)

    def __init__(self) -> None:
        super().__init__()
        self._both: SideBySide | None = None
        self._image_of: tuple[LoadedSample | None, QImage] = None, QImage()
        self.network, self.engine = Panel("The network’s answer"), Panel("The engine’s answer")
        self.network.view.move_with(self.engine.view)
        self.network_classes = ClassesCard("The network’s best classes", live_answers.NETWORK_COLOUR)
        self.engine_classes = ClassesCard("The engine’s best classes", live_answers.ENGINE_COLOUR)
        self._cards = column(Grow(self.network_classes), Grow(self.engine_classes))
        self._classes = frame(self._cards)

        self.threshold = named(QSlider(Qt.Orientation.Horizontal), "Threshold")
        self.threshold.setMaximum(100)
        self.threshold.setFixedWidth(150)
        self.threshold.valueChanged.connect(lambda position: self.threshold_moved.emit(position / 100))
        self._threshold_text = label()
        self._threshold_text.setFixedWidth(38)
        self._threshold = frame(row(label("Threshold"), self.threshold, self._threshold_text, gap=8))
        set_help(self._threshold, "The least score of a box, or of a pixel’s class.")
        self.marks_differences = QCheckBox("Mark differences")
        self.marks_differences.setChecked(True)
        self.marks_differences.toggled.connect(self._draw)
        self.legend = QLabel(textFormat=Qt.TextFormat.RichText, wordWrap=True)
        self.legend.setProperty("look", "small")
        self.legend.setMinimumWidth(1)
        self._foot = frame(row(self._threshold, self.marks_differences, Grow(self.legend), gap=14))
        panels = row(Grow(self.network, 4), Grow(self.engine, 4), Grow(self._classes, 3))
        self.setLayout(column(Grow(panels), self._foot, gap=6))

    def show_answer(self, both: SideBySide) -> None:
        self._both, has_engine, is_classes = both, both.engine is not None, both.network.kind == "classes"
        self.network.setVisible(both.sample.picture is not None)
        self.engine.setVisible(has_engine and not is_classes)
        self._classes.setVisible(is_classes)
        ways = QBoxLayout.Direction
        self._cards.setDirection(ways.LeftToRight if both.sample.picture is None else ways.TopToBottom)
        self._foot.setVisible(not is_classes)
        if is_classes:
            self.network.title.setText("Picture")
            self.network.remark.setText(live_samples.picture_in_words(both.sample))
            self.network_classes.show_classes("Network", both.network, is_other=False)
            self.engine_classes.setVisible(has_engine)
            if both.engine is not None:
                is_other = both.engine.label != both.network.label
                self.engine_classes.show_classes(both.engine_name, both.engine, is_other=is_other)
        else:
            self.network.title.setText("Network")
            self.network.remark.setText(live_samples.picture_in_words(both.sample))
            self.engine.title.setText(both.engine_name)
            self._threshold.setVisible(both.threshold is not None)
            self._threshold_text.setText(f"{both.threshold or 0:.0%}")
            self.marks_differences.setVisible(has_engine)
        self._draw()

    def place_threshold(self, threshold: float) -> None:
        with QSignalBlocker(self.threshold):
            self.threshold.setValue(round(100 * threshold))

    def _draw(self) -> None:
        both = self._both
        if both is None or both.sample.picture is None:
            return
        if self._image_of[0] is not both.sample:
            self._image_of = both.sample, image_of(both.sample.picture)
        image, seen = self._image_of[1], live_samples.seen_part(both.sample)
        is_marked = self.marks_differences.isChecked() and both.engine is not None
        boxes = _boxes(both.sample, both.network, frozenset(), "")
        self.network.view.show_picture(image, Marks(boxes, both.network.mask, seen=seen))
        if both.engine is not None and not self.engine.isHidden():
            lost = [box for box in _boxes(both.sample, both.network, both.lost, "lost") if box.change and is_marked]
            boxes = (*_boxes(both.sample, both.engine, both.added, "added" if is_marked else ""), *lost)
            differs = both.differs if is_marked else None
            self.engine.view.show_picture(image, Marks(boxes, both.engine.mask, differs, seen))
        self.legend.setText(_legend(both, is_marked=is_marked))


def image_of(pixels: NDArray[np.uint8]) -> QImage:
    """From rows × columns × RGB."""
    height, width, _ = pixels.shape
    pixels = np.ascontiguousarray(pixels)
    image = QImage(pixels.data, width, height, 3 * width, QImage.Format.Format_RGB888)
    return image.convertToFormat(QImage.Format.Format_RGB32)


def _boxes(sample: LoadedSample, answer: Prediction, changed: frozenset[int], change: Change) -> tuple[MarkedBox, ...]:
    width, height = sample.placement.picture if sample.placement else (1, 1)
    has_classes = bool(answer.class_names) or any(box.index for box in answer.boxes)
    return tuple(
        MarkedBox(
            (box.left / width, box.top / height, box.right / width, box.bottom / height),
            f"{class_title(box.name)} " * has_classes + f"{box.score:.0%}",
            box.index,
            change if place in changed else "",
        )
        for place, box in enumerate(answer.boxes)
    )


def _legend(both: SideBySide, *, is_marked: bool) -> str:
    keys = []
    if is_marked and (both.share_differing or both.lost or both.added):
        keys.append((DIFFERENCE, "differs" if both.share_differing else "lost (dashed) or added"))
    for index, (part, _) in islice(both.mask_shares.items(), _MOST_IN_LEGEND):
        keys.append((class_colour(index), f"{class_title(both.network.class_name(index))[:24]}: {share(part)}"))
    marks = (
        f'<span style="color: {colour.name()}">■</span>&nbsp;{html.escape(text).replace(" ", "&nbsp;")}'
        for colour, text in keys
    )
    return " &nbsp; ".join(marks)
