"""Sequential testing of the guard's candidates: is one safely better than poor? No more samples run than settle it.

Everything is measured as a risk: the share of what the grade "fair" allows that a candidate uses up, so 1 is the edge
of poor. Samples are taken in rounds, spread over the dataset, until the risk is far enough from the limit to tell. A
small network runs on all of its samples, since that costs little and a rare input can be the one that overflows.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from workbench.data.holdout import spread_order
from workbench.jobs.reporter import Reporter
from workbench.measure.accuracy import AccuracyAccumulator, Evaluation, run_each
from workbench.measure.judges import ClassJudge, Judge
from workbench.measure.quality import FAIR_AGREEMENT, FAIR_COSINE, FAIR_ERROR, SHARE_OF_SPREAD
from workbench.measure.results import Accuracy
from workbench.network.tensors import Arrays
from workbench.search.near_misses import NearMisses
from workbench.search.reference_outputs import ReferenceOutputs

Run = Callable[[Arrays], Arrays]

_ROUND, _FEWEST_TO_CHOOSE_ON, _ENOUGH_FOR_RANGES = 16, 32, 100
# No candidate passes early before it has run this many multiply-adds, or this many samples.
_CHEAP_WORK, _MOST_TO_CHOOSE_ON, _MOST_TO_CONFIRM_ON = 5e10, 1024, 8192
_CHANGES_ALLOWED = 1 - FAIR_AGREEMENT / 100
# The worst error over some samples is often exceeded on more of them. These are its weight when a candidate is chosen,
# and the standard error of a risk that rests on it, as a share of that risk.
_WORST_CASE_WEIGHT, _WORST_CASE_ERROR = 1.25, 0.4
# The engine rounds a little differently from its emulation, so even a whole dataset has to leave room.
_MOST_RISK_SEEN, _MOST_RISK_EXPECTED = 0.8, 0.7


@dataclass(frozen=True)
class Risk:
    share: float
    standard_error: float
    is_worst_case: bool = False


def cheap_samples(work: int) -> int:
    """How many samples cost too little to be worth skipping, for a network with so many multiply-adds."""
    return min(int(_CHEAP_WORK / max(work, 1)), _MOST_TO_CONFIRM_ON)


class Screening:
    """One candidate, on one dataset after another."""

    def __init__(self, run: Run, outputs: ReferenceOutputs, judge: Judge, work: int, reporter: Reporter) -> None:
        self._run, self._outputs, self._judge, self._reporter = run, outputs, judge, reporter
        self._cheap, self._replay = cheap_samples(work), outputs.replay_of(run)
        self._near_misses = NearMisses()
        self.accuracies: list[Accuracy] = []  # On the samples that it got to, for each dataset.
        self.errors: dict[int, float] = {}  # The largest of each sample, in the last dataset.

    def passes(self, evaluation: Evaluation, most_risk: float, title: str) -> bool:
        """Whether its risk on new samples like these is at most that."""
        count = min(evaluation.samples.count, _MOST_TO_CHOOSE_ON)
        for accuracy in self._rounds(evaluation, count, title):
            expected = Risk(
                self._near_misses.rate / _CHANGES_ALLOWED, self._near_misses.standard_error / _CHANGES_ALLOWED
            )
            risks = [
                _of_worst_case(risk.share * _WORST_CASE_WEIGHT) if risk.is_worst_case else risk
                for risk in _risks(accuracy, expected)
            ]
            if self._surely_exceeds(most_risk, risks):
                return False
            has_run_enough = accuracy.samples >= max(self._cheap, _FEWEST_TO_CHOOSE_ON)
            if has_run_enough and all(risk.share + risk.standard_error <= most_risk for risk in risks):
                return True
        return all(risk.share <= most_risk for risk in risks)

    def is_confirmed_by(self, evaluation: Evaluation, title: str) -> bool:
        """Whether validating on these very samples will surely not find it poor."""
        count, near_misses = evaluation.samples.count, self._near_misses
        for accuracy in self._rounds(evaluation, count, title):
            left, allowed = count - accuracy.samples, count * _CHANGES_ALLOWED
            variance = left * near_misses.rate + (left * near_misses.standard_error) ** 2
            forecast = Risk((accuracy.changed_count + left * near_misses.rate) / allowed, math.sqrt(variance) / allowed)
            risks = list(_risks(accuracy, forecast))
            if self._surely_exceeds(1, risks):
                return False
            if (
                left
                and self._samples_run >= self._cheap
                and all(risk.share + 2 * risk.standard_error <= 1 for risk in risks)
            ):
                return True
        is_expected = not _counts_classes(accuracy) or near_misses.rate <= _MOST_RISK_EXPECTED * _CHANGES_ALLOWED
        return is_expected and all(risk.share <= _MOST_RISK_SEEN for risk in risks)

    def is_fair_on(self, evaluation: Evaluation, title: str) -> bool:
        """With no margin. It is given up only on the evidence of all the samples."""
        if self.is_confirmed_by(evaluation, title):
            return True
        if self.accuracies[-1].samples < evaluation.samples.count:
            self.accuracies.pop()
            list(self._rounds(evaluation, evaluation.samples.count, title))
        return not self.is_poor

    @property
    def is_poor(self) -> bool:
        return any(accuracy.grade.quality == "poor" for accuracy in self.accuracies)

    @property
    def reason(self) -> str:
        """How it did on the last dataset, in a sentence."""
        return self.accuracies[-1].grade.reason

    @property
    def _samples_run(self) -> int:
        return sum(accuracy.samples for accuracy in self.accuracies)

    def _surely_exceeds(self, most: float, risks: list[Risk]) -> bool:
        """A worst case is a share of a range, and a few samples may show only a part of that range."""
        knows_ranges = self.accuracies[-1].samples >= min(self._cheap, _ENOUGH_FOR_RANGES)
        return any(
            risk.share - 2 * risk.standard_error > most for risk in risks if knows_ranges or not risk.is_worst_case
        )

    def _can_skip(self, expected: Arrays) -> bool:
        """A costly classifier need not run on a sample whose answer its errors are far too small to change."""
        is_costly = self._near_misses.samples >= max(self._cheap // 2, _ROUND)
        if not (is_costly and isinstance(self._judge, ClassJudge) and self.accuracies):
            return False
        has_only_classes = all(output.read_as == "answers" for output in self.accuracies[-1].outputs)
        return has_only_classes and self._near_misses.is_out_of_reach(expected[self._judge.output])

    def _rounds(self, evaluation: Evaluation, count: int, title: str) -> Iterator[Accuracy]:
        """The accuracy so far, after ever longer rounds and at the end."""
        accumulator, signature, next_look = (
            AccuracyAccumulator(self._judge, evaluation, keeps_detail=False),
            self._outputs.signature,
            _ROUND,
        )
        earlier, self.errors = self.accuracies, {}
        for done, index in enumerate(spread_order(evaluation.samples.count)[:count].tolist(), 1):
            self._reporter.progress(title, done - 1, count)
            inputs, expected = self._outputs.of(evaluation.samples, index)
            is_skipped = self._can_skip(expected)
            if is_skipped or self._replay is not None:
                actual = self._replay.of(evaluation.samples, index) if self._replay else expected
            else:
                (actual,) = run_each(signature, self._run, inputs, signature.fixed_batch or 1)
            verdict = accumulator.add(index, expected, actual)
            self.errors[index] = _largest_error(expected, actual)
            if isinstance(self._judge, ClassJudge):
                scores = self._judge.output
                self._near_misses.add(expected[scores], actual[scores], has_changed=not verdict.agreed)
            if done in (next_look, count):
                next_look += max(_ROUND, done // 4)
                self.accuracies = [*earlier, accumulator.result("the CPU")]
                yield self.accuracies[-1]


def _counts_classes(accuracy: Accuracy) -> bool:
    return accuracy.answers == "classes" and any(each.read_as in ("answers", "undecided") for each in accuracy.outputs)


def _risks(accuracy: Accuracy, of_classes: Risk) -> Iterator[Risk]:
    """One for each thing that the grade looks at."""
    if _counts_classes(accuracy):
        yield of_classes
    for output in accuracy.outputs:
        if output.not_finite or (output.other_sizes and output.read_as not in ("answers", "choices")):
            yield Risk(math.inf, 0)
        elif output.read_as == "answers" and accuracy.answers != "classes":
            yield _of_agreement(accuracy.agreement, accuracy.interval)
        elif output.read_as == "choices":
            yield _of_agreement(output.agreement, output.interval)
        elif output.read_as == "embeddings" and (cosines := output.cosines):
            yield _of_worst_case((1 - cosines.least) / (1 - FAIR_COSINE))
            if (spread := SHARE_OF_SPREAD * (1 - cosines.of_a_constant)) > 1e-6:
                yield _of_worst_case((1 - cosines.mean) / spread)
        elif output.read_as in ("values", "undecided"):
            if output.read_as == "undecided" and accuracy.answers != "classes":
                yield _of_agreement(accuracy.agreement, accuracy.interval)
            yield _of_worst_case((output.error_of_range or 0) / FAIR_ERROR)


def _of_agreement(agreement: float | None, interval: tuple[float, float] | None) -> Risk:
    if agreement is None or interval is None:
        return Risk(0, 0)
    allowed = 100 - FAIR_AGREEMENT
    return Risk((100 - agreement) / allowed, (agreement - interval[0]) / 2 / allowed)


def _of_worst_case(share: float) -> Risk:
    return Risk(share, share * _WORST_CASE_ERROR, is_worst_case=True)


def _largest_error(expected: Arrays, actual: Arrays) -> float:
    """Each output's is relative to its own size."""
    errors = [0.0]
    for name, array in expected.items():
        if array.dtype.kind == "f" and array.size and array.shape == actual[name].shape:
            with np.errstate(all="ignore"):
                error = np.abs(actual[name] - array).max() / max(np.abs(array).max(), 1)
            errors.append(float(np.nan_to_num(error, nan=np.inf)))
    return max(errors)
