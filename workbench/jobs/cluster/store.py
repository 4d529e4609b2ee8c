"""The files that a cluster's machine has been sent or has made, each under the hash of its content."""

import os
import shutil
import time
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from workbench.base.errors import WorkbenchError
from workbench.base.files import remove, sha256_of, shared_cache
from workbench.jobs.cluster.payload import FileEntry

_KEPT_S = 14 * 24 * 3600


@dataclass(frozen=True)
class Chunk:
    """Part of a file on its way. The chunks of one arrive in order."""

    sha256: str
    content: bytes
    is_last: bool


@dataclass(frozen=True)
class Snapshot:
    """A copy of a file that a job is still rewriting, such as a checkpoint. It is deleted once it has been fetched."""

    stored_as: str
    mirror: int
    entry: FileEntry


def folder(name: str) -> Path:
    path = shared_cache() / "cluster" / name
    path.mkdir(parents=True, exist_ok=True)
    return path


def stored(sha256: str) -> Path:
    return folder("files") / sha256


def missing_files(sizes: dict[str, int]) -> list[str]:
    """Which of these files must be sent. The others are marked as used, and those that have long been unused go."""
    missing, files = [], folder("files")
    for sha256, size in sizes.items():
        if (path := files / sha256).is_file() and path.stat().st_size == size:
            path.touch()
        else:
            missing.append(sha256)
    for path in (*files.iterdir(), *folder("jobs").iterdir()):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _KEPT_S:
                remove(path)
    return missing


def receive(sender: str, chunks: Iterable[Chunk]) -> None:
    files = folder("files")
    for chunk in chunks:
        partial = files / f".{chunk.sha256}.{sender}"
        with partial.open("ab") as file:
            file.write(chunk.content)
        if chunk.is_last:
            if sha256_of(partial) != chunk.sha256:
                partial.unlink()
                raise WorkbenchError("A file changed while it was being sent to the cluster.", "Try again.")
            partial.replace(files / chunk.sha256)


def read(ranges: Sequence[tuple[str, int, int]]) -> list[bytes]:
    """For each hash, so many bytes from an offset on."""
    contents = []
    for sha256, offset, size in ranges:
        with stored(sha256).open("rb") as file:
            file.seek(offset)
            contents.append(file.read(size))
    return contents


def materialize(entry: FileEntry, path: Path, *, may_change: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not may_change:
        with suppress(OSError):
            return os.link(stored(entry.sha256), path)
    shutil.copyfile(stored(entry.sha256), path)
    if entry.is_executable:
        path.chmod(0o755)
    return None


def adopt(entry: FileEntry, path: Path) -> None:
    """Keep what a job has made, so that an engine is never sent back to where it was built."""
    partial = folder("files") / f".{entry.sha256}.{uuid.uuid4().hex}"
    shutil.copyfile(path, partial)
    partial.replace(stored(entry.sha256))


def take_snapshot(path: Path, root: Path, mirror: int) -> Snapshot:
    copy = stored(f"snapshot-{uuid.uuid4().hex}")
    shutil.copyfile(path, copy)
    return Snapshot(
        copy.name, mirror, FileEntry(path.relative_to(root).as_posix(), sha256_of(copy), copy.stat().st_size)
    )


def discard(names: Iterable[str]) -> None:
    for name in names:
        stored(name).unlink(missing_ok=True)
