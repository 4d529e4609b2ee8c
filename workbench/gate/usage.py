"""Whether an engine for a microcontroller takes more than its baseline did, or more than the project's limits allow.

Counts and sizes have no noise. Each may grow by 10%, which leaves room for another release of the compiler.
"""

from workbench.gate.baseline import Measured
from workbench.gate.report import Check, Outcome
from workbench.targets.usage import RESOURCES, Limits, Usage, amount_text

_ALLOWED = 0.1


def check_usage(name: str, before: Measured | None, now: Usage, limits: Limits) -> list[Check]:
    checks = []
    old = before.usage if before else None
    for resource in RESOURCES if old and old.core == now.core else ():
        assert old is not None
        most = round(old.of(resource) * (1 + _ALLOWED))
        baseline, found, allowed = (amount_text(resource, x) for x in (old.of(resource), now.of(resource), most))
        outcome: Outcome = "failed" if now.of(resource) > most else "passed"
        figures = {"baseline": baseline, "now": found, "detail": f"Up to {allowed} is allowed."}
        checks.append(Check(subject=name, kind=resource, outcome=outcome, **figures))
    if before and not checks:
        detail = f"The baseline has no count for a {now.core}."
        checks.append(Check(subject=name, kind="instructions", outcome="skipped", detail=detail))
    if (fits := limits.fits(now)) is not None:
        detail = "It keeps to them." if fits else f"It does not fit: {limits.excess_of(now)}."
        checks.append(Check(subject=name, kind="limits", outcome="passed" if fits else "failed", detail=detail))
    return checks
