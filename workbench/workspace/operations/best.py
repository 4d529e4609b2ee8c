"""Finding the best engine: building, validating and timing every candidate, then recommending one.

The candidates are each target in each of its precisions. Where a target's lowest precision misses the budget, a search
for a mix of precisions joins them. All are then timed in turns, and the fastest within the budget is recommended.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import reduce

from workbench.base.errors import InputError, WorkbenchError
from workbench.base.records import parse_settings
from workbench.jobs.scheduler import JobContext
from workbench.precision.formats import LOWER_PRECISIONS, lowest_first
from workbench.project.file import Project
from workbench.project.recipe import Recipe
from workbench.project.results import RecommendationResult
from workbench.search.best import LeftOut, MeasuredEngine, Recommendation, default_budget, is_within, recommend
from workbench.search.confidence_bounds import samples_needed
from workbench.targets.engine_spec import Budget, EngineSpec
from workbench.targets.registry import TARGETS, target_named
from workbench.workspace.operations.build import build_each
from workbench.workspace.operations.bulk import Failures, time_each, unable_to_run, validate_each
from workbench.workspace.operations.candidates import as_in_project, candidates, mix_from
from workbench.workspace.operations.data import current_recipe, require
from workbench.workspace.operations.engine_specs import check_batch
from workbench.workspace.operations.measure import check_threads
from workbench.workspace.operations.preflight import check_batch_fits
from workbench.workspace.requests import tasks
from workbench.workspace.state import State
from workbench.workspace.status import build_id_of, engine_of

TITLE = "Find the best engine"


@dataclass(frozen=True)
class SearchProgress:
    """A search that is running. `project` has its engines, which have not joined the user's project yet."""

    project: Project
    waiting: frozenset[str]  # The engines that it has still to build.
    # Each build is a step, and so are validating and timing. A search for a mix of precisions adds to the total.
    step: int
    steps: int


def find_best(
    state: State,
    job: JobContext,
    min_agreement: float | None,
    max_error: float | None,
    batch: int | None,
    target_names: Sequence[str],
    threads: int | None,
    publish: Callable[[SearchProgress | None], None] = lambda _: None,
) -> Recommendation:
    """The work is done on a copy, so that the engines join the recipe in one edit, and only if it ends well."""
    limits = {"min_agreement": min_agreement, "max_error": max_error}
    budget = None if set(limits.values()) == {None} else parse_settings(Budget, limits, "A budget")
    targets = [target_named(name) for name in dict.fromkeys(target_names or TARGETS)]
    check_batch(batch)
    check_threads(threads)
    recipe = current_recipe(state, job)
    _check_data(recipe, budget)
    signature = job.ask(tasks.network.signature, recipe.network)
    batch = int(batch or signature.fixed_batch or 1)
    check_batch_fits(signature, batch)
    comparison = _Comparison(state.copy(recipe, shares_cache=True), job, publish)
    before = comparison.state.project.results
    with ExitStack() as stack:
        stack.callback(publish, None)  # Only once its engines have joined the project, so that they are always shown.
        try:
            specs, comparison.left_out = candidates(job, recipe, targets, batch)
            found = comparison.run(specs, budget, batch, threads)
        finally:
            # After a cancel too: what has been built is then not built again.
            state.record(*comparison.state.project.results.since(before))
        result = RecommendationResult(key=recipe.comparison_key, recommendation=found)
        state.edit(TITLE, lambda now: reduce(Recipe.with_engine, comparison.candidates.values(), now), result)
    return found


def _check_data(recipe: Recipe, budget: Budget | None) -> None:
    used = recipe.data.for_measuring[1]
    require(recipe.data, used)
    if used == "random" and budget is not None and budget.min_agreement is not None:
        raise InputError(
            "Agreement is counted on validation data, and the project has none.",
            "Add it on the Data page, or with `workbench data PROJECT --validation PATH`.",
        )


