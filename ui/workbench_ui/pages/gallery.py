"""The samples on which the selected engine's answer is not the fp32 network's."""

from PySide6.QtWidgets import QFrame

from workbench import wording
from workbench.workspace.status import Engine
from workbench_ui.pages.page import Page
from workbench_ui.widgets.basics import ElidedLabel, column, label, row
from workbench_ui.widgets.thumbnails import Thumbnails


class Gallery(QFrame):
    def __init__(self, page: Page) -> None:
        super().__init__()
        self._page = page
        self._shown: object = None
        self.setProperty("look", "card")
        self._caption = ElidedLabel(look="small")
        self.samples = Thumbnails("Changed samples", 136, caption_lines=2)
        self.setLayout(
            column(row(label("Changed samples", "strong"), self._caption, None), self.samples, gap=8, pad=12)
        )

    def show_engine(self, engine: Engine) -> None:
        accuracy, document = engine.accuracy, self._page.document
        if accuracy is None or (shown := (engine.name, accuracy)) == self._shown:
            return
        self._shown = shown
        words = [f"{accuracy.changed_count:,} of {wording.count(accuracy.samples, 'sample')} on {engine.name}"]
        words += [f"these {len(accuracy.changed_samples)} changed most"] * (
            len(accuracy.changed_samples) < accuracy.changed_count
        )
        words += ["lost boxes are thick and red, added ones thin and blue"] * (accuracy.boxes is not None)
        self._caption.setText("; ".join(words))
        self.samples.clear()
        document.jobs.watch(
            document.workspace.changed_samples(engine.name),
            lambda thumbnails: self.samples.show_samples(thumbnails) if shown == self._shown else None,
            self._page.banner.show_error,
            routine=True,
        )
