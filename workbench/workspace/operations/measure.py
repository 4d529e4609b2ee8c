"""Running, validating and timing engines."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from numpy.typing import ArrayLike

from workbench.base.errors import Cancelled, InputError, WorkbenchError
from workbench.data.dataset import Thumbnail
from workbench.jobs.scheduler import JobContext
from workbench.network.tensors import Arrays
from workbench.project.recipe import Recipe
from workbench.project.results import AccuracyResult, LatencyResult, latest
from workbench.targets.engine_spec import EngineSpec
from workbench.workspace.operations.build import built_engine, stale_error
from workbench.workspace.operations.data import current_recipe, require
from workbench.workspace.operations.devices import by_machine, place_to_run, where
from workbench.workspace.requests import Bench, BuiltEngine, Run, ShowChanged, Validate
from workbench.workspace.state import State
from workbench.workspace.status import Engine, edition_of, engine_of

MOST_THREADS = 1024
# One engine, several, or with None all that can run here.
Names = str | Sequence[str] | None


def run(state: State, job: JobContext, name: str, inputs: Mapping[str, ArrayLike]) -> Arrays:
    recipe = current_recipe(state, job)
    engine = built_engine(state, job, recipe, recipe.engine(name))
    from workbench.data.picture_arrays import prepared_inputs  # Slow to import, and seldom needed.

    inputs = prepared_inputs(
        inputs, engine.signature, recipe.data.preprocessing, are_known=recipe.data.knows_preprocessing
    )
    return job.run(Run(engine, engine.signature.checked(inputs)), place_of(state, job, recipe, engine.spec))


def validate(state: State, job: JobContext, name: Names, *, expects_classes: bool = False) -> tuple[Engine, ...]:
    recipe = current_recipe(state, job)
    require(recipe.data, recipe.data.for_measuring[1])
    specs = _chosen(state, job, recipe, name)
    used = recipe.data.for_measuring[1]
    if used != "validation":
        job.warn(f"The project has no validation data, so engines are compared on {used} inputs.")
    # Arrays are also compared with the calibration data, for ranges that disagree.
    are_images = all(dataset.kind == "images" for dataset in recipe.data.datasets.values())
    data = recipe.data.measured_on if are_images else recipe.data

    def compare(engines: tuple[BuiltEngine, ...], places: list[str], job: JobContext) -> None:
        accuracies = job.run(Validate(recipe.network, engines, data, expects_classes), *places)
        for warning in accuracies[0].warnings:
            job.warn(warning)
        for engine, found in zip(engines, accuracies, strict=True):
            accuracy = found.changed(device=where(found.device, places[0]))
            key = recipe.accuracy_key(engine.spec)
            edition = edition_of(state.project.results, recipe.engine_key(engine.spec))
            state.record(AccuracyResult(key=key, engine=engine.spec.name, accuracy=accuracy, edition=edition))

    _on_each_machine(state, job, recipe, specs, compare)
    return tuple(engine_of(state.project.changed(recipe=recipe), spec) for spec in specs)


def changed_samples(state: State, job: JobContext, name: str) -> tuple[Thumbnail, ...]:
    recipe = current_recipe(state, job)
    engine = engine_of(state.project, recipe.engine(name))
    if engine.accuracy is None:
        (engine,) = validate(state, job, name)
    assert engine.build is not None and engine.accuracy is not None
    require(recipe.data, engine.accuracy.data)
    return job.ask(ShowChanged(engine.build.signature, recipe.data, engine.accuracy.changed_samples))


def check_threads(threads: int | None) -> None:
    if threads is not None and not 1 <= threads <= MOST_THREADS:
        raise InputError(f"An engine cannot run on {threads} threads.", f"Give a number from 1 to {MOST_THREADS}.")


def bench(state: State, job: JobContext, name: Names, threads: int | None) -> tuple[Engine, ...]:
    check_threads(threads)
    recipe = current_recipe(state, job)
    require(recipe.data, recipe.data.for_measuring[1])
    specs = _chosen(state, job, recipe, name)

    def time(engines: tuple[BuiltEngine, ...], places: list[str], job: JobContext) -> None:
        timings = job.run_alone(Bench(engines, recipe.data.measured_on, threads), *places)
        warned: dict[str, list[str]] = {}
        for engine, timing in zip(engines, timings, strict=True):
            spec, key = engine.spec, recipe.engine_key(engine.spec)
            result = LatencyResult(key=key, engine=spec.name, spec=spec, **dict(timing))
            latency = timing.latency.changed(device=where(timing.latency.device, places[0]))
            state.record(result.changed(latency=latency, edition=edition_of(state.project.results, key)))
            for warning in latency.warnings:
                warned.setdefault(warning, []).append(spec.name)
        for warning, names in warned.items():
            job.warn(f"{', '.join(names)}: {warning}")

    _on_each_machine(state, job, recipe, specs, time)
    return tuple(engine_of(state.project.changed(recipe=recipe), spec) for spec in specs)


def place_of(state: State, job: JobContext, recipe: Recipe, spec: EngineSpec) -> str:
    return place_to_run(job, spec, latest(state.project.results.builds, recipe.engine_key(spec)))


def why_it_cannot_run(state: State, job: JobContext, recipe: Recipe, spec: EngineSpec) -> WorkbenchError | None:
    job.workers()  # A cluster that does not answer is an error of the job, and no reason to leave an engine out.
    try:
        place_of(state, job, recipe, spec)
    except Cancelled:
        raise
    except WorkbenchError as error:
        return error
    return None


def no_engines_error() -> InputError:
    return InputError(
        "The project has no engines.", "Build one on the Build page, or with `workbench build PROJECT --target T`."
    )


def _on_each_machine(
    state: State,
    job: JobContext,
    recipe: Recipe,
    specs: Sequence[EngineSpec],
    measure: Callable[[tuple[BuiltEngine, ...], list[str], JobContext], None],
) -> None:
    """The machines work at once, and what one has measured is kept if another fails."""
    engines = [built_engine(state, job, recipe, spec) for spec in specs]
    places = [place_of(state, job, recipe, spec) for spec in specs]
    parts = {
        machine: partial(measure, tuple(engines[i] for i in positions), [places[i] for i in positions])
        for machine, positions in by_machine(places).items()
    }
    for error in job.together(parts).values():
        if error is not None:
            raise error


def _chosen(state: State, job: JobContext, recipe: Recipe, name: Names) -> list[EngineSpec]:
    """The named engines, or else all that are built and can run here."""
    if name is not None:
        named = [recipe.engine(each) for each in ([name] if isinstance(name, str) else name)]
        for spec in named:
            if error := why_it_cannot_run(state, job, recipe, spec):
                raise error
        return named
    if not recipe.engines:
        raise no_engines_error()
    chosen, refusals = [], []
    for spec in recipe.engines:
        if engine_of(state.project.changed(recipe=recipe), spec).state == "stale":
            refusals.append(stale_error(spec))
        elif error := why_it_cannot_run(state, job, recipe, spec):
            refusals.append(error)
        else:
            chosen.append(spec)
    if not chosen:
        raise refusals[0]
    for refusal in refusals:
        job.warn(f"Left out: {refusal.problem}")
    return chosen
