"""The dialog that compares the project's network with another."""

from typing import Any
from weakref import WeakKeyDictionary

from PySide6.QtCore import QSize, QTimer
from PySide6.QtWidgets import QProgressBar, QWidget

from workbench import Job, Workspace
from workbench.viewmodel.comparing import Comparison, Differences, figures_of, sample_of
from workbench_ui import theme
from workbench_ui.charts.card import ChartCard
from workbench_ui.document import Document
from workbench_ui.pages.common.compare.differences_view import DifferencesView
from workbench_ui.pages.common.compare.form import CompareForm
from workbench_ui.pages.common.compare.pictures import Pictures
from workbench_ui.widgets.controls import ElidedLabel, button, enable, label, named
from workbench_ui.widgets.copy_command import copy_command_button
from workbench_ui.widgets.layout import Dialog, Grow, ScrollArea, add_to, card, clear, column, frame, row
from workbench_ui.widgets.messages import Banner, EmptyState
from workbench_ui.widgets.table import Column, Row, Table

_SIZE, _MARGINS, _FORM_WIDTH = QSize(1300, 800), QSize(80, 70), 380
_ABOUT = "Both networks are built, and run on the same samples. Neither project changes."
# Opening a sample in Try closes the dialog. It comes back with its result, while the network and the data are the same.
_last: WeakKeyDictionary[Workspace, tuple[object, dict[str, Any], Comparison]] = WeakKeyDictionary()


class CompareDialog(Dialog):
    def __init__(self, document: Document, parent: QWidget, *, before_training: bool = False) -> None:
        """With `before_training`, it starts that comparison at once."""
        super().__init__("Compare two networks", parent)
        self.resize((parent.window().size() - _MARGINS).boundedTo(_SIZE))
        self._document = document
        self._job: Job[Comparison] | None = None
        self.comparison: Comparison | None = None
        self.view: DifferencesView | None = None
        self.form, self.banner, self._pictures = CompareForm(document), Banner(), Pictures(document, self)
        self.form.changed.connect(self._refresh)
        self._pictures.failed.connect(self.banner.show_error)
        self.sentence, self.notes = label(look="strong", wrap=True, selectable=True), label(look="small", wrap=True)
        self._figures = column()
        self.table: Table | None = None
        self._choose = button("Choose a network…", self.form.other.ask)
        self._empty, self._views = EmptyState("compare-horizontal", "", "", self._choose), column(gap=5)
        self._answer = card(self.sentence, self.notes, gap=3, pad=12)
        self._status, self._bar = ElidedLabel(tone="muted"), named(QProgressBar(textVisible=False), "Progress")
        self._bar.setFixedWidth(160)
        self._start, self._close = button("Compare", self.start, "main"), button("Close", self.reject)
        self._start.setDefault(True)
        self._shown = frame(self._views)
        left = ScrollArea("Networks and figures", column(self.form, self._figures, None))
        left.setFixedWidth(_FORM_WIDTH)
        right = column(self.banner, self._answer, Grow(self._shown), Grow(self._empty), gap=5)
        copy = copy_command_button(lambda: document.command("compare", **self.form.arguments))
        buttons = row(copy, self._bar, Grow(self._status), self._close, self._start, gap=6)
        title = label("Compare two networks", "title")
        self.setLayout(column(title, Grow(row(left, Grow(right), gap=theme.PAD)), buttons, pad=theme.PAD))
        document.jobs.changed.connect(self._follow_job)
        self.finished.connect(self._cancel)
        self._refresh()
        state, arguments, found = _last.get(document.workspace, (None, {}, None))
        if found and state == self._project_state and (found.is_before_training or not before_training):
            self.form.show_arguments(arguments)
            QTimer.singleShot(theme.AFTER_PAINTING_MS, self, self._view)
            QTimer.singleShot(2 * theme.AFTER_PAINTING_MS, self, lambda: self._show(found))
        elif before_training:
            self.start()

    def start(self) -> None:
        document, arguments, state = self._document, self.form.arguments, self._project_state

        def done(found: Comparison) -> None:
            _last[document.workspace] = state, arguments, found
            self._show(found)

        def ended() -> None:
            self._job = None
            self._refresh()

        self.banner.hide()
        self.comparison, self._job = None, document.workspace.compare(**arguments)
        document.jobs.watch(self._job, done, self.banner.show_error, on_end=ended, owner=self)
        QTimer.singleShot(theme.AFTER_PAINTING_MS, self, self._view)
        self._refresh()

    @property
    def _project_state(self) -> object:
        recipe = self._document.project.recipe
        return recipe.network, recipe.data, recipe.pins

    def _cancel(self) -> None:
        if self._job is not None:
            self._job.cancel()

    def _show(self, found: Comparison) -> None:
        self.comparison = found
        self.sentence.setText(found.sentence)
        is_busy = found.other.latency.was_busy or found.project.latency.was_busy
        self.notes.setText(" ".join([*found.notes, *["The machine was busy, so the times are rough."] * is_busy]))
        self.notes.setVisible(bool(self.notes.text()))
        self._show_figures(found)
        differences = Differences.between(found)
        if differences.aspects:
            dataset = found.source.data.for_measuring[0]
            self._pictures.use(found, found)
            self._view().show_differences(differences, has_pictures=bool(dataset and dataset.has_pictures))
        self._refresh()

    def _show_figures(self, found: Comparison) -> None:
        clear(self._figures)
        tips = found.other.title, found.project.title
        sides = (Column(side, True, tip) for side, tip in zip(found.sides, tips, strict=True))
        rows = [Row(cells[0], cells) for cells in figures_of(found)]
        self.table = Table("Figures", [Column("", stretches=True), *sides], most_rows_shown=len(rows))
        self._figures.addWidget(card(self.table, pad=5))
        self.table.show_rows(rows)

    def _view(self) -> DifferencesView:
        """It is made in a turn of its own, so that neither opening the dialog nor its result stalls the window."""
        if self.view is None:
            chart = ChartCard(self._document, self, has_command=False)
            chart.failed.connect(self.banner.show_error)
            self.view = DifferencesView(chart, self._pictures, "Against each other")
            self.view.opened.connect(self._open_sample)
            add_to(self._views, row(self.view.chooser, None), Grow(self.view))
        return self.view

    def _open_sample(self, index: int) -> None:
        assert self.comparison is not None
        self.accept()
        self._document.open_in_try(sample_of(self.comparison, index, self._document.project.recipe.data))

    def _refresh(self) -> None:
        found, is_running = self.comparison, self._job is not None
        has_samples = found is not None and bool(Differences.between(found).aspects)
        self._choose.setVisible(self.form.why_not is not None)
        self._answer.setVisible(found is not None)
        self._shown.setVisible(has_samples)
        self._empty.setVisible(not has_samples)
        if found is None:
            clear(self._figures)
            self._empty.say("Comparing" if is_running else "Nothing compared yet", _ABOUT)
        else:
            self._empty.say("No samples to show", "The answers of these two networks cannot be set side by side.")
        enable(self._start, "Wait for the comparison, or cancel it." if is_running else self.form.why_not)
        self._close.setText("Cancel" if is_running else "Close")
        self._follow_job()

    def _follow_job(self) -> None:
        self._bar.setVisible(self._job is not None)
        self._status.setText(self._job.progress.message if self._job else "")
        if self._job is not None:
            self._bar.setRange(0, self._job.progress.total)
            self._bar.setValue(self._job.progress.done)
