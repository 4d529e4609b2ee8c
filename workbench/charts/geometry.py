"""Where a chart's marks and ticks go, so that the window and the SVG draw the same picture.

A position is a value, or its logarithm on a log axis. Rows go down from 0, one unit each.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from workbench.charts.chart import Axis, Chart, Point, Series

Pair = tuple[float, float]
LETTER = 6.7  # No font is at hand to measure, so a letter is given a generous width in pixels.
_RIDGE_FOOT, _RIDGE_HEIGHT = 0.32, 0.78
_BARS_OF_A_ROW = 0.66
_SEGMENTS = 24  # That a sloping line is cut into, to be kept clear of.
_SUFFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))


def position(axis: Axis, value: float) -> float:
    return -value if axis.rows else math.log10(max(value, axis.least)) if axis.is_log else value


def positions(chart: Chart, series: Series) -> list[Pair]:
    """Of each point: for a bar the middle of its end, and for a ridge its crest."""
    lift = -_RIDGE_FOOT if series.shape == "ridge" else 0.0
    if chart.bars_per_row > 1:
        slot = [each is series for each in chart.series].index(True)
        lift = _BARS_OF_A_ROW / 2 - (slot + 0.5) * bar_thickness(chart)
    return [
        (position(chart.x, point.x), position(chart.y, point.y) + lift + _RIDGE_HEIGHT * point.height)
        for point in series.points
    ]


def ridge_foot(series: Series) -> float:
    return -series.points[0].y - _RIDGE_FOOT


def bar_thickness(chart: Chart) -> float:
    return _BARS_OF_A_ROW / max(1, chart.bars_per_row)


def extent(chart: Chart, width: float = 500) -> tuple[Pair, Pair]:
    """The ranges of x and y that show all of it, with the labels of its bars if it is `width` pixels wide."""
    points = [point for series in chart.series for point in series.points]
    shapes = {series.shape for series in chart.series}
    xs = [value for point in points for value in (point.x, *(point.span or ()))]
    margin = 0.1 if "dots" in shapes and not any(series.shape == "line" for series in chart.series) else 0.04
    low, high = _range(chart.x, xs, margin)
    if "bars" in shapes:
        ends = ((max((point.x, *(point.span or ()))), 12 + LETTER * len(point.label)) for point in points)
        high = max(high, *(end / max(1 - room / max(width, 1), 0.3) for end, room in ends))
    rows = len(chart.y.rows)
    return (low, high), (0.45 - rows, 0.55) if rows else _range(chart.y, [point.y for point in points], 0.1)


def _range(axis: Axis, values: Sequence[float], margin: float) -> Pair:
    places = [position(axis, value) for value in (*values, *axis.includes)] or [0.0]
    low, high = min(places), max(places)
    room = margin * (high - low) or (0.15 if axis.is_log else 0.1 * abs(high) or 1.0)
    return low if low == 0 and 0 in axis.includes else low - room, high + room


def ticks(axis: Axis, low: float, high: float, most: int) -> list[tuple[float, str]]:
    """No more than `most` positions within a range, each with its text."""
    most = max(most, 2)
    if axis.rows:
        shown = range(max(0, math.ceil(-high)), min(len(axis.rows), math.floor(-low) + 1))
        return [(-index, axis.rows[index]) for index in shown[:: math.ceil(len(shown) / most) or 1]]
    if axis.ticks:
        values = [value for value in axis.ticks if low <= position(axis, value) <= high]
        values = values[:: math.ceil(len(values) / most) or 1]
    elif axis.is_log:
        values = _log_ticks(max(low, -300), min(high, 300), most)
    else:
        values = _round_ticks(low, high, most)
    values = [value for value in values if value <= axis.most * (1 + 1e-9)]
    return [(position(axis, value), text) for value, text in zip(values, _texts(values), strict=True)]


def _round_ticks(low: float, high: float, most: int) -> list[float]:
    if not high > low:
        return [low]
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    spacing = next(size * power for size in (1, 2, 5, 10, 20) if (high - low) / (size * power) < most)
    return [index * spacing for index in range(math.ceil(low / spacing), math.floor(high / spacing) + 1)]


def _log_ticks(low: float, high: float, most: int) -> list[float]:
    if high - low < 0.7:
        return _round_ticks(10**low, 10**high, max(most - 1, 2))
    powers = range(math.floor(low), math.ceil(high) + 1)
    for factors in ((1, 2, 5), (1, 3), (1,)):
        values = [each * 10.0**power for power in powers for each in factors if low <= math.log10(each) + power <= high]
        if len(values) <= most:
            break
    return values[:: math.ceil(len(values) / most) or 1]


def _texts(values: Sequence[float]) -> list[str]:
    """Thousands are shortened where that keeps the ticks apart."""
    is_coarse = all(after - before >= 0.01 * abs(after) for before, after in pairwise(values))
    is_large = max(map(abs, values), default=0) >= 5000 and is_coarse
    texts = []
    for value in values:
        size, suffix = next((each for each in _SUFFIXES if is_large and abs(value) >= each[0]), (1, ""))
        texts.append(f"{value / size:.10g}{suffix}".replace("e-0", "e-"))
    return texts


@dataclass(frozen=True)
class Box:
    """In pixels, from the top left."""

    left: float
    top: float
    width: float
    height: float

    def overlaps(self, other: "Box") -> bool:
        across = self.left < other.left + other.width and other.left < self.left + self.width
        return across and self.top < other.top + other.height and other.top < self.top + self.height

    def holds(self, other: "Box") -> bool:
        across = self.left <= other.left and other.left + other.width <= self.left + self.width
        return across and self.top <= other.top and other.top + other.height <= self.top + self.height


def obstacles(chart: Chart, pixel: Callable[[Pair], Pair]) -> list[Box]:
    """What a label must not cover: dots with their intervals, and guides."""
    boxes = []
    for series in (series for series in chart.series if series.shape in ("dots", "guide")):
        pixels = [pixel(place) for place in positions(chart, series)]
        for point, (x, y) in zip(series.points, pixels, strict=True) if series.shape == "dots" else ():
            left, right = (pixel((position(chart.x, end), 0))[0] for end in point.span or (point.x, point.x))
            boxes += [Box(x - 6, y - 6, 12, 12), Box(left, y - 1, right - left, 2)]
        for (x0, y0), (x1, y1) in pairwise(pixels) if series.shape == "guide" else ():
            across, down = (x1 - x0) / _SEGMENTS, (y1 - y0) / _SEGMENTS
            corners = ((x0 + index * across, y0 + index * down + min(down, 0)) for index in range(_SEGMENTS))
            boxes += [Box(left, top, across, max(abs(down), 0.1)) for left, top in corners]
    return boxes


def rank(series: Series, point: Point) -> tuple[bool, bool]:
    """Where labels compete for room, a guide means nothing without its own."""
    return series.shape != "guide", not point.is_marked


def place_labels(labels: Sequence[tuple[Pair, Pair]], avoided: Sequence[Box], room: Box) -> list[Box | None]:
    """A place for each label, given by its point and its size, that hides nothing. The first have first choice."""
    taken = list(avoided)
    places: list[Box | None] = []
    for (x, y), (width, height) in labels:
        above, below, level = y - height - 10, y + 10, y - height / 2
        # Level with its point comes late, since it can then stand between two and seem to name either.
        corners = (
            *((x - width / 2, above), (x - width / 2, below)),
            *((x - 8, above), (x - 8, below), (x - width + 8, above), (x - width + 8, below)),
            *((x + 12, level), (x - width - 12, level)),
            *((x - width, y - height - 1), (x - width, y + 1)),
        )
        boxes = (Box(left, top, width, height) for left, top in corners)
        near = list(filter(Box(x - width - 12, above, 2 * width + 24, 2 * height + 20).overlaps, taken))
        place = next((box for box in boxes if room.holds(box) and not any(map(box.overlaps, near))), None)
        places.append(place)
        taken += [place] if place else []
    return places
