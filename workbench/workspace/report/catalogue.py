"""The table of charts by name, and the snapshot of a project that they are drawn from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from workbench.charts.chart import Chart
from workbench.explain.results import Explanation
from workbench.measure.crossover import Crossover
from workbench.project.file import Project
from workbench.project.runs import runs_in_force, runs_of
from workbench.search.best import Recommendation
from workbench.targets.engine_spec import Budget
from workbench.training.charts import chart_of_runs
from workbench.workspace.explanation import explanation_of
from workbench.workspace.history import PastResult, history_of
from workbench.workspace.report import batch_charts, layer_charts, size_charts, timing_charts
from workbench.workspace.report.advice import Advice, advice_on
from workbench.workspace.report.crossover_chart import crossover_chart
from workbench.workspace.report.differences import Aspect, Differences
from workbench.workspace.report.timings import Timing, timings_of
from workbench.workspace.status import Engine, crossover_of, engine_of


@dataclass(frozen=True)
class Snapshot:
    """What charts are drawn of: a project as it is at one moment."""

    project: Project
    recommendation: Recommendation | None = None
    # Engines' names, where not all of them are wanted.
    chosen: tuple[str, ...] = ()
    # Drawn beside the engines.
    past: tuple[PastResult, ...] = ()
    _explanations: dict[str, Explanation] = field(default_factory=dict, compare=False)
    _differences: dict[str, Differences] = field(default_factory=dict, compare=False)

    @cached_property
    def engines(self) -> list[Engine]:
        return [engine_of(self.project, spec) for spec in self.project.recipe.engines]

    @cached_property
    def history(self) -> tuple[PastResult, ...]:
        return history_of(self.project)

    @cached_property
    def timings(self) -> list[Timing]:
        return self._only_chosen(timings_of(self.engines, self.past))

    @cached_property
    def all_timings(self) -> list[Timing]:
        """With the whole history, in which each engine's timings follow its present one."""
        timings = self._only_chosen(timings_of(self.engines, self.history))
        return sorted(timings, key=lambda timing: len(self.engines) if timing.colour is None else timing.colour)

    @property
    def shown(self) -> list[Engine]:
        by_name = {engine.name: engine for engine in self.engines}
        return [by_name[name] for name in self.chosen] or self.engines

    @property
    def recommended(self) -> Engine | None:
        """The engine that met the recommendation's budget."""
        found = self.recommendation
        return next((engine for engine in self.engines if found and found.is_met and engine.name == found.engine), None)

    @property
    def budget(self) -> Budget | None:
        """That of the recommendation, or else the one that engines were built for."""
        budgets = {str(spec.budget): spec.budget for spec in self.project.recipe.engines if spec.budget}
        return (
            self.recommendation.budget if self.recommendation else budgets.popitem()[1] if len(budgets) == 1 else None
        )

    @cached_property
    def crossover(self) -> Crossover | None:
        return crossover_of(self.project, self.engines)

    @cached_property
    def advice(self) -> Advice:
        return advice_on(self.project, self.engines, self.recommendation)

    def differences(self, engine: Engine) -> Differences | None:
        if engine.accuracy and engine.name not in self._differences:
            self._differences[engine.name] = Differences.of(engine.accuracy, self.project.recipe.data.class_names)
        return self._differences.get(engine.name)

    def explanation(self, engine: Engine) -> Explanation:
        if engine.name not in self._explanations:
            self._explanations[engine.name] = explanation_of(self.project, self.project.recipe.engine(engine.name))
        return self._explanations[engine.name]

    def _only_chosen(self, timings: Sequence[Timing]) -> list[Timing]:
        return [timing for timing in timings if not self.chosen or timing.engine in self.chosen]


@dataclass(frozen=True)
class ChartKind:
    make: Callable[[Snapshot], Chart | None]
    # The command that measures what it shows.
    needs: str
    most_engines: int | None = None


def _layers(subject: Snapshot) -> Chart | None:
    profiled = [engine for engine in subject.shown if engine.profile]
    is_whole = len(profiled) >= len(subject.chosen)
    return layer_charts.layers_chart(subject.engines, profiled[:2]) if is_whole else None


def _roofline(subject: Snapshot) -> Chart | None:
    charts = (layer_charts.roofline_chart(engine, subject.explanation(engine).roofline) for engine in subject.shown)
    return next(filter(None, charts), None)


def _of_differences(aspect: Aspect, subject: Snapshot) -> Chart | None:
    """Of the engine with the largest error, unless one is chosen."""
    validated = sorted(subject.shown, key=lambda engine: -engine.accuracy.largest_error if engine.accuracy else 0)
    return next(filter(None, (found.chart_of(aspect) for found in map(subject.differences, validated) if found)), None)


def _of_training(name: str, subject: Snapshot) -> Chart | None:
    return chart_of_runs(name, runs_of(subject.project), runs_in_force(subject.project))


CHARTS = {
    "latency": ChartKind(lambda subject: timing_charts.latency_chart(subject.timings), "bench"),
    "distribution": ChartKind(lambda subject: timing_charts.distribution_chart(subject.timings), "bench"),
    "trace": ChartKind(lambda subject: timing_charts.trace_chart(subject.timings), "bench"),
    "trade-off": ChartKind(lambda subject: timing_charts.trade_off_chart(subject.timings, subject.budget), "validate"),
    "values": ChartKind(partial(_of_differences, "values"), "validate", 1),
    "drift": ChartKind(partial(_of_differences, "drift"), "validate", 1),
    "batch-latency": ChartKind(lambda subject: batch_charts.latency_chart(subject.engines, subject.shown), "batches"),
    "batch-throughput": ChartKind(
        lambda subject: batch_charts.throughput_chart(subject.engines, subject.shown), "batches"
    ),
    "batch-memory": ChartKind(lambda subject: batch_charts.memory_chart(subject.engines, subject.shown), "batches"),
    "size-latency": ChartKind(lambda subject: size_charts.latency_chart(subject.engines, subject.shown), "bench"),
    "size-error": ChartKind(lambda subject: size_charts.error_chart(subject.engines, subject.shown), "validate"),
    "crossover": ChartKind(lambda subject: crossover_chart(subject.crossover), "crossover"),
    "layers": ChartKind(_layers, "profile", 2),
    "roofline": ChartKind(_roofline, "explain", 1),
    "history": ChartKind(lambda subject: timing_charts.history_chart(subject.all_timings), "bench"),
    **{name: ChartKind(partial(_of_training, name), "train") for name in ("loss", "score", "runs")},
}
