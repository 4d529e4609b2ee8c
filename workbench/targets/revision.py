"""Telling an engine that today's code has made from one that an earlier release made.

The revision of a generator is a digest of its own source, so a fix reaches users' engines without anyone having to
remember to raise a number.
"""

import hashlib
from functools import cache
from pathlib import Path

from workbench.targets.registry import target_named
from workbench_resources import RESOURCES

_PACKAGE = Path(__file__).parents[1]
# All that stands between a user's file and the graph that a target is given.
_SHARED = ("network", "repair", "precision", "search")


@cache
def generator_revision(target: str | None = None) -> str:
    """With no target, that of the code which all share. A calibration depends on no more."""
    if target is None:
        return _digest([file for name in _SHARED for file in _sources(_PACKAGE / name)])
    own = target_named(target).backend.split(".")[2]
    folders = _PACKAGE / "compiler", _PACKAGE / "targets" / own, RESOURCES / own
    files = sorted((_PACKAGE / "targets").glob("*.py")) + [file for folder in folders for file in _sources(folder)]
    return _digest(files, generator_revision())


def _sources(folder: Path) -> list[Path]:
    return sorted(file for file in folder.rglob("*.*") if file.suffix != ".pyc" and not file.name.startswith("."))


def _digest(files: list[Path], start: str = "") -> str:
    # Sorted, and without line endings, so that it is the same on every system.
    digests = sorted(hashlib.sha256(file.read_bytes().replace(b"\r", b"")).hexdigest() for file in files)
    return hashlib.sha256("".join([start, *digests]).encode()).hexdigest()[:12]
