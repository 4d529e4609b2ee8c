"""The curves of a training, as they grow and once it has ended."""

from PySide6.QtWidgets import QWidget

from workbench.viewmodel.training import TrainingProgress, TrainingRun, loss_chart, score_chart
from workbench_ui.charts.card import ChartCard
from workbench_ui.pages.common.page import Page
from workbench_ui.widgets.layout import Grow, row


class Curves(QWidget):
    def __init__(self, page: Page) -> None:
        super().__init__()
        self.score, self.loss = ChartCard(page.document, page), ChartCard(page.document, page)
        for card in (self.score, self.loss):
            card.failed.connect(page.banner.show_error)
        self.setLayout(row(Grow(self.score), Grow(self.loss)))

    def show_progress(self, progress: TrainingProgress) -> None:
        self.score.show_chart(score_chart(progress.metric, progress.curves, progress.planned_epochs))
        self.loss.show_chart(loss_chart(progress.curves, progress.planned_epochs))

    def show_run(self, run: TrainingRun) -> None:
        self.score.show_chart(score_chart(run.metric, run.curves, best=run.best_epoch))
        self.loss.show_chart(loss_chart(run.curves, best=run.best_epoch))
