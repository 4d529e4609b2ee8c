"""A table of observations as samples: a row for each, and a column for each value of the inputs."""

import math
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import numpy as np

from workbench.base.errors import InputError
from workbench.data.array_samples import LABELS, ArraySamples
from workbench.data.csv_file import CsvRow, read_csv
from workbench.data.labels import numbered
from workbench.data.number_parsing import decimal_mark, is_number, parse_number
from workbench.data.preprocessing import Preprocessing
from workbench.data.questions import Choice, Question
from workbench.data.samples import Samples
from workbench.data.sequences import marks_sequences, starts_marked_by
from workbench.data.table_columns import Table
from workbench.data.table_rows import find_rows
from workbench.data.table_sizes import as_one_sample, shapes_in_table
from workbench.network.signature import Signature
from workbench.network.tensors import Array


class TableSamples(ArraySamples):
    """`chosen` names the columns that go to the inputs. With none, their headings have to show it."""

    def __init__(
        self, path: Path, signature: Signature, preprocessing: Preprocessing, chosen: tuple[str, ...] = ()
    ) -> None:
        names, outputs = ([each.name for each in side] for side in (signature.inputs, signature.outputs))
        table = self.table = Table(path, *find_rows(read_csv(path), names, path))
        offered = table.chosen(chosen) if chosen else table.likely_inputs(outputs)
        shapes, is_one_sample = shapes_in_table(signature, len(offered), len(table.lines))
        sizes = {name: math.prod(shape) for name, shape in shapes.items()}
        self._lines = table.lines
        columns = table.chosen(chosen, sum(sizes.values())) if chosen else table.input_columns(sizes, outputs)
        self.columns = columns
        # A choice that says what the headings say is not kept, and so makes no result stale.
        self.chosen_columns = chosen
        with suppress(InputError):
            self.chosen_columns = () if chosen and table.input_columns(sizes, outputs) == columns else chosen
        label = None if LABELS in shapes or is_one_sample else table.label_column(columns)
        labels = [label] if label is not None and label in table.numeric else []
        numbers = numbers_in(self._lines, columns + labels, path)
        stored = {
            name: numbers[:, columns[end - size : end]].reshape(-1, *shapes[name])
            for (name, size), end in zip(sizes.items(), accumulate(sizes.values()), strict=True)
        }
        stored = {name: as_one_sample(signature, name, x) if is_one_sample else x for name, x in stored.items()}
        super().__init__(path, signature, preprocessing, stored | ({LABELS: numbers[:, labels[0]]} if labels else {}))
        if label is not None and not labels and all(words := [line.cells[label] for line in self._lines]):
            found = numbered(words, set(words)).checked_for_spelling(words, path)
            self.labels, self.notes, self.label_words, self.labels_are_names = found
        marks = [i for i, heading in enumerate(table.headings) if i not in columns and marks_sequences(heading)]
        cells = {table.headings[index]: [line.cells[index] for line in self._lines] for index in marks}
        self.set_sequences(signature, (start for item in cells.items() for start in starts_marked_by(*item)))
        self.headings = tuple(table.headings[index] for index in columns)
        unused = sorted(set(table.numeric).difference(columns, labels, marks if signature.state else ()))
        if not chosen and (left_out := [f"'{table.headings[index]}'" for index in unused if table.headings[index]]):
            self.notes += (f"These columns of {path.name} are left out: {', '.join(left_out)}.",)

    def name_of(self, index: int) -> str:
        return f"line {self._lines[index].number}"


def check_same_order(calibration: Samples, validation: Samples) -> None:
    one, other = calibration.headings, validation.headings
    if one != other and sorted(one) == sorted(other):
        raise Question.of(
            "Which order of columns is the network’s?",
            f"The calibration table has its columns in the order {', '.join(one)}, but the validation table in "
            f"{', '.join(other)}. Only one of those can be the network's.",
            [Choice(title=f"Use {', '.join(order)}", settings={"columns": ",".join(order)}) for order in (one, other)],
        )


def numbers_in(lines: list[CsvRow], columns: list[int], path: Path) -> Array:
    mark = decimal_mark(line.cells[index] for line in lines for index in columns)
    numbers = np.zeros((len(lines), len(lines[0].cells)))
    for row, line in zip(numbers, lines, strict=True):
        for index in columns:
            cell = line.cells[index]
            if mark is None and "," in cell:
                raise InputError(
                    f"On line {line.number} of {path}, the comma in {cell} could mark decimals or thousands.",
                    "Save the numbers with a decimal point, and no separator of thousands.",
                )
            if (number := parse_number(cell, mark or ".")) is None:
                raise InputError(
                    f"On line {line.number} of {path}, column {index + 1} holds '{cell}', which is not a number"
                    + (f" with '{mark}' before its decimals, as the others are." if is_number(cell) else "."),
                    "Correct it, or take that row out.",
                )
            row[index] = number
    return numbers
