"""Where two sets of answers differ, as the window, the command line and the gallery show it.

The two are a network and one of its engines, or two networks.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from workbench.base.formatting import count
from workbench.charts.chart import Axis, Chart, Point, Series
from workbench.measure.detail import NO_CLASS, Detail, SampleMarks, ShownSample
from workbench.measure.judging import Answers
from workbench.measure.results import Accuracy, ChangedSample, Drift
from workbench.measure.two_networks.results import NetworkComparison

# The first's answers against the second's, the labels against the second's, their values, or those by step.
Aspect = Literal["answers", "labels", "values", "drift"]
_CLASS_CHANGE = re.compile(r"class (-?\d{1,18}) → (\d{1,18}|NaN)")
_KEYS = {"boxes": "Lost boxes are dashed and red, added ones solid and red", "pixels": "Red pixels changed"}
_MOST_NAMES, _MOST_SERIES = 100_000, 6


@dataclass(frozen=True)
class Differences:
    answers: Answers
    samples: int
    changed_count: int
    changed: tuple[ChangedSample, ...]
    detail: Detail
    counts_answers: bool  # False where the answers are only a guess, and the values decide.
    given_names: Sequence[str] = ()  # The user's, which may be newer than those in `detail`.
    sides: tuple[str, str] = ("Network", "Engine")
    drift: Drift | None = None

    @classmethod
    def of(cls, accuracy: Accuracy, class_names: Sequence[str] = ()) -> "Differences":
        counts = any(output.read_as in ("answers", "undecided", None) for output in accuracy.outputs)
        changed, detail = accuracy.changed_samples, accuracy.detail or Detail()
        counted = accuracy.samples, accuracy.changed_count, changed
        return cls(accuracy.answers, *counted, detail, counts, class_names, drift=accuracy.drift)

    @classmethod
    def between(cls, found: NetworkComparison) -> "Differences":
        counted = found.samples, found.changed_count, found.changed_samples
        return cls(found.answers or "values", *counted, found.detail, counts_answers=True, sides=found.sides)

    @property
    def aspects(self) -> list[Aspect]:
        """The one that says most comes first."""
        answers: list[Aspect] = ["answers"] if self.answers in ("classes", "pixels", "boxes") else []
        answers += ["labels"] if self.detail.label_confusion else []
        values: list[Aspect] = ["values"] if self.detail.values else []
        drift: list[Aspect] = ["drift"] if self.drift else []
        return (answers + values if self.counts_answers else values + answers) + drift

    @cached_property
    def names(self) -> Sequence[str]:
        """By class. One that has none is empty, or lies beyond the end."""
        if self.given_names and self.detail.class_count in (0, len(self.given_names)):
            return self.given_names
        stored = dict(zip(self.detail.class_names.numbers, self.detail.class_names.names, strict=False))
        return [stored.get(number, "") for number in range(min(max(stored, default=-1) + 1, _MOST_NAMES))]

    def name_of(self, number: int) -> str:
        if number == NO_CLASS:
            return "NaN"
        return self.names[number] if 0 <= number < len(self.names) and self.names[number] else f"class {number}"

    def counts(self, aspect: Aspect) -> dict[tuple[int, int], int]:
        matrix = {"answers": self.detail.confusion, "labels": self.detail.label_confusion}.get(aspect)
        return matrix.by_pair if matrix else {}

    def commonest_changes(self, most: int) -> list[tuple[str, int]]:
        """Such as "cat → dog", each with its number of samples or pixels."""
        changes = sorted((-n, pair) for pair, n in self.counts("answers").items() if pair[0] != pair[1])
        return [(self._change(*pair), -n) for n, pair in changes[:most]]

    def shown(self, aspect: Aspect = "answers", cell: tuple[int, int] | None = None) -> list[ShownSample]:
        """The changed, the wrong or the worst samples. Or those of one cell of a classifier's matrix."""
        if aspect == "drift":
            return self.shown("answers" if self.counts_answers or not self.detail.values else "values")
        if aspect == "values":
            worst = self.detail.values.worst if self.detail.values else ()
            return [ShownSample(each.index, each.name, each.change) for each in worst]
        listed = self._listed
        if cell is not None and listed:
            side = 0 if aspect == "labels" else 1
            return [self._of_class(index) for index, row in listed.items() if (row[side], row[2]) == cell]
        if aspect == "labels":
            return [self._of_class(index) for index, (label, _, now) in listed.items() if label != now]
        marks = {each.index: each for each in self.detail.marks}
        return [self._of_change(each, marks.get(each.index, SampleMarks(index=0))) for each in self.changed]

    @property
    def most_telling(self) -> list[ShownSample]:
        """Those of the first aspect."""
        return self.shown(self.aspects[0] if self.aspects else "answers")

    def caption(self, aspect: Aspect, cell: tuple[int, int] | None = None) -> tuple[str, str]:
        """A title and a line for what `shown` gives."""
        if aspect == "drift":
            return self.caption("answers" if self.counts_answers or not self.detail.values else "values")
        shown, samples = len(self.shown(aspect, cell)), count(self.samples, "sample")
        order = f"{self.sides[0]} → {self.sides[1]}"
        if aspect == "values":
            return "Worst samples", f"The worst value of each. {order}"
        if cell is not None and self._listed:
            first, second = map(self.name_of, cell)
            title = f"Labelled {first}, answered {second}" if aspect == "labels" else self._change(*cell)
            total = self.counts(aspect).get(cell, 0)
            return title, f"{total:,} of {samples}" + f", {shown} shown" * (shown < total)
        if aspect == "labels":
            total = sum(n for (label, answer), n in self.counts(aspect).items() if label != answer)
            return "Wrong answers", f"{total:,} of {samples}" + f", {shown} shown" * (shown < total)
        key = _KEYS.get(self.answers, order)
        some = f", {shown} shown" * (shown < self.changed_count)
        return "Changed samples", f"{self.changed_count:,} of {samples}{some}. {key}"

    @cached_property
    def chart(self) -> Chart | None:
        """The second's values against the first's. Points on the dashed line have no error."""
        if (values := self.detail.values) is None or not values.points.indices:
            return None
        points, worst = values.points, {each.index: each.name for each in values.worst}
        ringed = [(each.index, each.channel) for each in values.worst[:1]]
        by_series: dict[int, list[Point]] = {}
        is_apart = 1 < values.channel_count <= _MOST_SERIES
        for index, channel, x, y in zip(points.indices, points.channels, points.network, points.engine, strict=False):
            notes: dict[str, float | str] = {"Sample": index, "Channel": channel, "Difference": y - x}
            point = Point(x, y, worst.get(index, ""), notes=notes, is_marked=(index, channel) in ringed, sample=index)
            by_series.setdefault(channel if is_apart else 0, []).append(point)
        series = [
            Series(f"[{at}]" if is_apart else values.output, "cloud", tuple(found), at, in_legend=is_apart)
            for at, found in sorted(by_series.items())
        ]
        ends = tuple(Point(end, end) for end in (min(points.network), max(points.network)))
        caption = f"{values.output}: each sample’s worst values"
        title = f"{self.sides[1]} against {self.sides[0][:1].lower()}{self.sides[0][1:]}"
        first, second = map(Axis, self.sides)
        return Chart("values", title, caption, first, second, (*series, Series("Equal", "guide", ends)))

    @cached_property
    def drift_chart(self) -> Chart | None:
        if (drift := self.drift) is None:
            return None
        series = (
            Series(name, "line", tuple(map(Point, drift.steps, errors)), colour, in_legend=True)
            for colour, (name, errors) in enumerate((("Mean", drift.mean), ("Largest", drift.largest)))
        )
        caption = f"{drift.output}, over {count(drift.sequences, 'sequence')}"
        return Chart("drift", "Error by step", caption, Axis("Step"), Axis("Error", includes=(0,)), tuple(series))

    def chart_of(self, aspect: Aspect) -> Chart | None:
        return self.chart if aspect == "values" else self.drift_chart if aspect == "drift" else None

    @cached_property
    def _listed(self) -> dict[int, tuple[int | None, int, int]]:
        """By index: the label, and the two answers."""
        if (answers := self.detail.answers) is None:
            return {}
        labels = answers.labels or (None,) * len(answers.indices)
        return dict(zip(answers.indices, zip(labels, answers.network, answers.engine, strict=False), strict=False))

    def _change(self, was: int, now: int) -> str:
        return self.name_of(was) if was == now else f"{self.name_of(was)} → {self.name_of(now)}"

    def _label(self, index: int) -> str:
        label = self._listed.get(index, (None,))[0]
        return "" if label is None else self.name_of(label)

    def _of_class(self, index: int) -> ShownSample:
        return ShownSample(index, "", self._change(*self._listed[index][1:]), self._label(index))

    def _of_change(self, sample: ChangedSample, marks: SampleMarks) -> ShownSample:
        change = sample.change
        if found := _CLASS_CHANGE.fullmatch(change):
            change = self._change(int(found[1]), NO_CLASS if found[2] == "NaN" else int(found[2]))
        boxes = marks.kept_boxes, sample.lost_boxes, sample.added_boxes
        return ShownSample(sample.index, sample.name, change, self._label(sample.index), *boxes, marks.mask)
