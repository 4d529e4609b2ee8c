"""The class of each file in a folder: from a table such as `labels.csv`, or else from a subfolder for each class.

The table's columns may come in any order, with or without headings. The column of files is the one that names the most
files of the folder. The column of classes is the one headed so, or else the only one left.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from workbench.base.errors import InputError
from workbench.base.formatting import count
from workbench.data.csv_file import CLASS_HEADING, CsvRow, read_csv
from workbench.data.dataset import label_file
from workbench.data.number_parsing import is_number, parse_number
from workbench.data.text import spelling_doubt
from workbench.network.tensors import Array

_FORMAT = "Each row has a file's name and its class, as a number from 0. Head that column `class` or `label`."
_FILE_HEADING = re.compile(r"(file|image|img|path|name|id)[ _-]?(name|path|id)?", re.IGNORECASE)
_MOST_TITLES = 10
_SPLIT = re.compile(
    r"(train(ing)?|val(id(ation)?)?|test(ing)?|calib(ration)?|dev|eval(uation)?)([ _-]?(set|data|images|\d+))?",
    re.IGNORECASE,
)


class Labels(NamedTuple):
    numbers: Array | None
    notes: tuple[str, ...] = ()  # What the user should know of them.
    # Words are numbered in sorted order, until `class_order.py` has matched them with the network's classes.
    words: Mapping[int, str] = {}
    # Whether the words may be given out as the names of the classes.
    are_names: bool = True

    def checked_for_spelling(self, words: Iterable[str], path: Path) -> "Labels":
        """Garbled words still tell the classes apart, so top-1 is right. Only their use as names is given up."""
        if not (doubt := spelling_doubt(words, path)):
            return self
        note = f"{doubt} So its labels are not used as the names of the classes. For that, save it in UTF-8."
        return self._replace(notes=(*self.notes, note), are_names=False)


def labels_of(folder: Path, files: list[Path]) -> Labels:
    """From a label file, or else from a folder per class."""
    names = [file.relative_to(folder).as_posix() for file in files]
    if (path := label_file(folder)) is not None:
        return _from_table(path, names)
    paths = [name.split("/") for name in names]
    while all(len(parts) > 1 for parts in paths) and _are_above_classes({parts[0] for parts in paths}):
        paths = [parts[1:] for parts in paths]
    classes = [parts[0] for parts in paths if len(parts) > 1]
    loose = [name for name, parts in zip(names, paths, strict=True) if len(parts) == 1]
    if not loose:
        return numbered(classes, set(classes))
    if len(set(classes)) > 1:
        return Labels(None, (f"The folders are not taken as classes, since {loose[0]} lies outside them.",))
    tables = sorted(path.name for path in folder.iterdir() if path.suffix.lower() in (".csv", ".tsv"))
    return Labels(None, tuple(f"If {name} holds the labels, rename it labels.csv." for name in tables[:1]))


def _are_above_classes(folders: set[str]) -> bool:
    """As `train` and `val` are, and a folder that holds everything."""
    return all(map(_SPLIT.fullmatch, folders)) or (len(folders) == 1 and not min(folders).isdecimal())


def numbered(classes: list[str], known: set[str]) -> Labels:
    if all(name.isdecimal() and len(name) < 10 for name in known):
        return Labels(np.array(list(map(int, classes))))
    numbers = {word: number for number, word in enumerate(sorted(known))}
    return Labels(np.array([numbers[name] for name in classes]), words=dict(enumerate(numbers)))


def _from_table(path: Path, names: list[str]) -> Labels:
    table = _read_table(path, FileMatcher(names))
    unused = sorted(table.keys() - names)
    extra = f"It names {count(len(unused), 'file')} not in the folder, such as {unused[0]}." if unused else ""
    if unlabelled := [name for name in names if name not in table]:
        problem = f"{path} has no row for {len(unlabelled)} of the {len(names)} files, such as {unlabelled[0]}."
        advice = (
            _FORMAT if "".join(unused).isascii() else f"If its letters look wrong here, save it in UTF-8. {_FORMAT}"
        )
        raise InputError(f"{problem} {extra}".strip(), advice)
    labels = numbered([table[name] for name in names], set(table.values()))
    # A word that is also in the name of a file is spelt right.
    labels = labels.checked_for_spelling((table[name] for name in names if table[name] not in name), path)
    mismatch = [f"{path.name} does not match its folder. {extra}"] if unused else []
    return labels._replace(notes=(*labels.notes, *mismatch))


class FileMatcher:
    """Finds a file by its path, or where that is clear by its name, in any case and with or without its extension."""

    def __init__(self, names: list[str]) -> None:
        self.suffixes = {PurePosixPath(name).suffix.lower() for name in names} | {".jpg", ".jpeg", ".png"}
        pairs = [(key, name) for name in names for key in dict.fromkeys(self._keys(name, with_stems=True))]
        counts = Counter(key for key, _ in pairs)
        self._files = {key: name for key, name in pairs if counts[key] == 1} | {name: name for name in names}

    def file_of(self, cell: str) -> str | None:
        """For a cell that looks like a file's name and is none of them, the cell itself."""
        found = next((self._files[key] for key in self._keys(cell, with_stems=False) if key in self._files), None)
        return found or (cell if PurePosixPath(cell).suffix.lower() in self.suffixes else None)

    def _keys(self, text: str, *, with_stems: bool) -> list[str]:
        exact = unicodedata.normalize("NFKC", text.replace("\\", "/").removeprefix("./"))
        parts = exact.lower().split("/")
        tails = ["/".join(parts[start:]) for start in range(len(parts))]
        stems = (tail.rpartition(".")[0] for tail in tails if with_stems)
        # A program that cannot write an accented letter puts a question mark, or another letter, in its place.
        name = PurePosixPath(parts[-1])
        is_latin = 2 * sum(map(str.isascii, name.stem)) > len(name.stem)
        return [exact, *tails, *stems, *[name.name.encode("ascii", "replace").decode()] * is_latin]


