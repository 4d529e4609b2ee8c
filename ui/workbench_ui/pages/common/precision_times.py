"""The dialog that times a training step in each precision, and offers the fastest."""

from collections.abc import Sequence

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from workbench import Job
from workbench.viewmodel.training_devices import POLICIES, TIME_COLUMNS, PrecisionTime, PrecisionTimes, time_cells
from workbench_ui import theme
from workbench_ui.document import Document
from workbench_ui.pages.common.training_memory import MemoryBar
from workbench_ui.widgets.controls import button, enable, label
from workbench_ui.widgets.copy_command import copy_command_button
from workbench_ui.widgets.layout import Dialog, card, column, row
from workbench_ui.widgets.messages import Banner
from workbench_ui.widgets.table import Cell, Column, Row, Table

_TIPS = {
    "Step": "The forward pass, the backward pass and the optimizer, without loading the data",
    "Speed-up": "Over fp32",
    "Memory": "The weights, their gradients, the optimizer and the saved activations",
    "Tensor cores": "Whether kernels that use them ran in the step",
}
_COLUMNS = [Column(title, index > 0, _TIPS.get(title, ""), index == 0) for index, title in enumerate(TIME_COLUMNS)]


class PrecisionTimesDialog(Dialog):
    """It starts timing at once, on the first of `devices`. Closing it stops that."""

    chosen = Signal(str)

    def __init__(
        self,
        document: Document,
        parent: QWidget,
        devices: Sequence[str] = (),
        batch_size: int | None = None,
        layers: str = "all",
    ) -> None:
        super().__init__("Time each precision", parent)
        self.setFixedWidth(700)
        self.times: PrecisionTimes | None = None
        device = devices[0] if devices else None
        share = batch_size and -(-batch_size // max(len(devices), 1))
        self._answer, self._about = label(wrap=True), label(tone="muted", wrap=True)
        self.table = Table("Times of a training step", _COLUMNS, len(POLICIES))
        self.table.chosen.connect(self._select)
        self.banner, self.memory = Banner(), MemoryBar(columns=4)
        self._use = button("Use", self._choose, "main")
        self._use.setDefault(True)
        enable(self._use, "Nothing has been timed yet.")
        copy = copy_command_button(lambda: document.command("time_precisions", device, batch_size=share, layers=layers))
        self.setLayout(
            column(
                label(self.windowTitle(), "title"),
                self._answer,
                self.banner,
                card(self.table, pad=5),
                self._about,
                self.memory,
                None,
                row(copy, None, button("Close", self.reject), self._use, gap=6),
                pad=theme.PAD + 4,
            )
        )
        self.setMinimumHeight(460)
        self.table.show_rows([Row(name, [name, *[""] * (len(_COLUMNS) - 1)]) for name in POLICIES])
        self._job: Job[PrecisionTimes] = document.workspace.time_precisions(device, batch_size=share, layers=layers)
        document.jobs.changed.connect(self._follow)
        document.jobs.watch(self._job, self._show, self.banner.show_error, owner=self)
        self.finished.connect(lambda: self._job.cancel())

    def _follow(self) -> None:
        if self._job.state == "cancelled":
            self._answer.setText("The timing was stopped.")
        elif self._job.state == "failed":
            self._answer.hide()
        elif not self._job.has_ended:
            self._answer.setText(f"{self._job.progress.message}…")

    def _show(self, times: PrecisionTimes) -> None:
        self.times = times
        self._answer.setText(times.sentence)
        self.table.show_rows([_row(times, each) for each in times.rows])
        first = (times.fastest or times.rows[0]).precision
        self.table.follow(first)
        self._select(first)

    def _select(self, precision: str) -> None:
        if self.times is not None:
            (timed,) = (each for each in self.times.rows if each.precision == precision)
            self._about.setText(timed.problem or POLICIES[precision].description)
            self.memory.show_plan(timed.memory)
            self._use.setText(f"Use {precision}")
            enable(self._use, timed.problem or None)

    def _choose(self) -> None:
        self.chosen.emit(self.table.current_key)
        self.accept()


def _row(times: PrecisionTimes, timed: PrecisionTime) -> Row:
    tone = "muted" if timed.problem else ""
    return Row(timed.precision, [Cell(text, tone, timed.problem) for text in time_cells(times, timed)])
