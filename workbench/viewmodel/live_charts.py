"""The Try page's charts: a sweep, and sequences as curves."""

import numpy as np

from workbench.charts.chart import Axis, Chart, Point, Series
from workbench.network.tensors import Array
from workbench.predict.results import LoadedSample, SideBySide, Sweep
from workbench.predict.typed_values import flat_values
from workbench.viewmodel.live_answers import ENGINE_COLOUR, NETWORK_COLOUR

# By name, channels × steps: the network's, and the engine's if there is one.
Sequences = dict[str, tuple[Array, Array | None]]
_SHORTEST_SEQUENCE, _MOST_POINTS, MOST_TOGETHER, _MOST_CHANNELS = 8, 600, 4, 512


def sweep_chart(sweep: Sweep, both: SideBySide, output: int, x: Axis, y: Axis) -> Chart:
    """A dot marks the sample on each curve."""
    at, series = flat_values(both.sample.rows)[sweep.swept[0].place], []
    for name, table, answer, colour in (
        (both.engine_name, sweep.engine, both.engine, ENGINE_COLOUR),
        ("Network", sweep.network, both.network, NETWORK_COLOUR),
    ):
        if table is not None and answer is not None:
            value = np.concatenate([array.ravel().astype(float) for array in answer.outputs.values()])[[output]]
            series.append(Series(name, "trace", _points(sweep.positions[0], table[:, output]), colour))
            series.append(Series(name, "dots", _points(np.array([at]), value), colour))
    return Chart("sweep", f"{y.title} as {x.title} changes", "", x, y, _drawable(series))


def is_one_sequence(both: SideBySide) -> bool:
    """Whether an output has a step for each step of an input, so that even a short one is no list of actions."""
    lengths = {max(shape) for rows in both.sample.rows.values() if len(shape := rows.shape[1:]) > 1}
    return any(each.shape[1] in lengths for each, _ in output_sequences(both).values())


def output_sequences(both: SideBySide) -> Sequences:
    found: Sequences = {}
    lengths = {size for rows in both.sample.rows.values() for size in rows.shape[1:]}
    for name, array in both.network.outputs.items():
        if (curves := _as_curves(array, lengths)) is not None and both.sample.picture is None:
            other = both.engine.outputs.get(name) if both.engine else None
            found[name] = (
                curves,
                _as_curves(other, lengths) if other is not None and other.shape == array.shape else None,
            )
    return found


def input_sequences(sample: LoadedSample) -> Sequences:
    found = {name: _as_curves(rows, set(), shortest=1) for name, rows in sample.rows.items()}
    flat = {name: rows.reshape(1, -1) for name, rows in sample.rows.items() if rows.dtype.kind in "biuf"}
    return {name: (rows if (curves := found[name]) is None else curves, None) for name, rows in flat.items()}


def channel_choices(channels: int, *, has_engine: bool) -> dict[str, str]:
    """By title, a channel's number. A few are drawn together, unless each has an engine's curve beside it."""
    together = {"all channels": ""} if 1 < channels <= MOST_TOGETHER and not has_engine else {}
    return together | {f"channel {index}": str(index) for index in range(min(channels, _MOST_CHANNELS))}


def sequence_chart(name: str, expected: Array, actual: Array | None, channel: int | None, engine_name: str) -> Chart:
    if channel is None:
        series = [Series(f"channel {at}", "trace", _thinned(values), at) for at, values in enumerate(expected)]
    else:
        series = [] if actual is None else [Series(engine_name, "trace", _thinned(actual[channel]), ENGINE_COLOUR)]
        series.append(Series("Network", "trace", _thinned(expected[channel]), NETWORK_COLOUR))
    return Chart("sequence", name, "", Axis("Step"), Axis("Value"), _drawable(series))


def _as_curves(array: Array, lengths: set[int], shortest: int = _SHORTEST_SEQUENCE) -> Array | None:
    """The steps lie along an axis that has one of these `lengths`, or else along the longest."""
    table = np.atleast_2d(np.squeeze(array))
    if array.dtype.kind not in "biuf" or table.ndim > 2 or max(table.shape) < shortest or not table.size:
        return None
    axis = max(
        (0, 1), key=lambda axis: (table.shape[axis] >= shortest, table.shape[axis] in lengths, table.shape[axis])
    )
    return table.T if axis == 0 else table


def _thinned(values: Array) -> tuple[Point, ...]:
    """A long sequence keeps the lowest and the highest value of each stretch, so that no peak is lost."""
    steps = np.arange(len(values))
    if len(values) > _MOST_POINTS:
        size = -(-2 * len(values) // _MOST_POINTS)
        stretches = np.pad(values, (0, -len(values) % size), "edge").reshape(-1, size)
        ends = np.array([stretches.argmin(axis=1), stretches.argmax(axis=1)]) + size * np.arange(len(stretches))
        steps = np.unique(ends.clip(max=len(values) - 1))
    return _points(steps, values[steps].astype(float))


def _points(xs: Array, ys: Array) -> tuple[Point, ...]:
    is_finite = np.isfinite(ys)
    return tuple(map(Point, xs[is_finite].tolist(), ys[is_finite].tolist()))


def _drawable(series: list[Series]) -> tuple[Series, ...]:
    return tuple(each for each in series if each.points)