class _Comparison:
    """The engines that are still candidates, and why each other one was left out."""

    def __init__(self, state: State, job: JobContext, publish: Callable[[SearchProgress], None]) -> None:
        self.state, self._job, self._publish = state, job, publish
        self._own = {spec.name for spec in state.recipe.engines}
        self._waiting: set[str] = set()
        self._step, self._steps = 0, 1  # The last is the timing.
        self.candidates: dict[str, EngineSpec] = {}
        self.left_out: list[LeftOut] = []

    def run(self, specs: Sequence[EngineSpec], given: Budget | None, batch: int, threads: int | None) -> Recommendation:
        expects_classes = given is not None and given.min_agreement is not None
        self._add(specs, expects_classes)
        first = engine_of(self.state.project, next(iter(self.candidates.values()))).accuracy
        assert first is not None
        if expects_classes and first.agreement is None:
            raise InputError(
                "The network's outputs have no classes or boxes to agree on.",
                "Give a largest error instead, with --max-error. Or say what the answers are, on the Data page.",
            )
        budget = given or default_budget(first)
        self._add(self._mixes(budget), expects_classes)
        self._begin_step()
        self._drop(time_each(self.state, self._job, list(self.candidates), threads))
        measured = [self._measured(spec) for spec in self.candidates.values()]
        found = recommend(measured, budget, is_default_budget=given is None, batch=batch)
        return found.changed(threads=threads, left_out=tuple(self.left_out))

    def _add(self, specs: Sequence[EngineSpec], expects_classes: bool) -> None:
        self.candidates |= {spec.name: spec for spec in specs}
        self.state.edit(None, lambda recipe: reduce(Recipe.with_engine, specs, recipe))
        self._drop(unable_to_run(self.state, self._job, specs))
        if not (specs := [spec for spec in specs if spec.name in self.candidates]):
            return
        self._waiting, self._steps = {spec.name for spec in specs}, self._steps + len(specs) + 1
        failures: Failures = {}
        for group in _rounds(specs):
            self._begin_step(len(group))
            failures |= build_each(self.state, self._job, self.state.recipe, group)
            self._waiting -= {spec.name for spec in group}
        self._drop(failures)
        self._begin_step()
        built = [spec.name for spec in specs if spec.name in self.candidates]
        self._drop(validate_each(self.state, self._job, built, expects_classes=expects_classes))

    def _begin_step(self, size: int = 1) -> None:
        project, step = self.state.project, self._step + 1
        shown = tuple(spec for spec in project.recipe.engines if spec.name in {*self._own, *self.candidates})
        project = project.changed(recipe=project.recipe.changed(engines=shown))
        self._step += size
        self._publish(SearchProgress(project, frozenset(self._waiting), step, self._steps))
        self._job.begin_step(step, self._steps)

    def _mixes(self, budget: Budget) -> list[EngineSpec]:
        """A search for each target and device whose lowest precision misses the budget as it stands."""
        recipe, mixes = self.state.recipe, []
        for spec in self.candidates.values():
            target = target_named(spec.target)
            lowest = next(iter(lowest_first(target.precisions)), None)
            if spec.budget is None and spec.precision == lowest and self._is_worth_a_search(spec, budget):
                mixes.append(mix := as_in_project(recipe, mix_from(spec, budget)))
                recipe = recipe.with_engine(mix)
        tried = {*self.candidates, *(each.candidate for each in self.left_out)}
        return [mix for mix in mixes if mix.name not in tried]

    def _is_worth_a_search(self, spec: EngineSpec, budget: Budget) -> bool:
        engine = engine_of(self.state.project, spec)
        assert engine.build and engine.accuracy
        is_met = is_within(budget, engine.accuracy, engine.build.outcome.ran_in)
        return not is_met and not samples_needed(budget, engine.accuracy)

    def _drop(self, failures: Failures) -> None:
        for name, error in failures.items():
            del self.candidates[name]
            self.left_out.append(LeftOut(candidate=name, reason=error.problem, fix=error.fix))
        if not self.candidates:
            # A failure says more than a precision that the target never had.
            telling = self.left_out[-len(failures) :] if failures else self.left_out
            reasons = [f"  {each.candidate}: {each.reason} {each.fix}".rstrip() for each in telling]
            raise WorkbenchError("\n".join(["No engine could be built and run:", *reasons]))

    def _measured(self, spec: EngineSpec) -> MeasuredEngine:
        engine = engine_of(self.state.project, spec)
        assert engine.build and engine.accuracy and engine.latency
        ran_in = engine.build.outcome.ran_in
        return MeasuredEngine(
            spec.name,
            engine.build.build_id,
            spec.target,
            engine.spec.precision,
            ran_in,
            engine.accuracy,
            engine.latency,
        )


def _rounds(specs: Sequence[EngineSpec]) -> list[list[EngineSpec]]:
    """Engines that can be built at once, as each has a device to itself. Those that need no calibration come first."""
    rounds: list[list[EngineSpec]] = []
    for spec in sorted(specs, key=lambda spec: spec.precision in LOWER_PRECISIONS):
        free = (each for each in rounds if all(other.device != spec.device for other in each))
        if (found := next(free, None)) is None:
            rounds.append(found := [])
        found.append(spec)
    return rounds


def current_recommendation(state: State) -> Recommendation | None:
    """It holds while the network, data, calibration and pins are as they were, and so is its engine's build."""
    if (project := state.current) is None:
        return None
    recipe, key = project.recipe, project.recipe.comparison_key
    build_ids = {spec.name: build_id_of(project.results, recipe.engine_key(spec)) for spec in recipe.engines}
    found = (each.recommendation for each in reversed(project.results.recommendations) if each.key == key)
    current = next((each for each in found if build_ids.get(each.engine) == each.chosen.edition), None)
    # An earlier release recommended without grades.
    is_poor = current and engine_of(project, recipe.engine(current.engine)).grade.quality == "poor"
    return None if current and current.is_met and is_poor else current
