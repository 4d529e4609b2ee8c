"""What each tab of the Measure page has: an action for the main button, its content, and an empty state."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from PySide6.QtWidgets import QWidget

from workbench import Job
from workbench.viewmodel import Engine, Snapshot
from workbench.viewmodel.engines import why_it_cannot_run
from workbench_ui.charts.card import ChartCard
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.measure.engine_details import describe_engine
from workbench_ui.widgets.layout import Grow, column, frame
from workbench_ui.widgets.messages import EmptyState


@dataclass(frozen=True)
class MainAction:
    """What the main button does: jobs, of which each starts once the one before has succeeded."""

    text: str
    jobs: tuple[Callable[[], Job[Any]], ...]
    command: str
    why_not: str | None = None
    takes_threads: bool = False


class Tab(QWidget):
    # Whether the table of engines stands below it.
    has_table = True
    # What the page's field says. None leaves each engine its own.
    threads: int | None = None

    def __init__(self, page: Page, icon: str) -> None:
        super().__init__()
        self.page, self.document = page, page.document
        self.top, self.content = column(), column()
        self._filled, self.empty = frame(self.content), EmptyState(icon)
        self.setLayout(column(self.top, Grow(self._filled), Grow(self.empty)))

    @property
    def selected(self) -> object:
        """What the details describe, besides the engine."""
        return None

    def engine_in(self, subject: Snapshot) -> Engine | None:
        """The selected one. A job may have changed the project since the subject was taken."""
        return self.document.engine_among(subject.engines)

    def main_action(self, subject: Snapshot) -> MainAction:
        workspace, command = self.document.workspace, self.document.command
        can_run = any(why_it_cannot_run(self.document, engine) is None for engine in subject.engines)
        why_not = None if can_run else "Build an engine that this computer can run."
        commands = f"{command('validate')} && {command('bench', threads=self.threads)}"
        jobs = workspace.validate, partial(workspace.bench, threads=self.threads)
        return MainAction("Measure all", jobs, commands, why_not, takes_threads=True)

    def draw(self, subject: Snapshot) -> tuple[str, str] | None:
        """Fill `content`, or return the title and the advice of the empty state."""
        raise NotImplementedError

    def describe(self, subject: Snapshot) -> None:
        """Fill the details."""
        describe_engine(self.page, subject, self.engine_in(subject))

    def refresh(self, subject: Snapshot) -> None:
        words = self.draw(subject)
        self._filled.setVisible(words is None)
        self.empty.setVisible(words is not None)
        if words is not None:
            self.empty.say(words[0], f"{words[1]}\n{self.main_action(subject).why_not or ''}".strip())

    def chart_card(self, *, has_legend: bool = True) -> ChartCard:
        chart = ChartCard(self.document, self.page, has_legend=has_legend)
        chart.failed.connect(self.page.banner.show_error)
        return chart

    def engine_action(self, subject: Snapshot, text: str, method: str, **options: object) -> MainAction:
        """A method of the workspace, on the selected engine."""
        engine = self.engine_in(subject)
        name = engine.name if engine else "NAME"
        why_not = why_it_cannot_run(self.document, engine) if engine else "Build an engine first."
        start = partial(getattr(self.document.workspace, method), name, **options)
        return MainAction(text, (start,), self.document.command(method, name, **options), why_not, "threads" in options)
