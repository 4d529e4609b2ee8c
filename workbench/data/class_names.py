"""Reading the names of a network's classes, in the order of its scores.

A file may hold a name on each line, a table of numbers and names, or JSON. A first line such as `name` or `label` may
be a heading or a class, and taking it for the wrong one would shift every name. The number of classes decides that.
"""

import ast
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from workbench.base.errors import InputError
from workbench.base.limits import read_whole
from workbench.data.csv_file import parse_csv
from workbench.data.text import spelling_doubt, text_of
from workbench.network.signature import Signature
from workbench.network.tensors import channel_axis

_FORMAT = "Give a text file with a name on each line, a table of numbers and names, or a JSON list or dict."
_NUMBERED = re.compile(r"""(\d{1,9})\s*[,;:\t]\s*["']?(.*?)["']?,?""")
_NUMBER = re.compile(r"[0-9]{1,9}(\.0+)?")
_NAME_HEADING = re.compile(r"((class|label|display|category)[ _-]?)?names?|class(es)?|labels?", re.IGNORECASE)
_DELIMITERS = "\t;|,"
_MOST_TITLES, _MOST_COLUMNS = 5, 10


def read_class_names(path: Path, signature: Callable[[], Signature] | None = None) -> tuple[str, ...]:
    """`signature` is that of the network. It is called only if the first line could be a heading."""

    def has_heading(lines: list[str]) -> bool:
        counts = _class_counts(signature()) if signature else set()
        if (len(lines) in counts) == (len(lines) - 1 in counts):
            raise InputError(
                f"The first line of {path}, '{lines[0]}', could be a heading or a class, and the network's outputs do "
                f"not show whether it has {len(lines) - 1} classes or {len(lines)}.",
                "If it is a heading, take it out. If it is a class, number the lines, as in `0,name`.",
            )
        return len(lines) not in counts

    names = names_in(text_of(read_whole(path), path).strip(), str(path), has_heading)
    if doubt := spelling_doubt(names, path):
        raise InputError(doubt, "Save it in UTF-8.")
    return names


def _class_counts(signature: Signature) -> set[int]:
    """The number of channels of each output. A single score tells two classes apart."""
    scores = (tensor.shape for tensor in signature.outputs if tensor.shape and "float" in tensor.dtype)
    sizes = (shape[channel_axis([size if isinstance(size, int) else 1 for size in shape]) or 0] for shape in scores)
    return {max(size, 2) for size in sizes if isinstance(size, int)}


def names_in(text: str, where: str, has_heading: Callable[[list[str]], bool] = lambda _: False) -> tuple[str, ...]:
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
            [cell for line in parse_csv(text, where, _DELIMITERS) for cell in line.cells if cell], where
        )
    names = [_unquoted(line.rstrip(",;")) for line in lines if not line.lower().startswith("sep=")]
    while names and not names[-1]:
        names.pop()
    is_headed = names and _NAME_HEADING.fullmatch(names[0]) and has_heading(names)
    return checked_names(names[1:] if is_headed else names, where)


def _in_columns(text: str, where: str) -> list[tuple[int, str]]:
    """From a table with a column of numbers, and one of names: the only other one, or the one headed so."""
    try:
        lines = [line.cells for line in parse_csv(text, where, _DELIMITERS)]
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
