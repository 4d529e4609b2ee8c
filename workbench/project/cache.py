"""The folder beside a project that holds whatever can be rebuilt."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from workbench.files import partial_path, remove, staged, unwritable, write_atomically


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

    def adopt(self, other: "Cache", keys: Iterable[str]) -> None:
        """Take over engines and calibrations when a project is saved under a new name."""
        for key in keys:
            if other.calibration(key).is_file():
                self.keep_calibration(key, other.calibration(key).read_bytes())
            if other.engine(key).is_dir() and not self.engine(key).is_dir():
                scratch = self.scratch_for(key)
                try:
                    shutil.copytree(other.engine(key), scratch, copy_function=_link_or_copy, dirs_exist_ok=True)
                    self.keep(key, scratch)
                except OSError as error:
                    raise unwritable(self.folder, error) from error
                finally:
                    remove(scratch)


def _link_or_copy(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)
