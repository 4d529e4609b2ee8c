"""Confidence bounds on accuracy. A budget is met by what the samples assure for new ones, not by what they measure.

- **Agreement** has to reach the budget as measured, and with 95% confidence be no more than a point below it on new
  samples. The bound is Clopper and Pearson's. So 30 samples without a change assure 91.5%, and 200 assure 99.5%.
- **A largest error** has to hold for 99 of 100 new samples. The largest of a few samples is scaled up to that, as if
  errors had an exponential tail.

fp32 and fp64 compute what the network does, so they need no such proof.
"""

import math
from dataclasses import dataclass

from workbench.measure.confidence import least_share, trials_behind
from workbench.measure.quality import GOOD_ERROR
from workbench.measure.results import Accuracy
from workbench.precision.formats import FORMATS
from workbench.targets.engine_spec import Budget

SHORTFALL = 1.0  # In points of agreement.
_RISK = 0.05
_SHARE_BEYOND_THE_ERROR, _RISK_FOR_THE_ERROR = 0.01, 0.025


@dataclass(frozen=True)
class Assured:
    agreement: float | None
    error: float


def is_exact(ran_in: str) -> bool:
    return ran_in in FORMATS and FORMATS[ran_in].is_full


def assured_by(accuracy: Accuracy, ran_in: str) -> Assured:
    if is_exact(ran_in):
        # Its last bits can still tip a tie. More than a few changes are a fault of the engine.
        is_sound = accuracy.agreement is not None and accuracy.grade.quality != "poor"
        return Assured(100 if is_sound else accuracy.agreement, accuracy.largest_error)
    return Assured(_agreement_of(accuracy), accuracy.largest_error * error_margin(accuracy.samples))


def meets(budget: Budget, accuracy: Accuracy, ran_in: str) -> bool:
    """Agreement alone would pass an engine that gives NaN in an output which is not the answer."""
    if any(output.not_finite for output in accuracy.outputs) or (budget.is_good and not _is_good(accuracy, ran_in)):
        return False
    assured = assured_by(accuracy, ran_in)
    return budget.allows(assured.agreement, assured.error)


def assured_agreement(agreement: float, trials: float) -> float:
    return min(agreement, 100 * least_share(agreement / 100, trials, _RISK) + SHORTFALL)


def error_margin(samples: int) -> float:
    """By how much the largest error of so many samples is multiplied: 2.1 for 30, 1.4 for 100, and 1 from 367 on."""
    beyond_the_largest = 1 - _RISK_FOR_THE_ERROR ** (1 / samples)
    return max(math.log(_SHARE_BEYOND_THE_ERROR) / math.log(beyond_the_largest), 1)


def trials_needed(budget: Budget) -> int:
    """The fewest answers that can assure its agreement, if none of them changes."""
    least = (budget.min_agreement or 0) - SHORTFALL
    return math.ceil(math.log(_RISK) / math.log(least / 100)) if least > 0 else 0


def samples_needed(budget: Budget, accuracy: Accuracy) -> int | None:
    """The fewest with which a lower precision could meet the budget, if those of `accuracy` are too few."""
    needed = 0 if accuracy.answers == "pixels" else trials_needed(budget)
    if accuracy.boxes and accuracy.boxes.reference:  # A picture counts for as many trials as it has boxes.
        needed = math.ceil(needed * accuracy.samples / accuracy.boxes.reference)
    return needed if needed > accuracy.samples else None


def too_few_samples(budget: Budget, needed: int, data: str) -> str:
    return (
        f"{data} are too few to show {budget.min_agreement:g}% agreement for a lower precision. That needs at least "
        f"{needed:,} samples, and more if any answer changes."
    )


def _agreement_of(accuracy: Accuracy) -> float | None:
    agreement = accuracy.agreement
    if agreement is None or accuracy.interval is None:
        return None
    if accuracy.answers == "classes":
        return assured_agreement(agreement, accuracy.samples)
    if agreement < 100:
        return assured_agreement(agreement, trials_behind(agreement / 100, accuracy.interval[0] / 100))
    # With no change, nothing shows that a sample's answers change together.
    return assured_agreement(agreement, accuracy.boxes.reference) if accuracy.boxes else agreement


def _is_good(accuracy: Accuracy, ran_in: str) -> bool:
    """Where the samples cannot give a grade, as made-up ones cannot, its limit for values still applies."""
    if (quality := accuracy.grade.quality) != "unchecked":
        return quality == "good" or (quality == "fair" and is_exact(ran_in))
    return all((output.error_of_range or 0) <= GOOD_ERROR and not output.other_sizes for output in accuracy.outputs)
