"""What a chart shows. The window, the SVG and the CSV are all made from this."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from workbench.base import formatting

# A cloud is many small dots. A guide is a dashed line that the data is read against.
# Bars and ridges lie along the rows of the y axis.
Shape = Literal["dots", "cloud", "line", "trace", "guide", "bars", "ridge"]
# A cross is a point to avoid, which nothing highlights.
Symbol = Literal["circle", "square", "triangle", "cross"]


@dataclass(frozen=True)
class Axis:
    title: str
    unit: str = ""
    is_log: bool = False
    # Values that its range takes in whatever the data, such as 0.
    includes: tuple[float, ...] = ()
    # On a log axis, smaller values such as 0 are drawn here.
    least: float = 1e-30
    # No tick is drawn above this, such as 100 for a share.
    most: float = float("inf")
    # In place of round numbers.
    ticks: tuple[float, ...] = ()
    # Names from the top down. A point's value on such an axis is the index of its row.
    rows: tuple[str, ...] = ()

    @property
    def heading(self) -> str:
        return f"{self.title}, {self.unit}" if self.unit else self.title

    @property
    def caption(self) -> str:
        return f"{self.heading} (log scale)" if self.is_log and not self.ticks else self.heading

    def words_for(self, value: float) -> str:
        return f"{self.title}: {number_text(value)}{' ' * (self.unit != '%')}{self.unit}".rstrip()


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    name: str = ""
    label: str = ""  # Written beside it, where there is room.
    # More lines for hovering, and columns for the CSV. A key ends in its unit, as "p99, ms" does.
    notes: Mapping[str, float | str] = field(default_factory=dict)
    span: tuple[float, float] | None = None  # The uncertainty of x.
    height: float = 0  # Of a ridge, from 0 to 1.
    is_marked: bool = False  # Drawn with a ring.
    layers: tuple[str, ...] = ()  # What a click on it selects.
    sample: int | None = None  # The index of the sample that a click on it opens.


@dataclass(frozen=True)
class Series:
    name: str
    shape: Shape
    points: tuple[Point, ...]
    colour: int | None = None  # An index into the series colours. None is grey.
    engine: str = ""  # What a click on it selects.
    is_past: bool = False  # From another machine or an earlier build: drawn hollow, or dashed.
    symbol: Symbol = "circle"
    in_legend: bool = False
    remark: str = ""  # A word that follows its name in the legend.
    notes: Mapping[str, float | str] = field(default_factory=dict)  # Those that all its points share.

    @property
    def title(self) -> str:
        return f"{self.name} ({self.remark})" if self.remark else self.name

    def notes_of(self, point: Point) -> dict[str, float | str]:
        return {**point.notes, **self.notes}


@dataclass(frozen=True)
class Chart:
    name: str  # Of its files.
    title: str
    caption: str
    x: Axis
    y: Axis
    series: tuple[Series, ...]

    @property
    def legend(self) -> list[Series]:
        return [series for series in self.series if series.in_legend]

    @cached_property
    def bars_per_row(self) -> int:
        """How many bars lie side by side in a row. Series that share no row need only one."""
        rows = Counter(point.y for series in self.series if series.shape == "bars" for point in series.points)
        return len(self.series) if max(rows.values(), default=0) > 1 else min(len(rows), 1)

    def describe(self, series: Series, point: Point) -> str:
        """What hovering over a point says."""
        names = dict.fromkeys(filter(None, (point.name, series.name)))
        values = [self.x.words_for(point.x), *([] if self.y.rows else [self.y.words_for(point.y)])]
        for heading, value in series.notes_of(point).items():
            title, _, unit = heading.partition(", ")
            values.append(f"{heading}: {value}" if isinstance(value, str) else Axis(title, unit).words_for(value))
        return "\n".join([*names, *values])


def number_text(value: float) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return (
        f"{value:.3g}"
        if abs(value) < 1e-3
        else formatting.significant(value, 4 if 99.9 < value < 100 or 0.99 < value < 1 else 3)
    )
