"""The tabs that compare whole engines: Overview, TimingTab and Batch."""

from dataclasses import replace

from PySide6.QtWidgets import QCheckBox

from workbench.charts.chart import Chart
from workbench.viewmodel import CHARTS, Subject
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.measure.engine_details import describe_batches
from workbench_ui.pages.measure.tab import MainAction, Tab
from workbench_ui.pages.measure.verdict import Verdict
from workbench_ui.widgets.controls import set_help
from workbench_ui.widgets.layout import Grow, add_to, row


class _Charts(Tab):
    """Some of the catalogue's charts in a row."""

    advice = ("Not measured yet", "Measure all compares each engine with the fp32 network, then times it.")

    def __init__(self, page: Page, icon: str, *names: str) -> None:
        super().__init__(page, icon)
        self.cards = {name: self.chart_card(has_legend=False) for name in names}
        self._charted: tuple[Subject | None, list[Chart | None]] = None, []
        self.content.addLayout(row(*map(Grow, self.cards.values())))

    def draw(self, subject: Subject) -> tuple[str, str] | None:
        if subject is not self._charted[0]:
            self._charted = subject, [CHARTS[name].make(subject) for name in self.cards]
        engine, charts = self.engine_in(subject), self._charted[1]
        for each, chart in zip(self.cards.values(), charts, strict=True):
            each.show_chart(chart, engine.name if engine else "", engines=subject.chosen, history=bool(subject.past))
        return None if any(charts) else self.advice


class OverviewTab(_Charts):
    def __init__(self, page: Page) -> None:
        super().__init__(page, "speedometer", "trade-off", "latency")
        self.verdict, self.alarm = Verdict(self.document, "The recommendation"), Verdict(self.document, "Poor engines")
        add_to(self.top, self.verdict, self.alarm)

    def draw(self, subject: Subject) -> tuple[str, str] | None:
        self.verdict.show_recommendation(subject)
        # Beside a recommendation, the table says enough of the poor ones.
        self.alarm.show_poor([] if subject.recommended else subject.engines)
        return super().draw(subject)


class TimingTab(_Charts):
    def __init__(self, page: Page) -> None:
        super().__init__(page, "chart-bell-curve", "distribution", "trace")
        self.alone = QCheckBox("Only the selected engine")
        set_help(self.alone, "Steady engines whose times lie far apart show little when they share an axis.")
        self.alone.toggled.connect(lambda _: page.refresh())
        self.top.addLayout(row(self.alone, None))

    def draw(self, subject: Subject) -> tuple[str, str] | None:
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

    def main_action(self, subject: Subject) -> MainAction:
        return self.engine_action(subject, "Measure batch sizes", "bench_batches", threads=self.threads)

    def describe(self, subject: Subject) -> None:
        describe_batches(self.page, self.engine_in(subject))
