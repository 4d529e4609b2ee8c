"""Charts that compare whole engines. Each is None where there is nothing to draw."""

import math
from collections.abc import Sequence

import numpy as np

from workbench.base import formatting
from workbench.charts.chart import Axis, Chart, Point, Series, Shape
from workbench.measure.quality import GOOD_COSINE
from workbench.targets.engine_spec import Budget
from workbench.workspace.report.facts import least_cosine
from workbench.workspace.report.grades import graded
from workbench.workspace.report.timings import Timing, time_unit

# Times further apart than this factor would be slivers on a linear axis.
_WIDEST_LINEAR_SPREAD = 5
_RIDGE_POINTS = 120


def latency_chart(timings: Sequence[Timing]) -> Chart | None:
    return _bars("latency", "Latency", sorted(timings, key=lambda timing: timing.latency.p50_ms)) if timings else None


def history_chart(timings: Sequence[Timing]) -> Chart | None:
    return _bars("history", "Now and before", timings) if any(timing.is_past for timing in timings) else None


def _bars(name: str, title: str, timings: Sequence[Timing]) -> Chart:
    unit, scale = time_unit([timing.latency.p50_ms for timing in timings])
    series, has_mixed_batches = [], len({timing.batch for timing in timings}) > 1
    for row, timing in enumerate(timings):
        latency = timing.latency
        notes = {f"p99, {unit}": scale * latency.p99_ms, "Runs": latency.runs, **_where(timing)}
        label = formatting.duration(latency.p50_ms) + f" for {timing.batch}" * (timing.batch > 1 and has_mixed_batches)
        point = Point(scale * latency.p50_ms, row, label=label, notes=notes, span=_span(timing, scale))
        series.append(_series(timing, "bars", (point,)))
    x = Axis("Median time for a batch", unit, includes=(0,))
    return Chart(name, title, "With the 95% confidence interval", x, _rows(timings), tuple(series))


def distribution_chart(timings: Sequence[Timing]) -> Chart | None:
    """A ridge for each engine: a Gaussian kernel density estimate of the times of its runs."""
    if not timings:
        return None
    unit, scale = time_unit([timing.latency.p50_ms for timing in timings])
    runs = [scale * np.maximum(timing.latency.quantiles_ms or [timing.latency.p50_ms], 1e-6) for timing in timings]
    ends = [max(scale * timing.latency.p99_ms, times[0]) for timing, times in zip(timings, runs, strict=True)]
    is_log = _is_wide([*ends, *(times[0] for times in runs)])
    forward, back = (np.log10, lambda x: 10**x) if is_log else (np.asarray, np.asarray)
    whole = float(forward(max(ends)) - forward(min(times[0] for times in runs)))
    series = []
    for row, (timing, times, end) in enumerate(zip(timings, runs, ends, strict=True)):
        places = forward(times[times <= end])
        # Smoothed enough to be seen, however steady the engine is beside the others.
        spread = float(np.subtract(*np.percentile(places, [75, 25])))
        width = max(0.35 * spread * len(places) ** -0.2, whole / 200, 1e-9)
        xs = np.linspace(places[0] - 2.5 * width, places[-1] + 2.5 * width, _RIDGE_POINTS)
        xs = np.union1d(xs, np.quantile(places, np.linspace(0, 1, 21)))
        heights = np.exp(-0.5 * ((xs[:, None] - places) / width) ** 2).sum(axis=1)
        points = tuple(
            Point(x, row, height=height, notes={"Runs that were faster, %": share, "Density over its peak": height})
            for x, height, share in zip(
                back(xs).tolist(),
                (heights / heights.max()).tolist(),
                (100 * np.searchsorted(times, back(xs)) / len(times)).tolist(),
                strict=True,
            )
        )
        series.append(_series(timing, "ridge", points))
    x = Axis("Time for a batch", unit, is_log)
    return Chart("distribution", "Distribution", "Of the runs up to p99", x, _rows(timings), tuple(series))


def trace_chart(timings: Sequence[Timing]) -> Chart | None:
    traced = [timing for timing in timings if len(timing.latency.trace_ms) > 1]
    if not traced:
        return None
    unit, scale = time_unit([timing.latency.p50_ms for timing in traced])
    series = []
    for timing in traced:
        trace, runs = timing.latency.trace_ms, timing.latency.runs
        shares = [index / (len(trace) - 1) for index in range(len(trace))]
        points = tuple(
            Point(100 * share, scale * time, notes={"Run": 1 + round(share * (runs - 1))})
            for share, time in zip(shares, trace, strict=True)
        )
        series.append(_series(timing, "trace", points, in_legend=True))
    is_log = _is_wide([point.y for each in series for point in each.points])
    y = Axis("Time for a batch", unit, is_log, least=1e-4)
    x = Axis("Progress of the timing", "%", includes=(0,), most=100)
    return Chart("trace", "Trace", "The runs in the order that they were made", x, y, tuple(series))


