"""Charts of time and of error against the size of the input."""

from collections.abc import Callable, Sequence

from workbench.charts.chart import Axis, Chart, Point, Series
from workbench.measure.results import AtSize
from workbench.workspace.report.grades import graded
from workbench.workspace.report.timings import time_unit
from workbench.workspace.status import Engine

_Points = Callable[[Engine], Sequence[AtSize]]


def latency_chart(engines: Sequence[Engine], shown: Sequence[Engine]) -> Chart | None:
    def points_of(engine: Engine) -> Sequence[AtSize]:
        return engine.latency.by_size if engine.latency else ()

    unit, scale = time_unit([each.value for engine in shown for each in points_of(engine)])
    return _chart("size-latency", "Latency", Axis("Median time", unit, includes=(0,)), engines, shown, points_of, scale)


def error_chart(engines: Sequence[Engine], shown: Sequence[Engine]) -> Chart | None:
    def points_of(engine: Engine) -> Sequence[AtSize]:
        return engine.accuracy.by_size if engine.accuracy else ()

    return _chart("size-error", "Error", Axis("Largest error", is_log=True, least=1e-9), engines, shown, points_of, 1)


def _chart(
    name: str, title: str, y: Axis, engines: Sequence[Engine], shown: Sequence[Engine], points_of: _Points, scale: float
) -> Chart | None:
    series, has_areas = [], any(len(each.sizes) > 1 for engine in shown for each in points_of(engine))
    for engine in (engine for engine in shown if points_of(engine)):
        colour = [each.name for each in engines].index(engine.name)
        points = tuple(
            Point(each.size, scale * each.value, notes={"Sizes": str(each)} if has_areas else {})
            for each in points_of(engine)
        )
        series.append(graded(Series(engine.name, "line", points, colour, engine.name, in_legend=True), engine.grade))
    x = Axis("Product of the varying sizes" if has_areas else "Length", includes=(0,))
    return Chart(name, title, "Against the size of the input", x, y, tuple(series)) if series else None
