"""The Which GPU tab: the estimated time of a run, or of a training step, on GPUs that the user does not have."""

from functools import partial

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QSpinBox, QWidget

from workbench import Job, WorkbenchError
from workbench.base import formatting
from workbench.viewmodel import LARGEST_BATCH, RATED, Estimates, Gpu, arithmetic_rate, own_gpus, rate, roughly
from workbench.viewmodel.command_lines import command
from workbench_ui.document import Document
from workbench_ui.pages.measure.add_gpu_dialog import AddGpuDialog
from workbench_ui.pages.measure.gpu_comparison import GpuComparison, legend
from workbench_ui.widgets.controls import ElidedLabel, button, combo, enable, label, named, narrow_combo, set_items
from workbench_ui.widgets.copy_command import copy_command_button
from workbench_ui.widgets.layout import Grow, card, column, frame, row
from workbench_ui.widgets.messages import EmptyState
from workbench_ui.widgets.notice import Notice, NoticeLine
from workbench_ui.widgets.table import Cell, Column, Row, Table

_COLUMNS = (
    Column("GPU", stretches=True),
    *(Column(precision, True, f"The estimated time of one batch in {precision}") for precision in RATED),
)
# The pair that is asked about most.
_FIRST_PAIR = ("RTX 3090", "A100 80GB SXM")
_CHOICES_SHOWN = 24
_WORKS = ("Inference", "Training")


