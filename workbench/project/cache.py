"""The folder beside a project that holds whatever can be rebuilt."""

import os
import shutil
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from workbench.files import partial_path, remove, staged, unwritable, write_atomically

_PIECE_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Cache:
    """Each engine is a folder named by its key. One that is there is whole: it arrives by a rename."""

    folder: Path

    @classmethod
    def beside(cls, project: Path) -> "Cache":
        return cls(project.with_suffix(".wbcache"))

    def engine(self, key: str) -> Path:
        return self.folder / "engines" / key

    def calibration(self, key: str) -> Path:
        return self.folder / "calibrations" / f"{key}.json"

    def keep_calibration(self, key: str, content: bytes) -> None:
        write_atomically(self.calibration(key), content)
        write_atomically(self.folder / ".gitignore", b"*\n")

    def file_sizes(self, key: str) -> dict[str, int]:
        """Of the files at the top of an engine's folder: enough to tell that one is missing or cut short."""
        return {path.name: path.stat().st_size for path in sorted(self.engine(key).glob("*")) if path.is_file()}

    def scratch_for(self, key: str) -> Path:
        """An empty folder to build an engine in."""
        scratch = partial_path(self.engine(key))
        try:
            scratch.mkdir(parents=True)
            (self.folder / ".gitignore").write_text("*\n")
        except OSError as error:
            raise unwritable(self.folder, error) from error
        return scratch

    def keep(self, key: str, built: Path) -> None:
        remove(self.engine(key))
        with staged(self.engine(key)) as partial:
            shutil.move(built, partial)

    def adopt(self, other: "Cache", keys: Collection[str], progress: Callable[[int, int], None]) -> None:
        """Take over engines and calibrations when a project is saved under a new name.

        `progress` is told the bytes that are done and the total, and can raise to stop.
        """
        sizes = (path.stat().st_size for key in keys for path in other.engine(key).rglob("*") if path.is_file())
        total, done = sum(sizes), 0

        def link_or_copy(source: str, destination: str) -> None:
            nonlocal done
            for size in _link_or_copy(Path(source), Path(destination)):
                done += size
                progress(done, total)

        for key in keys:
            if other.calibration(key).is_file():
                self.keep_calibration(key, other.calibration(key).read_bytes())
            if other.engine(key).is_dir() and not self.engine(key).is_dir():
                scratch = self.scratch_for(key)
                try:
                    shutil.copytree(other.engine(key), scratch, copy_function=link_or_copy, dirs_exist_ok=True)
                    self.keep(key, scratch)
                except OSError as error:
                    raise unwritable(self.folder, error) from error
                finally:
                    remove(scratch)


def _link_or_copy(source: Path, destination: Path) -> Iterator[int]:
    """Yields the size of each piece that is done."""
    try:
        os.link(source, destination)
    except OSError:
        with source.open("rb") as reading, destination.open("wb") as writing:
            while piece := reading.read(_PIECE_BYTES):
                yield writing.write(piece)
        shutil.copystat(source, destination)
    else:
        yield source.stat().st_size
