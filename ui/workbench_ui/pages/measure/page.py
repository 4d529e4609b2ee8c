"""The Measure page: which engine to ship, and then how accurate and how fast each one is, and why."""

from collections.abc import Callable
from itertools import pairwise

import scipy.special  # noqa: F401  The answer needs it, and a page is imported off the window's thread.
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QResizeEvent, QShortcut
from PySide6.QtWidgets import QStackedWidget, QWidget

from workbench import Job
from workbench.viewmodel import PastResult, Recommendation, Snapshot
from workbench.viewmodel.advice import Advice, Remedy, SearchProgress, lacks_sensitive_layers
from workbench.viewmodel.engines import why_it_cannot_run
from workbench.viewmodel.usage import is_for_microcontroller
from workbench.viewmodel.viewing import why_no_source
from workbench_ui import theme
from workbench_ui.charts.card import prepare_plot
from workbench_ui.document import Document
from workbench_ui.pages.common.compare.dialog import CompareDialog
from workbench_ui.pages.common.compare.pictures import Pictures
from workbench_ui.pages.common.fields import ThreadsField
from workbench_ui.pages.common.layer_actions import show_source
from workbench_ui.pages.common.page import Page, show_failure
from workbench_ui.pages.measure.accuracy_tab import AccuracyTab
from workbench_ui.pages.measure.advice_card import AdviceCard
from workbench_ui.pages.measure.best_dialog import BestDialog
from workbench_ui.pages.measure.crossover_tab import CrossoverTab
from workbench_ui.pages.measure.engine_list import EngineList
from workbench_ui.pages.measure.engine_tabs import BatchTab, FiguresTab, LatencyTab, RunsTab
from workbench_ui.pages.measure.gate_dialog import GateDialog
from workbench_ui.pages.measure.gpu_tab import GpuTab
from workbench_ui.pages.measure.history_tab import HistoryTab
from workbench_ui.pages.measure.layer_tabs import LayersTab, RooflineTab, WhyTab
from workbench_ui.pages.measure.microcontroller_tab import MicrocontrollerTab
from workbench_ui.pages.measure.tab import BUSY, Tab
from workbench_ui.pages.measure.views import ViewBar
from workbench_ui.widgets.controls import button, enable, restyle, set_help
from workbench_ui.widgets.layout import Grow, add_to, column, frame
from workbench_ui.widgets.messages import EmptyState
from workbench_ui.widgets.table import ROW_HEIGHT

_FIND = "Find the best engine…"
_ROOM_FOR_DETAILS = 370  # The list of engines may have the rest.
_NARROWEST_VIEW = 480
_PICTURES_AHEAD = 16  # Of each engine.
# What makes each view, when it is first shown.
_MAKERS: dict[str, Callable[["MeasurePage"], QWidget]] = {
    "Accuracy": lambda page: AccuracyTab(page, page.pictures),
    "Latency": LatencyTab,
    "Runs": RunsTab,
    "Batch sizes": BatchTab,
    "CPU or GPU": CrossoverTab,
    "Which GPU": lambda page: GpuTab(page.document),
    "Microcontroller": MicrocontrollerTab,
    "Figures": FiguresTab,
    "Layers": LayersTab,
    "Roofline": RooflineTab,
    "Why": WhyTab,
    "History": lambda page: HistoryTab(page, page.compared),
}


