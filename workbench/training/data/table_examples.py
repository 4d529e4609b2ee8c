"""Training data in a table: some columns go to the inputs, and others hold the class or the values to learn.

A wrong target column trains without any sign of a fault. So one is taken only where its heading shows it, or where the
inputs leave just as many columns as the network has outputs. Otherwise the user has to name it.
"""

import math
import re
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np

from workbench.base.errors import InputError
from workbench.base.formatting import count
from workbench.data.array_samples import ArraySamples
from workbench.data.csv_file import CLASS_HEADING, CsvRow, read_csv
from workbench.data.labels import FileMatcher, file_column_of
from workbench.data.number_parsing import is_number
from workbench.data.preprocessing import Preprocessing
from workbench.data.questions import Question
from workbench.data.samples import BadSample
from workbench.data.table_columns import Table, is_telling
from workbench.data.table_rows import find_rows
from workbench.data.table_samples import numbers_in
from workbench.data.text import spelling_doubt
from workbench.network.signature import Signature
from workbench.network.tensors import Array
from workbench.training.data.examples import Examples, output_sizes
from workbench.training.data.records import TrainingData

_TARGET = re.compile(r"(target|output|action|act|response)s?[\W_\d]*([(\[].*)?", re.IGNORECASE)
_SUMMARY = re.compile(r"(grand |sub)?(total|sum|mean|average|avg|median|count|min|max|std|sd)", re.IGNORECASE)
_NAME_THEM = "Name them by heading or by number from 1, under Advanced on the Train page or with {}."


class _TableRows(ArraySamples):
    lines: list[CsvRow]

    def name_of(self, index: int) -> str:
        return f"line {self.lines[index].number}"


def table_examples(path: Path, data: TrainingData, signature: Signature, preprocessing: Preprocessing) -> Examples:
    shapes = {tensor.name: signature.sample_shape(tensor) for tensor in signature.inputs}
    sizes = {name: math.prod(shape) for name, shape in shapes.items()}
    lines = read_csv(path)
    table = Table(path, *find_rows(lines, list(shapes), path))
    _check_no_row_is_lost(table, lines)
    inputs = table.chosen(data.columns, sum(sizes.values())) if data.columns else []
    targets = _named(table, data.targets) or _headed_as_targets(table, inputs, signature)
    inputs = inputs or _input_columns(table, targets, sizes, signature)
    if both := sorted(set(inputs) & set(targets)):
        raise InputError(
            f"Column {table.names_of(both[:1])[0]} of {path} is both an input and a target.", "Choose it only once."
        )
    if not targets and data.task != "unlabelled":
        targets = _left_over(table, inputs, data, signature)
    numbers = numbers_in(table.lines, inputs, path)
    stored = {
        name: numbers[:, inputs[end - size : end]].reshape(-1, *shapes[name])
        for (name, size), end in zip(sizes.items(), accumulate(sizes.values()), strict=True)
    }
    samples = _TableRows(path, signature, preprocessing, stored)
    samples.lines = table.lines
    if not targets:
        others = [
            heading or f"column {index + 1}" for index, heading in enumerate(table.headings) if index not in inputs
        ]
        doubt = f"Its headings do not show what is to be learned. The inputs leave {', '.join(others[:12])}."
        samples.notes = (doubt if others else "All its columns go to the inputs.",) * (data.task != "unlabelled")
    taken = {"columns": _names(table, inputs), "targets": _names(table, targets)}
    if not targets or data.task == "unlabelled":
        return Examples(path, samples, columns=taken["columns"])
    if data.task == "classes" or (data.task == "auto" and _holds_classes(table, targets, signature)):
        return Examples(path, samples, _labels(table, targets), columns=taken["columns"], targets=taken["targets"])
    titles = tuple(table.headings[index] or f"column {index + 1}" for index in targets)
    values = _values(table.lines, targets, path)
    return Examples(path, samples, None, None, values, titles, taken["columns"], taken["targets"])


def values_of_files(
    folder: Path, files: Sequence[Path], path: Path | None, data: TrainingData
) -> tuple[Array, tuple[str, ...]] | None:
    """The values that a label file gives each image, and their names. None if it gives classes, as it may."""
    must = data.task == "values" or bool(data.targets)
    if path is None:
        if must:
            raise InputError(
                f"{folder} has no labels.csv with the values to learn.",
                "Add one, with a row for each image: the file's name, and then its values.",
            )
        return None
    names, lines = [file.relative_to(folder).as_posix() for file in files], read_csv(path)
    matcher = FileMatcher(names)
    column, width = file_column_of(lines, matcher, path), max((len(line.cells) for line in lines), default=0)
    lines = [CsvRow(line.number, [*line.cells, *[""] * width][:width]) for line in lines]
    rows: dict[str, CsvRow] = {}
    for line in lines:
        if (name := matcher.file_of(line.cells[column])) and rows.setdefault(name, line).cells != line.cells:
            raise InputError(f"Line {line.number} of {path} is a second row for {name}.", "Keep one of them.")
    if absent := [name for name in names if name not in rows]:
        raise InputError(
            f"{path} has no row for {len(absent)} of the {len(names)} files, such as {absent[0]}.",
            "Add the rows, or take those files out.",
        )
    first = min(line.number for line in rows.values())
    headings = next((line.cells for line in reversed(lines) if line.number < first), [""] * width)
    table = Table(path, headings, [rows[name] for name in names])
    others = [index for index in table.numeric if index != column and (headings[index] or not any(headings))]
    targets = _named(table, data.targets) or others
    if not data.targets and len(others) != 1:
        if not must:
            return None
        raise InputError(f"{path} does not show which columns are to be learned.", _NAME_THEM.format("--targets"))
    values = _values(table.lines, targets, path)
    if not must and (len(np.unique(values)) <= 2 or headings[targets[0]].lower().startswith("class")):
        return None
    return values, tuple(headings[index] or f"column {index + 1}" for index in targets)


