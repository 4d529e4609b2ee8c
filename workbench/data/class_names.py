"""The names of a network's classes, in the order of its scores."""

import ast
import json
import re
from collections.abc import Mapping
from pathlib import Path

from workbench.base.errors import InputError
from workbench.base.limits import read_whole
from workbench.data.csv_file import lines_in
from workbench.data.text import text_of

_FORMAT = "Give a text file with a name on each line, a table of numbers and names, or a JSON list or dict."
_NUMBERED = re.compile(r"""(\d{1,9})\s*[,;:\t]\s*["']?(.*?)["']?,?""")
_NUMBER = re.compile(r"[0-9]{1,9}(\.0+)?")
_NAME_HEADING = re.compile(r"((class|label|display|category)[ _-]?)?names?|class(es)?|labels?", re.IGNORECASE)
_DELIMITERS = "\t;|,"
_MOST_TITLES, _MOST_COLUMNS = 5, 10


def read_class_names(path: Path) -> tuple[str, ...]:
    return names_in(text_of(read_whole(path), path).strip(), str(path))


def names_in(text: str, where: str) -> tuple[str, ...]:
    text = re.sub(r"(?m)^```\w*\r?$", "", text).strip()  # As when it was copied from a page of Markdown.
    if re.match(r"""\{|\[\s*(["'\[\]{\d]|$)""", text):  # Not a first name such as [PAD].
        try:
            return checked_names(json.loads(text), where)
        except (ValueError, RecursionError):
            try:  # Several exporters write a dict as Python prints it.
                return checked_names(ast.literal_eval(text), where)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
                raise InputError(f"{where} is not valid JSON.", _FORMAT) from error
    lines = [line.strip() for line in text.rstrip("\x1a").splitlines()]
    if pairs := _in_columns(text, where) or _after_numbers(list(filter(None, lines))):
        table: dict[int, str] = {}
        for number, name in pairs:
            if table.setdefault(number, name) != name:
                raise InputError(f"{where} has two names for class {number}.", "Keep one of them.")
        return checked_names(table, where)
    if len(lines) == 1:
        return checked_names(
            [cell for line in lines_in(text, where, _DELIMITERS) for cell in line.cells if cell], where
        )
    names = [_unquoted(line.rstrip(",;")) for line in lines if not line.lower().startswith("sep=")]
    while names and not names[-1]:
        names.pop()
    return checked_names(names[1:] if names and _NAME_HEADING.fullmatch(names[0]) else names, where)


def _in_columns(text: str, where: str) -> list[tuple[int, str]]:
    """From a table with a column of numbers, and one of names: the only other one, or the one headed so."""
    try:
        lines = [line.cells for line in lines_in(text, where, _DELIMITERS)]
    except InputError:  # A list of names need not be a table.
        return []
    for column in range(min(max(map(len, lines), default=0), _MOST_COLUMNS)):
        rows = [cells for cells in lines if _NUMBER.fullmatch("".join(cells[column : column + 1]))]
        if len(rows) < 2 or rows != lines[-len(rows) :] or len(lines) - len(rows) > _MOST_TITLES:
            continue
        words = sorted({i for cells in rows for i, cell in enumerate(cells) if cell and not _NUMBER.fullmatch(cell)})
        headings = lines[-len(rows) - 1] if len(lines) > len(rows) else []
        headed = [i for i in words if _NAME_HEADING.fullmatch("".join(headings[i : i + 1]))]
        if len(found := words if len(words) == 1 else headed) == 1:
            return [(int(float(cells[column])), "".join(cells[found[0] : found[0] + 1])) for cells in rows]
    return []


def _after_numbers(lines: list[str]) -> list[tuple[int, str]]:
    """From lines such as `0: tench, Tinca`, whose names may hold commas, or `0 cat`. The first may be a heading."""
    rows = [_NUMBERED.fullmatch(line) for line in lines]
    if len(rows) > 1 and all(rows[1:]):
        return [(int(row[1]), row[2]) for row in rows if row]
    pairs = [line.split(maxsplit=1) for line in lines]
    is_counted = all(len(pair) == 2 and pair[0] == str(number) for number, pair in enumerate(pairs))
    return list(enumerate(pair[1] for pair in pairs)) if is_counted and len({pair[-1] for pair in pairs}) > 1 else []


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def checked_names(names: object, where: str) -> tuple[str, ...]:
    """From a list, from a dict by number, or from a Hugging Face configuration."""
    if isinstance(names, Mapping) and "id2label" in names:
        names = names["id2label"]
    if isinstance(names, Mapping):
        numbered = {int(key): name for key, name in names.items() if str(key).isdecimal()}
        # A table that starts at 1 comes from MATLAB, or leaves out a detector's background.
        first = min(min(numbered, default=0), 1)
        if absent := [number for number in range(first, first + len(names)) if number not in numbered]:
            raise InputError(f"{where} has no name for class {absent[0]}.", "Number the classes without gaps.")
        # Keras lists each ImageNet class as its WordNet number and its name.
        names = [name[-1] if isinstance(name, list) and name else name for _, name in sorted(numbered.items())]
    if not isinstance(names, list | tuple) or not names:
        raise InputError(f"{where} holds no class names.", _FORMAT)
    for number, name in enumerate(names):
        if not isinstance(name, str) or not name.strip() or "\0" in name:
            raise InputError(f"{where} has no name for class {number}.", _FORMAT)
    return tuple(" ".join(name.split()) for name in names)
