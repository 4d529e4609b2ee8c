"""Sentences on what a lower precision gained, and on what kept it from gaining more."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.base.formatting import duration
from workbench.explain.matching import group_leaders
from workbench.explain.phrases import layers_in, named, rate, share, some_of, steps_taking, times, total_ms
from workbench.explain.results import Reason, Roofline, StepCost
from workbench.measure.comparison import Comparison

# A cause is named if it is of this share of the engine's time.
_WORTH_NAMING = 0.05
# Layers must take this much longer to count as slower, and a peak rate be this much higher to count as a gain.
_SURELY = 1.1
# An engine that is so much faster needs no word on why it is not faster still.
_GOOD_GAIN = 1.5


@dataclass(frozen=True)
class WiderEngine:
    """An engine of the same target, device and batch, in a wider precision."""

    name: str
    precision: str
    comparison: Comparison  # Of the other engine with this one.


def verdict(precision: str, engine: WiderEngine) -> Reason:
    ratio, other = engine.comparison.ratio, f"{engine.precision} ({engine.name})"
    texts = {
        "faster": f"{precision} is {times(1 / ratio)} as fast as {other}.",
        "tie": f"{precision} did not help: it ties with {other}, within the noise of {engine.comparison.noise:.0%}.",
        "slower": f"{precision} did not help: it takes {times(ratio)} as long as {other}.",
    }
    return Reason(topic="precision", text=texts[engine.comparison.verdict])


def causes(precision: str, own: Roofline, wider: str, theirs: Roofline | None) -> list[Reason]:
    """What holds an engine back in its precision, the costliest first. `theirs` is of the engine in `wider`."""
    whole, found = total_ms(own.steps), []

    def add(ms: float, text: str, layers: tuple[str, ...]) -> None:
        if ms > 0 and ms >= _WORTH_NAMING * whole:
            found.append((ms, Reason(topic="precision", text=text, layers=layers)))

    working = [step for step in own.steps if not step.converts]
    if converting := [step for step in own.steps if step.converts]:
        ms, before = total_ms(converting), total_ms(step for step in (theirs.steps if theirs else ()) if step.converts)
        against = f", against {duration(before) if before else 'none'} in {wider}" if theirs else ""
        text = f"Converting types and layouts takes {duration(ms)}, {share(ms, whole)} of the time{against}."
        add(ms - before, text, layers_in(converting))
    if left := [step for step in working if step.multiplies and step.precision and precision not in step.precision]:
        # One in "fp16 to fp32" multiplies in the first, and only writes the second.
        kinds = " or ".join(dict.fromkeys(step.precision.partition(" to ")[0] for step in left))
        text = f"It uses {kinds} in place of {precision} for {steps_taking(left, whole)}."
        add(total_ms(left), text, layers_in(left))
    if theirs and (slower := _slower_parts(working, [step for step in theirs.steps if not step.converts])):
        now, then = (sum(total_ms(part[side]) for part in slower) for side in (0, 1))
        names = some_of(max(ours, key=lambda step: step.ms).title for ours, _ in slower)
        text = f"Slower than in {wider}: {names}, with {duration(now)} against {duration(then)}."
        if any("winograd" in step.name.lower() for _, others in slower for step in others):
            text += f" In {wider}, Winograd's method saves multiplications there."
        add(now - then, text, layers_in(step for ours, _ in slower for step in ours))
    has_gained = theirs is not None and whole * _GOOD_GAIN < total_ms(theirs.steps)
    if not has_gained and (short := [step for step in working if step.limit == "launches"]):
        text = f"Fewer bits do not shorten a launch, and launches limit {steps_taking(short, whole)}."
        add(total_ms(short), text, layers_in(short))
    rates = own.roofs.operations_per_s if own.roofs else {}
    lowered = [
        step for step in working if step.limit == "arithmetic" and step.multiplies and step.precision == precision
    ]
    if lowered and precision in rates and wider in rates and rates[precision] < _SURELY * rates[wider]:
        text = (
            f"This device multiplies no faster in {precision} than in {wider}: {rate(rates[precision])} against "
            f"{rate(rates[wider])}. That limits {named(lowered)}."
        )
        add(total_ms(lowered), text, layers_in(lowered))
    return [reason for _, reason in sorted(found, key=lambda entry: -entry[0])]


def _slower_parts(ours: Sequence[StepCost], theirs: Sequence[StepCost]) -> list[tuple[list[StepCost], list[StepCost]]]:
    """Two engines fuse differently, so the parts compared are the smallest that hold the same layers in both."""
    leaders = group_leaders(step.layers for step in (*ours, *theirs))
    parts: dict[str, tuple[list[StepCost], list[StepCost]]] = {}
    for side, steps in enumerate((ours, theirs)):
        for step in (step for step in steps if step.layers):
            parts.setdefault(leaders[step.layers[0]], ([], []))[side].append(step)
    slower = [part for part in parts.values() if part[1] and total_ms(part[0]) > _SURELY * total_ms(part[1])]
    return sorted(slower, key=lambda part: total_ms(part[1]) - total_ms(part[0]))
