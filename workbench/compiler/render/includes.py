"""Following the `#include "..."` lines of C and CUDA files."""

import posixpath
import re
from collections.abc import Iterable
from pathlib import Path

from workbench.network.traversal import reachable

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"', re.MULTILINE)


def included_by(folder: Path, file: str) -> list[str]:
    """The files of `folder` that one of them includes, whatever `#if` it does so under.

    A name is looked for beside the file, and then in each folder above it, where a build's include paths lie.
    """
    places = [place.as_posix() for place in Path(file).parents]
    found = []
    for name in _INCLUDE.findall((folder / file).read_bytes()):
        candidates = (posixpath.normpath(posixpath.join(place, name.decode())) for place in places)
        found += [each for each in candidates if (folder / each).is_file()][:1]
    return found


def with_includes(folder: Path, files: Iterable[str]) -> list[str]:
    """These files, and then all that they include, directly or not."""
    given = list(files)
    return given + sorted(reachable(given, lambda file: included_by(folder, file))[len(given) :])
