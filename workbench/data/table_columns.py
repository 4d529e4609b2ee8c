"""Which columns of a table go to the network's inputs, and in which order.

Logs carry a time, an index, actions and rewards beside the observations, and a wrong column gives plausible numbers. So
columns are taken only where their headings show it:

1. They are named after the inputs, or are one numbered family such as `obs_0` to `obs_3`. They go by their numbers.
2. Without those that are plainly no input, just enough are left, and none of them is in doubt. They go from the left.

Otherwise the user is asked. In `T,p,q,r,action`, for an input of four values, T may be a time or a temperature.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Literal

from workbench.base.errors import InputError, unknown_name
from workbench.base.formatting import count
from workbench.data.csv_file import CLASS_HEADING, CsvRow
from workbench.data.number_parsing import decimal_mark, is_number, parse_number
from workbench.data.questions import Choice, Question

_ENDING = r"( ?(s|ms|us|ns|sec|seconds|id|idx|index|no|nr|num|number|count|stamp|steps?))*( ?[(\[].*)?"
_BOOKKEEPING = re.compile(
    r"#|unnamed.*|(row|index|idx|sample|step|episode|sequence|epoch|iteration|frame|trial|(sim |elapsed )?time|"
    rf"date|datetime|rewards?|done|terminated|truncated){_ENDING}",
    re.IGNORECASE,
)
_RESULT = re.compile(r"(act|action|output|outcome|prediction|pred)s?[\W\d]*([(\[].*)?", re.IGNORECASE)
# Each of these is also the name of a quantity.
_CLOCK_OR_NOT = re.compile(
    rf"(t|ts|id|no|nr|sec|seconds|clock|.*\btime\b.*|zeit|temps|tiempo|tempo|время|時間|时间)\.?{_ENDING}",
    re.IGNORECASE,
)
_RESULT_OR_NOT = re.compile(r"(target|category|categories)s?", re.IGNORECASE)
# Words that may stand anywhere in a heading. The first make a clock only of a column that rises.
_OF_A_CLOCK = re.compile(r"time|stamp|stempel|elapsed|\b(tout|millis|micros|ticks?|steps?|secs?|seconds|counter)\b")
_OF_A_RESULT = re.compile(r"^(?!.*\b(prev|last|past)).*\b(actions?|rewards?|labels?|next (obs|state))")
_LAG = re.compile(r"lag|prev|ago|delay|\b[tkn] ?- ?\d", re.IGNORECASE)
_OBSERVATION = re.compile(r"(obs|observation|state|input|feature)s?[\W_\d]*", re.IGNORECASE)
_ROWS_LOOKED_AT, _ROWS_OF_A_COUNT, _MOST_LISTED = 200, 5, 24

_Role = Literal["input", "other", "doubtful"]


def is_telling(heading: str, inputs: Sequence[str]) -> bool:
    """Whether it says something of its column's use, as a unit does not."""
    kinds = (_BOOKKEEPING, _RESULT, _CLOCK_OR_NOT, _OBSERVATION, CLASS_HEADING)
    return any(kind.fullmatch(_spaced(heading)) for kind in kinds) or any(_is_named(heading, name) for name in inputs)


