"""The worker's side: `python -m workbench.jobs.worker` answers requests until its parent goes away.

It replies with pickled tuples: any number of what a `Reporter` takes, and then one "result" or "error". During a
request the parent can send None to cancel, and True to let a timing start.
"""

import gc
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import BinaryIO

from workbench.base.errors import WorkbenchError, portable, unexpected
from workbench.jobs.process import SCRATCH_VARIABLE, kill_descendants
from workbench.jobs.reporter import Reporter
from workbench.jobs.request import Request
from workbench.jobs.windows import take_children_along

_PROGRESS_INTERVAL_S = 0.05


class _PipeReporter(Reporter):
    def __init__(self, pipe: BinaryIO) -> None:
        self._pipe = pipe
        self._lock = threading.Lock()
        self._last = ("", 0.0)
        self.stop: Callable[[], None] | None = None
        self.may_time = threading.Semaphore(0)

    def send(self, *message: object) -> None:
        content = pickle.dumps(message)
        with self._lock:
            self._pipe.write(content)
            self._pipe.flush()

    def progress(self, message: str, done: int = 0, total: int = 0) -> None:
        now = time.monotonic()
        if message != self._last[0] or done == total or now - self._last[1] > _PROGRESS_INTERVAL_S:
            self._last = (message, now)
            self.send("progress", message, done, total)

    def log(self, line: str) -> None:
        self.send("log", line)

    def publish(self, value: object) -> None:
        self.send("publish", value)

    def send_back(self, path: Path) -> None:
        self.send("send back", path)

    def on_cancel(self, stop: Callable[[], None] | None) -> None:
        self.stop = stop
        self.send("listens", stop is not None)

    @contextmanager
    def timing(self) -> Iterator[None]:
        self.send("timing", True)
        self.may_time.acquire()
        try:
            yield
        finally:
            self.send("timing", False)


def _take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Move the conversation off the standard streams, where libraries print and compilers read."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, replies


def _use_own_scratch() -> None:
    if folder := os.environ.pop(SCRATCH_VARIABLE, None):
        with suppress(OSError):
            Path(folder).mkdir(mode=0o700)
            os.environ.update(dict.fromkeys(("TMPDIR", "TEMP", "TMP"), folder))
            tempfile.tempdir = folder


def _listen(pipe: BinaryIO, queue: SimpleQueue[bytes], reporter: _PipeReporter) -> None:
    """The pipe closes however the parent ends, so no worker outlives it."""
    try:
        while True:
            if (content := pickle.load(pipe)) is True:
                reporter.may_time.release()
            elif content is not None:
                queue.put(content)
            elif stop := reporter.stop:
                stop()
    finally:
        kill_descendants(os.getpid())
        if sys.platform != "win32" and os.getpgrp() == os.getpid():
            os.killpg(0, signal.SIGKILL)  # A process whose own parent has ended is no descendant any more.
        os._exit(0)


def _answer(content: bytes, reporter: Reporter) -> tuple[str, object]:
    try:
        request: Request[object] = pickle.loads(content)
        return "result", request.call(reporter)
    except WorkbenchError as error:
        return "error", portable(error)
    except MemoryError:
        return "error", WorkbenchError("The job ran out of memory.", "Use a smaller batch or input size.")
    except Exception as error:
        reporter.log(traceback.format_exc())
        return "error", unexpected(error)


def main() -> None:
    gc.set_threshold(50_000)  # Graphs are many small objects, which the default would scan again and again.
    requests, replies = _take_pipes()
    take_children_along()
    _use_own_scratch()
    queue: SimpleQueue[bytes] = SimpleQueue()
    reporter = _PipeReporter(replies)
    threading.Thread(target=_listen, args=(requests, queue, reporter), daemon=True).start()
    while True:
        reporter.send(*_answer(queue.get(), reporter))


if __name__ == "__main__":
    main()
