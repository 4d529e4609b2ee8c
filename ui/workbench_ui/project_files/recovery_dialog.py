"""Choosing among the work that was left unsaved."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtWidgets import QWidget

from workbench import Workspace
from workbench.viewmodel import SUFFIX, UnsavedWork
from workbench.viewmodel.command_lines import shell_line
from workbench_ui import theme
from workbench_ui.job_monitor import JobMonitor
from workbench_ui.widgets.controls import button, enable, label
from workbench_ui.widgets.copy_command import copy_command_button
from workbench_ui.widgets.layout import Dialog, card, column, row
from workbench_ui.widgets.messages import Banner
from workbench_ui.widgets.table import Cell, Column, Row, Table

_COLUMNS = (Column("Project"), Column("Time"), Column("Last change", stretches=True), Column("Engines", True))


def time_of(work: UnsavedWork) -> str:
    time = work.time.astimezone()
    return f"{time.day} {time:%b, %H:%M}"


class RecoveryDialog(Dialog):
    def __init__(
        self, works: Sequence[UnsavedWork], jobs: JobMonitor, recover: Callable[[UnsavedWork], object], parent: QWidget
    ) -> None:
        super().__init__("Unsaved work", parent)
        self.setMinimumWidth(780)
        self._jobs, self._recover = jobs, recover
        self._works: dict[str, UnsavedWork] = {}
        self._to_discard: str | None = None
        self.table, self.banner = Table("Unsaved work", _COLUMNS, most_rows_shown=8), Banner()
        self.table.chosen.connect(self._refresh)
        self.table.doubleClicked.connect(self._take)
        self._discard_button, self._main = button("", self._discard), button("Recover", self._take, "main")
        self._main.setDefault(True)
        advice = "Recovering opens the work as it was, with its engines. No project is changed until you save."
        heading = label("Unsaved work", "title"), label(advice, tone="muted", wrap=True)
        copy, later = copy_command_button(self._command), button("Later", self.reject)
        buttons = row(self._discard_button, None, copy, later, self._main)
        self.setLayout(column(*heading, card(self.table, pad=5), self.banner, None, buttons, pad=theme.PAD))
        self._show(works)

    def _show(self, works: Sequence[UnsavedWork]) -> None:
        if not works:
            self.reject()
            return
        self._works = {work.id: work for work in works}
        self.table.show_rows([_row(work) for work in works])
        self.table.follow(works[0].id)
        self._refresh()

    def _refresh(self) -> None:
        self._to_discard = None
        self._discard_button.setText("Discard")
        for each in (self._discard_button, self._main):
            enable(each, None if self.table.current_key else "Select a row first.")

    def _command(self) -> str:
        work = self._works.get(self.table.current_key or "")
        if work is None:
            return shell_line(("recover",), "")
        if self._to_discard:
            return shell_line(("recover", work.id, "--discard"), "")
        name = Path(work.title.rpartition(":")[2]).stem + SUFFIX
        return shell_line(("recover", work.id, *(() if work.path else ("--output", name))), "")

    def _take(self) -> None:
        if (key := self.table.current_key) is not None:
            self.accept()
            self._recover(self._works[key])

    def _discard(self) -> None:
        """It cannot be undone, so it takes a second click."""
        if (key := self.table.current_key) is None:
            return
        if key != self._to_discard:
            self._to_discard = key
            self._discard_button.setText("Discard for good")
            return
        work = self._works[key]

        def discard() -> tuple[UnsavedWork, ...]:
            work.discard()
            return Workspace.unsaved()

        job = self._jobs.start("Discard unsaved work", discard)
        self._jobs.watch(job, self._show, self.banner.show_error, routine=True, owner=self)


def _row(work: UnsavedWork) -> Row:
    title = Cell(work.title, tip=str(work.path)) if work.path else Cell(f"{work.title} (never saved)")
    engines = Cell(str(len(work.engines)), tip=", ".join(work.engines))
    return Row(work.id, [title, time_of(work), work.last_change or "New results", engines])
