"""Running two networks on the same samples, each through its own preprocessing, and comparing what they answer.

Classes get numbers that serve both (`class_matching.py`). Boxes and masks are taken back to the stored picture, and
are compared only in the part of it that both networks see.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from workbench.base.formatting import count
from workbench.data.images import ImageInput
from workbench.data.samples import Samples
from workbench.jobs.reporter import Reporter
from workbench.measure.detail import Detail
from workbench.measure.detail_collectors import MOST_CHANGED, AnswerCollector, ValueCollector
from workbench.measure.judges import (
    BoxJudge,
    ClassJudge,
    Judge,
    PixelJudge,
    Verdict,
    box_verdict,
    class_verdict,
    pixel_change,
)
from workbench.measure.output_errors import ErrorSums
from workbench.measure.results import ChangedSample
from workbench.measure.two_networks.class_matching import Classes, ClassMatch, is_borne_out, match_classes
from workbench.measure.two_networks.results import AnswerComparison
from workbench.network.tensors import Array, Arrays, shape_text
from workbench_resources.bundle.boxes import Boxes
from workbench_resources.bundle.pictures import Placement, decoded

_LONGEST_SIDE = 512  # Of the grid on which two masks are compared.
_GIVE_NAMES = "Give each its class names"


@dataclass(frozen=True)
class Side:
    """One network, with the samples as it takes them and with their labels numbered as its classes are."""

    title: str
    samples: Samples
    judge: Judge
    classes: Classes
    image: ImageInput | None
    example: Arrays
    outputs: Callable[[], Iterator[Arrays]]  # Of each sample in turn.

    def placement(self, index: int) -> Placement | None:
        if self.image is None or not self.samples.has_pictures:
            return None
        with self.samples.stored_picture(index) as stored:
            return self.image.picture.placement(decoded(stored, self.image.picture.steps, is_surveyed=True))


@dataclass(frozen=True)
class Compared:
    answers: AnswerComparison
    top1: tuple[float | None, float | None] = (None, None)  # The other network's, and the project's.


def compare_answers(other: Side, project: Side, reporter: Reporter, *, is_same_order: bool = False) -> Compared:
    """With `is_same_order`, the classes are known to have kept their numbers, as after pruning."""

    def pairs() -> Iterator[tuple[int, Arrays, Arrays]]:
        for index, outputs in enumerate(zip(other.outputs(), project.outputs(), strict=True)):
            reporter.progress("Comparing the answers", index, project.samples.count)
            yield index, *outputs

    kinds = [_kind_of(side.judge) for side in (other, project)]
    if kinds[0] == kinds[1] != "values":
        return _Answers(other, project, is_same_order).compared(pairs())
    if "values" not in kinds:
        return _apart(project, f"{other.title} gives {kinds[0]}, and {project.title} gives {kinds[1]}.")
    return _compared_values(other, project, pairs())


def _kind_of(judge: Judge) -> str:
    has_no_places = isinstance(judge, BoxJudge) and bool(judge.decoder.warning)
    is_unsure = any(judge.kinds.get(name) == "undecided" for name in judge.judged)
    return "values" if has_no_places or is_unsure or not judge.judged else judge.answers


def _apart(project: Side, why: str) -> Compared:
    return Compared(AnswerComparison(samples=project.samples.count, notes=[f"Their answers are not compared. {why}"]))


def _compared_values(other: Side, project: Side, pairs: Iterator[tuple[int, Arrays, Arrays]]) -> Compared:
    def fits(theirs: str, ours: str) -> bool:
        arrays = other.example[theirs], project.example[ours]
        return np.squeeze(arrays[0]).shape == np.squeeze(arrays[1]).shape and all(
            a.dtype.kind in "biuf" for a in arrays
        )

    matched = {name: name for name in project.example if name in other.example and fits(name, name)}
    for ours in (name for name in project.example if name not in matched):  # By shape, where that leaves no doubt.
        free = [name for name in other.example if name not in project.example and fits(name, ours)]
        rivals = [name for name in project.example if free and name not in other.example and fits(free[0], name)]
        if len(free) == len(rivals) == 1:
            matched[ours] = free[0]
    if not matched:
        theirs, own = (
            ", ".join(f"'{name}' ({shape_text(array.shape)})" for name, array in side.example.items())
            for side in (other, project)
        )
        return _apart(project, f"{other.title} gives {theirs}, and {project.title} gives {own}.")
    sums, values = {name: ErrorSums(name) for name in matched}, {name: ValueCollector(name) for name in matched}
    changed_count = 0
    for index, expected, actual in pairs:
        has_changed = False
        for name, its_name in matched.items():
            was, now = expected[its_name], actual[name]
            was = was.reshape(now.shape) if was.size == now.size else was
            sums[name].add(was, now)
            values[name].add(index, was, now)
            has_changed |= not np.array_equal(was, now, equal_nan=True)
        changed_count += has_changed
    outputs = [each.result() for each in sums.values()]
    worst = max(outputs, key=lambda each: (bool(each.not_finite), each.error_of_range or 0))
    alone = [f"'{name}'" for name in project.example if name not in matched]
    alone += [f"'{name}'" for name in other.example if name not in matched.values()]
    return Compared(
        AnswerComparison(
            samples=project.samples.count,
            answers="values",
            outputs=outputs,
            changed_count=changed_count,
            detail=Detail(values=values[worst.name].result(project.samples.name_of)),
            notes=[f"Not compared, for want of a counterpart: {', '.join(alone)}."] * bool(alone),
        )
    )


class _Answers:
    """Of two networks that both give classes, both pixels or both boxes."""

    def __init__(self, other: Side, project: Side, is_same_order: bool) -> None:
        self._other, self._project, self._is_same_order = other, project, is_same_order
        self._are_classes = isinstance(project.judge, ClassJudge)
        theirs, ours = (side.samples.labels if self._are_classes else None for side in (other, project))
        by_label = (
            set(zip(theirs.tolist(), ours.tolist(), strict=True)) if theirs is not None and ours is not None else ()
        )
        self._match = match_classes(other.classes, project.classes, by_label)
        if is_same_order:
            self._match = replace(self._match, pairs={}, by_number=True)
        self._labels = ours if ours is not None or theirs is None else self._match.common_of(theirs)
        self._has_labels = theirs is not None, ours is not None

    def compared(self, pairs: Iterator[tuple[int, Arrays, Arrays]]) -> Compared:
        collector, changed, answers = AnswerCollector(), list[tuple[float, ChangedSample]](), list[tuple[int, int]]()
        agreed = total = changed_count = 0
        samples, match = self._project.samples, self._match
        for index, expected, actual in pairs:
            if (verdict := self._verdict(index, expected, actual)) is None:
                return _apart(self._project, "Their maps differ in size, and there is no picture to lay them over.")
            collector.add(index, verdict, None if self._labels is None else int(self._labels[index]))
            agreed, total = agreed + verdict.agreed, total + verdict.total
            answers += [verdict.class_pair] if verdict.class_pair else []
            if verdict.agreed < verdict.total:
                changed_count += 1
                sample = ChangedSample(index=index, name=samples.name_of(index), **verdict.change)
                changed = sorted([*changed, (verdict.agreed / verdict.total, sample)], key=lambda each: each[0])
                del changed[MOST_CHANGED:]
        detail, notes = collector.result(0).named(match.names), self._notes()
        counts = detail.confusion.by_pair if detail.confusion else None
        is_doubtful = match.is_assumed and not self._is_same_order and counts is not None and not is_borne_out(counts)
        top1, scores = self._scores(np.array(answers), is_matched=not is_doubtful)
        if is_doubtful or not (match.by_number or match.pairs or (match.first.names and match.second.names)):
            why = "Their answers do not bear out that their classes are in the same order."
            why = why if is_doubtful else "They have different numbers of classes, and nothing says which is which."
            fix = _GIVE_NAMES + ("." if self._labels is not None else ", or compare them on labelled data.")
            return Compared(_apart(self._project, f"{why} {fix}").answers.changed(**scores), top1)
        found = AnswerComparison(
            samples=samples.count,
            answers=self._project.judge.answers,
            agreement=100 * agreed / total if total and (match.by_number or match.pairs) else None,
            changed_count=changed_count,
            changed_samples=[sample for _, sample in changed],
            detail=detail,
            notes=notes + ["Neither finds a box in the part of the pictures that both see."] * (not total),
        )
        return Compared(found.changed(**scores), top1)

    def _notes(self) -> list[str]:
        match = self._match
        if match.is_assumed and not self._is_same_order and isinstance(self._project.judge, BoxJudge):
            return ["The classes of the boxes are matched by number, since not both networks have names for them."]
        if not match.by_number and match.shared < max(match.first.end, match.second.end):
            shared = count(match.shared, "class", "classes") if match.shared else "no class"
            sizes = f"{self._other.title} has {match.first.end:,} and {self._project.title} has {match.second.end:,}"
            return [f"They have {shared} in common: {sizes}."]
        return ["Their classes are in different orders, and are matched by name or by label."] * match.is_reordered

    def _scores(
        self, answers: Array, *, is_matched: bool
    ) -> tuple[tuple[float | None, float | None], dict[str, object]]:
        """A network that lacks some of the labels' classes gets those wrong. One that lacks most has no top-1."""
        if self._labels is None:
            return (None, None), {}
        from scipy.stats import binomtest  # Slow to import, and seldom needed.

        present = set(self._labels.tolist())
        shared = present if self._match.by_number else present & set(self._match.pairs.values())
        is_scored = [has_own or (is_matched and 2 * len(shared) > len(present)) for has_own in self._has_labels]
        is_right = answers == self._labels[:, None]
        theirs, ours = (100 * float(is_right[:, side].mean()) if is_scored[side] else None for side in (0, 1))
        if not all(is_scored):
            return (theirs, ours), {}
        lost, won = (int((is_right[:, side] & ~is_right[:, 1 - side]).sum()) for side in (0, 1))
        p_value = float(binomtest(won, won + lost).pvalue) if won + lost else 1.0
        return (theirs, ours), {"only_other_right": lost, "only_project_right": won, "p_value": p_value}

    def _verdict(self, index: int, expected: Arrays, actual: Arrays) -> Verdict | None:
        first, second = self._other.judge, self._project.judge
        if isinstance(first, ClassJudge) and isinstance(second, ClassJudge):
            return class_verdict(self._match.common(int(first.ranking(expected)[0])), int(second.ranking(actual)[0]))
        places = self._other.placement(index), self._project.placement(index)
        if isinstance(first, PixelJudge) and isinstance(second, PixelJudge):
            return _pixel_verdict(first.classes_in(expected), second.classes_in(actual), places, self._match)
        assert isinstance(first, BoxJudge) and isinstance(second, BoxJudge)
        was, now = first.boxes_in(expected), second.boxes_in(actual)
        was = replace(was, classes=self._match.common_of(was.classes))
        if places[0] is None or places[1] is None:
            return box_verdict(was, now, second.size)
        return box_verdict(_in_picture(was, places[0], places[1]), _in_picture(now, places[1], places[0]), (1, 1))


