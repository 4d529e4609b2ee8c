"""Running, validating and timing engines."""

from collections.abc import Mapping

from numpy.typing import ArrayLike

from workbench.data.dataset import Thumbnail
from workbench.errors import InputError, WorkbenchError
from workbench.jobs.scheduler import JobContext
from workbench.network.tensors import Arrays
from workbench.project.recipe import EngineSpec, Recipe
from workbench.project.results import AccuracyResult, LatencyResult
from workbench.workspace.requests import Bench, Probe, Run, ShowChanged, Validate
from workbench.workspace.state import State
from workbench.workspace.status import Engine, engine_of
from workbench.workspace.steps.build import built_engine, stale_error
from workbench.workspace.steps.data import current_recipe, require

_MOST_THREADS = 1024


def run(state: State, job: JobContext, name: str, inputs: Mapping[str, ArrayLike]) -> Arrays:
    recipe = current_recipe(state, job)
    engine = built_engine(state, job, recipe, recipe.engine(name))
    return job.run(Run(engine, engine.signature.checked(inputs)))


def validate(state: State, job: JobContext, name: str | None) -> tuple[Engine, ...]:
    recipe = current_recipe(state, job)
    require(recipe.data, recipe.data.for_measuring[1])
    specs = _chosen(state, job, recipe, name)
    engines = tuple(built_engine(state, job, recipe, spec) for spec in specs)
    used = recipe.data.for_measuring[1]
    if used != "validation":
        job.warn(f"The project has no validation data, so engines are compared on {used} inputs.")
    accuracies = job.run(Validate(recipe.network, engines, recipe.data))
    for warning in accuracies[0].warnings:
        job.warn(warning)
    found = zip(specs, accuracies, strict=True)
    state.record(*(AccuracyResult(key=recipe.accuracy_key(s), engine=s.name, accuracy=item) for s, item in found))
    return tuple(engine_of(state.project.changed(recipe=recipe), spec) for spec in specs)


def changed_samples(state: State, job: JobContext, name: str) -> tuple[Thumbnail, ...]:
    recipe = current_recipe(state, job)
    engine = engine_of(state.project, recipe.engine(name))
    if engine.accuracy is None:
        (engine,) = validate(state, job, name)
    assert engine.build is not None and engine.accuracy is not None
    require(recipe.data, engine.accuracy.data)
    return job.ask(ShowChanged(engine.build.signature, recipe.data, engine.accuracy.changed_samples))


def bench(state: State, job: JobContext, name: str | None, threads: int | None) -> tuple[Engine, ...]:
    if threads is not None and not 1 <= threads <= _MOST_THREADS:
        raise InputError(f"An engine cannot run on {threads} threads.", f"Give a number from 1 to {_MOST_THREADS}.")
    recipe = current_recipe(state, job)
    require(recipe.data, recipe.data.for_measuring[1])
    specs = _chosen(state, job, recipe, name)
    engines = tuple(built_engine(state, job, recipe, spec) for spec in specs)
    found = zip(specs, job.run_alone(Bench(engines, recipe.data, threads)), strict=True)
    state.record(*(LatencyResult(key=recipe.engine_key(s), engine=s.name, latency=item) for s, item in found))
    return tuple(engine_of(state.project.changed(recipe=recipe), spec) for spec in specs)


def why_it_cannot_run(job: JobContext, spec: EngineSpec) -> WorkbenchError | None:
    availability = job.ask(Probe(spec.target))
    if availability.devices:
        return None
    return WorkbenchError(f"'{spec.name}' cannot run on this machine. {availability.missing}", availability.fix)


def _chosen(state: State, job: JobContext, recipe: Recipe, name: str | None) -> list[EngineSpec]:
    """The named engine, or else all that are built and can run here."""
    if name is not None:
        spec = recipe.engine(name)
        if error := why_it_cannot_run(job, spec):
            raise error
        return [spec]
    if not recipe.engines:
        raise InputError(
            "The project has no engines.", "Build one on the Build page, or with `workbench build PROJECT --target T`."
        )
    chosen, refusals = [], []
    for spec in recipe.engines:
        if engine_of(state.project.changed(recipe=recipe), spec).state == "stale":
            refusals.append(stale_error(spec))
        elif error := why_it_cannot_run(job, spec):
            refusals.append(error)
        else:
            chosen.append(spec)
    if not chosen:
        raise refusals[0]
    for refusal in refusals:
        job.warn(f"Left out: {refusal.problem}")
    return chosen
