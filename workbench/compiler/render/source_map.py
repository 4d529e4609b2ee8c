"""Which lines of a generated file do the work of which of the user's layers.

A template puts `{{ spans.begin(layers) }}` and `{{ spans.end }}` around such lines, each on a line of its own.
`Spans.write` takes those lines out again, and notes where they were.
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from workbench.base.records import Record
from workbench.compiler.render.includes import with_includes

SOURCE_MAP_FILE = "source_map.json"
_MARK = "\0"  # No name can bring one into generated code.


class Span(Record):
    # They count from 1.
    first_line: int
    last_line: int
    layers: tuple[str, ...]


class SourceMap(Record):
    files: tuple[str, ...]  # All that the engine is compiled from. The first is the network's own.
    spans: tuple[Span, ...]  # Of the first file, in order.


class Spans:
    end = _MARK

    def __init__(self) -> None:
        self._layers: list[tuple[str, ...]] = []

    def begin(self, layers: Iterable[str]) -> str:
        self._layers.append(tuple(layers))
        return f"{_MARK}{len(self._layers) - 1}"

    def write(self, text: str, path: Path, other_sources: Sequence[str] = ()) -> None:
        """The file, and its map beside it. What the sources include must be there already."""
        lines: list[str] = []
        spans, first, layers = [], 0, tuple[str, ...]()
        for line in text.split("\n"):
            if not line.startswith(_MARK):
                lines.append(line)
            elif line != self.end:
                first, layers = len(lines) + 1, self._layers[int(line[1:])]
            elif layers:
                spans.append(Span(first_line=first, last_line=len(lines), layers=layers))
        path.write_text("\n".join(lines), encoding="utf-8", errors="replace")
        found = SourceMap(files=with_includes(path.parent, [path.name, *other_sources]), spans=spans)
        path.with_name(SOURCE_MAP_FILE).write_text(json.dumps(found.model_dump()), encoding="utf-8")
