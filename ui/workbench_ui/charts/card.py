"""A chart with its title, its legend, and the menu that saves it."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QMenu, QWidget

from workbench.charts.chart import Chart, Point, Series
from workbench.viewmodel.command_lines import COMMANDS, Argv
from workbench_ui import dialogs, theme
from workbench_ui.charts.plot import Plot
from workbench_ui.charts.saving import save_chart
from workbench_ui.document import Document
from workbench_ui.widgets.controls import ElidedLabel, menu_button
from workbench_ui.widgets.copy_command import copy_command
from workbench_ui.widgets.layout import Card, Grow, add_to, clear, column, row

_SIGNS = {"circle": "●", "square": "■", "triangle": "▲", "cross": "✕"}
_MOST_PLOTS_IN_A_VIEW = 3


class ChartCard(Card):
    failed = Signal(object)  # A WorkbenchError.
    sample_picked = Signal(int)

    def __init__(self, document: Document, page: QWidget, *, has_legend: bool = True, has_command: bool = True) -> None:
        """It needs no legend where the list of engines is one. `has_command` says that `workbench chart` draws it."""
        super().__init__()
        self._document, self._has_legend, self._has_command = document, has_legend, has_command
        self._legend_shown: object = None
        self.plot = next(iter(_spare_plots(page)), None) or Plot()
        self.engines: Sequence[str] = ()
        self._history = False
        self.plot.picked.connect(self._pick)
        self._title, self._caption = ElidedLabel(look="strong"), ElidedLabel(look="small")
        self.menu = QMenu(self)
        for kind in ("png", "svg", "csv"):
            self.menu.addAction(f"Save as {kind.upper()}…", partial(self._save, kind))
        if has_command:
            self.menu.addAction("Copy as command", self._copy_command)
        self.menu.addSeparator()
        self.menu.addAction("Show all of it\t0", self.plot.go_home)
        self._more = menu_button("tray-arrow-down", "Save the chart", self.menu)
        self._legend = row(gap=5)
        heading = row(Grow(column(2, self._title, self._caption, gap=1)), self._more, gap=0)
        heading.setAlignment(self._more, Qt.AlignmentFlag.AlignTop)
        layout = column(heading, self._legend, Grow(self.plot), gap=4)
        layout.setContentsMargins(12, 8, 8, 6)
        self.setLayout(layout)
        self.plot.show()

    def show_chart(
        self,
        chart: Chart | None,
        engine: str = "",
        layers: Collection[str] = (),
        *,
        engines: Sequence[str] = (),
        history: bool = False,
    ) -> None:
        """With no chart, the card is hidden. `engines` and `history` are what its command needs to draw the same."""
        self.engines, self._history = engines, history
        self.setVisible(chart is not None)
        if chart is None:
            return
        self._title.setText(chart.title)
        self._caption.setText(chart.caption)
        self.plot.show_chart(chart, engine, layers)
        keys = [(_SIGNS[each.symbol], theme.series_colour(each.colour), each.title) for each in chart.legend]
        if self._has_legend and keys != self._legend_shown:
            self._legend_shown = keys
            clear(self._legend)
            for sign, colour, name in keys:
                key = ElidedLabel(sign, "small")
                key.setStyleSheet(f"color: {colour}")
                key.setFixedWidth(12)
                add_to(self._legend, key, ElidedLabel(name, "small"), 6)
            add_to(self._legend, None)

    def _pick(self, series: Series, point: Point) -> None:
        if point.sample is not None:
            self.sample_picked.emit(point.sample)
        elif point.layers:
            self._document.select_layers(point.layers)
        elif any(engine.name == series.engine for engine in self._document.workspace.engines):
            self._document.select_engine(series.engine)

    @property
    def _chart(self) -> Chart:
        assert self.plot.chart is not None
        return self.plot.chart

    def _suggestion(self, kind: str) -> Path:
        return self._document.suggested_path(f"-{self._chart.name}.{kind}")

    def _words(self, path: Path) -> Argv:
        return COMMANDS["save_chart"](self._chart.name, path, engines=self.engines, history=self._history)

    def _copy_command(self) -> None:
        copy_command(self._more, self._document.command_line(self._words(self._suggestion("svg"))))

    def _save(self, kind: str) -> None:
        document = self._document
        if path := dialogs.ask_name(self, "Save the chart", self._suggestion(kind), f"{kind.upper()} (*.{kind})"):
            save = partial(save_chart, self._chart, kind, path, theme.colours(), document.project.recipe)
            job = document.jobs.scheduler.submit_unqueued("Save the chart", save)
            if self._has_command:  # The command line has no Qt to draw a PNG with, and writes the same as SVG.
                document.transcript.note(self._words(path.with_suffix(".csv" if kind == "csv" else ".svg")), job)
            document.jobs.watch(job, on_error=self.failed.emit)


def prepare_plot(page: QWidget) -> bool:
    """Make one plot for the page's next cards, as several at once would stall the window. False if it has enough."""
    if is_short := len(_spare_plots(page)) < _MOST_PLOTS_IN_A_VIEW:
        plot = Plot()
        plot.setParent(page)
        plot.hide()
    return is_short


def _spare_plots(page: QWidget) -> list[Plot]:
    return [child for child in page.children() if isinstance(child, Plot)]
