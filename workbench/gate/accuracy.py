"""Whether an engine is less accurate than its baseline beyond the noise, or has become poor.

Top-1 and agreement may fall to the lower end of the baseline's 95% interval, so 99% of 200 samples may become 96.5%.
Each output's signal to noise may fall by 3 dB, or by 6 dB where answers are counted too.
"""

import math
from dataclasses import dataclass

from workbench.base import formatting
from workbench.gate.report import Check
from workbench.measure.confidence import interval_of_share
from workbench.measure.results import Accuracy, OutputError

# Above this ratio of signal to noise, only the order of fp32's sums differs, which it does between processors.
_ROUNDING_DB = 90.0
# How far that ratio may fall. Where answers are counted they decide, and it only has to catch a gross fault.
_ALLOWED_DB, _ALLOWED_DB_WITH_ANSWERS = 3.0, 6.0


@dataclass(frozen=True)
class _Figure:
    name: str
    before: str
    now: str
    least: str
    is_worse: bool


def check_accuracy(
    engine: str, before: Accuracy, now: Accuracy, *, is_same_data: bool, is_same_engine: bool = True
) -> Check:
    figures = [*_shares(before, now), *_ratios(before, now)]
    faults = [
        f"{each.name} fell from {each.before} to {each.now}, below {each.least}." for each in figures if each.is_worse
    ]
    faults += _losses(before, now)
    was_poor = before.grade.quality == "poor"
    if now.grade.quality == "poor" and not was_poor:
        faults.insert(0, f"It has become poor. {now.grade.reason}")
    if not figures and not faults:
        return Check(subject=engine, kind="accuracy", outcome="skipped", detail="Its outputs have other names.")
    shown = next((each for each in figures if each.is_worse), figures[0] if figures else None)
    details = faults or [f"{each.name} may fall to {each.least}." for each in figures[:1]]
    details += ["It is poor, as it was in the baseline."] if was_poor and now.grade.quality == "poor" else []
    details += [] if is_same_data else ["The data or its preprocessing is not the baseline's."]
    if not (faults or is_same_engine) and (before.top1 is None or now.top1 is None):
        details.append("The engine has changed. With no labels, new weights are held only to their own fp32 outputs.")
    return Check(
        subject=engine,
        kind="accuracy",
        outcome="failed" if faults else "passed",
        baseline=shown.before if shown else "",
        now=shown.now if shown else "",
        detail=" ".join(details),
    )


def _shares(before: Accuracy, now: Accuracy) -> list[_Figure]:
    """Each may fall to the lower end of the baseline's 95% interval."""
    figures = []
    if before.top1 is not None and now.top1 is not None:
        least = interval_of_share(before.top1 / 100, before.samples)[0]
        figures.append(_share("Top-1", before.top1, now.top1, least))
    if before.agreement is not None and before.interval is not None and now.agreement is not None:
        figures.append(_share("Agreement", before.agreement, now.agreement, before.interval[0]))
    return figures


def _share(name: str, before: float, now: float, least: float) -> _Figure:
    return _Figure(name, f"{before:.2f}%", f"{now:.2f}%", f"{least:.2f}%", now < min(least, before))


def _ratios(before: Accuracy, now: Accuracy) -> list[_Figure]:
    allowed = _ALLOWED_DB if now.agreement is None else _ALLOWED_DB_WITH_ANSWERS
    figures = []
    for old, new in _pairs(before, now):
        if _ratio(old) > -math.inf:
            least = min(_ratio(old) - allowed, _ROUNDING_DB)
            name = f"The signal to noise of '{new.name}'"
            figures.append(_Figure(name, _shown(old), _shown(new), formatting.decibels(least), _ratio(new) < least))
    return figures


def _losses(before: Accuracy, now: Accuracy) -> list[str]:
    """What the baseline had and this has not, which no figure would show."""
    finite = {output.name for output in before.outputs if not output.not_finite}
    faults = [f"'{each.name}' now holds inf or NaN." for each in now.outputs if each.not_finite and each.name in finite]
    if before.top1 is not None and now.top1 is None:
        faults.append("Top-1 can no longer be measured: the data has no labels, or the outputs no classes.")
    if before.boxes is not None and before.boxes.reference and now.boxes is not None and not now.boxes.reference:
        faults.append("The network no longer finds any box.")
    return faults


def _pairs(before: Accuracy, now: Accuracy) -> list[tuple[OutputError, OutputError]]:
    """By name, or by position where a new export has only renamed them."""
    old = {output.name: output for output in before.outputs}
    if len(old) == len(now.outputs) and old.keys() != {output.name for output in now.outputs}:
        return list(zip(before.outputs, now.outputs, strict=True))
    return [(old[output.name], output) for output in now.outputs if output.name in old]


def _ratio(output: OutputError) -> float:
    if output.snr_db is not None:
        return output.snr_db
    return -math.inf if output.largest else math.inf


def _shown(output: OutputError) -> str:
    return "no signal" if _ratio(output) == -math.inf else formatting.decibels(output.snr_db)