def _check_no_row_is_lost(table: Table, lines: Sequence[CsvRow]) -> None:
    """In a narrow table, a first or last row with a faulty cell passes for a heading or a remark."""
    for line in lines:
        is_beside = line.number in (table.lines[0].number - 1, table.lines[-1].number + 1)
        if not is_beside or len(line.cells) != len(table.headings) or _SUMMARY.match(line.cells[0]):
            continue
        are_numbers = {index: is_number(line.cells[index]) for index in table.numeric}
        if any(are_numbers[index] and not line.cells[index].isdecimal() for index in table.numeric):
            for index in (index for index in table.numeric if not are_numbers[index]):
                raise BadSample(table.path, f"line {line.number}", f"has no number in column {index + 1}")


def _named(table: Table, names: Sequence[str]) -> list[int]:
    columns = []
    for name in names:
        ends = re.fullmatch(r"([0-9]{1,9})-([0-9]{1,9})", name)
        columns += table.chosen([name], int(ends[2]) - int(ends[1]) + 1 if ends else 1)
    return columns


def _names(table: Table, columns: Sequence[int]) -> tuple[str, ...]:
    return tuple(table.names_of([index])[0] for index in columns)


def _headed_as_targets(table: Table, inputs: Sequence[int], signature: Signature) -> list[int]:
    """Those named after the outputs, or else the column of classes, or else one family such as `action_0`."""
    free = [index for index in table.numeric if index not in inputs]
    for tensor in signature.outputs[:1]:
        pattern = re.compile(rf"{re.escape(tensor.name)}[\W_\d]*", re.IGNORECASE)
        # An output is often called y, and so is a coordinate.
        if len(tensor.name) > 2 and (named := [index for index in free if pattern.fullmatch(table.headings[index])]):
            return _by_number(table, named)
    if (label := table.label_column(inputs)) is not None:
        return [label]
    headed = {index: found[1].lower() for index in free if (found := _TARGET.fullmatch(table.headings[index]))}
    return _by_number(table, list(headed)) if len(set(headed.values())) == 1 else []


def _by_number(table: Table, columns: list[int]) -> list[int]:
    return sorted(columns, key=lambda index: [int(digits) for digits in re.findall(r"\d{1,9}", table.headings[index])])


def _input_columns(table: Table, targets: Sequence[int], sizes: dict[str, int], signature: Signature) -> list[int]:
    rest = Table(
        table.path,
        table.headings,
        [
            CsvRow(line.number, ["" if index in targets else cell for index, cell in enumerate(line.cells)])
            for line in table.lines
        ],
    )
    try:
        return rest.input_columns(sizes, [tensor.name for tensor in signature.outputs])
    except Question as doubt:
        option = "--columns" if targets else "--targets, and if need be the inputs with --columns"
        raise InputError(doubt.problem, _NAME_THEM.format(option)) from doubt


def _left_over(table: Table, inputs: Sequence[int], data: TrainingData, signature: Signature) -> list[int]:
    rest = [index for index, heading in enumerate(table.headings) if index not in inputs and heading]
    rest = [index for index in rest if not is_telling(table.headings[index], ())]
    if not any(table.headings):
        rest = [index for index in table.numeric if index not in inputs]
    words = [index for index in rest if index not in table.numeric]
    if (
        rest == words
        and len(words) == 1
        and 2 * len({line.cells[words[0]] for line in table.lines}) <= len(table.lines)
    ):
        return words
    is_evident = len(rest) == sum(output_sizes(signature)) and set(rest) <= set(table.numeric)
    return rest if is_evident or (data.task != "auto" and len(rest) == 1) else []


def _holds_classes(table: Table, targets: Sequence[int], signature: Signature) -> bool:
    if len(targets) > 1:
        return False
    cells, heading = [line.cells[targets[0]] for line in table.lines], table.headings[targets[0]]
    if 2 * sum(map(is_number, cells)) < len(cells):
        return True
    values = _values(table.lines, targets, table.path)
    if not (np.floor(values) == values).all():
        return False
    if output_sizes(signature)[0] > 1:
        return bool(CLASS_HEADING.fullmatch(heading)) or len(np.unique(values)) <= output_sizes(signature)[0]
    return heading.lower().startswith(("class", "categor")) or len(np.unique(values)) <= 2


def _labels(table: Table, targets: Sequence[int]) -> list[str]:
    if len(targets) > 1:
        raise InputError(f"The classes cannot be in {count(len(targets), 'column')} of {table.path}.", "Choose one.")
    cells = [line.cells[targets[0]] for line in table.lines]
    if "" in cells:
        raise BadSample(table.path, f"line {table.lines[cells.index('')].number}", "has no label")
    if all(map(is_number, cells)) and not {cell.lower() for cell in cells} <= {"true", "false"}:
        return [f"{value:.15g}" for value in _values(table.lines, targets, table.path)[:, 0].tolist()]
    if doubt := spelling_doubt(cells, table.path):
        raise InputError(doubt, "Save it in UTF-8.")
    return cells


def _values(lines: list[CsvRow], targets: Sequence[int], path: Path) -> Array:
    values = numbers_in(lines, list(targets), path)[:, targets]
    if not (finite := np.isfinite(values)).all():
        row, column = np.argwhere(~finite)[0]
        raise BadSample(path, f"line {lines[row].number}", f"has no value in column {targets[column] + 1}")
    return values