@dataclass(frozen=True)
class Table:
    path: Path
    headings: list[str]
    lines: list[CsvRow]

    @cached_property
    def numeric(self) -> list[int]:
        return [i for i in range(len(self.headings)) if any(is_number(line.cells[i]) for line in self.lines)]

    def input_columns(self, sizes: Mapping[str, int], outputs: Sequence[str]) -> list[int]:
        """For all the inputs, one after the other. Raises a Question where they are in doubt."""
        wanted = sum(sizes.values())
        named = [[i for i in self.numeric if _is_named(self.headings[i], name)] for name in sizes]
        if [len(columns) for columns in named] == list(sizes.values()):
            return [index for columns in named for index in self._by_number(columns)]
        if len(self.numeric) < wanted:
            raise InputError(
                f"{self._holds()}, but the network takes {wanted} values a sample.", "Give a column for each value."
            )
        roles = {index: self._role(index, outputs) for index in self.numeric}
        plain = [index for index in self.numeric if roles[index] == "input"]
        doubtful = [index for index in self.numeric if roles[index] == "doubtful"]
        families = [family for family in self._families(plain) if len(family) == wanted]
        if len(families) > 1:
            families = [each for each in families if self._are_observed(each)] or families
        if len(families) == 1 and (len(plain) == wanted or self._are_observed(families[0])):
            return self._by_number(families[0])
        is_clear = len(plain) == wanted and all(map(self._is_beside, doubtful))
        if len(plain) + len(doubtful) == len(self.numeric) == wanted:
            plain, is_clear = self.numeric, not any(self._is_label(i) or self._rises(i) for i in doubtful)
        if is_clear and self._in_numbered_order(plain) == plain:
            return plain
        raise self._question(wanted, roles, families)

    def likely_inputs(self, outputs: Sequence[str]) -> list[int]:
        return [index for index in self.numeric if self._role(index, outputs) == "input"]

    def chosen(self, names: Sequence[str], wanted: int | None = None) -> list[int]:
        """The columns that the user has named, each by its heading, its number from 1, or a range of numbers."""
        columns: list[int] = []
        for name in names:
            if ends := re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", name):
                first, last = int(ends[1]), int(ends[2] or ends[1])
                if not 1 <= first <= last <= len(self.headings):
                    raise InputError(f"{self.path} has no column {name}.", f"Count from 1 to {len(self.headings)}.")
                columns += range(first - 1, last)
                continue
            found = [i for i, heading in enumerate(self.headings) if heading == name]
            found = found or [i for i, heading in enumerate(self.headings) if heading.casefold() == name.casefold()]
            if not found:
                raise unknown_name(f"column of {self.path.name}", name, filter(None, self.headings))
            if len(found) > 1:
                raise InputError(f"{self.path} has several columns headed '{name}'.", "Give their numbers, from 1.")
            columns += found
        if wanted not in (None, len(columns)):
            raise InputError(
                f"The network takes {wanted} values a sample, but the choice has {count(len(columns), 'column')}.",
                f"Choose one for each value. {self._holds()}.",
            )
        return columns

    def label_column(self, inputs: Sequence[int]) -> int | None:
        return next((i for i in reversed(range(len(self.headings))) if self._is_label(i) and i not in inputs), None)

    def names_of(self, columns: Sequence[int]) -> list[str]:
        """As `chosen` takes them."""
        names = [self.headings[index] for index in columns]
        if len(names) <= _MOST_LISTED and all(map(self._can_name, names)):
            return names
        if len(columns) > 2 and list(columns) == list(range(columns[0], columns[-1] + 1)):
            return [f"{columns[0] + 1}-{columns[-1] + 1}"]
        return [name if self._can_name(name) else str(index + 1) for index, name in zip(columns, names, strict=True)]

    def _can_name(self, heading: str) -> bool:
        is_plain = bool(heading) and "," not in heading and not re.fullmatch(r"[0-9-]+", heading)
        return is_plain and self.headings.count(heading) == 1

    def _role(self, index: int, outputs: Sequence[str]) -> _Role:
        heading = _spaced(self.headings[index])
        if not heading or heading.isdecimal():
            # Under no heading, beside others that have one, pandas and R write their index.
            is_index = not heading and index == self.numeric[0] and all(self.headings[i] for i in self.numeric[1:])
            return (
                "other" if (is_index and len(self.numeric) > 1) else "doubtful" if self._counts_rows(index) else "input"
            )
        if _RESULT_OR_NOT.fullmatch(heading):
            return "doubtful"
        if any(kind.fullmatch(heading) for kind in (_BOOKKEEPING, _RESULT, CLASS_HEADING)):
            return "other"
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower()
        if _OF_A_RESULT.search(words) or any(
            len(name) > 2 and _is_named(self.headings[index], name) for name in outputs
        ):
            return "other"
        is_clock = _CLOCK_OR_NOT.fullmatch(heading) or (_OF_A_CLOCK.search(words) and self._keeps_rising(index))
        return "doubtful" if is_clock or self._counts_rows(index) else "input"

    def _is_label(self, index: int) -> bool:
        heading = self.headings[index]
        if not _RESULT_OR_NOT.fullmatch(heading):
            return bool(CLASS_HEADING.fullmatch(heading))
        return index in self.numeric and all(value >= 0 and value.is_integer() for value in self._values(index))

    def _is_beside(self, index: int) -> bool:
        """Whether a doubtful column is no input, given that the others are enough."""
        return bool(_RESULT_OR_NOT.fullmatch(self.headings[index])) or self._rises(index)

    def _rises(self, index: int) -> bool:
        """As a time or a count does, but for the start of an episode."""
        changes = [after - before for before, after in pairwise(self._values(index))]
        return sum(change > 0 for change in changes) >= 0.8 * len(changes)

    def _keeps_rising(self, index: int) -> bool:
        return len(self.lines) >= _ROWS_OF_A_COUNT and self._rises(index)

    def _counts_rows(self, index: int) -> bool:
        """Whether it is the first column and numbers the rows, while some other column does not rise."""
        values = self._values(index) if index == self.numeric[0] else []
        is_count = (
            len(values) >= _ROWS_OF_A_COUNT and values[0] in (0, 1) and all(b - a == 1 for a, b in pairwise(values))
        )
        return is_count and not all(map(self._rises, self.numeric))

    def _values(self, index: int) -> list[float]:
        cells = [line.cells[index] for line in self.lines[:_ROWS_LOOKED_AT]]
        mark = decimal_mark(cells) or "."
        return [
            value for cell in cells if (value := parse_number(cell, mark)) is not None and abs(value) < float("inf")
        ]

    def _families(self, columns: Sequence[int]) -> list[list[int]]:
        """Those whose headings differ only in their numbers, and in any unit after them."""
        families = defaultdict(list)
        for index in columns:
            if _numbers_in(self.headings[index]):
                families[re.sub(r"\d+", "0", _without_unit(self.headings[index]).casefold())].append(index)
        return [family for family in families.values() if len(family) > 1 and self._numbers_places(family)]

    def _numbers_places(self, family: Sequence[int]) -> bool:
        """Whether its numbers are places in an array. Those of bands such as B4, B3, B2, and of lags, are names."""
        if self._are_observed(family):
            return True
        axes = zip(*(_numbers_in(self.headings[index]) for index in family), strict=True)
        are_counts = all(min(axis) <= 1 and max(axis) - min(axis) + 1 == len(set(axis)) for axis in axes)
        return are_counts and not _LAG.search(self.headings[family[0]])

    def _are_observed(self, family: Sequence[int]) -> bool:
        return bool(_OBSERVATION.fullmatch(_without_unit(self.headings[family[0]])))

    def _by_number(self, columns: Sequence[int]) -> list[int]:
        return sorted(columns, key=lambda index: _numbers_in(self.headings[index]))

    def _in_numbered_order(self, columns: Sequence[int]) -> list[int]:
        moves = (zip(family, self._by_number(family), strict=True) for family in self._families(columns))
        moved = {place: index for pairs in moves for place, index in pairs}
        return [moved.get(index, index) for index in columns]

    def _question(self, wanted: int, roles: Mapping[int, _Role], families: list[list[int]]) -> Question:
        def best(rank: Callable[[int], tuple[int, int]]) -> list[int]:
            return sorted(sorted(self.numeric, key=rank)[:wanted])

        def doubt(index: int) -> int:
            if roles[index] == "other":
                return 3
            is_first_or_doubtful = roles[index] == "doubtful" or index == self.numeric[0]
            return (
                2
                if is_first_or_doubtful and len(self.lines) > 2 and self._rises(index)
                else int(roles[index] == "doubtful")
            )

        likely = [*families, best(lambda i: (doubt(i), i)), best(lambda i: (doubt(i), -i))]
        options = [*map(self._in_numbered_order, likely), *likely, self.numeric[:wanted], self.numeric[-wanted:]]
        suspects = [self._title(index) for index in self.numeric if roles[index] != "input"]
        if len(self.numeric) == wanted and suspects:
            cause = f"That would make an input of {', '.join(suspects)}."
        elif sum(role == "input" for role in roles.values()) == wanted:
            cause = "The headings do not show which columns those are, and in which order."
        else:
            cause = "The headings do not show which columns those are."
        return Question.of(
            "Which columns are the inputs?",
            f"{self._holds()}, and the network takes {wanted} values a sample. {cause}",
            [
                Choice(title=f"Use {self._listed(columns)}", settings={"columns": ",".join(self.names_of(columns))})
                for columns in list(dict.fromkeys(map(tuple, options)))[:4]
            ],
            "If a column is missing, add it." * (len(self.numeric) == wanted and bool(suspects))
            or "You can also choose any other columns, in the network's order.",
        )

    def _holds(self) -> str:
        listed = f" ({self._listed(self.numeric)})" if any(self.headings) else ""
        return f"{self.path} has {count(len(self.numeric), 'column')} of numbers{listed}"

    def _listed(self, columns: Sequence[int]) -> str:
        titles = [self._title(index) for index in columns]
        return ", ".join(titles if len(titles) <= _MOST_LISTED else [*titles[:8], "…", *titles[-8:]])

    def _title(self, index: int) -> str:
        return self.headings[index] or f"column {index + 1}"


def _spaced(heading: str) -> str:
    return " ".join(heading.replace("_", " ").split())


def _is_named(heading: str, name: str) -> bool:
    return bool(re.fullmatch(rf"{re.escape(name)}[\W_\d]*", _without_unit(heading), re.IGNORECASE))


def _without_unit(heading: str) -> str:
    return re.sub(r"\s*[(\[](?![\d\s,]+[)\]]).*[)\]]$", "", heading)


def _numbers_in(heading: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d{1,18}", _without_unit(heading))]