def _read_table(path: Path, matcher: FileMatcher) -> dict[str, str]:
    """Rows that name no file, such as titles, are passed over. A file that is missed is reported as unlabelled."""
    lines = read_csv(path)
    column = file_column_of(lines, matcher, path)
    rows = [
        (line, name) for line in lines if len(line.cells) > column and (name := matcher.file_of(line.cells[column]))
    ]
    if not rows:
        raise InputError(f"{path} names none of the files in its folder.", _FORMAT)
    classes = _class_column(
        [line for line in lines if line.number < rows[0][0].number], [line for line, _ in rows], column, path
    )
    cells = [(line, name, "".join(line.cells[classes : classes + 1])) for line, name in rows]
    are_numbers = any(_looks_numeric(cell) for _, _, cell in cells)
    table: dict[str, str] = {}
    for line, name, cell in cells:
        if not cell or (are_numbers and _whole_number(cell) is None):
            raise InputError(f"Line {line.number} of {path} has no class number: {','.join(line.cells)}", _FORMAT)
        value = str(_whole_number(cell)) if are_numbers else cell
        if table.setdefault(name, value) != value:
            raise InputError(f"Line {line.number} of {path} gives {name} a second class.", "Keep one of them.")
    return table


def file_column_of(lines: list[CsvRow], matcher: FileMatcher, path: Path) -> int:
    """The one that names the most files. Where files are called 0, 1, 2, row numbers and classes do so too."""
    columns = [
        [cell for line in lines for cell in line.cells[i : i + 1]]
        for i in range(max((len(line.cells) for line in lines), default=1))
    ]
    named = [set(map(matcher.file_of, filter(None, cells))) - {None} for cells in columns]
    best = [index for index, files in enumerate(named) if len(files) == max(map(len, named))]
    headed = [index for index in best if any(map(_FILE_HEADING.fullmatch, columns[index][:_MOST_TITLES]))]
    if len(best) > 1 and len(headed) != 1 and named[best[0]] and columns[best[0]] != columns[best[1]]:
        with_suffix = [
            index
            for index in best
            if any(PurePosixPath(cell).suffix.lower() in matcher.suffixes for cell in columns[index])
        ]
        if not with_suffix:
            raise InputError(f"Several columns of {path} could name the files.", "Head the right one `file`.")
        return with_suffix[0]
    return (headed or best)[0]


def _class_column(above: list[CsvRow], rows: list[CsvRow], file_column: int, path: Path) -> int:
    """The one with a class's heading, or else the only other one of numbers, or else the only other one."""
    filled = [index for index, cell in enumerate(rows[0].cells) if cell and index != file_column]
    numeric = [index for index in filled if _whole_number(rows[0].cells[index]) is not None]
    headed = [index for line in above for index, cell in enumerate(line.cells) if CLASS_HEADING.fullmatch(cell)]
    for choice in (
        [index for index in headed if index in numeric][-1:],
        [index for index in headed if index != file_column][-1:],
        numeric or filled,
    ):
        if len(choice) == 1:
            return choice[0]
    found = (
        f"several {'numbers' if numeric else 'columns'}, and no header says which is the class"
        if filled
        else "no class"
    )
    raise InputError(f"Line {rows[0].number} of {path} has {found}: {','.join(rows[0].cells)}", _FORMAT)


def _whole_number(text: str) -> int | None:
    """Not 1,000 or 1.000, which could be either of two."""
    readings = {parse_number(text, "."), parse_number(text, ",")} - {None} if _looks_numeric(text) else set()
    number = readings.pop() if len(readings) == 1 else None
    return int(number) if number is not None and 0 <= number < 1e9 and number.is_integer() else None


def _looks_numeric(text: str) -> bool:
    return is_number(text) and any(map(str.isdecimal, text))
