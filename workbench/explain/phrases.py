"""The wording that explanations share, such as "989 Top/s" and "3 steps with 40% of the time"."""

from collections.abc import Iterable, Sequence

from workbench.base.formatting import count, duration, significant
from workbench.explain.results import StepCost
from workbench.precision.formats import FORMATS

_MOST_NAMED = 3


def listed(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def some_of(names: Iterable[str]) -> str:
    unique = list(dict.fromkeys(names))
    rest = len(unique) - _MOST_NAMED
    return listed([*unique[:_MOST_NAMED], f"{rest} more"] if rest > 1 else unique)


def share(part: float, whole: float) -> str:
    ratio = part / whole if whole else 0
    return "under 1%" if 0 < ratio < 0.005 else "over 99%" if 0.995 <= ratio < 1 - 1e-9 else f"{ratio:.0%}"


def rate(per_second: float, unit: str = "op/s") -> str:
    """989 Top/s, or 4.80 TB/s."""
    prefix, size = next(((p, s) for p, s in (("T", 1e12), ("G", 1e9)) if per_second >= s), ("M", 1e6))
    return f"{significant(per_second / size)} {prefix}{unit}"


def arithmetic_rate(per_second: float, precision: str) -> str:
    return rate(per_second, FORMATS[precision].rate_unit)


def roughly(milliseconds: float) -> str:
    """With the two digits that an estimate has."""
    return duration(float(f"{milliseconds:.2g}"), 2)


def times(ratio: float) -> str:
    return f"{significant(ratio, 3 if ratio < 1.2 else 2)} times"


def total_ms(steps: Iterable[StepCost]) -> float:
    return sum(step.ms for step in steps)


def layers_in(steps: Iterable[StepCost]) -> tuple[str, ...]:
    """Those of the slowest step first."""
    return tuple(dict.fromkeys(layer for step in sorted(steps, key=lambda step: -step.ms) for layer in step.layers))


def named(steps: Iterable[StepCost]) -> str:
    return some_of(step.title for step in sorted(steps, key=lambda step: -step.ms))


def steps_taking(steps: Sequence[StepCost], whole_ms: float) -> str:
    return f"{count(len(steps), 'step')} with {share(total_ms(steps), whole_ms)} of the time: {named(steps)}"
