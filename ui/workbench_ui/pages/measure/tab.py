"""What each view of the Measure page has: its content, an empty state, and perhaps a measurement of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from PySide6.QtWidgets import QWidget

from workbench import Job
from workbench.viewmodel import Engine, Snapshot
from workbench.viewmodel.engines import why_it_cannot_run
from workbench.viewmodel.usage import HAS_NO_TIME, is_for_microcontroller
from workbench_ui.charts.card import ChartCard
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.measure.engine_details import summarize_engine
from workbench_ui.widgets.controls import button, enable
from workbench_ui.widgets.copy_command import copy_command_icon
from workbench_ui.widgets.layout import Grow, column, frame, row
from workbench_ui.widgets.messages import EmptyState

BUSY = "Wait for the job that is running, or cancel it."
Jobs = Sequence[Callable[[], Job[Any]]]


@dataclass(frozen=True)
class ViewAction:
    """What a view's own button does: jobs, of which each starts once the one before has succeeded."""

    text: str
    jobs: Jobs
    command: str
    why_not: str | None = None


def run_in_turn(page: Page, jobs: Jobs) -> None:
    if jobs:
        page.start(jobs[0](), lambda _: run_in_turn(page, jobs[1:]))


class Tab(QWidget):
    # What the page's field says. None leaves each engine its own.
    threads: int | None = None
    # What it puts at the right end of the bar of views, while it has content.
    corner: QWidget | None = None
    needs_engines = True

    def __init__(self, page: Page, icon: str) -> None:
        super().__init__()
        self.page, self.document = page, page.document
        self.tools, self.content = row(gap=8), column()
        self._action: ViewAction | None = None
        # Its button stands among the tools, or in the middle while there is nothing to show.
        self._buttons = [button("", self._act) for _ in range(2)]
        self._copy = copy_command_icon("Copy this view’s command", lambda: self._action.command if self._action else "")
        self._filled, self.empty = frame(self.content), EmptyState(icon, "", "", self._buttons[1])
        top = self.top = row(self.tools, None, self._buttons[0], self._copy, gap=2)
        self.setLayout(column(top, Grow(self._filled), Grow(self.empty), gap=5))

    @property
    def selected(self) -> object:
        """What the details describe, besides the engine."""
        return None

    def engine_in(self, subject: Snapshot) -> Engine | None:
        """The selected one. A job may have changed the project since the subject was taken."""
        return self.document.engine_among(subject.engines)

    def action(self, subject: Snapshot) -> ViewAction | None:
        """None where the page's main button measures what it shows."""
        return None

    def draw(self, subject: Snapshot) -> tuple[str, str] | None:
        """Fill `content`, or return the title and the advice of the empty state."""
        raise NotImplementedError

    def describe(self, subject: Snapshot) -> None:
        """Fill the details."""
        summarize_engine(self.page, subject, self.engine_in(subject))

    def refresh(self, subject: Snapshot) -> None:
        words = self.draw(subject)
        action = self._action = self.action(subject)
        self._filled.setVisible(words is None)
        self.empty.setVisible(words is not None)
        self._copy.setVisible(action is not None)
        for each, is_its_turn in zip(self._buttons, (words is None, words is not None), strict=True):
            each.setVisible(action is not None and is_its_turn)
            if action is not None:
                each.setText(action.text)
                enable(each, BUSY if self.page.is_busy else self.document.missing_files or action.why_not)
        if words is not None:
            self.empty.say(words[0], f"{words[1]}\n{(action and action.why_not) or ''}".strip())

    def chart_card(self, *, has_legend: bool = True) -> ChartCard:
        chart = ChartCard(self.document, self.page, has_legend=has_legend)
        chart.failed.connect(self.page.banner.show_error)
        return chart

    def engine_action(self, subject: Snapshot, text: str, method: str, **options: object) -> ViewAction:
        """A method of the workspace, on the selected engine."""
        engine = self.engine_in(subject)
        name = engine.name if engine else "NAME"
        why_not = why_it_cannot_run(self.document, engine) if engine else "Build an engine first."
        if engine and is_for_microcontroller(engine):
            why_not = HAS_NO_TIME
        start = partial(getattr(self.document.workspace, method), name, **options)
        return ViewAction(text, (start,), self.document.command(method, name, **options), why_not)

    def _act(self) -> None:
        if self._action is not None:
            run_in_turn(self.page, self._action.jobs)
