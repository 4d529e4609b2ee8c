"""The Measure page: how fast each engine is, how close to the fp32 network, and why."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QResizeEvent, QShortcut
from PySide6.QtWidgets import QStackedWidget, QTabBar, QWidget

from workbench import Job
from workbench.viewmodel import PastResult, Recommendation, Snapshot
from workbench_ui.charts.card import prepare_plot
from workbench_ui.document import Document
from workbench_ui.glossary import GLOSSARY
from workbench_ui.pages.common.fields import ThreadsField
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.measure.best_dialog import BestDialog
from workbench_ui.pages.measure.changed_samples_tab import ChangedSamplesTab
from workbench_ui.pages.measure.engine_table import EngineTable
from workbench_ui.pages.measure.engine_tabs import BatchTab, OverviewTab, TimingTab
from workbench_ui.pages.measure.gate_dialog import GateDialog
from workbench_ui.pages.measure.gpu_tab import GpuTab
from workbench_ui.pages.measure.history_tab import HistoryTab
from workbench_ui.pages.measure.layer_tabs import LayersTab, RooflineTab, WhyTab
from workbench_ui.pages.measure.tab import Tab
from workbench_ui.widgets.controls import button, enable, named, set_help, tooltip
from workbench_ui.widgets.layout import Grow, add_to, card, row
from workbench_ui.widgets.messages import EmptyState
from workbench_ui.widgets.table import ROW_HEIGHT

_FIND = "Find the best engine…"
_ROOM_FOR_CHARTS = 500  # And for the headings. The table of engines may have the rest.
_BUSY = "Wait for the job that is running, or cancel it."
# What makes each tab, when it is first shown, and its tooltip.
_TABS: dict[str, tuple[Callable[["MeasurePage"], QWidget], str]] = {
    "Overview": (OverviewTab, "Each engine's accuracy against its latency, and the recommended one"),
    "Timing": (TimingTab, "How the times of single runs are spread, and how they changed from run to run"),
    "Batch": (BatchTab, "Latency, throughput and memory as one run takes more samples"),
    "Layers": (LayersTab, "The time that each layer takes, in one engine or in two"),
    "Roofline": (RooflineTab, GLOSSARY["Roofline"]),
    "Why": (WhyTab, "What limits the engine, in sentences"),
    "Which GPU": (lambda page: GpuTab(page.document), "An estimate of the network's time on GPUs that are not here"),
    "Changed samples": (ChangedSamplesTab, "The samples on which the engine's answer is not the fp32 network's"),
    "History": (lambda page: HistoryTab(page, page.compared), "Timings from other machines and earlier builds"),
}


class MeasurePage(Page):
    def __init__(self, document: Document) -> None:
        super().__init__(document, "Measure")
        self.compared: list[PastResult] = []
        self._made: dict[str, QWidget] = {}
        self._undrawn: list[QWidget] = []
        self._subject: Snapshot | None = None
        self._gate: GateDialog | None = None

        self.tabs = named(QTabBar(drawBase=False, expanding=False), "Tabs")
        self.tabs.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        for name, (_, about) in _TABS.items():
            self.tabs.setTabToolTip(self.tabs.addTab(name), tooltip(about))
        self.tabs.currentChanged.connect(lambda _: self.refresh())
        for keys, by in (("Ctrl+PgDown", 1), ("Ctrl+Tab", 1), ("Ctrl+PgUp", -1), ("Ctrl+Shift+Tab", -1)):
            QShortcut(QKeySequence(keys), self).activated.connect(lambda by=by: self._turn(by))
        timed = (engine.latency.threads for engine in document.workspace.engines if engine.latency)
        self.threads = ThreadsField(next(timed, None), "Threads: ")
        self.threads.setFixedWidth(self.fontMetrics().horizontalAdvance("Threads: 1024") + 44)
        self.threads.valueChanged.connect(lambda _: self.refresh())
        self._stack, self.table = QStackedWidget(), EngineTable()
        self.table.chosen.connect(document.select_engine)
        self._table_card = card(self.table, pad=5)
        self._no_engines = EmptyState(
            "speedometer",
            "No engines yet",
            "Find the best engine builds and measures all that work here. To choose one yourself, go to Build.",
            button("Go to Build", lambda: self.leads_to.emit("Build")),
        )
        self._stack.addWidget(self._no_engines)

        self._report = button("Report…", lambda: self.leads_to.emit("Report"), "quiet")
        set_help(self._report, "Write one HTML file with the edits, accuracy, charts and environment. Ctrl+R")
        self._to_gate, self._find = button("Gate…", self._show_gate, "quiet"), button(_FIND, self._ask_budget)
        add_to(self.tools, self._report, self._to_gate, self._find)
        add_to(self.body, row(self.tabs, None, self.threads, gap=0), Grow(self._stack), self._table_card)

    @property
    def tab(self) -> QWidget:
        return self._tab_named(self.tabs.tabText(self.tabs.currentIndex()))

    def prepare(self) -> bool:
        if super().prepare():
            return True
        if name := next((name for name in _TABS if name not in self._made), None):
            if not prepare_plot(self):
                self._undrawn.append(self._tab_named(name))
        elif self._undrawn:
            self._draw_ahead(self._undrawn.pop())
        else:
            return False
        return True

    def retire(self) -> None:
        super().retire()
        if self._gate is not None:
            self._gate.deleteLater()

    def _draw_ahead(self, tab: QWidget) -> None:
        tab.ensurePolished()
        starts_a_job = isinstance(tab, ChangedSamplesTab)
        if isinstance(tab, Tab) and not starts_a_job and not tab.isVisible():
            tab.refresh(self._current_subject())
        if not self._undrawn and not self.isVisible():
            self.refresh()

    def _tab_named(self, name: str) -> QWidget:
        if name not in self._made:
            self._made[name] = _TABS[name][0](self)
            self._stack.addWidget(self._made[name])
            self._order_focus()
        return self._made[name]

    def show_tab(self, name: str) -> None:
        self.tabs.setCurrentIndex(list(_TABS).index(name))

    def refresh(self) -> None:
        subject, tab = self._current_subject(), self.tab
        missing = self.document.missing_files
        why_not = _BUSY if self.is_busy else missing
        devices = dict.fromkeys(engine.latency.device for engine in subject.engines if engine.latency)
        self.subtitle.setText(" and ".join(devices))
        enable(
            self._to_gate,
            missing if subject.engines else "Build an engine first.",
            "Save a baseline, or check against one.",
        )
        enable(self._find, why_not, "Build and measure every target and precision, and choose within a budget.")
        if isinstance(tab, Tab):
            tab.threads = self.threads.count
        # Where the tab has nothing to measure, the search is the main thing to do.
        action = tab.main_action(subject) if isinstance(tab, Tab) and subject.engines else None
        self._find.setVisible(action is not None)
        self.threads.setVisible(action is not None and action.takes_threads)
        if action is None:
            self.set_main(_FIND, self._ask_budget, why_not, self._command)
        else:
            self.set_main(action.text, lambda: self._run(action.jobs), why_not or action.why_not, self._command)
        self.details.setVisible(isinstance(tab, Tab))
        self._table_card.setVisible(isinstance(tab, Tab) and tab.has_table and bool(subject.engines))
        if isinstance(tab, Tab):
            self._show(tab, subject)
        else:
            self._stack.setCurrentWidget(tab)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.table.limit_rows(max(3, (self.height() - _ROOM_FOR_CHARTS) // ROW_HEIGHT))

    def _show(self, tab: Tab, subject: Snapshot) -> None:
        missing = self.document.missing_files
        engine, is_history = tab.engine_in(subject), isinstance(tab, HistoryTab) and bool(subject.history)
        self._stack.setCurrentWidget(tab if subject.engines or is_history else self._no_engines)
        self.table.show_engines(subject)
        self.table.follow(engine.name if engine else None)
        tab.refresh(subject)
        if self.details_are_outdated(type(tab).describe, subject, engine, tab.selected, missing, self.is_busy):
            self.details.fill_soon(lambda: tab.describe(subject))

    def _current_subject(self) -> Snapshot:
        project = self.document.project
        if self.compared and self._subject is not None and project is not self._subject.project:
            history = self.document.workspace.history  # An undo can make a past result the present one again.
            self.compared[:] = [each for each in self.compared if each in history]
        past = tuple(self.compared)
        if self._subject is None or project is not self._subject.project or past != self._subject.past:
            self._subject = Snapshot(project, self.document.workspace.recommendation, past=past)
        return self._subject

    def _command(self) -> str:
        tab, subject, command = self.tab, self._current_subject(), self.document.command
        return tab.main_action(subject).command if isinstance(tab, Tab) and subject.engines else command("best")

    def _run(self, jobs: Sequence[Callable[[], Job[Any]]]) -> None:
        if jobs:
            self.start(jobs[0](), lambda _: self._run(jobs[1:]))

    def _turn(self, by: int) -> None:
        self.tabs.setCurrentIndex((self.tabs.currentIndex() + by) % self.tabs.count())

    def _order_focus(self) -> None:
        """In the order of reading, and not in that of making."""
        inner = (child for tab in self._made.values() for child in tab.findChildren(QWidget))
        stops = (
            each for each in inner if each.focusPolicy() & Qt.FocusPolicy.TabFocus and each.window() is self.window()
        )
        heading = (self._report, self._to_gate, self._find, self.main_button, self.copy_button)
        for first, second in pairwise([*heading, self.tabs, self.threads, *stops, self.table, self.details]):
            QWidget.setTabOrder(first, second)

    def _ask_budget(self) -> None:
        dialog = BestDialog(self.document, self.threads.count, self)
        dialog.accepted.connect(lambda: self.start(dialog.start(), self._show_best))
        dialog.open()

    def _show_best(self, found: Recommendation) -> None:
        self.show_tab("Overview")
        self.document.suggest_engine(found.engine)

    def _show_gate(self) -> None:
        self._gate = self._gate or GateDialog(self.document, self.threads.count, self)
        self._gate.open()
