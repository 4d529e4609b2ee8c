"""How slow code tells whoever waits for it what it is doing."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path


class Reporter:
    """Takes progress and log lines. This one drops them; a job's passes them on."""

    # Whether the user wants what is long or slow to write in the log too, such as the IR after each pass.
    is_verbose = False

    def progress(self, message: str, done: int = 0, total: int = 0) -> None:
        """Say what is happening now. A `total` of 0 means that the amount of work is unknown."""

    def log(self, line: str) -> None:
        """Add a line to the job's log."""

    def publish(self, value: object) -> None:
        """Hand the operation a value before the task has ended, such as a point of a curve. It is pickled."""

    def send_back(self, path: Path) -> None:
        """On a cluster, send a file home now, so that it outlasts a failure. It lies under one of the task's paths."""

    def on_cancel(self, stop: Callable[[], None] | None) -> None:
        """Have a cancel call `stop`, and leave the work a moment to end by itself. None goes back to killing it."""

    def timing(self) -> AbstractContextManager[None]:
        """Surrounds a timing within longer work, such as a search. No prediction runs meanwhile."""
        return nullcontext()
