"""A job's progress: a bar on a terminal, and plain lines in a pipe or a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich import progress
from rich.console import Console

from workbench import Job
from workbench.base.formatting import printable

# A stage with no count gets its line once it has lasted the first. A long one gets another line after each second.
_WORTH_A_LINE_S, _BETWEEN_LINES_S = 2, 15


@contextmanager
def showing_progress(console: Console, is_logged: bool) -> Iterator[Callable[[Job[Any]], None]]:
    """Yields what to call from time to time. Where the log is printed, it has a line for each stage already."""
    if not (console.file.isatty() and console.is_interactive):
        yield (lambda job: None) if is_logged else _Lines(console).show
        return
    columns = (
        progress.SpinnerColumn("dots" if console.encoding.startswith("utf") else "line"),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[left]}"),
    )
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None, left="")

        def show(job: Job[Any]) -> None:
            now = job.progress
            bar.update(task, description=_stage(job), completed=now.done, left=_time_left(job))
            # `update` can set a total, but neither take it away nor restart a task that has reached it.
            bar.tasks[0].total, bar.tasks[0].finished_time = now.total or None, None

        yield show


class _Lines:
    def __init__(self, console: Console) -> None:
        self._console, self._stage, self._began, self._next_line = console, "", 0.0, 0.0

    def show(self, job: Job[Any]) -> None:
        now, clock, stage = job.progress, time.monotonic(), _stage(job)
        is_new, self._stage = stage != self._stage, stage
        if is_new:
            self._began, self._next_line = clock, clock + (0 if now.total else _WORTH_A_LINE_S)
        if clock >= self._next_line:
            share = f" {now.done / now.total:.0%} {_time_left(job)}" if now.total else f" {clock - self._began:.0f} s"
            self._console.print(f"{stage}...{'' if is_new else share}".rstrip(), soft_wrap=True)
            self._next_line = clock + _BETWEEN_LINES_S


def _stage(job: Job[Any]) -> str:
    return printable(job.title if job.progress.message in ("Waiting", "Starting") else job.progress.message)


def _time_left(job: Job[Any]) -> str:
    left = job.seconds_left
    return "" if not left or left < 1 else f"{left:.0f} s left" if left < 90 else f"{left / 60:.0f} min left"
