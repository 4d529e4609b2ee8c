"""Where an engine's time goes: each layer's time, and its place under the roofline."""

from collections.abc import Sequence

from workbench.base import formatting
from workbench.charts.chart import Axis, Chart, Point, Series, Symbol
from workbench.explain.phrases import arithmetic_rate, rate
from workbench.explain.results import Limit, Roofline, Roofs, StepCost
from workbench.targets.spec import EngineLayer
from workbench.workspace.report.grades import grade_notes, graded, with_quality
from workbench.workspace.report.groups import groups_of, with_own_layers
from workbench.workspace.report.timings import time_unit
from workbench.workspace.status import Engine

_LIMITS: dict[Limit | None, tuple[str, int | None, Symbol]] = {
    "arithmetic": ("Limited by arithmetic", 0, "circle"),
    "memory": ("Limited by memory", 1, "square"),
    "launches": ("Limited by launches", 2, "triangle"),
    None: ("Limit unknown", None, "circle"),
}
_MOST_NAMED = 4


def layers_chart(
    engines: Sequence[Engine], shown: Sequence[Engine], *, slowest_first: bool = True, most: int | None = None
) -> Chart | None:
    """The engines `shown` side by side, in the colours that they have among `engines`."""
    shown = [engine for engine in shown if engine.profile]
    if not (groups := groups_of(shown)):
        return None
    if slowest_first:
        groups.sort(key=lambda group: -max(map(group.ms, range(len(shown)))))
    some = f", the slowest {most} of {len(groups):,}" if most and len(groups) > most else ""
    groups = groups[:most]
    unit, scale = time_unit([group.ms(index) for group in groups for index in range(len(shown))])
    series = []
    for index, engine in enumerate(shown):
        total = (engine.profile and engine.profile.layers_ms) or 1
        points = tuple(
            Point(
                scale * group.ms(index),
                row,
                group.title,
                formatting.duration(group.ms(index)),
                {"Share, %": 100 * group.ms(index) / total, **_words_on(group.steps[index], group.layers)},
                layers=group.layers,
            )
            for row, group in enumerate(groups)
            if group.steps[index]
        )
        colour = [each.name for each in engines].index(engine.name)
        series.append(graded(Series(engine.name, "bars", points, colour, in_legend=len(shown) > 1), engine.grade))
    caption = f"{series[0].title}{some}. " * (len(shown) == 1) + "Fused layers share a bar"
    y = Axis("Layer", rows=tuple(group.title for group in groups))
    return Chart("layers", "Time per layer", caption, Axis("Time", unit, includes=(0,)), y, tuple(series))


def _words_on(steps: Sequence[EngineLayer], layers: Sequence[str]) -> dict[str, float | str]:
    runs_in = ", ".join(dict.fromkeys(filter(None, (step.runs_in for step in steps))))
    return {"Runs in": runs_in or formatting.ABSENT, "Layers": ", ".join(layers or [step.name for step in steps])}


def roofline_chart(engine: Engine, roofline: Roofline | None) -> Chart | None:
    """Steps that only move data have no place on its log axes."""
    steps = with_own_layers(roofline.steps if roofline else ())
    steps = [step for step in steps if step.intensity and step.operations_per_s]
    if roofline is None or not steps:
        return None
    tallest = max(step.operations_per_s for step in steps)
    unit, size = ("TOP/s", 1e12) if tallest >= 2e12 else ("GOP/s", 1e9)
    slowest = sorted(steps, key=lambda step: -step.ms)[:_MOST_NAMED]
    series = _roofs(roofline.roofs, steps, size) if roofline.roofs else []
    notes = grade_notes(engine.grade)
    for limit, (name, colour, symbol) in _LIMITS.items():
        points = tuple(_step_point(step, size, step in slowest) for step in steps if step.limit == limit)
        series += [Series(name, "dots", points, colour, symbol=symbol, in_legend=True, notes=notes)] * bool(points)
    caption = f"{with_quality(engine.name, engine.grade)} on {roofline.device}. "
    caption += f"The roofs are {roofline.roofs.origin}" if roofline.roofs else "The device's roofs are unknown"
    if left_out := len(roofline.steps) - len(steps):
        caption += f". Not shown: {formatting.count(left_out, 'step')} with no arithmetic"
    x, y = Axis("Operations for each byte", is_log=True), Axis("Speed", unit, is_log=True)
    return Chart("roofline", "Roofline", caption, x, y, tuple(series))


def _step_point(step: StepCost, size: float, is_named: bool) -> Point:
    notes: dict[str, float | str] = {"Time, µs": 1000 * step.ms, "Runs in": step.precision or formatting.ABSENT}
    notes |= {"Tensor cores": step.tensor_cores} if step.tensor_cores else {}
    label = step.title * is_named
    return Point(step.intensity, step.operations_per_s / size, step.title, label, notes, layers=step.layers)


def _roofs(roofs: Roofs, steps: Sequence[StepCost], size: float) -> list[Series]:
    """The slope of the memory's speed, and a flat roof for each precision that the engine multiplies in."""
    used = {step.precision for step in steps if step.multiplies} or {step.precision for step in steps}
    rates = {name: peak for name, peak in roofs.operations_per_s.items() if name in used} or roofs.operations_per_s
    knees = {name: peak / roofs.bytes_per_s for name, peak in rates.items()}
    intensities = [*(step.intensity for step in steps), *knees.values()]
    left, right = min(intensities) / 2, max(intensities) * 3
    top = max(knees.values(), default=right)
    bandwidth = f"memory {rate(roofs.bytes_per_s, 'B/s')}"
    slope = [(left, ""), ((left * top) ** 0.5, bandwidth), (top, "")]
    series = [Series("Memory roof", "guide", tuple(Point(x, x * roofs.bytes_per_s / size, "", t) for x, t in slope))]
    for name, peak in rates.items():
        ends = (
            Point(knees[name], peak / size),
            Point(right, peak / size, label=f"{name} {arithmetic_rate(peak, name)}"),
        )
        series.append(Series(f"{name} roof", "guide", ends))
    return series
