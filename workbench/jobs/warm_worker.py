"""A worker that stays between tasks, and so keeps its imports and what it has loaded."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from workbench.jobs.process import WorkerProcess

_POLL_S = 0.05


class WarmWorker:
    """It runs one task at a time. A new process takes its place once a crash or a cancel has ended it."""

    def __init__(self, start: Callable[[], WorkerProcess]) -> None:
        self._start, self._lock = start, threading.RLock()
        self._process: WorkerProcess | None = None

    @contextmanager
    def held(self, while_waiting: Callable[[], None]) -> Iterator[None]:
        """No other thread can give it a task meanwhile. `while_waiting` can raise, to give up."""
        while not self._lock.acquire(timeout=_POLL_S):
            while_waiting()
        try:
            yield
        finally:
            self._lock.release()

    @property
    def process(self) -> WorkerProcess:
        """For the thread that holds it."""
        if self._process is not None and not self._process.can_serve:
            self.close()
        self._process = self._process or self._start()
        return self._process

    def close(self) -> None:
        if self._process is not None:
            self._process.close()
            self._process = None
