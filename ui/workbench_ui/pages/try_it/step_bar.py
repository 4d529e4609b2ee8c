"""For a network with state: where a sample stands in its sequence, and stepping on from typed values."""

from collections.abc import Callable

from PySide6.QtWidgets import QWidget

from workbench.viewmodel import Sample, TypedSample, live_samples
from workbench.viewmodel.predictions import SideBySide
from workbench_ui.widgets.controls import button, enable, label, set_help
from workbench_ui.widgets.layout import row


class StepBar(QWidget):
    def __init__(self, step: Callable[[], object], reset: Callable[[], object]) -> None:
        super().__init__()
        self.place = label(tone="muted")
        self._step, self._reset = button("Next step", step), button("Start again", reset)
        set_help(self._step, "Keep the state that this step leaves, and go on to the next.")
        self.setLayout(row(self.place, self._step, self._reset, gap=6))

    def show_step(self, both: SideBySide, sample: Sample | None) -> None:
        self.place.setText(live_samples.step_in_words(both.sample))
        self._step.setVisible(isinstance(sample, TypedSample) or both.sample.count > 1)
        enable(self._reset, None if both.sample.step else "This is the first step.", "Start the sequence again.")
