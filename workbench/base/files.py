"""Hashing files, and writing them so that a failure leaves nothing half done."""

import hashlib
import os
import re
import shutil
import socket
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
from platformdirs import user_cache_path, user_state_path

from workbench.base.errors import InputError

_PARTIAL = re.compile(r"\..*\.(?P<machine>[0-9a-f]{6})-(?P<pid>\d{1,9})-[0-9a-f]{8}\.partial", re.DOTALL)
# For what another machine began on a shared disk, whose processes cannot be asked after.
_ABANDONED_S = 7 * 24 * 3600


def sha256_of(path: Path) -> str:
    try:
        if path.exists() and not (path.is_file() or path.is_dir()):  # Reading it might never end.
            raise OSError("it is a pipe or a device")
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise unreadable(path, error) from error


def real_path(path: Path) -> Path:
    """As `Path.resolve`, which before Python 3.13 raises RuntimeError for links that lead in a circle."""
    return Path(os.path.realpath(path))


def unreadable(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot read {path}: {error.strerror or error}.", "Check the path and its permissions.")


def unwritable(path: Path, error: OSError) -> InputError:
    return InputError(
        f"Cannot write {path}: {error.strerror or error}.",
        "Choose a folder that you may write to, on a disk with free space.",
    )


def shared_cache() -> Path:
    """Where this user's projects keep what they have in common: compiled runtimes and tuning results."""
    return Path(os.environ.get("WORKBENCH_CACHE") or user_cache_path("network-workbench", appauthor=False))


def state_folder() -> Path:
    """Where this user's unsaved work is kept, and the list of the engines that they have built."""
    return Path(os.environ.get("WORKBENCH_STATE") or user_state_path("network-workbench", appauthor=False))


def state_warning() -> str:
    """What the user has to do without if the state folder cannot be written. Empty if it can."""
    try:
        state_folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=state_folder(), buffering=0) as file:
            file.write(b"?")  # A full disk still takes an empty file.
    except OSError as error:
        return (
            f"Cannot write {state_folder()}: {error.strerror or error}. So unsaved work cannot be recovered, and an "
            "engine is built again by each program that needs it. Set WORKBENCH_STATE to a folder that you can write."
        )
    return ""


def partial_path(destination: Path) -> Path:
    """An unused name beside `destination`, on the same disk so that renaming it is atomic.

    It names this process, so that `sweep` can tell when it has been abandoned.
    """
    return destination.with_name(f".{destination.name[:48]}.{_machine()}-{os.getpid()}-{uuid.uuid4().hex[:8]}.partial")


def is_partial(path: Path) -> bool:
    return _PARTIAL.fullmatch(path.name) is not None


def sweep(folder: Path) -> None:
    """Delete the partial files and folders that killed processes have left in `folder`."""
    with suppress(OSError):
        names = os.listdir(folder)  # noqa: PTH208  # A Path for each file of a large folder would be slow.
        for name in filter(_PARTIAL.fullmatch, names):
            with suppress(OSError):
                if is_abandoned(folder / name):
                    remove(folder / name)


def is_abandoned(path: Path, after_s: float = _ABANDONED_S) -> bool:
    """Whether it is a partial file whose process has ended. One from another machine counts once it is that old."""
    if (match := _PARTIAL.fullmatch(path.name)) is None:
        return False
    if match["machine"] == _machine():
        return not is_running(int(match["pid"]))
    return time.time() - path.lstat().st_mtime > after_s


def remove(path: Path) -> None:
    """Delete a file or a folder of our own making, if it is there and can be. A link is not followed."""
    with suppress(OSError):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """Yield a path to make a file or a folder at. It becomes `destination` only if the block succeeds."""
    partial = partial_path(destination)
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        sweep(destination.parent)
        yield partial
        _replace(partial, destination)
    except OSError as error:
        raise unwritable(destination, error) from error
    finally:
        remove(partial)


@contextmanager
def staged_within(folder: Path, last: str) -> Iterator[Path]:
    """Yield a path to make a folder at. Only if the block succeeds do its entries go into `folder`, `last` at the end.

    That folder stays, since it may be someone's current one, or a mount point in a folder that cannot be written.
    """
    partial = partial_path(folder / "new")
    moved: list[Path] = []
    try:
        yield partial
        for item in sorted(partial.iterdir(), key=lambda item: item.name == last):
            _replace(item, folder / item.name)
            moved.append(folder / item.name)
        moved.clear()
    except OSError as error:
        raise unwritable(folder, error) from error
    finally:
        for path in (*reversed(moved), partial):
            remove(path)


def write_atomically(destination: Path, content: bytes) -> None:
    with staged(destination) as partial, partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
        with suppress(OSError):  # A new file has none to keep.
            shutil.copymode(destination, partial)


def _replace(source: Path, destination: Path) -> None:
    """Windows refuses while anyone has either open, as a reader or a virus scanner does for a moment."""
    for _ in range(40 if sys.platform == "win32" else 0):
        with suppress(PermissionError):
            source.replace(destination)
            return
        time.sleep(0.05)
    source.replace(destination)


@cache
def _machine() -> str:
    """Containers of one host can share its name, and each counts its processes for itself."""
    names = [socket.gethostname()]
    with suppress(OSError):
        names.append(str(Path("/proc/self/ns/pid").readlink()))
    return hashlib.sha256(repr(names).encode()).hexdigest()[:6]


def is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return psutil.pid_exists(pid)
