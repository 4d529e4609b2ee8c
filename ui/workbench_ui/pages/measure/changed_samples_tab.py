"""The Changed samples tab: those on which the selected engine's answer is not the fp32 network's."""

from functools import partial

from workbench.base import formatting
from workbench.viewmodel import Accuracy, Snapshot
from workbench_ui.pages.common.page import Page, show_failure
from workbench_ui.pages.measure.engine_details import describe_accuracy
from workbench_ui.pages.measure.tab import Tab
from workbench_ui.widgets.controls import ElidedLabel, label
from workbench_ui.widgets.layout import card, row
from workbench_ui.widgets.thumbnails import Thumbnails


class ChangedSamplesTab(Tab):
    def __init__(self, page: Page) -> None:
        super().__init__(page, "image-multiple-outline")
        self._shown: object = None
        self._caption = ElidedLabel(look="small")
        self.samples = Thumbnails("Changed samples", 128)
        heading = row(label("Changed samples", "strong"), self._caption, None)
        self.content.addWidget(card(heading, self.samples, gap=8, pad=12))

    def draw(self, subject: Snapshot) -> tuple[str, str] | None:
        engine = self.engine_in(subject)
        if engine is None or (accuracy := engine.accuracy) is None:
            return "Not validated yet", "Measure all finds the samples whose answer an engine changes."
        if accuracy.answers == "embeddings":
            return "No answers to compare", "This network gives embeddings. Their cosines are on the right."
        if accuracy.agreement is None:
            return "No answers to compare", "This network gives plain values. Their errors are on the right."
        if not accuracy.changed_count:
            return "No answer changed", f"{engine.name} agrees with the fp32 network on every sample."
        if (shown := (engine.name, accuracy)) != self._shown:
            self._shown = shown
            self._caption.setText(_caption(engine.name, accuracy))
            self.samples.clear()
            self.document.jobs.watch(
                self.document.workspace.changed_samples(engine.name),
                lambda thumbnails: self.samples.show_samples(thumbnails) if shown == self._shown else None,
                partial(show_failure, self.page.banner, self.document),
                routine=True,
            )
        return None

    def describe(self, subject: Snapshot) -> None:
        describe_accuracy(self.page, self.engine_in(subject))


def _caption(engine: str, accuracy: Accuracy) -> str:
    words = [f"{accuracy.changed_count:,} of {formatting.count(accuracy.samples, 'sample')} on {engine}"]
    if len(accuracy.changed_samples) < accuracy.changed_count:
        words.append(f"these {len(accuracy.changed_samples)} changed most")
    if accuracy.answers == "classes":
        words.append("fp32’s class → the engine’s")
    if accuracy.boxes is not None:
        words.append("lost boxes are thick and red, added ones thin and blue")
    return "; ".join(words)
