"""The list of the engines that this user has built on this machine.

An engine is code, and a cache can come from anyone. So one counts as built only if its files, byte for byte, are on
this list, which is kept with the user's own state and never beside a project.
"""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from workbench.base.errors import InputError
from workbench.base.files import sha256_of, state_folder, write_atomically
from workbench.base.records import key_of

# This process's own additions, which count even where the list cannot be written.
_added: dict[Path, frozenset[str]] = {}


def digest_of(key: str, folder: Path) -> str | None:
    """Of all that an engine's folder holds. None if it is missing, or holds what no build makes, such as a link."""
    try:
        paths = sorted(folder.rglob("*"))
        if not paths or any(path.is_symlink() or not (path.is_file() or path.is_dir()) for path in [folder, *paths]):
            return None
        files = {path.relative_to(folder).as_posix(): _content_of(path) for path in paths if path.is_file()}
    except (OSError, InputError):
        return None
    return key_of(key, files)


def build_ids_of(digest: str | None) -> frozenset[str] | None:
    """The builds that came out as these files. None if no build of this user's did."""
    if digest is None:
        return None
    entry = _entry(digest)
    try:
        return frozenset(entry.read_text("utf-8", "replace").splitlines()) | _added.get(entry, frozenset())
    except OSError:
        return _added.get(entry)


def add(digest: str, *build_ids: str) -> None:
    entry = _entry(digest)
    known = _added[entry] = frozenset(build_ids) | (build_ids_of(digest) or frozenset())
    with suppress(InputError):  # The next program to need the engine builds it again.
        write_atomically(entry, "".join(f"{build_id}\n" for build_id in sorted(known)).encode())


def _entry(digest: str) -> Path:
    return state_folder() / "built" / digest


def _content_of(path: Path) -> str:
    status = path.stat()
    return _remembered(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(4096)
def _remembered(path: Path, *_status: int) -> str:
    return sha256_of(path)
