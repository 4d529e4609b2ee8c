"""The tabs that compare whole engines: Overview, TimingTab and Batch."""

from collections.abc import Sequence
from dataclasses import replace

from PySide6.QtWidgets import QCheckBox

from workbench.base.formatting import count
from workbench.charts.chart import Chart
from workbench.viewmodel import CHARTS, Engine, Snapshot
from workbench_ui.document import Document
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.measure.engine_details import describe_batches
from workbench_ui.pages.measure.tab import MainAction, Tab
from workbench_ui.widgets.controls import ElidedLabel, IconLabel, Tile, label, restyle, set_help
from workbench_ui.widgets.layout import Grow, add_to, row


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
        return None if any(charts) else self.advice


class OverviewTab(_Charts):
    def __init__(self, page: Page) -> None:
        super().__init__(page, "speedometer", "trade-off", "latency")
        self.verdict, self.alarm = Verdict(self.document, "The recommendation"), Verdict(self.document, "Poor engines")
        add_to(self.top, self.verdict, self.alarm)

    def draw(self, subject: Snapshot) -> tuple[str, str] | None:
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

    def main_action(self, subject: Snapshot) -> MainAction:
        return self.engine_action(subject, "Measure batch sizes", "bench_batches", threads=self.threads)

    def describe(self, subject: Snapshot) -> None:
        describe_batches(self.page, self.engine_in(subject))


class Verdict(Tile):
    """One line that leads the Overview with its answer. A click selects the engine that it is about."""

    def __init__(self, document: Document, name: str) -> None:
        self._icon, self._name, self._words = IconLabel("alert"), label(look="strong"), ElidedLabel(tone="muted")
        super().__init__(name, row(self._icon, self._name, self._words, None, gap=8, pad=(12, 8)))
        self._engine = ""
        self.clicked.connect(lambda: document.select_engine(self._engine))

    def show_recommendation(self, subject: Snapshot) -> None:
        found, engine = subject.recommendation, subject.recommended
        poor = {each.name for each in subject.engines if each.grade.quality == "poor"}
        self.setVisible(found is not None and found.engine not in poor)
        if found is None or found.engine in poor:
            return
        budget, warnings = f"the budget of {found.budget}.", " ".join(found.warnings)
        if found.samples_needed:
            budget += f" A lower precision needs {found.samples_needed:,} samples to meet it."
        if engine is None:
            words = f"meets {budget} The closest is {found.engine}. {warnings}"
            self._say(found.engine, "alert", "warning", "No engine", words)
            return
        words = f"is {engine.grade.quality}, and is the fastest within {budget} {warnings}"
        if engine.grade.is_ticked:
            self._say(engine.name, "trophy-outline", "warning" if warnings else "good", engine.name, words)
        else:
            self._say(engine.name, "help-circle-outline", "muted", engine.name, words)

    def show_poor(self, engines: Sequence[Engine]) -> None:
        poor = [engine for engine in engines if engine.grade.quality == "poor"]
        self.setVisible(bool(poor))
        if poor:
            first, others = poor[0], len(poor) - 1
            also = f" {count(others, 'other engine')} {'is' if others == 1 else 'are'} poor too." * bool(others)
            self._say(first.name, "close-circle", "bad", first.name, f"is poor. {first.grade.reason}{also}")

    def _say(self, engine: str, icon: str, tone: str, subject: str, words: str) -> None:
        self._engine = engine
        self._icon.show_icon(icon, tone)
        self._name.setText(subject)
        restyle(self._name, tone=tone)
        self._words.setText(words.strip())
        set_help(self, f"{subject} {words}".strip())
