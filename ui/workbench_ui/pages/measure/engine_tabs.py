"""The views that compare whole engines: Latency, Runs, Batch sizes and Figures."""

from dataclasses import replace

from PySide6.QtWidgets import QCheckBox

from workbench.charts.chart import Chart
from workbench.viewmodel import CHARTS, Snapshot
from workbench.viewmodel.usage import HAS_NO_TIME, is_for_microcontroller
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.measure.engine_details import describe_batches, describe_engine, describe_speed
from workbench_ui.pages.measure.engine_table import EngineTable
from workbench_ui.pages.measure.tab import Tab, ViewAction
from workbench_ui.widgets.controls import set_help
from workbench_ui.widgets.layout import Grow, card, row


class _Charts(Tab):
    """Some of the catalogue's charts in a row."""

    advice = ("Not measured yet", "Measure all compares each engine with the fp32 network, then times it.")

    def __init__(self, page: Page, icon: str, *names: str) -> None:
        super().__init__(page, icon)
        self.cards = {name: self.chart_card(has_legend=False) for name in names}
        self._charted: tuple[Snapshot | None, list[Chart | None]] = None, []
        self.content.addLayout(row(*map(Grow, self.cards.values())))

    def draw(self, subject: Snapshot) -> tuple[str, str] | None:
        if subject is not self._charted[0]:
            self._charted = subject, [CHARTS[name].make(subject) for name in self.cards]
        engine, charts = self.engine_in(subject), self._charted[1]
        for each, chart in zip(self.cards.values(), charts, strict=True):
            each.show_chart(chart, engine.name if engine else "", engines=subject.chosen, history=bool(subject.past))
        if subject.engines and all(map(is_for_microcontroller, subject.engines)) and not any(charts):
            return "No times", HAS_NO_TIME
        return None if any(charts) else self.advice

    def describe(self, subject: Snapshot) -> None:
        describe_speed(self.page, subject, self.engine_in(subject))


class LatencyTab(_Charts):
    def __init__(self, page: Page) -> None:
        super().__init__(page, "speedometer", "latency", "trade-off", "size-latency", "size-error")
        self.by_size = QCheckBox("Against the size of the input")
        set_help(self.by_size, "Time and error as the input gets longer or larger. All other times are at one size.")
        self.by_size.toggled.connect(lambda _: page.refresh())
        self.tools.addWidget(self.by_size)

    def draw(self, subject: Snapshot) -> tuple[str, str] | None:
        measured = (each for engine in subject.engines for each in (engine.latency, engine.accuracy) if each)
        self.by_size.setVisible(has_sizes := any(each.by_size for each in measured))
        words = super().draw(subject)
        for name, each in self.cards.items():
            if name.startswith("size-") != (has_sizes and self.by_size.isChecked()):
                each.hide()
        return words


class RunsTab(_Charts):
    def __init__(self, page: Page) -> None:
        super().__init__(page, "chart-bell-curve", "distribution", "trace")
        self.alone = QCheckBox("Only the selected engine")
        set_help(self.alone, "Steady engines whose times lie far apart show little when they share an axis.")
        self.alone.toggled.connect(lambda _: page.refresh())
        self.tools.addWidget(self.alone)

    def draw(self, subject: Snapshot) -> tuple[str, str] | None:
        engine = self.engine_in(subject)
        self.alone.setVisible(len(subject.timings) > 1 or self.alone.isChecked())
        return super().draw(replace(subject, chosen=(engine.name,)) if engine and self.alone.isChecked() else subject)


class BatchTab(_Charts):
    advice = (
        "No batch sizes measured yet",
        "Measure batch sizes builds the selected engine for larger and larger batches, and times each.",
    )

    def __init__(self, page: Page) -> None:
        super().__init__(page, "chart-line", "batch-latency", "batch-throughput", "batch-memory")

    def action(self, subject: Snapshot) -> ViewAction:
        return self.engine_action(subject, "Measure batch sizes", "bench_batches", threads=self.threads)

    def describe(self, subject: Snapshot) -> None:
        describe_batches(self.page, self.engine_in(subject))


class FiguresTab(Tab):
    def __init__(self, page: Page) -> None:
        super().__init__(page, "table")
        self.table = EngineTable()
        self.table.chosen.connect(self.document.select_engine)
        self.content.addWidget(card(self.table, pad=5))

    def draw(self, subject: Snapshot) -> tuple[str, str] | None:
        engine = self.engine_in(subject)
        self.table.show_engines(subject)
        self.table.follow(engine.name if engine else None)
        return None

    def describe(self, subject: Snapshot) -> None:
        describe_engine(self.page, subject, self.engine_in(subject))
