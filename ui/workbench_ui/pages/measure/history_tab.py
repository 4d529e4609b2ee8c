"""The History view: results from other machines and earlier builds, and which of them the other charts show."""

from workbench.base import formatting
from workbench.viewmodel import CHARTS, PastResult, Snapshot, facts, grades, time_of, timing_of_past
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.common.verdicts import GradeCard, grade_cell
from workbench_ui.pages.measure.tab import Tab
from workbench_ui.widgets.controls import button, set_help
from workbench_ui.widgets.layout import card, row
from workbench_ui.widgets.table import Cell, Column, Row, Table

_COLUMNS = (
    Column("Engine", stretches=True),
    Column("Quality", tip="As that build was last validated, which may have been on other data"),
    Column("From"),
    Column("When"),
    Column("Device", stretches=True),
    Column("Time", True, "The median time of a run"),
    Column("Change since", tip="How the engine as it is now compares with that, for each sample"),
    Column("Shown", tip="Whether Latency and Runs show it too. Double-click a row, or press Enter"),
)
_WHEN, _DEVICE = 3, 4


class HistoryTab(Tab):
    def __init__(self, page: Page, compared: list[PastResult]) -> None:
        """It keeps `compared` up to date for the page."""
        super().__init__(page, "history")
        self._compared = compared
        self._history: tuple[PastResult, ...] = ()
        self.card, self.table = self.chart_card(), Table("History", _COLUMNS, most_rows_shown=4)
        self.table.chosen.connect(lambda _: page.refresh())
        self.table.activated.connect(lambda _: self._toggle())
        self.content.addWidget(self.card, 1)
        self.content.addWidget(card(self.table, pad=5))

    @property
    def selected(self) -> PastResult | None:
        """A row's key counts from the oldest, so that it stays with its result as more are added."""
        key = self.table.current_key
        return self._history[-1 - int(key)] if key and int(key) < len(self._history) else None

    def draw(self, subject: Snapshot) -> tuple[str, str] | None:
        self._history, key = subject.history, self.table.current_key
        now = {timing.name: timing for timing in subject.timings if not timing.is_past}
        rows = []
        for index, past in enumerate(self._history):
            then = timing_of_past(past, subject.engines)
            cells: list[Cell | str] = [
                *(Cell(past.engine, dot=then.colour), grade_cell(then.grade), past.origin, time_of(past)),
                *(past.latency.device, formatting.duration(past.latency.p50_ms)),
                facts.change_text(now[past.engine], then) if past.engine in now else formatting.ABSENT,
                Cell("Yes") if past in self._compared else Cell("No", "muted"),
            ]
            rows.append(Row(str(len(self._history) - 1 - index), cells))
        self.table.show_rows(rows)
        # The details have both, and one of them leaves room for the names.
        has_several_devices = len({timing.latency.device for timing in subject.all_timings}) > 1
        self.table.setColumnHidden(_WHEN, has_several_devices)
        self.table.setColumnHidden(_DEVICE, not has_several_devices)
        self.table.follow(key or (rows[0].key if rows else None))
        self.card.show_chart(CHARTS["history"].make(subject))
        advice = "Earlier timings and builds are kept here, with those of other machines that the Build page imports."
        return None if rows else ("No history yet", advice)

    def describe(self, subject: Snapshot) -> None:
        if (past := self.selected) is None:
            return super().describe(subject)
        details = self.page.details
        details.begin(past.engine, f"{past.origin.capitalize()} · {time_of(past)}")
        details.add(6, GradeCard(grades.grade_of_past(past)))
        toggle = button("Stop comparing" if past in self._compared else "Compare in the charts", self._toggle)
        set_help(toggle, "Latency and Runs, under Speed, draw it hollow or dashed, beside the engines.")
        details.add(6, row(toggle, None))
        for heading, pairs in facts.sections_of_past(past).items():
            details.facts(heading, pairs)
        if past.environment and past.environment.machine:
            details.pairs([("Machine", past.environment.machine)])
        return None

    def _toggle(self) -> None:
        if (past := self.selected) is not None:
            (self._compared.remove if past in self._compared else self._compared.append)(past)
            self.page.refresh()
