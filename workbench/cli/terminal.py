"""Results on standard output; progress, warnings and errors on standard error."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from rich.console import Console
from rich.table import Table

from workbench import Job
from workbench.base.files import state_warning
from workbench.base.formatting import printable
from workbench.cli import interrupts
from workbench.cli.progress import showing_progress

Result = TypeVar("Result")
_POLL_S = 0.05


def _console(*, stderr: bool = False) -> Console:
    # Names come from the user's files and stay text. A pipe gets whole lines, however long.
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=None if is_terminal else 1000)


def warn(warning: str) -> None:
    print_error(f"Warning: {warning}", "yellow")


def warn_of_state_folder() -> None:
    if warning := state_warning():
        warn(warning)


def print_error(line: str, style: str | None = None) -> None:
    _console(stderr=True).print(printable(line), style=style, soft_wrap=True)


@dataclass(frozen=True)
class Terminal:
    as_json: bool = False
    verbose: bool = False

    def say(self, line: str = "", style: str | None = None) -> None:
        if not self.as_json:
            _console().print(printable(line), style=style, soft_wrap=True)

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[str]], numbers_from: int | None = None) -> None:
        if self.as_json:
            return
        table = Table(box=None, pad_edge=False, header_style="bold")
        for index, heading in enumerate(headings):
            is_number = numbers_from is not None and index >= numbers_from
            table.add_column(printable(heading), justify="right" if is_number else "left", overflow="fold")
        for row in rows:
            table.add_row(*map(printable, row))
        console = _console()
        with console.capture() as captured:
            console.print(table)
        print("\n".join(line.rstrip() for line in captured.get().splitlines()))

    def result(self, document: Mapping[str, Any]) -> None:
        """The one JSON object of a command. Records in it are written as their fields."""
        if self.as_json:
            text = json.dumps(document, default=lambda record: record.model_dump(mode="json"))
            # JSON has no NaN and no infinity, and other languages' parsers refuse Python's words for them.
            print(json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2))

    def wait(self, job: Job[Result], *, shows_warnings: bool = True) -> Result:
        """Show a job's progress until it ends. Ctrl-C takes effect here, and closing the workspace then cancels it."""
        logged, has_ended = 0, False
        with showing_progress(_console(stderr=True), is_logged=self.verbose) as show:
            while not has_ended:
                has_ended = job.wait(_POLL_S)
                interrupts.check()
                for line in job.log[logged:] if self.verbose else ():
                    print_error(line)
                    logged += 1
                show(job)
        for warning in job.warnings if shows_warnings else ():
            warn(warning)
        return job.result()
