"""Following jobs: their progress and results are passed from their own threads to the window's."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from PySide6.QtCore import QObject, Qt, Signal, Slot
from shiboken6 import isValid

from workbench import Job, WorkbenchError
from workbench.jobs.scheduler import Scheduler

Result = TypeVar("Result")
OnError = Callable[[WorkbenchError], None]

_MOST_REMEMBERED = 200


class _Watch(NamedTuple):
    on_done: Callable[[Any], object] | None
    on_error: OnError | None
    on_end: Callable[[], object] | None
    is_routine: bool
    owner: QObject


class JobMonitor(QObject):
    changed = Signal()
    warned = Signal(str)
    _news = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.history: list[Job[Any]] = []
        # The last job that the user started, once it has ended.
        self.last: Job[Any] | None = None
        self._watched: dict[Job[Any], _Watch] = {}
        self.scheduler = Scheduler()  # For the window's own jobs.
        self._news.connect(self._receive, Qt.ConnectionType.QueuedConnection)

    @property
    def active(self) -> list[Job[Any]]:
        """Those that have not ended: the user's first, then the window's own."""
        return sorted(self._watched, key=lambda job: (self._watched[job].is_routine, job.state != "running"))

    @property
    def has_user_jobs(self) -> bool:
        return any(not watch.is_routine for watch in self._watched.values())

    def watch(
        self,
        job: Job[Result],
        on_done: Callable[[Result], object] | None = None,
        on_error: OnError | None = None,
        *,
        on_end: Callable[[], object] | None = None,
        routine: bool = False,
        owner: QObject | None = None,
        logged: bool = True,
    ) -> Job[Result]:
        """Call back on the window's thread. A cancelled job calls only `on_end`. A routine one is the window's own.

        Once `owner` has been deleted, nothing is called. Jobs that come by the hundred are best not `logged`.
        """
        self._watched[job] = _Watch(on_done, on_error, on_end, routine, owner or self)
        if logged:
            self.history = [*self.history[-_MOST_REMEMBERED:], job]
        job.subscribe(self._news.emit)
        return job

    def start(self, title: str, work: Callable[[], Result]) -> Job[Result]:
        """Do work of the window's own on another thread."""
        return self.scheduler.submit_unqueued(title, lambda _: work())

    def close(self) -> None:
        self.forget_all()
        self.scheduler.close()

    def forget_all(self) -> None:
        self._watched.clear()
        self.last = None
        self.changed.emit()

    @Slot(object)
    def _receive(self, job: Job[Any]) -> None:
        if job.has_ended and (watch := self._watched.pop(job, None)):
            if not watch.is_routine:
                self.last = job
            if isValid(watch.owner):
                if job.state == "done" and watch.on_done:
                    watch.on_done(job.result())
                elif job.state == "failed" and watch.on_error and job.error:
                    watch.on_error(job.error)
                if watch.on_end:
                    watch.on_end()
            if job.warnings:
                self.warned.emit("\n".join(dict.fromkeys(job.warnings)))
        self.changed.emit()