def trade_off_chart(timings: Sequence[Timing], budget: Budget | None = None) -> Chart | None:
    """By agreement where the network has answers to agree on, by cosine for embeddings, or by the largest error."""
    validated = [(timing, timing.accuracy) for timing in timings if timing.accuracy]
    limits_error = budget is not None and budget.min_agreement is None and budget.max_error is not None
    by_agreement = not limits_error and any(found.agreement is not None for _, found in validated)
    by_cosine = not (limits_error or by_agreement) and any(least_cosine(found) is not None for _, found in validated)
    scores = [
        (timing, found.agreement if by_agreement else least_cosine(found) if by_cosine else found.largest_error)
        for timing, found in validated
    ]
    scored = [(timing, score) for timing, score in scores if score is not None and math.isfinite(score)]
    if not scored:
        return None
    is_by_sample = len({timing.batch for timing, _ in scored}) > 1
    times = [timing.latency.p50_ms / (timing.batch if is_by_sample else 1) for timing, _ in scored]
    unit, scale = time_unit(times)
    sign = 1 if by_agreement or by_cosine else -1
    usable = [
        (timing, sign * score) for timing, score in scored if not timing.is_past and timing.grade.quality != "poor"
    ]
    best = pareto_front(usable)
    series = []
    for (timing, score), time in zip(scored, times, strict=True):
        is_best, span = timing in best, _span(timing, scale / (timing.batch if is_by_sample else 1))
        notes = {"Best trade-off": "yes" if is_best else "no", **_where(timing)}
        notes |= {"Judged on": f"{timing.accuracy.samples:,} {timing.accuracy.data} samples"} if timing.accuracy else {}
        point = Point(scale * time, score, label=timing.title, notes=notes, span=span, is_marked=is_best)
        series.append(_series(timing, "dots", (point,), in_legend=True))
    limit = (budget.min_agreement if by_agreement else budget.max_error) if budget else None
    if limit is not None and not by_cosine:
        ends = (Point(0.9 * scale * min(times), limit), Point(1.1 * scale * max(times), limit, label="budget"))
        series.append(Series("Budget", "guide", ends))
    least = min((score for _, score in scored if score > 0), default=1e-6) / 10
    y = Axis("Largest error", is_log=True, least=least, includes=(least, 100 * least))
    if by_agreement:
        y = Axis("Agreement", "%", includes=(99, 100), most=100)
    elif by_cosine:
        y = Axis("Least cosine", includes=(GOOD_COSINE, 1), most=1)
    x = Axis(f"Median time for a {'sample' if is_by_sample else 'batch'}", unit, _is_wide(times), least=1e-4)
    caption = "The best trade-offs are ringed"
    if any(timing.grade.quality == "poor" for timing, _ in scored):
        caption = f"{caption}, poor engines crossed" if best else "Poor engines are crossed"
    caption += f". {len(scores) - len(scored)} with no finite score left out" * (len(scored) < len(scores))
    return Chart("trade-off", "Accuracy against latency", caption, x, y, tuple(series))


def pareto_front(scored: Sequence[tuple[Timing, float]]) -> list[Timing]:
    """Those that no other beats on score or on time and matches on both. Higher scores are better."""

    def beats(other: Timing, its_score: float, timing: Timing, score: float) -> bool:
        speed = other.against(timing)
        return its_score >= score and speed != "slower" and (its_score > score or speed == "faster")

    return [timing for timing, score in scored if not any(beats(*other, timing, score) for other in scored)]


def _series(timing: Timing, shape: Shape, points: tuple[Point, ...], *, in_legend: bool = False) -> Series:
    series = Series(timing.name, shape, points, timing.colour, timing.engine, timing.is_past, in_legend=in_legend)
    return graded(series, timing.grade)


def _is_wide(values: Sequence[float]) -> bool:
    return bool(max(values) > _WIDEST_LINEAR_SPREAD * min(values))


def _rows(timings: Sequence[Timing]) -> Axis:
    return Axis("Engine", rows=tuple(timing.title for timing in timings))


def _span(timing: Timing, scale: float) -> tuple[float, float] | None:
    interval = timing.latency.interval_ms
    return interval and (scale * interval[0], scale * interval[1])


def _where(timing: Timing) -> dict[str, float | str]:
    return {"Batch": timing.batch, "Device": timing.latency.device}
