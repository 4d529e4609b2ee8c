"""CSV and TSV files, as any spreadsheet or script saves them."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from workbench.base.errors import InputError
from workbench.base.limits import TABLE, read_whole
from workbench.data.text import text_of

_DELIMITERS = "\t;|, "
_SNIFFED_LINES, _SNIFFED_CHARACTERS = 100, 200_000
CLASS_HEADING = re.compile(r"(class|label|target|category)s?[ _-]?(index|idx|id|number|name)?", re.IGNORECASE)


@dataclass(frozen=True)
class CsvRow:
    number: int
    cells: list[str]


def read_csv(path: Path) -> list[CsvRow]:
    content = read_whole(path, TABLE)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook, not a text table.", "Save it as CSV or TSV.")
    return parse_csv(text_of(content, path), str(path))


def parse_csv(text: str, where: str, delimiters: str = _DELIMITERS) -> list[CsvRow]:
    """The rows that are not empty, with their cells trimmed."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"Line {line} of {where} holds a NUL character, which no text does.", "Save it again as CSV.")
    named = re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE)  # Excel's way to declare the delimiter.
    try:
        # With none, each line is one cell.
        delimiter = (named[1] if named else _delimiter_of(text, delimiters)) or "\x1f"
        rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        lines = (CsvRow(rows.line_num, [cell.strip() for cell in row]) for row in rows)
        return [line for line in lines if any(line.cells) and not (named and line.number == 1)]
    except (csv.Error, ValueError) as error:
        raise InputError(f"{where} cannot be read as a table: {error}.", "Save it again as CSV.") from error


def _delimiter_of(text: str, delimiters: str) -> str | None:
    import clevercsv  # Only those who read a table wait for it.

    rows = (row for row in text[:_SNIFFED_CHARACTERS].split("\n") if row.strip() and not row.startswith("# "))
    sample = "\n".join(islice(rows, _SNIFFED_LINES))
    dialect = clevercsv.Detector().detect(sample, delimiters=delimiters)
    if dialect is None:
        raise ValueError("its rows do not show what separates the columns")
    return dialect.delimiter
