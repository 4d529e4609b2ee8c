"""Charts of latency, throughput and memory against the batch size.

Each draws the engines in `shown`. An engine's colour is its index in `engines`, so that it is the same in every chart.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from workbench.charts.chart import Axis, Chart, Point, Series
from workbench.measure.results import BatchPoint
from workbench.workspace.report.grades import graded
from workbench.workspace.report.timings import time_unit
from workbench.workspace.status import Engine


def latency_chart(engines: Sequence[Engine], shown: Sequence[Engine]) -> Chart | None:
    unit, scale = time_unit([each.latency.p50_ms for each in _points(shown)])

    def point(each: BatchPoint) -> Point:
        return Point(each.batch, scale * each.latency.p50_ms, notes={f"p99, {unit}": scale * each.latency.p99_ms})

    y = Axis("Median time", unit, is_log=True, least=1e-4)
    return _chart("batch-latency", "Latency", y, engines, shown, point)


def throughput_chart(engines: Sequence[Engine], shown: Sequence[Engine]) -> Chart | None:
    y = Axis("Samples a second", includes=(0,))
    return _chart("batch-throughput", "Throughput", y, engines, shown, lambda each: Point(each.batch, each.per_second))


def memory_chart(engines: Sequence[Engine], shown: Sequence[Engine]) -> Chart | None:
    """As measured, or as predicted where it could not be."""
    most = max((each.memory.predicted_bytes for each in _points(shown) if each.memory), default=0)
    unit, size = ("GB", 1e9) if most >= 5e9 else ("MB", 1e6) if most >= 1e6 else ("kB", 1e3)

    def point(each: BatchPoint) -> Point | None:
        if (memory := each.memory) is None:
            return None
        parts = {
            "Weights": memory.weights_bytes,
            "Activations": memory.activations_bytes,
            "Workspace": memory.workspace_bytes,
        }
        notes: dict[str, float | str] = {"Figure": "measured" if memory.measured_bytes else "predicted"}
        notes |= {f"{name} as predicted, {unit}": part / size for name, part in parts.items()}
        return Point(each.batch, memory.held_bytes / size, notes=notes)

    return _chart("batch-memory", "Memory", Axis("Held by the engine", unit, includes=(0,)), engines, shown, point)


def _points(engines: Sequence[Engine]) -> list[BatchPoint]:
    return [point for engine in engines if engine.batch_curve for point in engine.batch_curve.points]


def _chart(
    name: str,
    title: str,
    y: Axis,
    engines: Sequence[Engine],
    shown: Sequence[Engine],
    point_of: Callable[[BatchPoint], Point | None],
) -> Chart | None:
    series = []
    for engine in shown:
        colour = [each.name for each in engines].index(engine.name)
        device = engine.batch_curve.device if engine.batch_curve else ""
        found = filter(None, map(point_of, _points([engine])))
        if points := tuple(replace(point, notes={**point.notes, "Device": device}) for point in found):
            series.append(
                graded(Series(engine.name, "line", points, colour, engine.name, in_legend=True), engine.grade)
            )
    sizes = tuple(sorted({point.x for each in series for point in each.points}))
    x = Axis("Batch size", is_log=True, ticks=sizes)
    return Chart(name, title, "Against the batch size", x, y, tuple(series)) if series else None
