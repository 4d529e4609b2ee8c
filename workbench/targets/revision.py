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
# All that stands between a user's files and the graph that a target is given. `measure` judges the guard's candidates.
_SHARED = ("network", "data", "repair", "precision", "measure", "search", "workspace/tasks")


@cache
def generator_revision(target: str | None = None) -> str:
    """With no target, that of the code which all share. A calibration depends on no more."""
    # Sorted, and without line endings, so that it is the same on every system.
    files = shared_sources() if target is None else target_sources(target)
    digests = sorted(hashlib.sha256(file.read_bytes().replace(b"\r", b"")).hexdigest() for file in files)
    start = "" if target is None else generator_revision()
    return hashlib.sha256("".join([start, *digests]).encode()).hexdigest()[:12]


def shared_sources() -> list[Path]:
    return [*RESOURCES.glob("*.py"), *(file for name in _SHARED for file in _files_in(_PACKAGE / name))]


def target_sources(name: str) -> list[Path]:
    """The compiler, the target's own code and resources, and those of a target that it builds on."""
    target = target_named(name)
    own = {each.backend.split(".")[2] for each in (target, target_named(target.checked_as or target.builds_on or name))}
    folders = [_PACKAGE / "compiler", RESOURCES / "compiler"]
    folders += [root / package for root in (_PACKAGE / "targets", RESOURCES) for package in own]
    return [*(_PACKAGE / "targets").glob("*.py"), *(file for folder in folders for file in _files_in(folder))]


def _files_in(folder: Path) -> list[Path]:
    return [file for file in folder.rglob("*.*") if file.suffix != ".pyc" and not file.name.startswith(".")]