class GpuTab(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self.document = document
        self.estimates: Estimates | None = None
        self._own: tuple[Gpu, ...] = ()
        self._asked: object = None
        self._job: Job[Estimates] | None = None
        self._chosen_batch: int | None = None
        self.work = named(combo(_WORKS, on_choice=self._choose_work), "Time of")
        self.batch = named(QSpinBox(minimum=1, maximum=LARGEST_BATCH), "Batch")
        self.batch.setKeyboardTracking(False)
        self.batch.valueChanged.connect(self._choose_batch)
        self.add_button, self.remove_button = button("Add a GPU…", self._add), button("Remove", self._remove, "quiet")
        self.banner, self._caption = Notice(), ElidedLabel(Estimates.model_fields["label"].default, tone="warning")
        self.table = Table("Estimated times", _COLUMNS)
        self.first, self.second = narrow_combo("First GPU"), narrow_combo("Second GPU")
        self.table.chosen.connect(self.first.setCurrentText)
        for choice in (self.first, self.second):
            choice.setMaxVisibleItems(_CHOICES_SHOWN)
            choice.currentTextChanged.connect(self._compare)
        self._pair = GpuComparison()
        choices = row(Grow(self.first), label("against"), Grow(self.second))
        self._cards = frame(row(Grow(card(self.table, pad=5), 4), Grow(card(choices, legend(), self._pair, pad=12), 3)))
        self._again = button("Try again", self._retry)
        self._empty = EmptyState("expansion-card", "", "", self._again)
        copy = copy_command_button(
            lambda: document.command_line(command("estimate", batch=self.batch.value(), training=self._is_training))
        )
        line = Grow(NoticeLine(self.banner, self._caption))
        tools = row(self.work, label("Batch"), self.batch, line, copy, self.remove_button, self.add_button)
        self.setLayout(column(tools, Grow(self._cards), Grow(self._empty)))
        document.changed.connect(self.refresh)
        document.replaced.connect(self._forget)
        self._show(None)

    @property
    def _is_training(self) -> bool:
        return self.work.currentText() == _WORKS[1]

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self.refresh()

    def refresh(self) -> None:
        """Estimate again if the network or the choices have changed, and this is in view."""
        if not (self.isVisible() and self.document.is_open):
            return
        network = self.document.project.recipe.network.key
        if (asked := (network, self._chosen_batch, self._is_training)) == self._asked:
            return
        is_other_network = not isinstance(self._asked, tuple) or self._asked[0] != network
        self._asked = asked
        job = self._job = self.document.workspace.estimate(self._chosen_batch, training=self._is_training)
        if is_other_network:
            self._show(None)

        def ended() -> None:
            if job is not self._job:
                return
            self._job = None
            self.banner.hide()
            self._show(job.result() if job.state == "done" else None)
            if job.state == "failed" and job.error:
                self.banner.show_error(job.error)

        self.document.jobs.watch(job, on_end=ended, routine=True)

    def _forget(self) -> None:
        self._chosen_batch = self._job = None
        self._retry()

    def _retry(self) -> None:
        self._asked = None
        self.refresh()

    def _choose_work(self, work: str) -> None:
        self.refresh()

    def _choose_batch(self, batch: int) -> None:
        if self.estimates is None or batch != self.estimates.batch or self._job:
            self._chosen_batch = batch
            self.refresh()

    def _show(self, found: Estimates | None) -> None:
        self.estimates = found
        self._cards.setVisible(found is not None)
        self._empty.setVisible(found is None)
        self._again.setVisible(self._job is None)
        self.remove_button.hide()
        if found is None:
            waiting = ("Estimating", "The network's arithmetic and tensors are being counted.")
            self._empty.say(*(waiting if self._job else ("No estimate", "It was stopped, or could not be made.")))
            return
        self.batch.setValue(found.batch)
        try:
            self._own = own_gpus()
        except WorkbenchError as error:
            self.banner.show_error(error)
        self.remove_button.setVisible(bool(self._own))
        if found.notes:
            self.banner.show_warning(" ".join(found.notes))
        for index, precision in enumerate(RATED, 1):
            self.table.setColumnHidden(index, precision not in found.precisions)
        self.table.show_rows([_row(found, gpu, gpu in self._own) for gpu in found.gpus])
        names = {gpu.name: gpu.name for gpu in found.gpus}
        for choice, usual in zip((self.first, self.second), _FIRST_PAIR, strict=True):
            set_items(choice, names, choice.currentText() if choice.currentText() in names else usual)
        self._compare()

    def _compare(self) -> None:
        assert self.estimates is not None
        first, second = self.first.currentText(), self.second.currentText()
        self.table.follow(first)
        is_own = first in (gpu.name for gpu in self._own)
        enable(self.remove_button, None if is_own else "Select a GPU that you added.", f"Remove the {first}")
        self._pair.show_pair(self.estimates, first, second)

    def _add(self) -> None:
        dialog = AddGpuDialog(self.document, self)
        dialog.added.connect(self._added)
        dialog.open()

    def _added(self, name: str) -> None:
        set_items(self.first, {name: name}, name)  # The others come back with the new estimate.
        self._retry()

    def _remove(self) -> None:
        jobs, name = self.document.jobs, self.first.currentText()
        job = jobs.start(f"Remove the {name}", partial(self.document.workspace.remove_gpu, name))
        jobs.watch(job, lambda _: self._retry(), self.banner.show_error)


def _row(found: Estimates, gpu: Gpu, is_own: bool) -> Row:
    facts = f"{gpu.memory_gb:g} GB at {rate(gpu.bandwidth_gb_s * 1e9, 'B/s')}."
    name = Cell(gpu.name + " (yours)" * is_own, tip=f"{facts} Source: {gpu.source}." if gpu.source else facts)
    return Row(gpu.name, [name, *(_cell(found, gpu, precision) for precision in RATED)])


def _cell(found: Estimates, gpu: Gpu, precision: str) -> Cell:
    if (each := found.of(gpu.name, precision)) is None:
        return Cell(formatting.ABSENT, "muted", f"The table has no {precision} rate for the {gpu.name}.")
    memory = (
        f"It needs about {formatting.scaled(each.memory_bytes, 'B')}, and a batch of {each.largest_batch:,} would fit."
    )
    if each.largest_batch < found.batch:
        return Cell("Too large", "warning", memory)
    rated = arithmetic_rate(gpu.operations_per_s[precision], precision)
    return Cell(roughly(each.ms), tip=f"An estimate, from a rated {rated}: {each.division}. {memory}")
