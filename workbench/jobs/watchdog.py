"""Ending a worker that takes too much memory, or that has stopped making progress."""

import math
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from workbench.base.errors import InputError, WorkbenchError
from workbench.base.formatting import scaled
from workbench.base.limits import WORKER_MEMORY_SHARE

_POLL_S = 0.1
_MEMORY, _TIME = "WORKBENCH_MAX_MEMORY_GB", "WORKBENCH_MAX_STEP_S"
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class Watchdog:
    """Watches one request from the parent, since a worker that is stuck in a library runs no thread of its own."""

    def __init__(self, pid: int, kill: Callable[[], None], patience_s: float) -> None:
        self._pid, self._kill = pid, kill
        self._most_bytes = worker_memory_limit()
        self._patience_s = cap_from(_TIME, patience_s)
        self._quiet_s = self._used_s = 0.0
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="watchdog", daemon=True)
        self.verdict: WorkbenchError | None = None

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()

    def note_progress(self) -> None:
        self._quiet_s = 0

    def _watch(self) -> None:
        with suppress(psutil.Error):
            while self.verdict is None and not self._ended.wait(_POLL_S):
                worker = psutil.Process(self._pid)
                self._count_time(worker)
                self.verdict = self._judge(worker)
        if self.verdict is not None:
            self._kill()

    def _count_time(self, worker: psutil.Process) -> None:
        """By polls, so that a machine's sleep does not count. Nor does waiting for a core of a busy one."""
        before, self._used_s = self._used_s, sum(worker.cpu_times()[:2])
        # Windows calls every process running that is not suspended.
        wants_a_core = psutil.POSIX and worker.status() == psutil.STATUS_RUNNING
        self._quiet_s += min(self._used_s - before, _POLL_S) if wants_a_core else _POLL_S

    def _judge(self, worker: psutil.Process) -> WorkbenchError | None:
        memory = worker.memory_info()
        # Mapped files, such as weights and samples, can be given back at any time.
        if memory.rss - getattr(memory, "shared", 0) > self._most_bytes:
            return WorkbenchError(
                f"The job was stopped, as it took more than the limit of {scaled(self._most_bytes, 'B')} of memory.",
                f"The project is unchanged. Use a smaller batch or input size, or set {_MEMORY} higher.",
            )
        if self._quiet_s > self._patience_s:
            return WorkbenchError(
                f"The job was stopped, as it made no progress within the limit of {self._patience_s:g} s.",
                f"The project is unchanged. Look for a loop in the network that never ends, or set {_TIME} higher.",
            )
        return None


def worker_memory_limit() -> float:
    """In bytes."""
    return cap_from(_MEMORY, WORKER_MEMORY_SHARE * _machine_bytes() / 1e9) * 1e9


def cap_from(variable: str, default: float) -> float:
    """A limit that the user may set in the environment."""
    text = os.environ.get(variable, "")
    try:
        number = float(text or default)
    except ValueError:
        number = math.nan
    if not number > 0:
        raise InputError(f"{variable} is '{text}'.", "Set it to a number above 0, or leave it unset.")
    return number


@cache
def _machine_bytes() -> int:
    sizes = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path(path).read_text()))
    return min(sizes)
