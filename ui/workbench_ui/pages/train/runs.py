"""The project's runs in a table, with their held-out curves on one chart."""

from collections.abc import Sequence

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from workbench.viewmodel.training import METRIC_TITLES, TrainingRun, runs_chart, score_text, time_in_words
from workbench_ui.charts.card import ChartCard
from workbench_ui.pages.common.page import Page
from workbench_ui.widgets.layout import Grow, card, column
from workbench_ui.widgets.table import Cell, Column, Row, Table

_COLUMNS = (
    Column("Run"),
    Column("What", stretches=True),
    Column("Epochs", is_number=True),
    Column("Time", is_number=True),
    Column("Held out", is_number=True, tip="The score of the epoch that was kept, on samples that it never learned."),
    Column("", tip="Whether the project's network has been through it."),
)


class Runs(QWidget):
    chosen = Signal(int)

    def __init__(self, page: Page) -> None:
        super().__init__()
        self.table, self.chart = Table("Runs", _COLUMNS, most_rows_shown=4), ChartCard(page.document, page)
        self.chart.failed.connect(page.banner.show_error)
        self.table.chosen.connect(lambda key: self.chosen.emit(int(key)))
        self.setLayout(column(card(self.table, pad=4), Grow(self.chart)))

    def show_runs(self, runs: Sequence[TrainingRun], in_force: Sequence[TrainingRun], chosen: TrainingRun) -> None:
        used = {run.number for run in in_force}
        self.table.show_rows([_row(run, run.number in used) for run in reversed(runs)])
        self.table.follow(str(chosen.number))
        self.chart.show_chart(runs_chart(runs, chosen))


def _row(run: TrainingRun, is_used: bool) -> Row:
    cells = (
        Cell(str(run.number), dot=run.number - 1),
        f"{run.title} on {run.data_title}",
        f"{run.epochs:,}",
        time_in_words(run.seconds),
        f"{METRIC_TITLES[run.metric]} {score_text(run.metric, run.score)}",
        Cell("in use", "good") if is_used else Cell("undone", "muted"),
    )
    return Row(str(run.number), cells)
