"""A request with its files taken out, so that another machine can put them back under paths of its own.

Pickle's persistent ids replace each path with the number of a mirrored folder and a name within it. Files are listed
by their hashes, so that a machine is sent only those that it lacks.
"""

import io
import os
import pickle
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from workbench.base.files import sha256_of
from workbench.base.records import Record


@dataclass(frozen=True)
class InputFiles:
    """The files that a record refers to, all under `root`."""

    root: Path
    files: Sequence[Path]
    # What the record's `location` names. None leaves that as it is, for a reader that finds the files by `variable`.
    location: Path | None
    # An environment variable to set to the root.
    variable: str = ""


# Says what a record with a `location` needs, or None if every machine has that.
InputFilesOf = Callable[[Record], InputFiles | None]


@dataclass(frozen=True)
class FileEntry:
    name: str  # Under its mirror, with / between folders.
    sha256: str
    size: int
    is_executable: bool = False

    @classmethod
    def of(cls, path: Path, root: Path) -> "FileEntry":
        sha256, status = sha256_of(path), path.stat()
        return cls(path.relative_to(root).as_posix(), sha256, status.st_size, bool(status.st_mode & 0o100))


@dataclass(frozen=True)
class Mirror:
    """A copy of a folder, to make on the other machine. It holds no path of this one, whose system may differ."""

    entries: tuple[FileEntry, ...]
    folders: tuple[str, ...]
    # Whether what the request writes there comes back.
    comes_back: bool
    variable: str = ""


@dataclass(frozen=True)
class Payload:
    content: bytes
    mirrors: tuple[Mirror, ...]
    roots: tuple[Path, ...]  # Where each mirror is on this machine.


def pack(request: object, input_files_of: InputFilesOf) -> Payload:
    """Each `Path` in the request travels both ways, and the files of each record with a `location` travel there."""
    mirrors: list[Mirror] = []
    roots: list[Path] = []
    known: dict[object, int] = {}

    def mirror_of(inputs: InputFiles, comes_back: bool) -> int:
        key = (inputs.root, inputs.location, comes_back, tuple(inputs.files))
        if key not in known:
            known[key], target = len(mirrors), inputs.location
            entries = tuple(FileEntry.of(path, inputs.root) for path in inputs.files if path.is_file())
            folders = (target.relative_to(inputs.root).as_posix(),) if target and target.is_dir() else ()
            mirrors.append(Mirror(entries, folders, comes_back, inputs.variable))
            roots.append(inputs.root)
        return known[key]

    def reference(item: object) -> object:
        if isinstance(item, Path):
            path = Path(os.path.abspath(item))  # noqa: PTH100 - a link keeps its own name
            return mirror_of(InputFiles(path.parent, files_under(path), path), comes_back=True), path.name, None
        if isinstance(item, Record) and vars(item).get("location") and (inputs := input_files_of(item)):
            index = mirror_of(inputs, comes_back=False)
            if inputs.location is not None:
                return index, inputs.location.relative_to(inputs.root).as_posix(), item.changed(location="")
        return None

    return Payload(_dumps(request, reference), tuple(mirrors), tuple(roots))


def pack_result(result: object, roots: Sequence[Path]) -> bytes:
    """Paths in a result lead back to where they are for the machine that asked."""

    def reference(item: object) -> object:
        for index, root in enumerate(roots):
            if isinstance(item, Path) and item.is_relative_to(root):
                return index, item.relative_to(root).as_posix(), None
        return None

    return _dumps(result, reference)


def unpack(content: bytes, roots: Sequence[Path]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: tuple[int, str, Record | None]) -> object:
            index, name, record = reference
            path = path_under(roots[index], name)
            return path if record is None else record.changed(location=str(path))

    return Unpickler(io.BytesIO(content)).load()


def files_under(path: Path) -> list[Path]:
    found: Iterable[Path] = path.rglob("*") if path.is_dir() else [path]
    return sorted(file for file in found if file.is_file())


def path_under(root: Path, name: str) -> Path:
    parts = PurePosixPath(name).parts
    path = root.joinpath(*parts)
    if ".." in path.relative_to(root).parts:
        raise ValueError(f"{name} leads out of its folder")
    return path


def _dumps(value: object, reference: Callable[[object], object]) -> bytes:
    class Pickler(pickle.Pickler):
        def persistent_id(self, item: object) -> object:
            return reference(item)

    buffer = io.BytesIO()
    Pickler(buffer).dump(value)
    return buffer.getvalue()
