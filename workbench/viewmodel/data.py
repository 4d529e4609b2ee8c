"""What a front end needs to show the project's samples, and to ask for the ranges of made-up observations."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import groupby

from workbench.base.errors import InputError
from workbench.base.formatting import count
from workbench.base.limits import MADE_UP_SAMPLES, MADE_UP_VALUES
from workbench.data.dataset import ClassCount, ColumnChoices, Dataset, ListedSample, SampleList, is_table
from workbench.data.holdout import FEWEST_TO_DIVIDE
from workbench.data.made_up import USUAL_COUNT, MadeUp, Range, ValueLimits, checked_range, parse_end
from workbench.network.summary import NetworkSummary

__all__ = [
    "FEWEST_TO_DIVIDE",
    "MADE_UP_SAMPLES",
    "USUAL_COUNT",
    "ClassCount",
    "ColumnChoices",
    "Dataset",
    "ListedSample",
    "MadeUp",
    "Range",
    "SampleList",
    "ValueLimits",
    "checked_range",
    "is_table",
    "parse_end",
]
_MOST_RUNS, _LONGEST_NUMBER, _LONGEST_NAME = 8, 15, 14


def takes_images(summary: NetworkSummary | None) -> bool:
    """Whether it may. Only a worker can tell for sure."""
    return summary is not None and any(each.shape is None or len(each.shape) > 2 for each in summary.inputs)


def can_make_up(summary: NetworkSummary | None) -> bool:
    """Whether its inputs are a few numbers, as a policy's are, and not a picture or a signal."""
    if summary is None or not summary.inputs or any(each.shape is None for each in summary.inputs):
        return False
    shapes = [(each.shape or ())[1:] or (1,) for each in summary.inputs]
    sizes = [[size for size in shape if size != 1] for shape in shapes]
    if any(len(axes) > 1 or not all(isinstance(size, int) for size in axes) for axes in sizes):
        return False
    return sum(int(axes[0] or 1) if axes else 1 for axes in sizes) <= MADE_UP_VALUES.most


def parse_ranges(texts: Iterable[str]) -> tuple[dict[str, Range], Range | None]:
    """From texts such as `speed=0:5`: the ranges by name, and the one that has no name."""
    ranges = {}
    for text in texts:
        name, _, ends = text.rpartition("=")
        low, colon, high = ends.partition(":")
        if not colon:
            raise InputError(f"'{text}' is not a range.", "Write the lowest and the highest value, as in speed=-1:2.5.")
        subject = name.strip() or "the other values"
        ranges[name.strip()] = parse_end(subject, low), parse_end(subject, high)
    default = ranges.pop("", None)
    return ranges, default


def range_texts(ranges: Mapping[str, Range] | None, default: Range | None) -> list[str]:
    """As `parse_ranges` takes them."""
    named = {f"{name}=": ends for name, ends in (ranges or {}).items()} | ({"": default} if default else {})
    return [f"{name}{number_text(low)}:{number_text(high)}" for name, (low, high) in named.items()]


def number_text(number: float) -> str:
    """The shortest that reads back as the same number."""
    return repr(float(number)).removesuffix(".0")


def short_name(name: str) -> str:
    """A long name of a class without its synonyms, as in ImageNet's "tench, Tinca tinca"."""
    return name.partition(", ")[0] if len(name) > _LONGEST_NAME else name


def cell_text(cell: str) -> str:
    """As it is written, unless it is a number with more digits than anyone reads, as NumPy writes them."""
    with suppress(ValueError):
        if len(cell) > _LONGEST_NUMBER and not cell.isdecimal():
            return f"{float(cell):.6g}"
    return cell


def ranges_in_words(dataset: Dataset) -> str:
    """Those that a dataset was made up from, in the order of the values."""
    runs = [(ends, len(list(same))) for ends, same in groupby(MadeUp.at(dataset.location).ranges)]
    texts = [f"{low:g} to {high:g}" + f" for {count(times, 'value')}" * (times > 1) for (low, high), times in runs]
    return ", ".join(texts[:_MOST_RUNS]) + f" and {len(texts) - _MOST_RUNS} more" * (len(texts) > _MOST_RUNS)
