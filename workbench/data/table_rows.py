"""Finding a table's headings and its rows of samples, between the titles above and the totals or remarks below.

A row is a sample if it holds about as many numbers as most rows do. A row named `mean` or `total` is left out if its
numbers really are that statistic of the others, so that a sample which happens to be named `max speed` stays.
"""

import re
import statistics
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from workbench.base.errors import InputError
from workbench.data.csv_file import CsvRow
from workbench.data.number_parsing import decimal_mark, is_number, parse_number
from workbench.data.table_columns import is_telling

_Statistic = Callable[[list[float]], float]
_STATISTICS: dict[str, tuple[_Statistic, ...]] = {
    "total|sum": (sum,),
    "mean|average|avg": (statistics.fmean,),
    "median": (statistics.median,),
    "count": (len,),
    "min|minimum": (min,),
    "max|maximum": (max,),
    "std|stdev|sd": (statistics.pstdev, statistics.stdev),
}
_SUMMARY = re.compile(rf"(?:grand |sub)?({'|'.join(_STATISTICS)})s?\b.*", re.IGNORECASE)
_TOTAL = re.compile(r"(grand |sub)?(total|sum)s?\W*", re.IGNORECASE)
_MOST_TOTALS = 10  # At either end.


def find_rows(lines: list[CsvRow], inputs: list[str], path: Path) -> tuple[list[str], list[CsvRow]]:
    """The headings and the rows, all of one width."""
    lines = [line for line in lines if len(line.cells) > 1 or not line.cells[0].startswith("# ")]  # No comments.
    counts = [sum(map(is_number, line.cells)) for line in lines]
    usual = max(Counter(filter(None, counts)).items(), key=lambda item: (item[1], item[0]), default=(0, 0))[0]
    # A row that is cut short is a bad sample, to be named, and no remark.
    rows = [i for i, count in enumerate(counts) if 2 * count > usual or is_number(lines[i].cells[0])]
    totals = {i for i in rows if counts[i] < usual and _SUMMARY.fullmatch(lines[i].cells[0])}
    totals |= _totals_among({index: lines[index] for index in rows if index not in totals})
    rows = [index for index in rows if index not in totals]
    if not rows:
        raise InputError(f"{path} has no rows of numbers.", "Give a row for each sample, and a column for each value.")
    first = rows[0]
    width = max(len(lines[index].cells) for index in rows)
    if len(rows) > 1 and _numbers_its_columns(lines[first], lines[rows[1]], is_top=first == 0):
        first += 1
    above = [line.cells for line in lines[:first] if 2 * sum(map(bool, line.cells)) > usual]
    # Of several, such as names and then units, the one that says most.
    chosen = max(reversed(above), key=lambda cells: sum(is_telling(cell, inputs) for cell in cells), default=[])
    # NumPy writes the headings as a comment.
    chosen = chosen[1:] if chosen[:1] == ["#"] and len(chosen) > width else [cell.removeprefix("# ") for cell in chosen]
    headings = [*chosen, *[""] * width][:width]
    body = (lines[i] for i in range(first, rows[-1] + 1) if i not in totals and lines[i].cells not in above)
    return headings, [CsvRow(line.number, [*line.cells, *[""] * width][:width]) for line in body]


def _numbers_its_columns(line: CsvRow, below: CsvRow, *, is_top: bool) -> bool:
    """pandas heads its columns 0, 1, 2 and so on. In another order, those could be a sample of whole numbers."""
    cells = [cell for cell in line.cells if cell]
    numbers = list(map(str, range(len(cells))))
    has_fractions = any(is_number(cell) and not cell.lstrip("-").isdecimal() for cell in below.cells)
    return len(cells) > 2 and ((is_top and cells == numbers) or (has_fractions and set(cells) == set(numbers)))


def _totals_among(rows: dict[int, CsvRow]) -> set[int]:
    """A row named `max speed` is a sample, unless it holds the others' maxima or its name stands among numbers."""
    named = {index: found for index, line in rows.items() if (found := _SUMMARY.fullmatch(line.cells[0]))}
    others = [line for index, line in rows.items() if index not in named]
    if others and all(is_number(line.cells[0]) for line in others):
        return set(named)
    totals = {index for index in named if _TOTAL.fullmatch(rows[index].cells[0])}
    order = list(rows)
    for index in sorted(named.keys() & {*order[:_MOST_TOTALS], *order[-_MOST_TOTALS:]}):
        ways = next(ways for words, ways in _STATISTICS.items() if named[index][1].lower() in words.split("|"))
        above = [rows[each] for each in order if each < index and each not in totals]
        if any(_holds(rows[index], ways, samples) for samples in (above, others)):
            totals.add(index)
    return totals


def _holds(line: CsvRow, ways: tuple[_Statistic, ...], samples: list[CsvRow]) -> bool:
    """Whether each of its numbers is that statistic of the samples' column."""
    mark = decimal_mark(cell for each in (line, *samples) for cell in each.cells) or "."
    for column, cell in enumerate(line.cells):
        if not cell or (given := parse_number(cell, mark)) is None:
            continue
        numbers = (parse_number(text, mark) for each in samples for text in each.cells[column : column + 1])
        values = [number for number in numbers if number is not None and abs(number) < 1e150]
        # A total is often shown with fewer decimals than it has.
        shown = 10.0 ** -len(decimals[1]) if (decimals := re.search(rf"\{mark}(\d+)$", cell)) else 0
        allowed = max(0.501 * shown, 1e-4 * abs(given), 1e-12)
        if len(values) < 2 or not any(abs(way(values) - given) <= allowed for way in ways):
            return False
    return True
