"""A request with its files taken out, so that another machine can put them back under paths of its own."""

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
class Luggage:
    """The files that a record refers to, all under `root`."""

    root: Path
    files: Sequence[Path]
    # What the record's `location` names. None leaves that as it is, for a reader that finds the files by `variable`.
    location: Path | None
    # An environment variable to set to the root.
    variable: str = ""


# Says what a record with a `location` needs, or None if every machine has that.
LuggageOf = Callable[[Record], Luggage | None]


@dataclass(frozen=True)
class Entry:
    name: str  # Under its place, with / between folders.
    sha256: str
    size: int
    is_executable: bool = False

    @classmethod
    def of(cls, path: Path, root: Path) -> "Entry":
        sha256, status = sha256_of(path), path.stat()
        return cls(path.relative_to(root).as_posix(), sha256, status.st_size, bool(status.st_mode & 0o100))


@dataclass(frozen=True)
class Place:
    """A folder to make on the other machine. It holds no path of this one, which may be of another system."""

    entries: tuple[Entry, ...]
    folders: tuple[str, ...]
    # Whether what the request writes there comes back.
    comes_back: bool
    variable: str = ""


@dataclass(frozen=True)
class Parcel:
    content: bytes
    places: tuple[Place, ...]
    roots: tuple[Path, ...]  # Where each place is on this machine.


def pack(request: object, luggage_of: LuggageOf) -> Parcel:
    """Each `Path` in the request travels both ways, and the files of each record with a `location` travel there."""
    places: list[Place] = []
    roots: list[Path] = []
    known: dict[object, int] = {}

    def place_of(luggage: Luggage, comes_back: bool) -> int:
        key = (luggage.root, luggage.location, comes_back, tuple(luggage.files))
        if key not in known:
            known[key], target = len(places), luggage.location
            entries = tuple(Entry.of(path, luggage.root) for path in luggage.files if path.is_file())
            folders = (target.relative_to(luggage.root).as_posix(),) if target and target.is_dir() else ()
            places.append(Place(entries, folders, comes_back, luggage.variable))
            roots.append(luggage.root)
        return known[key]

    def reference(item: object) -> object:
        if isinstance(item, Path):
            path = Path(os.path.abspath(item))  # noqa: PTH100 - a link keeps its own name
            return place_of(Luggage(path.parent, files_under(path), path), comes_back=True), path.name, None
        if isinstance(item, Record) and vars(item).get("location") and (luggage := luggage_of(item)):
            index = place_of(luggage, comes_back=False)
            if luggage.location is not None:
                return index, luggage.location.relative_to(luggage.root).as_posix(), item.changed(location="")
        return None

    return Parcel(_dumps(request, reference), tuple(places), tuple(roots))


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
