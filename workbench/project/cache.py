"""The folder beside a project that holds whatever can be rebuilt."""

import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from workbench.base.errors import InputError, WorkbenchError
from workbench.base.files import partial_path, remove, sweep, unwritable, write_atomically
from workbench.project import trust

_CHUNK_BYTES = 8 * 2**20
_LONGEST_WAIT_S = 30
_KEY = re.compile("[0-9a-f]{24}")


@dataclass(frozen=True)
class Cache:
    """Each engine is a folder named by its key. It arrives by a rename, and counts only if `trust` lists its files."""

    folder: Path

    @classmethod
    def beside(cls, project: Path) -> "Cache":
        return cls(project.with_suffix(".wbcache"))

    def engine(self, key: str) -> Path:
        return self.folder / "engines" / key

    def calibration(self, key: str) -> Path:
        return self.folder / "calibrations" / f"{key}.json"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other programs from saving the project, or replacing its engines. The system frees it after a kill."""
        with ExitStack() as stack:
            try:
                self._create()
                stack.enter_context(FileLock(self.folder / "lock", timeout=_LONGEST_WAIT_S))
            except Timeout as error:
                raise WorkbenchError(
                    f"Another program has been writing to {self.folder} for {_LONGEST_WAIT_S} s.",
                    "Try again when it has finished, or save under another name.",
                ) from error
            except (OSError, NotImplementedError):
                pass  # A disk with no locks is still worth writing to. If it takes no writes, the caller's will say so.
            yield

    def keep_calibration(self, key: str, content: bytes) -> None:
        write_atomically(self.calibration(key), content)
        self._create()

    def file_sizes(self, key: str) -> dict[str, int]:
        """Of the files at the top of an engine's folder."""
        return {path.name: path.stat().st_size for path in sorted(self.engine(key).glob("*")) if path.is_file()}

    def holds(self, key: str, build_id: str) -> bool:
        """Whether that very build is here, whole, and this user's own."""
        return build_id in (trust.build_ids_of(self._digest(key)) or ())

    def is_foreign(self, key: str) -> bool:
        """Whether an engine is here that this user did not build, or that has been changed since."""
        return self.engine(key).is_dir() and not self._is_own(key)

    @contextmanager
    def staging(self, key: str) -> Iterator[Path]:
        """An empty folder to build an engine in. It is deleted afterwards, unless it is given to `keep`."""
        scratch = partial_path(self.engine(key))
        sweep(scratch.parent)
        try:
            with self._writing():
                scratch.mkdir(parents=True)
                self._create()
            yield scratch
        finally:
            remove(scratch)

    def keep(self, key: str, built: Path) -> None:
        """Put in place what this user has made in a staging folder."""
        if (digest := trust.digest_of(key, built)) is not None:
            trust.add(digest)
            if digest == self._digest(key):
                return  # Another program has built the same, and may be running it.
        former = partial_path(self.engine(key))
        try:
            with self._writing(), self.locked():
                with suppress(FileNotFoundError):
                    self.engine(key).rename(former)
                built.rename(self.engine(key))
        finally:
            remove(former)

    def add_build_id(self, key: str, build_id: str) -> None:
        """Say which build the engine that was just kept is."""
        if (digest := self._digest(key)) is not None and trust.build_ids_of(digest) is not None:
            trust.add(digest, build_id)

    def adopt(self, other: "Cache", keys: Collection[str], progress: Callable[[int, int], None]) -> None:
        """Take over calibrations, and this user's own engines, when a project is saved under a new name.

        `progress` is told the bytes that are done and the total, and can raise to stop.
        """
        keys = [key for key in keys if _KEY.fullmatch(key)]  # They come from a project's file.
        engines = [key for key in keys if other._is_own(key) and other._digest(key) != self._digest(key)]
        total, done = sum(_size_of(other.engine(key)) for key in engines), 0

        def link_or_copy(source: str, destination: str) -> None:
            nonlocal done
            with self._writing():  # After an OSError, `copytree` would go on, and then list every failure.
                for size in _link_or_copy(Path(source), Path(destination)):
                    done += size
                    progress(done, total)

        with self._writing():
            for key in keys:
                if other.calibration(key).is_file() and not other.calibration(key).is_symlink():
                    self.keep_calibration(key, other.calibration(key).read_bytes())
            for key in engines:
                with self.staging(key) as scratch:
                    shutil.copytree(other.engine(key), scratch, copy_function=link_or_copy, dirs_exist_ok=True)
                    if trust.build_ids_of(trust.digest_of(key, scratch)) is not None:  # Unless replaced meanwhile.
                        self.keep(key, scratch)

    def clean(self, used: Collection[str], *, preview: bool = False) -> int:
        """Delete the engines and calibrations whose keys are not `used`. Returns the bytes that they took."""
        folders = [self.folder / name for name in ("engines", "calibrations")]
        folders = [folder for folder in folders if folder.is_dir() and not folder.is_symlink()]
        unused = [
            path
            for folder in folders
            for path in folder.glob("*")
            if _KEY.fullmatch(key := path.name.removesuffix(".json")) and key not in used
        ]
        size = sum(map(_size_of, unused))
        if preview:
            return size
        for folder in folders:
            sweep(folder)
        for path in unused:
            with self._writing(), suppress(FileNotFoundError):
                remove(path.rename(partial_path(path)))  # So that a kill leaves no part of it under its key.
        return size

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise unwritable(self.folder, error) from error

    def _create(self) -> None:
        self.folder.mkdir(exist_ok=True)
        if not (self.folder / ".gitignore").exists():
            with suppress(InputError):
                write_atomically(self.folder / ".gitignore", b"*\n")

    def _digest(self, key: str) -> str | None:
        return trust.digest_of(key, self.engine(key))

    def _is_own(self, key: str) -> bool:
        return trust.build_ids_of(self._digest(key)) is not None


def _size_of(path: Path) -> int:
    files = path.rglob("*") if path.is_dir() and not path.is_symlink() else [path]
    return sum(file.lstat().st_size for file in files if file.is_file())


def _link_or_copy(source: Path, destination: Path) -> Iterator[int]:
    """Yields the size of each chunk that is done."""
    if source.suffix != ".data":  # ONNX refuses external weights that have a second name.
        try:
            os.link(source, destination)
        except OSError:
            pass
        else:
            yield source.stat().st_size
            return
    with source.open("rb") as reading, destination.open("wb") as writing:
        while chunk := reading.read(_CHUNK_BYTES):
            yield writing.write(chunk)
    shutil.copystat(source, destination)
