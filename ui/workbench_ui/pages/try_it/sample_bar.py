"""Choosing the sample to try: a file, the clipboard, or one of the project's."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QBuffer, QMimeData, QSignalBlocker, Signal
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication, QSpinBox, QWidget

from workbench import InputError
from workbench.viewmodel import DatasetSample, FileSample, PastedPicture, Sample, dropped
from workbench.viewmodel.live_samples import Source, sources_of
from workbench.viewmodel.predictions import InputForm, StoredSample
from workbench_ui import dialogs
from workbench_ui.document import Document
from workbench_ui.widgets.controls import (
    ElidedLabel,
    IconButton,
    button,
    label,
    named,
    narrow_combo,
    set_help,
    set_items,
)
from workbench_ui.widgets.layout import Grow, frame, row
from workbench_ui.widgets.notice import Notice, NoticeLine


class SampleBar(QWidget):
    chosen = Signal(object)  # A Sample.
    text_pasted = Signal(str)

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document, self._takes_pictures = document, False
        self._files: list[Path] = []
        self._sources: dict[str, Source] = {}
        self._count = 1
        self.choose, paste = button("", self.ask_for_file), button("Paste", self.paste)
        set_help(paste, "A picture, a file or numbers from the clipboard. Ctrl+V")
        self.source = narrow_combo("Where the sample comes from", 15)
        self.source.activated.connect(lambda: self._go_to(0))
        self.number = named(QSpinBox(minimum=1), "The sample’s number")
        self.number.setKeyboardTracking(False)
        self.number.setButtonSymbols(QSpinBox.ButtonSymbols.NoButtons)
        self.number.valueChanged.connect(lambda number: self._go_to(number - 1))
        self._total = label(tone="muted")
        back = IconButton("chevron-left", "The previous sample", lambda: self.step(-1))
        forth = IconButton("chevron-right", "The next sample", lambda: self.step(1))
        self._stepper = frame(row(back, self.number, 4, self._total, forth, gap=2))
        self.name, self.notice = ElidedLabel(tone="muted", middle=True), Notice()
        line = NoticeLine(self.notice, self.name)
        self.setLayout(row(self.choose, paste, 6, self.source, self._stepper, Grow(line), gap=6))

    def show_sample(self, sample: Sample | None, count: int, name: str, form: InputForm) -> None:
        """`count` is that of the samples in its file or dataset."""
        self._takes_pictures = form.takes_pictures
        self.choose.setText("Choose a picture…" if form.takes_pictures else "Choose a file…")
        self._sources, current, index = sources_of(self._document, sample, self._files, form)
        set_items(self.source, {title: title for title in self._sources}, current)
        self.source.setVisible(is_named := len(self._sources) > 1 or isinstance(sample, DatasetSample))
        self.name.setText(name.removeprefix(current).lstrip(", ") if is_named else name)
        source = self._sources.get(current)
        self._count = len(source) if isinstance(source, list) else count if source else 1
        self._stepper.setVisible(self._count > 1)
        self._total.setText(f"of {self._count:,}")
        with QSignalBlocker(self.number):
            self.number.setMaximum(self._count)
            if self.number.value() != index + 1:
                self.number.setValue(index + 1)

    def step(self, by: int) -> None:
        self.number.setValue((self.number.value() - 1 + by) % self._count + 1)

    def ask_for_file(self) -> None:
        title = "Choose a picture" if self._takes_pictures else "Choose a table or arrays"
        if path := dialogs.ask_existing(self, title, dropped.sample_filter(with_pictures=self._takes_pictures)):
            self.take_files([Path(path)])

    def take_files(self, paths: Sequence[Path]) -> None:
        self._files = list(paths)
        self.chosen.emit(FileSample(paths[0]))

    def paste(self) -> None:
        self.take(QApplication.clipboard().mimeData())

    def take(self, given: QMimeData | None) -> None:
        """What was pasted or dropped. A spreadsheet offers a picture of its cells too, so numbers take the text."""
        given = given or QMimeData()
        if paths := [Path(url.toLocalFile()) for url in given.urls() if url.isLocalFile()]:
            self.take_files(paths)
        elif given.text().strip() and not self._takes_pictures:
            self.text_pasted.emit(given.text())
        elif content := given.data("image/png").data():
            self.chosen.emit(PastedPicture(bytes(content)))
        elif given.hasImage():
            image, jobs = QImage(given.imageData()), self._document.jobs
            job = jobs.start("Read the pasted picture", lambda: PastedPicture(_as_png(image)))
            jobs.watch(job, self.chosen.emit, self.notice.show_error, routine=True, owner=self, logged=False)
        else:
            wanted = "picture" if self._takes_pictures else "numbers"
            self.notice.show_error(InputError(f"The clipboard holds no {wanted}.", "Copy first, or choose a file."))

    def _go_to(self, index: int) -> None:
        source = self._sources.get(self.source.currentData())
        if isinstance(source, list):
            self.chosen.emit(FileSample(source[index]))
        elif isinstance(source, Path):
            self.chosen.emit(FileSample(source, index))
        elif isinstance(source, StoredSample):
            self.chosen.emit(replace(source, index=index))
        elif source is not None:
            self.chosen.emit(DatasetSample(source, index))


def _as_png(image: QImage) -> bytes:
    buffer = QBuffer()
    buffer.open(QBuffer.OpenModeFlag.WriteOnly)
    image.save(buffer, "PNG", 90)  # type: ignore[call-overload]
    return bytes(buffer.data().data())
