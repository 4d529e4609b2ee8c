"""An engine's profile and roofline as names and values: of the selected layers, and of the whole."""

from collections import Counter
from collections.abc import Sequence

from workbench.base import formatting
from workbench.explain.phrases import arithmetic_rate, rate
from workbench.explain.results import Roofline, Roofs, StepCost
from workbench.measure.results import LayerProfile
from workbench.workspace.report.facts import Facts
from workbench.workspace.report.groups import with_own_layers


def selection_facts(profile: LayerProfile, roofline: Roofline | None, layers: Sequence[str]) -> Facts:
    """Empty if no step of the engine is timed for these layers."""
    costs = [step for step in with_own_layers(roofline.steps if roofline else ()) if set(step.layers) & set(layers)]
    return (times := _time_facts(profile, layers)) and times + _cost_facts(costs)


def _time_facts(profile: LayerProfile, layers: Sequence[str]) -> Facts:
    steps = [step for step in with_own_layers(profile.layers) if step.ms is not None and set(step.layers) & set(layers)]
    if not steps:
        return []
    time = sum(step.ms or 0 for step in steps)
    facts = [("Time", formatting.duration(time)), ("Share", formatting.percent(100 * time / (profile.layers_ms or 1)))]
    fused = dict.fromkeys(layer for step in steps for layer in step.layers if layer not in layers)
    words = (("Timed with", _listed(list(fused))), ("Runs in", _listed([step.runs_in for step in steps])))
    return facts + [(name, text) for name, text in words if text]


def _cost_facts(steps: Sequence[StepCost]) -> Facts:
    operations, size = sum(step.operations for step in steps), sum(step.bytes for step in steps)
    floors = [step.floor_ms for step in steps if step.floor_ms is not None]
    facts = (
        ("Limited by", _listed([step.limit for step in steps])),
        ("Tensor cores", _tensor_cores(steps)),
        ("Operations", formatting.scaled(operations) if operations else ""),
        ("Data moved", formatting.scaled(size, "B") if size else ""),
        ("Roofline bound", formatting.duration(sum(floors)) if floors and len(floors) == len(steps) else ""),
    )
    return [(name, text) for name, text in facts if text]


def _tensor_cores(steps: Sequence[StepCost]) -> str:
    answers = [step.tensor_cores for step in steps if step.tensor_cores]
    if "no" not in answers or len(set(answers)) == 1:
        return _listed(answers)
    return f"{'likely ' * ('likely' in answers)}in {len(answers) - answers.count('no')} of {len(answers)} steps"


def limit_facts(steps: Sequence[StepCost]) -> Facts:
    total = sum(step.ms for step in steps) or 1
    limits = dict.fromkeys(step.limit for step in steps if step.limit)
    times = {limit: sum(step.ms for step in steps if step.limit == limit) for limit in limits}
    ranked = sorted(times, key=lambda limit: -times[limit])
    return [(limit.capitalize(), formatting.percent(100 * times[limit] / total)) for limit in ranked]


def roof_facts(roofs: Roofs) -> Facts:
    rates = [(precision, arithmetic_rate(peak, precision)) for precision, peak in roofs.operations_per_s.items()]
    return [
        *rates,
        ("Memory", rate(roofs.bytes_per_s, "B/s")),
        ("Launch overhead", formatting.duration(roofs.launch_ms)),
    ]


def _listed(words: Sequence[str | None]) -> str:
    """The commonest first."""
    found = [word for word, _ in Counter(filter(None, words)).most_common()]
    return ", ".join(found) if len(found) <= 2 else f"{found[0]} and {len(found) - 1} more"
