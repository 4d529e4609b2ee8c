"""Ranges of sizes, as a dimension's text holds them: `1:512`, or `tokens=1:512` with a name.

In a graph every range has a name, and axes with the same name have the same size. The text is the dimension's ONNX
name, so it travels with the network into every file.
"""

import re
from dataclasses import dataclass

_RANGE = re.compile(r"(?:([A-Za-z_]\w*)=)?([0-9]{1,9}):([0-9]{1,9})", re.ASCII)


@dataclass(frozen=True)
class SizeRange:
    """Both ends are included."""

    name: str
    low: int
    high: int

    def __str__(self) -> str:
        return f"{self.name}=" * bool(self.name) + f"{self.low}:{self.high}"

    def __contains__(self, size: int) -> bool:
        return self.low <= size <= self.high


def range_of(dimension: object) -> SizeRange | None:
    found = _RANGE.fullmatch(dimension) if isinstance(dimension, str) else None
    return SizeRange(found[1] or "", int(found[2]), int(found[3])) if found else None
