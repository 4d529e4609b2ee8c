"""Finding files and folders that have moved, by their content.

Hashing is slow, so the likeliest places come first. A walk, breadth first, tries whatever has the old name. Only then
are other names tried: files with the same suffix, and folders with the same number of samples. Once one is found, the
others are looked for at the same relative path from it as before.
"""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from workbench.data.dataset import ARRAY_SUFFIXES, IMAGE_SUFFIXES, Dataset
from workbench.project.links import Linked, is_at

# A search that nobody asked for has to end soon. One in a folder that the user chose has no bounds.
_NEARBY_ENTRIES = 20_000
_NEARBY_BYTES = 2 * 10**9
_NEVER_ENTERED = (".wbcache", "node_modules", "site-packages", "__pycache__")


class Finder:
    """`tick` is called often, and can raise to stop."""

    def __init__(self, lost: Sequence[Linked], tick: Callable[[], None]) -> None:
        self._lost, self._tick = {item.location: item for item in lost}, tick
        self._tried: set[tuple[str, Path]] = set()
        self._bytes_left = float(_NEARBY_BYTES)
        self.found: dict[str, str] = {}  # New locations by old.

    def look_in(self, place: Path) -> None:
        """A folder, at any depth, or one of the files itself. Then near there, for those that moved with it."""
        self._bytes_left = float("inf")
        for item in self._wanted():
            # Reading a large folder whole is left until its name or its count speaks for it.
            if place.is_file() or place.name == Path(item.location).name:
                self._try(item, place)
        if place.is_dir():
            self._search(place, None)
        self._bytes_left = _NEARBY_BYTES
        if self.found and place.is_file():
            self._search(place.parent, _NEARBY_ENTRIES)

    def look_near(self, project: Path | None) -> None:
        """In the project's folder, around where each was, and in the folder above the project."""
        before = [next(filter(os.path.isdir, Path(location).parents), None) for location in self._lost]
        for folder in dict.fromkeys([project and project.parent, *before, project and project.parent.parent]):
            if folder is not None and folder != folder.parent:
                self._search(folder, _NEARBY_ENTRIES)

    def _wanted(self) -> list[Linked]:
        return [item for location, item in self._lost.items() if location not in self.found]

    def _search(self, folder: Path, most: int | None) -> None:
        if not self._wanted():
            return
        listing = _Listing(folder)
        for path, is_folder in islice(self._walk(folder), most):
            listing.add(path, is_folder)
            for item in self._wanted():
                if path.name == Path(item.location).name:
                    self._try(item, path)
            if not self._wanted():
                return
        for item in self._wanted():
            for path, size in listing.renamed(item):
                if item.location not in self.found and size <= self._bytes_left:
                    self._bytes_left -= size * ((item.location, path) not in self._tried)
                    self._try(item, path)

    def _try(self, item: Linked, path: Path) -> None:
        if item.location in self.found or (item.location, path) in self._tried:
            return
        self._tried.add((item.location, path))
        self._tick()
        if not is_at(item, path):
            return
        self.found[item.location] = str(path.resolve())
        for other in self._wanted():  # What moved with it lies the same way from it as before.
            with suppress(ValueError):  # On another Windows drive.
                way = os.path.relpath(other.location, Path(item.location).parent)
                self._try(other, Path(os.path.normpath(path.parent / way)))

    def _walk(self, root: Path) -> Iterator[tuple[Path, bool]]:
        """Nearest first. Links to folders are listed, and not entered."""
        waiting = deque([root])
        while waiting:
            self._tick()
            with suppress(OSError), os.scandir(waiting.popleft()) as entries:
                for entry in sorted(entries, key=lambda entry: entry.name):
                    if not entry.name.startswith(".") and not entry.name.endswith(_NEVER_ENTERED):
                        yield Path(entry.path), entry.is_dir()
                        if entry.is_dir(follow_symlinks=False):
                            waiting.append(Path(entry.path))


@dataclass
class _Listing:
    """What a walk has seen, to tell without reading them which files and folders could be one under a new name."""

    root: Path
    files: list[Path] = field(default_factory=list)
    # By folder, at any depth below it.
    images: Counter[Path] = field(default_factory=Counter)
    arrays: Counter[Path] = field(default_factory=Counter)

    def add(self, path: Path, is_folder: bool) -> None:
        if is_folder:
            return
        self.files.append(path)
        for suffixes, counts in ((IMAGE_SUFFIXES, self.images), (ARRAY_SUFFIXES, self.arrays)):
            if path.suffix.lower() in suffixes:
                counts.update(islice(path.parents, len(path.parts) - len(self.root.parts)))

    def renamed(self, item: Linked) -> Iterator[tuple[Path, int]]:
        """Each with the bytes that checking it would read."""
        if suffix := Path(item.location).suffix.lower():
            yield from ((path, _size_of(path)) for path in self.files if path.suffix.lower() == suffix)
        if not isinstance(item, Dataset):
            return
        samples = item.count + len(item.skipped)
        folders = [folder for folder, count in self.images.items() if count == samples]
        folders += [folder for folder, count in self.arrays.items() if count <= samples and not self.images[folder]]
        for folder in folders:
            yield folder, sum(_size_of(path) for path in self.files if str(path).startswith(f"{folder}{os.sep}"))


def _size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0
