"""Choosing the fastest of several engines that keeps to an accuracy budget.

Engines whose times are within the noise of the fastest count as tied, and the most exact of them wins: fp16 at 1.01 ms
and 100% agreement beats int8 at 1.00 ms and 99.2%. If none meets the budget, the closest is named.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from workbench.base import formatting
from workbench.base.records import Record
from workbench.measure.comparison import compare
from workbench.measure.quality import GOOD_AGREEMENT, Quality
from workbench.measure.results import Accuracy, Latency
from workbench.search.confidence_bounds import meets, samples_needed, too_few_samples
from workbench.targets.engine_spec import Budget

DEFAULT_AGREEMENT = GOOD_AGREEMENT


@dataclass(frozen=True)
class MeasuredEngine:
    """An engine that has been validated and timed."""

    engine: str
    build_id: str
    target: str
    precision: str
    ran_in: str
    accuracy: Accuracy
    latency: Latency


class Standing(Record):
    """One engine as it did in a comparison. Later measurements of it leave this as it is."""

    engine: str
    edition: str  # The id of its build.
    target: str
    precision: str
    ran_in: str
    device: str
    agreement: float | None
    largest_error: float | None  # None if some values could not be compared.
    p50_ms: float
    p99_ms: float
    meets_budget: bool
    # Whether its time is within the noise of the chosen engine's. False for that engine itself.
    is_tied: bool
    quality: Quality = "unchecked"

    @property
    def reached(self) -> str:
        error = formatting.error_size(math.inf if self.largest_error is None else self.largest_error)
        agreement = "" if self.agreement is None else f"{self.agreement:.2f}% agreement and "
        return f"{agreement}a largest error of {error}"


class LeftOut(Record):
    candidate: str  # A target, or one engine of it.
    reason: str
    fix: str = ""


class Recommendation(Record):
    """The fastest engine that meets the budget, or else the closest to meeting it."""

    engine: str
    is_met: bool
    budget: Budget
    is_default_budget: bool
    batch: int
    threads: int | None = None  # For engines on the CPU. None is each one's own setting.
    data: str
    standings: tuple[Standing, ...]  # The fastest first.
    left_out: tuple[LeftOut, ...] = ()
    warnings: tuple[str, ...] = ()
    samples_needed: int | None = None  # If the data has too few for any lower precision to meet the budget.

    @property
    def chosen(self) -> Standing:
        return next(each for each in self.standings if each.engine == self.engine)

    def verdict_on(self, standing: Standing) -> str:
        """A word or two for its row of a table."""
        if standing.quality == "poor":
            return "poor"
        if standing.engine == self.engine:
            return "best" if self.is_met else "closest"
        return "misses the budget" if not standing.meets_budget else "tie" if standing.is_tied else "slower"

    @property
    def sentences(self) -> list[str]:
        chosen, budget = self.chosen, f"the {'default ' * self.is_default_budget}budget of {self.budget}"
        if chosen.quality == "poor":
            return [f"Every engine is poor on {self.data}, so none is recommended."]
        if not self.is_met:
            return [f"No engine meets {budget}.", f"The closest, {self.engine}, has {chosen.reached} on {self.data}."]
        lines = [
            f"{self.engine} is the fastest within {budget}: {formatting.duration(chosen.p50_ms)} for a batch of "
            f"{self.batch} on {chosen.device}, with {chosen.reached} on {self.data}."
        ]
        others = [each for each in self.standings if each is not chosen]
        if tied := [each.engine for each in others if each.meets_budget and each.is_tied]:
            lines.append(f"It ties with {', '.join(tied)} within the noise, and a tie goes to the more exact engine.")
        apart = [each for each in others if not each.is_tied]
        if slower := next((each for each in apart if each.meets_budget), None):
            lines.append(f"The next, {slower.engine}, takes {slower.p50_ms / chosen.p50_ms:.2f} times as long.")
        if faster := next((each for each in apart if not each.meets_budget and each.p50_ms < chosen.p50_ms), None):
            lines.append(f"{faster.engine} is faster, but {self._why_not(faster)}.")
        if self.samples_needed:
            lines.append(too_few_samples(self.budget, self.samples_needed, self.data))
        return lines

    def _why_not(self, standing: Standing) -> str:
        if standing.quality == "poor" or (self.budget.is_good and standing.quality == "fair"):
            return f"is {'only ' * (standing.quality == 'fair')}{standing.quality}, with {standing.reached}"
        error = math.inf if standing.largest_error is None else standing.largest_error
        if not self.budget.is_good and self.budget.allows(standing.agreement, error):
            return f"has {standing.reached} on too few samples to assure the budget for new ones"
        return f"has {standing.reached}"


def default_budget(accuracy: Accuracy) -> Budget:
    """Agreement where real samples have answers, and otherwise the grade good."""
    has_answers = accuracy.agreement is not None and any(output.read_as == "answers" for output in accuracy.outputs)
    return (
        Budget(min_agreement=DEFAULT_AGREEMENT) if has_answers and accuracy.data != "random" else Budget(is_good=True)
    )


def is_within(budget: Budget, accuracy: Accuracy, ran_in: str) -> bool:
    """However loose a budget is, it lets no poor engine in."""
    return accuracy.grade.quality != "poor" and meets(budget, accuracy, ran_in)


def recommend(
    engines: Sequence[MeasuredEngine], budget: Budget, *, is_default_budget: bool, batch: int
) -> Recommendation:
    ranked = sorted(engines, key=lambda each: each.latency.p50_ms)
    if within := [each for each in ranked if is_within(budget, each.accuracy, each.ran_in)]:
        tied = [each for each in within if compare(each.latency, within[0].latency).verdict == "tie"]
        chosen = min(tied, key=lambda each: _inexactness(each.accuracy, by_error=False))
    else:
        tied = []
        usable = [each for each in ranked if each.accuracy.grade.quality != "poor"] or ranked
        chosen = min(usable, key=lambda each: _inexactness(each.accuracy, by_error=budget.min_agreement is None))

    def standing(each: MeasuredEngine) -> Standing:
        error = each.accuracy.largest_error
        return Standing(
            engine=each.engine,
            edition=each.build_id,
            target=each.target,
            precision=each.precision,
            ran_in=each.ran_in,
            device=each.latency.device,
            agreement=each.accuracy.agreement,
            largest_error=error if math.isfinite(error) else None,
            p50_ms=each.latency.p50_ms,
            p99_ms=each.latency.p99_ms,
            meets_budget=each in within,
            is_tied=each is not chosen and (each in tied or compare(each.latency, chosen.latency).verdict == "tie"),
            quality=each.accuracy.grade.quality,
        )

    warned: dict[str, list[str]] = {}
    for each in ranked:
        for warning in each.latency.warnings:
            warned.setdefault(warning, []).append(each.engine)
    return Recommendation(
        engine=chosen.engine,
        is_met=bool(within),
        budget=budget,
        is_default_budget=is_default_budget,
        batch=batch,
        data=f"{chosen.accuracy.samples:,} {chosen.accuracy.data} samples",
        standings=tuple(map(standing, ranked)),
        warnings=tuple(f"{', '.join(names)}: {warning}" for warning, names in warned.items()),
        samples_needed=samples_needed(budget, chosen.accuracy),
    )


def _inexactness(accuracy: Accuracy, *, by_error: bool) -> tuple[float, float]:
    return 0 if by_error else -(accuracy.agreement or 0), accuracy.largest_error
