"""What runs on a Dask worker. The request itself goes to a process of its own, as it does on the user's machine."""

import os
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import dask.config
from distributed import get_worker, secede

from workbench.base.errors import Cancelled, WorkbenchError, portable
from workbench.base.files import unwritable
from workbench.jobs.cluster import store
from workbench.jobs.cluster.locks import claimed
from workbench.jobs.cluster.payload import Entry, Place, files_under, pack_result, path_under, unpack
from workbench.jobs.process import WorkerProcess
from workbench.jobs.reporter import Reporter
from workbench.jobs.request import Request

_POLL_S = 0.1


@dataclass(frozen=True)
class Errand:
    token: str
    topic: str  # Where its progress and log are sent.
    request: str  # The hash of the packed request.
    places: tuple[Place, ...]
    devices: tuple[str, ...]
    is_timing: bool


@dataclass
class Reply:
    result: bytes = b""
    error: WorkbenchError | None = None
    # For each place its folder on that machine, and the files that the request made or changed in it.
    roots: list[str] = field(default_factory=list)
    made: list[list[Entry]] = field(default_factory=list)
    # The whole log, since the last lines that were sent as events can arrive after the reply.
    log: list[str] = field(default_factory=list)


class _Task(Reporter):
    """The Dask task that this thread runs."""

    def __init__(self, errand: Errand, log: list[str]) -> None:
        self._errand, self._log, self._worker = errand, log, get_worker()
        self._key = self._worker.get_current_task()
        self._lock = threading.Lock()

    @property
    def is_wanted(self) -> bool:
        """Dask cannot stop a thread. It marks the task when the client cancels it, or goes away."""
        task = self._worker.state.tasks.get(self._key)
        return task is not None and task.state in ("executing", "long-running")

    def progress(self, message: str, done: int = 0, total: int = 0) -> None:
        self._worker.log_event(self._errand.topic, [self._errand.token, "progress", message, done, total])

    def log(self, line: str) -> None:
        with self._lock:
            self._log.append(line)
            self._worker.log_event(self._errand.topic, [self._errand.token, "log", line])

    def wait_for(self, device: str) -> None:
        if not self.is_wanted:
            raise Cancelled
        self.progress(f"Waiting for {device}, which another job is using")


def serve(errand: Errand) -> Reply:
    reply = Reply()
    task = _Task(errand, reply.log)
    secede()  # The devices' locks say how many jobs can run, and the worker's threads stay free to move files.
    try:
        with tempfile.TemporaryDirectory(dir=store.folder("jobs"), ignore_cleanup_errors=True) as scratch:
            roots = [Path(scratch) / f"{index}.place" for index in range(len(errand.places))]
            reply.roots = [str(root) for root in roots]
            content = store.stored(errand.request).read_bytes()
            store.stored(errand.request).unlink()
            with claimed(errand.devices, errand.is_timing, task.wait_for):
                _lay_out(errand.places, roots)
                variables = {p.variable: str(root) for p, root in zip(errand.places, roots, strict=True) if p.variable}
                reply.result = pack_result(_run(unpack(content, roots), variables, task), roots)
                reply.made = [_collect(place, root) for place, root in zip(errand.places, roots, strict=True)]
    except WorkbenchError as error:
        reply.error = portable(error)
    except OSError as error:
        reply.error = unwritable(Path(error.filename or "the cache"), error)
    return reply


def _lay_out(places: Sequence[Place], roots: Sequence[Path]) -> None:
    for place, root in zip(places, roots, strict=True):
        for name in (".", *place.folders):
            path_under(root, name).mkdir(parents=True, exist_ok=True)
        for entry in place.entries:
            store.lay_out(entry, path_under(root, entry.name), may_change=place.comes_back)


def _run(request: Request[object], variables: dict[str, str], task: _Task) -> object:
    # Dask gives its workers one thread for arithmetic and an allocator that is slow, which would distort timings.
    imposed = dask.config.get("distributed.nanny.pre-spawn-environ", {})
    undone = {name: None for name, value in imposed.items() if os.environ.get(name) == str(value)}
    process, ended = WorkerProcess({**undone, **variables}), threading.Event()

    def watch() -> None:
        while not ended.wait(_POLL_S):
            if not task.is_wanted:
                return process.stop()
        return None

    threading.Thread(target=watch, name="cancel watch", daemon=True).start()
    try:
        return process.run(request, task)
    finally:
        ended.set()
        process.close()


def _collect(place: Place, root: Path) -> list[Entry]:
    made = []
    for path in files_under(root) if place.comes_back else ():
        if (entry := Entry.of(path, root)) not in place.entries:
            store.adopt(entry, path)
            made.append(entry)
    return made