def _pixel_verdict(
    was: Array, now: Array, places: tuple[Placement | None, Placement | None], match: ClassMatch
) -> Verdict | None:
    was, now = match.common_of(was), now.astype(int)
    if places[0] is not None and places[1] is not None and was.ndim == now.ndim == 2:
        shrink = min(_LONGEST_SIDE / max(places[0].picture), 1)
        width, height = (max(round(side * shrink), 1) for side in places[0].picture)
        was = replace(places[0], picture=(width, height)).over_picture(was)
        now = replace(places[1], picture=(width, height)).over_picture(now)
    if was.shape != now.shape:
        return None
    is_seen = (was >= 0) & (now >= 0)
    agreed, total = int((is_seen & (was == now)).sum()), int(is_seen.sum())
    return Verdict(agreed, total, change={"change": pixel_change(agreed, total or 1)}, maps=(was, now))


def _in_picture(boxes: Boxes, own: Placement, other: Placement) -> Boxes:
    """As shares of the picture, cut to the part that both networks see, and only if their centre is in it."""
    views = [each.in_picture(np.array([0, 0, *each.input])) for each in (own, other)]
    low, high = np.maximum(views[0][:2], views[1][:2]), np.minimum(views[0][2:], views[1][2:])
    corners = own.in_picture(boxes.as_shares(*own.input).reshape(-1, 4) * (own.input * 2))
    centres = (corners[:, :2] + corners[:, 2:]) / 2
    shares = corners.clip(list(chain(low, low)), list(chain(high, high))) / (own.picture * 2)
    return replace(boxes, corners=shares).take(np.flatnonzero(((centres >= low) & (centres <= high)).all(axis=1)))
