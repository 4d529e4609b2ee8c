"""Running one request on a machine of a cluster.

The files that the machine lacks are sent in chunks, then the request runs there as a Dask task, and the files that
it made are fetched. Its progress and log arrive as Dask events. Everything goes through Dask's scheduler.
"""

import hashlib
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from queue import SimpleQueue
from typing import Any, TypeVar

from workbench.base.errors import Cancelled, WorkbenchError
from workbench.base.files import partial_path, remove, sha256_of, unreadable, unwritable
from workbench.base.formatting import count, scaled
from workbench.base.version import __version__
from workbench.jobs.cluster import remote, store
from workbench.jobs.cluster.connection import Connection, MachineLost, Worker
from workbench.jobs.cluster.payload import FileEntry, Payload, path_under, unpack
from workbench.jobs.reporter import Reporter

Answer = TypeVar("Answer")

_MESSAGE_BYTES = 8 * 2**20
_POLL_S, _LIVENESS_S = 0.01, 0.5


class RemoteCall:
    def __init__(self, connection: Connection, machine: Worker, reporter: Reporter, stop: threading.Event) -> None:
        self._connection, self._machine, self._reporter, self._stop = connection, machine, reporter, stop
        self._token = uuid.uuid4().hex
        self._events: SimpleQueue[list[Any]] = SimpleQueue()
        self._logged = 0
        self._roots: Sequence[Path] = ()
        self._snapshots: list[store.Snapshot] = []
        self._snapshots_fetched = 0

    def run(self, payload: Payload, devices: Sequence[str], is_timing: bool, imports: Sequence[str]) -> Any:
        connection, self._roots = self._connection, payload.roots
        self._check_version()
        # Unpickling stops at the end of the request. The token makes its hash this job's own, to delete when read.
        content = payload.content + self._token.encode()
        request = hashlib.sha256(content).hexdigest()
        self._send(payload, store.Chunk(request, content, is_last=True))
        call = remote.RemoteRequest(
            self._token, connection.topic, request, payload.mirrors, tuple(devices), is_timing, tuple(imports)
        )
        connection.listeners[self._token] = self._events.put
        try:
            reply = self._call(remote.serve, call, meanwhile=self._fetch_snapshots)
        finally:
            del connection.listeners[self._token]
        self._forward_events()
        for line in reply.log[self._logged :]:
            self._reporter.log(line)
        self._snapshots = reply.snapshots
        self._fetch_snapshots()
        if (error := reply.error) is not None:
            for theirs, ours in zip(reply.roots, payload.roots, strict=False):
                error.problem, error.fix = (text.replace(theirs, str(ours)) for text in (error.problem, error.fix))
            error.problem = f"On {self._machine.name}: {error.problem}"
            raise error
        self._fetch(
            [(e, path_under(root, e.name)) for root, made in zip(payload.roots, reply.made, strict=True) for e in made]
        )
        return unpack(reply.result, payload.roots)

    def _check_version(self) -> None:
        if self._machine in self._connection.checked:
            return
        try:  # The function is Python's own, so that a worker without the workbench can still be asked.
            theirs = self._call(resolve_name, "workbench:__version__")
        except WorkbenchError as error:
            if not isinstance(error.__cause__, ImportError):
                raise
            theirs = None
        if theirs != __version__:
            has = f"has Network Workbench {theirs}" if theirs else "does not have Network Workbench"
            raise WorkbenchError(
                f"The machine '{self._machine.name}' {has}, and this one has {__version__}.",
                "Install the same version there, and start its worker again.",
            )
        self._connection.checked.add(self._machine)

    def _send(self, payload: Payload, request: store.Chunk) -> None:
        files = {
            entry.sha256: (entry, path_under(root, entry.name))
            for mirror, root in zip(payload.mirrors, payload.roots, strict=True)
            for entry in mirror.entries
        }
        turn = self._connection.sending[self._machine]
        while not turn.acquire(timeout=_POLL_S):
            self._raise_if_stopped()
        try:
            sizes = {sha256: entry.size for sha256, (entry, _) in files.items()}
            wanted = [files[sha256] for sha256 in self._call(store.missing_files, sizes)] if sizes else []
            total, done = sum(entry.size for entry, _ in wanted), 0
            for message in _messages(wanted):
                self._reporter.progress(f"Sending files to {self._machine.name}", done // 1024, total // 1024 + 1)
                self._call(store.receive, self._token, [_chunk(*part) for part in message])
                done += sum(size for *_, size in message)
            if wanted:
                self._reporter.log(f"Sent {count(len(wanted), 'file')} ({scaled(total, 'B')}) to {self._machine.name}.")
        finally:
            turn.release()
        for offset in range(0, len(request.content), _MESSAGE_BYTES):
            end = offset + _MESSAGE_BYTES
            chunk = store.Chunk(request.sha256, request.content[offset:end], end >= len(request.content))
            self._call(store.receive, self._token, [chunk])

    def _fetch_snapshots(self) -> None:
        """Only the newest of each file, in case they come faster than they can be fetched."""
        if waiting := self._snapshots[self._snapshots_fetched :]:
            self._snapshots_fetched += len(waiting)
            newest = {path_under(self._roots[each.mirror], each.entry.name): each for each in waiting}
            for path, snapshot in newest.items():
                self._fetch([(snapshot.entry, path)], snapshot.stored_as)
            self._call(store.discard, [each.stored_as for each in waiting])

    def _fetch(self, files: list[tuple[FileEntry, Path]], stored_as: str = "") -> None:
        """A file takes the place of the former one only when it has arrived whole."""
        total, done = sum(entry.size for entry, _ in files), 0
        partials = {path: partial_path(path) for _, path in files}
        try:
            for message in _messages(files):
                if not stored_as:
                    self._reporter.progress(
                        f"Fetching files from {self._machine.name}", done // 1024, total // 1024 + 1
                    )
                ranges = [(stored_as or entry.sha256, offset, size) for entry, _, offset, size in message]
                for (entry, path, offset, size), content in zip(message, self._call(store.read, ranges), strict=True):
                    self._append(content, partials[path], path, entry if offset + size == entry.size else None)
                    done += size
        finally:
            for unfinished in partials.values():
                remove(unfinished)

    def _append(self, content: bytes, unfinished: Path, path: Path, completes: FileEntry | None) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with unfinished.open("ab") as file:
                file.write(content)
            if completes is not None:
                if sha256_of(unfinished) != completes.sha256:
                    raise WorkbenchError(f"{path.name} came back damaged from {self._machine.name}.", "Try again.")
                if completes.is_executable:
                    unfinished.chmod(0o755)
                unfinished.replace(path)
        except OSError as error:
            raise unwritable(path, error) from error

    def _call(
        self, function: Callable[..., Answer], *arguments: object, meanwhile: Callable[[], None] = lambda: None
    ) -> Answer:
        """Run a function on the machine, forwarding its events and watching that it is still there."""
        connection, machine, future = self._connection, self._machine, None
        try:
            self._raise_if_stopped()
            # Bound beforehand, since Dask would search the arguments for tasks of its own.
            work = partial(function, *arguments)
            key = f"workbench-{function.__name__}-{uuid.uuid4().hex}"
            future = connection.client.submit(work, key=key, workers=[machine.address], pure=False, retries=0)
            next_check = time.monotonic() + _LIVENESS_S
            while True:
                self._forward_events()
                meanwhile()
                self._raise_if_stopped()
                if future.done():
                    answer: Answer = future.result(timeout=_LIVENESS_S * 120)
                    return answer
                if time.monotonic() > next_check:
                    self._raise_if_gone()
                    next_check = time.monotonic() + _LIVENESS_S
                time.sleep(_POLL_S)
        except WorkbenchError:
            raise
        except Exception as error:
            self._raise_if_gone()
            raise WorkbenchError(
                f"The cluster could not run the job on {machine.name}: {type(error).__name__}: {str(error)[:300]}",
                "The scheduler and its workers need this version of Network Workbench, and room in its cache folder.",
            ) from error
        finally:
            if future is not None:
                future.release()  # For a task that has not ended, this is the cancel.

    def _raise_if_stopped(self) -> None:
        if self._stop.is_set():
            raise Cancelled

    def _raise_if_gone(self) -> None:
        if self._machine.id not in [worker.id for worker in self._connection.workers()]:
            raise MachineLost(self._machine.name)

    def _forward_events(self) -> None:
        while not self._events.empty():
            kind, *content = self._events.get()
            if kind == "log":
                self._logged += 1
                self._reporter.log(*content)
            elif kind == "publish":
                self._reporter.publish(unpack(content[0], self._roots))
            elif kind == "send back":
                self._snapshots.append(unpack(content[0], self._roots))
            else:
                self._reporter.progress(*content)


def _messages(files: Iterable[tuple[FileEntry, Path]]) -> Iterator[list[tuple[FileEntry, Path, int, int]]]:
    """Large files in parts and small ones together, each part with its offset and its size."""
    message: list[tuple[FileEntry, Path, int, int]] = []
    room = _MESSAGE_BYTES
    for entry, path in files:
        for offset in range(0, max(entry.size, 1), _MESSAGE_BYTES):
            size = min(_MESSAGE_BYTES, entry.size - offset)
            if size > room:
                yield message
                message, room = [], _MESSAGE_BYTES
            message.append((entry, path, offset, size))
            room -= size
    if message:
        yield message


def _chunk(entry: FileEntry, path: Path, offset: int, size: int) -> store.Chunk:
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return store.Chunk(entry.sha256, file.read(size), offset + size == entry.size)
    except OSError as error:
        raise unreadable(path, error) from error