class MeasurePage(Page):
    def __init__(self, document: Document) -> None:
        super().__init__(document, "Measure")
        self.compared: list[PastResult] = []
        self._made: dict[str, QWidget] = {}
        self._undrawn: list[QWidget] = []
        self._subject: Snapshot | None = None
        self._has_only_microcontrollers = False
        self._gate: GateDialog | None = None
        self._search: Job[Recommendation] | None = None
        self._search_shown: SearchProgress | None = None
        self.pictures: Pictures = Pictures(document, self)
        self.pictures.failed.connect(lambda error: show_failure(self.banner, document, error))

        self.answer, self.views = AdviceCard(), ViewBar()
        self.answer.remedy_chosen.connect(self._apply)
        self.answer.export_chosen.connect(self._export)
        self.views.changed.connect(self.refresh)
        for keys, by in (("Ctrl+PgDown", 1), ("Ctrl+Tab", 1), ("Ctrl+PgUp", -1), ("Ctrl+Shift+Tab", -1)):
            QShortcut(QKeySequence(keys), self).activated.connect(lambda by=by: self.views.turn(by))
        timed = (engine.latency.threads for engine in document.workspace.engines if engine.latency)
        self.threads = ThreadsField(next(timed, None), "Threads: ")
        self.threads.setFixedWidth(self.fontMetrics().horizontalAdvance("Threads: 1024") + 44)
        self.threads.valueChanged.connect(lambda _: self.refresh())
        self._source = button("Source code…", self._show_source, "quiet")
        add_to(self.views.corner, self.threads, self._source)
        self._stack = QStackedWidget()
        # Or the hidden Which GPU, which has no panel at its side, would widen the views that have one.
        self._stack.setMinimumWidth(_NARROWEST_VIEW)
        self._no_engines = EmptyState(
            "speedometer",
            "No engines yet",
            "Find the best engine builds and measures all that work here. To choose one yourself, go to Build.",
            button("Go to Build", lambda: self.leads_to.emit("Build")),
        )
        self._searching = EmptyState(
            "magnify", "Building the engines", "Each is listed at the right. Its results appear here as they come."
        )
        for each in (self._no_engines, self._searching):
            self._stack.addWidget(each)
        self.body.setSpacing(5)
        add_to(self.body, self.answer, self.views, Grow(self._stack))

        self.table = EngineList()
        self.table.chosen.connect(document.select_engine)
        restyle(self.details, look="")
        self._side = frame(column(column(self.table, pad=(6, 4)), Grow(self.details), gap=0), "right")
        self.details.setMinimumWidth(theme.DETAILS_WIDTH - 1)
        self.splitter.addWidget(self._side)

        self._compare = button("Compare…", lambda: CompareDialog(document, self).open(), "quiet")
        self._report = button("Report…", lambda: self.leads_to.emit("Report"), "quiet")
        set_help(self._report, "Write one HTML file with the edits, accuracy, charts and environment. Ctrl+R")
        self._to_gate, self._find = button("Gate…", self._show_gate, "quiet"), button(_FIND, self._ask_budget)
        add_to(self.tools, self._compare, self._report, self._to_gate, self._find)
        document.jobs.changed.connect(self._follow_search)

    @property
    def tab(self) -> QWidget:
        return self._tab_named(self.views.view)

    def show_tab(self, name: str) -> None:
        self.views.show_view(name)

    def prepare(self) -> bool:
        if super().prepare():
            return True
        if name := next((name for name in _MAKERS if name not in self._made), None):
            if not prepare_plot(self):
                self._undrawn.append(self._tab_named(name))
        elif self._undrawn:
            self._draw_ahead(self._undrawn.pop())
        else:
            return False
        return True

    def retire(self) -> None:
        super().retire()
        self._search = None
        self.pictures.use(None)
        if self._gate is not None:
            self._gate.deleteLater()

    @property
    def large_parts(self) -> list[QWidget]:
        return list(self._made.values())

    def refresh(self) -> None:
        self._offer_microcontrollers()
        subject, tab, missing = self._current_subject(), self.tab, self.document.missing_files
        why_not = BUSY if self.is_busy else missing
        devices = dict.fromkeys(engine.latency.device for engine in subject.engines if engine.latency)
        timed = [f"Timed on {' and '.join(devices)}.", *subject.advice.warnings] if devices else []
        self.subtitle.setText(" ".join(timed) or "See how accurate and how fast each engine is, and which to ship.")
        self._show_actions(why_not)
        self.answer.setVisible(bool(subject.engines or self._search))
        if self._search is not None:
            self.answer.show_search(self._search_shown, self._search.progress.message.partition(": ")[2])
        elif subject.engines:
            self.answer.show_advice(subject.advice, why_not, missing)
        self._side.setVisible(isinstance(tab, Tab))
        if isinstance(tab, Tab):
            self._show(tab, subject)
        else:
            self._stack.setCurrentWidget(tab)
        self._show_corner(tab, subject)
        if self.isVisible():
            self._want_pictures(subject)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.table.limit_rows(max(3, (self.height() - _ROOM_FOR_DETAILS) // ROW_HEIGHT))

    def _offer_microcontrollers(self) -> None:
        """Their view is there once they are. Where no engine has a time, the group Speed opens on it."""
        engines, choices = self.document.workspace.engines, self.views.choices["Speed"]
        has_any = any(map(is_for_microcontroller, engines))
        choices.buttons["Microcontroller"].setVisible(has_any or choices.current == "Microcontroller")
        has_only = bool(engines) and all(map(is_for_microcontroller, engines))
        if has_only and not self._has_only_microcontrollers:
            choices.current = "Microcontroller"
        self._has_only_microcontrollers = has_only
        # The bar has no room for both the whole word and the field of threads.
        choices.buttons["Microcontroller"].setText("Microcontroller" if has_only else "MCU")

    def _show_actions(self, why_not: str | None) -> None:
        document, missing = self.document, self.document.missing_files
        enable(self._compare, missing, "Compare this network with another, or with itself before training.")
        gate_tip = "Save a baseline, or check against one."
        enable(self._to_gate, missing if document.workspace.engines else "Build an engine first.", gate_tip)
        enable(self._find, why_not, "Build and measure every target and precision, and choose within a budget.")
        engines = document.workspace.engines
        self._find.setVisible(bool(engines))
        if not engines:
            self.set_main(_FIND, self._ask_budget, why_not, lambda: document.command("best"))
            return
        can_run = any(why_it_cannot_run(document, engine) is None for engine in engines)
        why_not = why_not or (None if can_run else why_it_cannot_run(document, engines[0]))
        commands = f"{document.command('validate')} && {document.command('bench', threads=self.threads.count)}"
        self.set_main("Measure all", self._measure_all, why_not, lambda: commands)

    def _show(self, tab: Tab, subject: Snapshot) -> None:
        engine, search, tab.threads = tab.engine_in(subject), self._search_shown, self.threads.count
        if self._search is not None and not (engine and engine.accuracy):
            self._stack.setCurrentWidget(self._searching)
        else:
            is_history = isinstance(tab, HistoryTab) and bool(subject.history)
            self._stack.setCurrentWidget(
                tab if subject.engines or is_history or not tab.needs_engines else self._no_engines
            )
        self.table.setVisible(bool(subject.engines) and tab.needs_engines)
        self.table.show_engines(subject, search.waiting if search else None)
        self.table.follow(engine.name if engine else None)
        tab.refresh(subject)
        is_unbuilt = self._search is not None and not (engine and engine.accuracy)
        shown = type(tab).describe, subject, engine, tab.selected, self.document.missing_files, self.is_busy
        if self.details_are_outdated(*shown, is_unbuilt):
            self.details.fill_soon(lambda: self.details.begin("") if is_unbuilt else tab.describe(subject))

    def _show_corner(self, tab: QWidget, subject: Snapshot) -> None:
        engine, has_content = self.document.engine_among(subject.engines), self._stack.currentWidget() is tab
        for each in self._made.values():
            if isinstance(each, Tab) and each.corner is not None:
                each.corner.setVisible(each is tab and has_content and each.empty.isHidden())
        is_timed = isinstance(tab, Tab) and not isinstance(tab, MicrocontrollerTab)
        is_timed = is_timed and not self._has_only_microcontrollers
        self.threads.setVisible(self.views.group == "Speed" and is_timed and has_content)
        self._source.setVisible(self.views.group == "Details" and engine is not None)
        if engine is not None:
            why_not = BUSY if self._search else why_no_source(engine)
            enable(self._source, why_not, f"Read the code that was generated for {engine.name}.")

    def _draw_ahead(self, tab: QWidget) -> None:
        tab.ensurePolished()
        if isinstance(tab, Tab) and not tab.isVisible():
            tab.refresh(self._current_subject())
        if not self._undrawn and not self.isVisible():
            self.refresh()

    def _tab_named(self, name: str) -> QWidget:
        if name not in self._made:
            tab = self._made[name] = _MAKERS[name](self)
            self._stack.addWidget(tab)
            if isinstance(tab, Tab) and tab.corner is not None:
                self.views.corner.insertWidget(0, tab.corner)
                tab.corner.hide()
            self._order_focus()
        return self._made[name]

    def _current_subject(self) -> Snapshot:
        """During a search, the project as that has it."""
        workspace = self.document.workspace
        search = self._search_shown = workspace.search_progress if self._search else None
        project = search.project if search else self.document.project
        if self.compared and self._subject is not None and project is not self._subject.project:
            history = workspace.history  # An undo can make a past result the present one again.
            self.compared[:] = [each for each in self.compared if each in history]
        past = tuple(self.compared)
        if self._subject is None or project is not self._subject.project or past != self._subject.past:
            self._subject = Snapshot(project, None if search else workspace.recommendation, past=past)
            self.pictures.use((project.recipe.network.key, project.recipe.data.measuring_key))
        return self._subject

    def _want_pictures(self, subject: Snapshot) -> None:
        """Ahead of their turn, since a timing that follows keeps the workers idle."""
        if not self.document.missing_files:
            for differences in filter(None, map(subject.differences, subject.engines)):
                shown = differences.most_telling[:_PICTURES_AHEAD]
                self.pictures.want(sample.index for sample in shown)

    def _order_focus(self) -> None:
        """In the order of reading, and not in that of making."""
        parts = self.answer, self.views, *self._made.values()
        inner = (child for part in parts for child in part.findChildren(QWidget))
        stops = (
            each for each in inner if each.focusPolicy() & Qt.FocusPolicy.TabFocus and each.window() is self.window()
        )
        heading = (self._compare, self._report, self._to_gate, self._find, self.main_button, self.copy_button)
        for first, second in pairwise([*heading, *stops, self.table, self.details]):
            QWidget.setTabOrder(first, second)

    def _measure_all(self) -> None:
        workspace, threads = self.document.workspace, self.threads.count

        def time(_: object) -> None:
            self._want_pictures(self._current_subject())
            self.pictures.fetch()
            self.start(workspace.bench(threads=threads), advise, quietly=True)

        def advise(_: object) -> None:
            if lacks_sensitive_layers(self._current_subject()):
                self.start(workspace.advise(threads=threads), self._suggest, quietly=True)
            else:
                self._suggest(self._current_subject().advice)

        self.start(workspace.validate(), time)

    def _suggest(self, advice: Advice) -> None:
        if advice.engine is not None and not self.document.engine_name:
            self.document.suggest_engine(advice.engine)

    def _apply(self, remedy: Remedy) -> None:
        if not remedy.is_automatic:
            self.leads_to.emit("Data" if remedy.kind == "add data" else "Train for int8")
            return
        known = {engine.name for engine in self.document.workspace.engines}

        def show(advice: Advice) -> None:
            new = (engine.name for engine in self.document.workspace.engines if engine.name not in known)
            if name := next(new, remedy.engine):
                self.document.select_engine(name)

        self.start(self.document.workspace.advise(apply=True, threads=self.threads.count), show)

    def _export(self, engine: str) -> None:
        self.document.select_engine(engine)
        self.leads_to.emit("Export")

    def _show_source(self) -> None:
        if engine := self.document.engine:
            show_source(self, engine.name)

    def _ask_budget(self) -> None:
        dialog = BestDialog(self.document, self.threads.count, self)
        dialog.accepted.connect(lambda: self._start_search(dialog.start()))
        dialog.open()

    def _start_search(self, job: Job[Recommendation]) -> None:
        self._search = job
        self.start(job, lambda found: self.document.suggest_engine(found.engine))

    def _follow_search(self) -> None:
        if (job := self._search) is None:
            return
        if job.has_ended:
            self._search = None
        if job.has_ended or self.document.workspace.search_progress is not self._search_shown:
            self.refresh()
        else:
            self.answer.show_search(self._search_shown, job.progress.message.partition(": ")[2])

    def _show_gate(self) -> None:
        self._gate = self._gate or GateDialog(self.document, self.threads.count, self)
        self._gate.open()
