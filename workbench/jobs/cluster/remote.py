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
from workbench.jobs.cluster.payload import FileEntry, Mirror, files_under, pack_result, path_under, unpack
from workbench.jobs.process import WorkerProcess
from workbench.jobs.reporter import Reporter
from workbench.jobs.request import Request

_POLL_S = 0.1


@dataclass(frozen=True)
class RemoteRequest:
    token: str
    topic: str  # Where its progress and log are sent.
    payload_sha256: str
    mirrors: tuple[Mirror, ...]
    devices: tuple[str, ...]
    is_timing: bool
    imports: tuple[str, ...]  # For the fork server, which stays with the Dask worker.


@dataclass
class Reply:
    result: bytes = b""
    error: WorkbenchError | None = None
    # For each mirror its folder on that machine, and the files that the request made or changed in it.
    roots: list[str] = field(default_factory=list)
    made: list[list[FileEntry]] = field(default_factory=list)
    # The whole log, since the last lines that were sent as events can arrive after the reply.
    log: list[str] = field(default_factory=list)
    # For the same reason, the files that were sent back early.
    snapshots: list[store.Snapshot] = field(default_factory=list)


class _DaskTask(Reporter):
    """The Dask task that this thread runs."""

    def __init__(self, call: RemoteRequest, reply: Reply) -> None:
        self._call, self._reply, self._worker = call, reply, get_worker()
        self._key = self._worker.get_current_task()
        self._lock = threading.Lock()

    @property
    def is_wanted(self) -> bool:
        """Dask cannot stop a thread. It marks the task when the client cancels it, or goes away."""
        task = self._worker.state.tasks.get(self._key)
        return task is not None and task.state in ("executing", "long-running")

    def progress(self, message: str, done: int = 0, total: int = 0) -> None:
        self._worker.log_event(self._call.topic, [self._call.token, "progress", message, done, total])

    def log(self, line: str) -> None:
        with self._lock:
            self._reply.log.append(line)
            self._worker.log_event(self._call.topic, [self._call.token, "log", line])

    def publish(self, value: object) -> None:
        content = pack_result(value, [Path(root) for root in self._reply.roots])
        self._worker.log_event(self._call.topic, [self._call.token, "publish", content])

    def send_back(self, path: Path) -> None:
        for index, root in enumerate(map(Path, self._reply.roots)):
            if path.is_relative_to(root):
                snapshot = store.take_snapshot(path, root, index)
                self._reply.snapshots.append(snapshot)
                self._worker.log_event(self._call.topic, [self._call.token, "send back", pack_result(snapshot, [])])

    def wait_for(self, device: str) -> None:
        if not self.is_wanted:
            raise Cancelled
        self.progress(f"Waiting for {device}, which another job is using")


def serve(call: RemoteRequest) -> Reply:
    reply = Reply()
    task = _DaskTask(call, reply)
    secede()  # The devices' locks say how many jobs can run, and the worker's threads stay free to move files.
    try:
        with tempfile.TemporaryDirectory(dir=store.folder("jobs"), ignore_cleanup_errors=True) as scratch:
            roots = [Path(scratch) / f"{index}.mirror" for index in range(len(call.mirrors))]
            reply.roots = [str(root) for root in roots]
            content = store.stored(call.payload_sha256).read_bytes()
            store.stored(call.payload_sha256).unlink()
            with claimed(call.devices, call.is_timing, task.wait_for):
                _materialize(call.mirrors, roots)
                variables = {p.variable: str(root) for p, root in zip(call.mirrors, roots, strict=True) if p.variable}
                reply.result = pack_result(_run(unpack(content, roots), variables, call.imports, task), roots)
                reply.made = [_collect(mirror, root) for mirror, root in zip(call.mirrors, roots, strict=True)]
    except WorkbenchError as error:
        reply.error = portable(error)
    except OSError as error:
        reply.error = unwritable(Path(error.filename or "the cache"), error)
    return reply


def _materialize(mirrors: Sequence[Mirror], roots: Sequence[Path]) -> None:
    for mirror, root in zip(mirrors, roots, strict=True):
        for name in (".", *mirror.folders):
            path_under(root, name).mkdir(parents=True, exist_ok=True)
        for entry in mirror.entries:
            store.materialize(entry, path_under(root, entry.name), may_change=mirror.comes_back)


def _run(request: Request[object], variables: dict[str, str], imports: Sequence[str], task: _DaskTask) -> object:
    # Dask gives its workers one thread for arithmetic and an allocator that is slow, which would distort timings.
    imposed = dask.config.get("distributed.nanny.pre-spawn-environ", {})
    undone = {name: None for name, value in imposed.items() if os.environ.get(name) == str(value)}
    process, ended = WorkerProcess({**undone, **variables}, imports), threading.Event()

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


def _collect(mirror: Mirror, root: Path) -> list[FileEntry]:
    made = []
    for path in files_under(root) if mirror.comes_back else ():
        if (entry := FileEntry.of(path, root)) not in mirror.entries:
            store.adopt(entry, path)
            made.append(entry)
    return made
