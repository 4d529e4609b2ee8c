"""Where a bundle may be written: a new path or an empty folder, since an export overwrites nothing.

The bundle is staged and then moved into place, with its manifest last. What a killed export had already moved is
recognized by its hashes and removed, so that the same folder can be used again.
"""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from workbench.base.errors import InputError
from workbench.base.files import is_abandoned, is_partial, remove, sha256_of, staged, staged_within, sweep, unwritable
from workbench.base.limits import read_whole
from workbench.bundle.manifest import BUNDLE_FORMAT, MANIFEST_FILE

# The last renames take far less. A process of another machine or container cannot be asked whether it lives.
_RENAMING_S = 10


def is_archive(destination: Path) -> bool:
    return destination.suffix.lower() == ".zip"


def check_destination(destination: Path) -> None:
    try:
        strays = _strays_in(destination)
        is_empty_folder = destination.is_dir() and all(is_partial(x) or x in strays for x in destination.iterdir())
        above = next(folder for folder in destination.absolute().parents if os.path.lexists(folder))
    except OSError as error:
        raise unwritable(destination, error) from error
    if os.path.lexists(destination) and (not is_empty_folder or is_archive(destination)):
        raise InputError(
            f"{destination} is already there, and an export overwrites nothing.",
            "Choose a new name or an empty folder, or move what is there away.",
        )
    if not above.is_dir():
        raise InputError(f"{above} is not a folder, so no bundle can go into it.", "Choose another place.")


@contextmanager
def claimed(destination: Path) -> Iterator[Path]:
    """Yield a path to write a bundle at. If the block fails, not even the folders above it are left."""
    made = list(itertools.takewhile(lambda folder: not folder.exists(), destination.parents))
    with suppress(OSError):
        for path in _strays_in(destination):
            remove(path)
    sweep(destination)
    try:
        # With no manifest it is no bundle, so that arrives last.
        with staged_within(destination, MANIFEST_FILE) if destination.is_dir() else staged(destination) as partial:
            yield partial
            check_destination(destination)
    except BaseException:
        for folder in made:
            with suppress(OSError):
                folder.rmdir()
        raise


def _strays_in(folder: Path) -> list[Path]:
    """What an export had already moved into the folder when it was killed, if that is still as it wrote it.

    Its manifest moves last, so that still lies in its partial folder, and lists every file with its hash.
    """
    entries, listed = list(folder.iterdir()) if folder.is_dir() else [], set[tuple[str, str]]()
    for partial in entries:
        with suppress(InputError, KeyError, TypeError, ValueError):
            if is_partial(partial) and (partial / MANIFEST_FILE).is_file() and is_abandoned(partial, _RENAMING_S):
                listed |= set(
                    dict(BUNDLE_FORMAT.content_of(read_whole(partial / MANIFEST_FILE), partial)["files"]).items()
                )
    names = {name for name, _ in listed}

    def is_stray(path: Path) -> bool:
        name = path.relative_to(folder).as_posix()
        if path.is_symlink():
            return False
        if path.is_dir():
            return any(each.startswith(f"{name}/") for each in names) and all(map(is_stray, path.iterdir()))
        return name in names and (name, sha256_of(path)) in listed

    return [path for path in entries if is_stray(path)] if MANIFEST_FILE not in (x.name for x in entries) else []
