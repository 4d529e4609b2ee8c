"""The curves of a training, and those of several runs side by side."""

from collections.abc import Callable, Sequence

from workbench.charts.chart import Axis, Chart, Point, Series
from workbench.training.results import METRIC_TITLES, Epoch, Metric, TrainingRun

_MOST_TICKS, _MOST_RUNS, _MOST_DOTS, _FIRST_EPOCHS = 8, 8, 40, 25


def loss_chart(curves: Sequence[Epoch], epochs: int = 0, best: int = 0) -> Chart:
    """`epochs` are those that a running training plans. The `best` epoch gets a ring."""
    series = _pair(curves, lambda each: each.loss, lambda each: each.held_out_loss, best)
    return Chart(
        "loss", "Loss", "Lower is better", _epochs(_reach(curves, epochs)), Axis("Loss", includes=(0,)), series
    )


def score_chart(metric: Metric, curves: Sequence[Epoch], epochs: int = 0, best: int = 0) -> Chart:
    series = _pair(curves, lambda each: each.score, lambda each: each.held_out_score, best)
    caption = "The ring marks the epoch that was kept" if best else _better(metric)
    return Chart("score", METRIC_TITLES[metric], caption, _epochs(_reach(curves, epochs)), _axis(metric), series)


def runs_chart(runs: Sequence[TrainingRun], chosen: TrainingRun) -> Chart:
    """The latest runs that have the metric of `chosen`, and that one."""
    alike = [run for run in runs if run.metric == chosen.metric]
    shown = [run for run in alike if run.number == chosen.number or run in alike[-_MOST_RUNS:]]
    series = tuple(
        series
        for run in shown
        for series in _line(
            f"Run {run.number}", run.curves, lambda each: each.held_out_score, run.number - 1, run.best_epoch
        )
    )
    is_fair = len({(run.data_fingerprint, run.held_out_samples) for run in shown}) == 1
    caption = "On the same held-out samples" if is_fair else "The runs were judged on different samples"
    epochs = _epochs(max(run.epochs for run in shown))
    return Chart(
        "runs", f"Held-out {_lowered(METRIC_TITLES[chosen.metric])}", caption, epochs, _axis(chosen.metric), series
    )


def _reach(curves: Sequence[Epoch], epochs: int) -> int:
    """While a training runs, its axis grows in a few steps, and otherwise stands still."""
    reach = _FIRST_EPOCHS
    while reach < len(curves):
        reach *= 2
    return max(min(reach, epochs), len(curves))


def _lowered(title: str) -> str:
    return title.lower() if title.istitle() else title


def _better(metric: Metric) -> str:
    return "Lower is better" if metric == "rmse" else "Higher is better"


def _epochs(count: int) -> Axis:
    steps = (size * 10**power for power in range(5) for size in (1, 2, 5))
    step = next(step for step in steps if count <= _MOST_TICKS * step)
    return Axis("Epoch", includes=(1, max(count, 2)), ticks=tuple(range(step, max(count, 2) + 1, step)))


def _axis(metric: Metric) -> Axis:
    if metric == "rmse":
        return Axis(METRIC_TITLES[metric], includes=(0,))
    best = 1 if metric == "iou" else 100
    return Axis(METRIC_TITLES[metric], "" if metric == "iou" else "%", includes=(best,), most=best)


def _pair(
    curves: Sequence[Epoch], training: Callable[[Epoch], float], held_out: Callable[[Epoch], float], best: int
) -> tuple[Series, ...]:
    return *_line("Training", curves, training, None, 0), *_line("Held out", curves, held_out, 0, best)


def _line(
    name: str, curves: Sequence[Epoch], value: Callable[[Epoch], float], colour: int | None, best: int
) -> list[Series]:
    points = tuple(Point(each.number, value(each), is_marked=each.number == best) for each in curves)
    if len(points) <= _MOST_DOTS:
        return [Series(name, "line", points, colour, in_legend=True)]
    kept = [Series(f"{name}, as kept", "line", (point,), colour) for point in points if point.is_marked]
    return [Series(name, "trace", points, colour, in_legend=True), *kept]


def chart_of_runs(name: str, runs: Sequence[TrainingRun], in_force: Sequence[TrainingRun]) -> Chart | None:
    """`loss`, `score` or `runs`, for the last run that the network has been through."""
    if (run := next(reversed(in_force or runs), None)) is None or not run.curves:
        return None
    if name == "runs":
        return runs_chart(runs, run)
    if name == "loss":
        return loss_chart(run.curves, best=run.best_epoch)
    return score_chart(run.metric, run.curves, best=run.best_epoch)
