"""A slow operation as its caller sees it."""

import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, Literal, cast

from workbench.base.errors import Cancelled, WorkbenchError, unexpected
from workbench.jobs.request import Progress, Result

State = Literal["waiting", "running", "done", "failed", "cancelled"]


class Job(Generic[Result]):
    """Work in the background. `result()` waits for it, and raises the error that it ended with."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.state: State = "waiting"
        self.progress = Progress("Waiting")
        self.log: list[str] = []
        self.warnings: list[str] = []
        self.error: WorkbenchError | None = None
        self._value: Result | None = None
        self._lock = threading.Lock()
        self._ended = threading.Event()
        self._listeners: list[Callable[[Job[Result]], None]] = []
        self._stop = threading.Event()
        self._interrupts: list[Callable[[], None]] = []
        self._stage_began = (time.monotonic(), 0)

    @property
    def has_ended(self) -> bool:
        return self.state not in ("waiting", "running")

    @property
    def seconds_left(self) -> float | None:
        """An estimate for the present stage, once there is enough of it to go by."""
        progress, (began, done_then) = self.progress, self._stage_began
        elapsed = time.monotonic() - began
        if progress.done <= done_then or elapsed < 1:
            return None
        return elapsed * (progress.total - progress.done) / (progress.done - done_then)

    def result(self, timeout: float | None = None) -> Result:
        if not self.wait(timeout):
            raise TimeoutError(f"'{self.title}' has not ended after {timeout} s.")
        if self.error is not None:
            raise self.error
        return cast(Result, self._value)

    def wait(self, timeout: float | None = None) -> bool:
        """Wait for the end, whatever it is. False if the time ran out first."""
        return self._ended.wait(timeout)

    def cancel(self) -> None:
        """Stop the job and every process that it started. Does nothing once it has ended."""
        with self._lock:
            self._stop.set()
            for interrupt in self._interrupts:
                interrupt()
            was_waiting = self.state == "waiting"
            if was_waiting:
                self.state, self.error = "cancelled", Cancelled()
        if was_waiting:
            self._end()

    def subscribe(self, listener: Callable[["Job[Result]"], None]) -> None:
        """Call `listener` now, and after each change of state, progress or log, from the job's own thread."""
        self._listeners.append(listener)
        listener(self)

    # The rest is the scheduler's side.

    def _execute(self, work: Callable[[], Result]) -> None:
        with self._lock:
            if self.state != "waiting":
                return
            self.state = "running"
        self._report(Progress("Starting"))
        try:
            self._value = work()
        except WorkbenchError as error:
            self.error = Cancelled() if self._stop.is_set() else error
        except Exception as error:
            self.log.append(traceback.format_exc())
            self.error = unexpected(error)
        self.state = "done" if self.error is None else "cancelled" if self._stop.is_set() else "failed"
        self._end()

    def _raise_if_cancelled(self) -> None:
        if self._stop.is_set():
            raise Cancelled

    @contextmanager
    def _interrupted_by(self, interrupt: Callable[[], None]) -> Iterator[None]:
        with self._lock:
            self._raise_if_cancelled()
            self._interrupts.append(interrupt)
        try:
            yield
        finally:
            with self._lock:
                self._interrupts.remove(interrupt)
        self._raise_if_cancelled()

    def _report(self, progress: Progress) -> None:
        if progress.total != self.progress.total or progress.done < self.progress.done:
            self._stage_began = (time.monotonic(), progress.done)
        self.progress = progress
        self._notify()

    def _add_to_log(self, line: str) -> None:
        self.log.append(line)
        self._notify()

    def _end(self) -> None:
        self._notify()
        self._ended.set()

    def _notify(self) -> None:
        for listener in list(self._listeners):
            try:
                listener(self)
            except Exception:  # A listener's fault must not leave the job unfinished for everyone else.
                self.log.append(traceback.format_exc())
