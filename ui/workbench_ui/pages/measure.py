"""The Measure page: how fast each engine is, and how close to the fp32 network."""

from collections.abc import Sequence

from workbench import wording
from workbench.measure.results import Latency
from workbench.workspace.status import Engine
from workbench_ui import theme
from workbench_ui.charts.chart import Series
from workbench_ui.charts.distribution import DistributionChart
from workbench_ui.charts.latency import LatencyChart
from workbench_ui.document import Document
from workbench_ui.pages.accuracy_details import add_accuracy
from workbench_ui.pages.engines import engine_caption, ran_in, size_text, state_cell
from workbench_ui.pages.gallery import Gallery
from workbench_ui.pages.page import Page
from workbench_ui.widgets.basics import button, card, enable, frame, row
from workbench_ui.widgets.details import copy_command_button
from workbench_ui.widgets.messages import EmptyState
from workbench_ui.widgets.table import Cell, Column, Row, Table

_COLUMNS = (
    Column("Engine", stretches=True),
    Column("Ran in", tip="The arithmetic that the built engine really uses"),
    Column("p50", True, "Half of the runs were faster than this"),
    Column("p99", True, "One run in a hundred was slower than this"),
    Column("Speed-up", True, "Samples a second, over those of the first measured fp32 engine"),
    Column("Agreement", True, "The share of the fp32 network’s classes, pixels or boxes that it keeps"),
    Column("Error", True, "The largest difference from the fp32 network’s outputs"),
    Column("Size", True),
)


class MeasurePage(Page):
    def __init__(self, document: Document) -> None:
        super().__init__(document, "Measure")
        self.latency_chart, self.distribution_chart = LatencyChart(), DistributionChart()
        self.table = Table("Measurements", _COLUMNS, most_rows_shown=6)
        for chosen in (self.table.chosen, self.latency_chart.picked, self.distribution_chart.picked):
            chosen.connect(document.select_engine)
        charts = row()
        charts.addWidget(self.latency_chart, 1)
        charts.addWidget(self.distribution_chart, 1)
        self._charts, self._table_card = frame(charts), card(self.table, pad=5)
        self._to_build = button("Go to Build", lambda: self.leads_to.emit("Build"))
        self._empty = EmptyState("speedometer", "", "", self._to_build)
        self._series_shown: object = None
        self.gallery, self._show_gallery = Gallery(self), button("Changed samples", self.refresh)
        self._show_gallery.setCheckable(True)
        self.tools.addWidget(self._show_gallery)
        self.body.addWidget(self.gallery, 1)
        self.body.addWidget(self._charts, 1)
        self.body.addWidget(self._empty, 1)
        self.body.addWidget(self._table_card)

    def refresh(self) -> None:
        engines, selected = self.document.workspace.engines, self.document.engine
        runnable = [engine for engine in engines if engine.state != "stale" and self._can_run(engine)]
        why_not = "Build an engine that this computer can run." if not runnable else None
        self.set_main("Measure all", self._measure, "They are being measured." if self.is_busy else why_not)
        series = [
            Series(engine.name, theme.series_colour(index), engine.latency, engine == selected)
            for index, engine in enumerate(engines)
            if engine.latency
        ]
        self.subtitle.setText(" and ".join(dict.fromkeys(item.latency.device for item in series)))
        has_changes = bool(selected and selected.accuracy and selected.accuracy.changed_count)
        enable(self._show_gallery, None if has_changes else "Select a validated engine that changes some answer.")
        self._show_gallery.setVisible(any(engine.accuracy and engine.accuracy.interval for engine in engines))
        if (shows_gallery := has_changes and self._show_gallery.isChecked()) and selected:
            self.gallery.show_engine(selected)
        self.gallery.setVisible(shows_gallery)
        self._charts.setVisible(bool(series) and not shows_gallery)
        self._empty.setVisible(not series and not shows_gallery)
        self._to_build.setVisible(not runnable)
        if runnable:
            self._empty.say(
                "Not measured yet", "Measure all compares each engine with the fp32 network, then times it."
            )
        else:
            self._empty.say("Nothing to measure", why_not or "")
        if series and series != self._series_shown:
            self._series_shown = series
            self.latency_chart.show_series(series)
            self.distribution_chart.show_series(series)
        self._table_card.setVisible(bool(engines))
        self.table.show_rows([_row(index, engine, _baseline(engines)) for index, engine in enumerate(engines)])
        self.table.follow(selected.name if selected else None)
        if self.details_are_outdated(selected):
            self._show_details(selected)

    def _can_run(self, engine: Engine) -> bool:
        found = self.document.machine.get(engine.spec.target)
        return found is None or bool(found.devices)

    def _measure(self) -> None:
        workspace = self.document.workspace
        self.start(workspace.validate(), lambda _: self.start(workspace.bench()))

    def _show_details(self, engine: Engine | None) -> None:
        if engine is None:
            self.details.begin("Measurements", "They come from the built engine, on the device that it really runs on.")
            return
        self.details.begin(engine.name, engine_caption(engine))
        if engine.state != "built":
            self.details.text("Not measured", f"{state_cell(engine).tip}.")
        if engine.slower:
            self.details.text("Slower than fp32", engine.slower)
        if engine.latency:
            self.details.facts(f"Latency on {engine.latency.device}", _latency_facts(engine.latency, engine.spec.batch))
        if engine.accuracy:
            add_accuracy(self.details, engine.accuracy)
        if engine.state != "stale":
            export = button("Export…", lambda: self.leads_to.emit("Export"))
            copy = copy_command_button(lambda: self.document.command("bench", "--engine", engine.name))
            self.details.add(12, row(export, copy, None, gap=4))


def _per_second(engine: Engine) -> float | None:
    return 1000 * engine.spec.batch / max(engine.latency.p50_ms, 1e-9) if engine.latency else None


def _baseline(engines: Sequence[Engine]) -> float | None:
    in_order = sorted(engines, key=lambda engine: engine.spec.precision != "fp32")
    return next(filter(None, map(_per_second, in_order)), None)


def _row(index: int, engine: Engine, baseline: float | None) -> Row:
    latency, accuracy, rate, absent = engine.latency, engine.accuracy, _per_second(engine), wording.ABSENT
    times = [wording.duration(latency.p50_ms), wording.duration(latency.p99_ms)] if latency else [absent] * 2
    speed_up = f"{wording.significant(rate / baseline, 2)}×" if rate and baseline else absent
    return Row(
        engine.name,
        [
            Cell(engine.name, dot=index),
            ran_in(engine) if engine.state == "built" else state_cell(engine),
            *times,
            Cell(f"{speed_up}, slower", "warning", engine.slower) if engine.slower else speed_up,
            wording.percent(accuracy.agreement if accuracy else None),
            wording.error_size(accuracy.largest_error) if accuracy else absent,
            size_text(engine),
        ],
    )


def _latency_facts(latency: Latency, batch: int) -> list[tuple[str, str]]:
    times = (("p50", latency.p50_ms), ("p99", latency.p99_ms), ("Fastest", latency.quantiles_ms[0]))
    return [
        *((name, wording.duration(time)) for name, time in times),
        ("Samples a second", wording.scaled(1000 * batch / max(latency.p50_ms, 1e-9))),
        ("Runs", f"{latency.runs:,} after {latency.warm_up_runs:,} to warm up"),
        *([("Threads", str(latency.threads))] if latency.threads else []),
    ]
