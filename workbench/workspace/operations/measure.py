"""Running, validating, timing and profiling engines."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from numpy.typing import ArrayLike

from workbench.base.errors import InputError
from workbench.data.dataset import Thumbnail
from workbench.jobs.devices import LOCAL, split_device
from workbench.jobs.scheduler import JobContext
from workbench.network.tensors import Arrays
from workbench.project.recipe import Recipe
from workbench.project.results import AccuracyResult, LatencyResult, ProfileResult, latest
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.registry import target_of
from workbench.workspace.operations import usage
from workbench.workspace.operations.build import built_engine, stale_error
from workbench.workspace.operations.data import current_recipe, recipe_for_measuring, require
from workbench.workspace.operations.placement import device_label, place_to_run, why_it_cannot_run
from workbench.workspace.report.differences import Differences
from workbench.workspace.requests import BuiltEngine, tasks
from workbench.workspace.state import State
from workbench.workspace.status import Engine, build_id_of, engine_of

MOST_THREADS = 1024
# One engine, several, or with None all that can run here.
Names = str | Sequence[str] | None


def run(state: State, job: JobContext, name: str, inputs: Mapping[str, ArrayLike]) -> Arrays:
    recipe = current_recipe(state, job)
    engine = built_engine(state, job, recipe, recipe.engine(name))
    from workbench.data.picture_arrays import inputs_for_engine  # Slow to import, and seldom needed.

    data = recipe.data
    arrays = inputs_for_engine(
        inputs,
        engine.signature,
        data.preprocessing,
        are_known=data.knows_preprocessing,
        as_bytes=engine.spec.byte_input,
    )
    return job.run_on([place_to_run(state, job, recipe, engine.spec)], tasks.engines.run, engine, arrays)


def validate(state: State, job: JobContext, name: Names, *, expects_classes: bool = False) -> tuple[Engine, ...]:
    recipe = recipe_for_measuring(state, job)
    specs = _chosen(state, job, recipe, name)
    used = recipe.data.for_measuring[1]
    if used != "validation":
        job.warn(f"The project has no validation data, so engines are compared on {used} inputs.")
    # Arrays are also compared with the calibration data, for ranges that disagree.
    are_images = all(dataset.kind == "images" for dataset in recipe.data.datasets.values())
    data = recipe.data.measured_on if are_images else recipe.data

    def compare(engines: list[BuiltEngine], places: list[str], job: JobContext) -> None:
        accuracies = job.run_on(places, tasks.engines.validate, recipe.network, engines, data, expects_classes)
        job.warn(*accuracies[0].warnings)
        for engine, found in zip(engines, accuracies, strict=True):
            accuracy = found.changed(device=device_label(found.device, places[0]))
            key = recipe.accuracy_key(engine.spec)
            build_id = build_id_of(state.project.results, recipe.engine_key(engine.spec))
            state.record(AccuracyResult(key=key, engine=engine.spec.name, accuracy=accuracy, build_id=build_id))

    _on_each_machine(state, job, recipe, specs, compare)
    return tuple(state.engine(recipe, spec) for spec in specs)


def changed_samples(state: State, job: JobContext, name: str) -> tuple[Thumbnail, ...]:
    recipe = current_recipe(state, job)
    engine = engine_of(state.project, recipe.engine(name))
    if engine.accuracy is None:
        (engine,) = validate(state, job, name)
    assert engine.build is not None and engine.accuracy is not None
    require(recipe.data, engine.accuracy.data)
    differences = Differences.of(engine.accuracy, recipe.data.class_names)
    shown = differences.most_telling
    return job.ask(tasks.pictures.gallery, engine.build.signature, recipe.data, shown, False)


def check_threads(threads: int | None) -> None:
    if threads is not None and not 1 <= threads <= MOST_THREADS:
        raise InputError(f"An engine cannot run on {threads} threads.", f"Give a number from 1 to {MOST_THREADS}.")


def bench(state: State, job: JobContext, name: Names, threads: int | None) -> tuple[Engine, ...]:
    check_threads(threads)
    recipe = recipe_for_measuring(state, job)
    specs = _chosen(state, job, recipe, name)

    def time(engines: list[BuiltEngine], places: list[str], job: JobContext) -> None:
        timings = job.time_on(places, tasks.timing.bench, engines, recipe.data.measured_on, threads)
        warned: dict[str, list[str]] = {}
        for engine, timing in zip(engines, timings, strict=True):
            spec, key = engine.spec, recipe.engine_key(engine.spec)
            result = LatencyResult(key=key, engine=spec.name, spec=spec, **dict(timing))
            latency = timing.latency.changed(device=device_label(timing.latency.device, places[0]))
            state.record(result.changed(latency=latency, build_id=build_id_of(state.project.results, key)))
            for warning in latency.warnings:
                warned.setdefault(warning, []).append(spec.name)
        for warning, names in warned.items():
            job.warn(f"{', '.join(names)}: {warning}")

    counted = [spec for spec in specs if target_of(spec).is_emulated]
    _on_each_machine(state, job, recipe, counted, partial(usage.count, state, recipe))
    _on_each_machine(state, job, recipe, [spec for spec in specs if spec not in counted], time)
    return tuple(state.engine(recipe, spec) for spec in specs)


def profile(state: State, job: JobContext, name: str) -> Engine:
    recipe = recipe_for_measuring(state, job)
    spec = recipe.engine(name)
    if target_of(spec).is_emulated:  # Its usage has each step's instructions.
        return bench(state, job, name, None)[0]
    engine, place = built_engine(state, job, recipe, spec), place_to_run(state, job, recipe, spec)
    timed, ran_in, environment, busy = job.time_on([place], tasks.timing.profile, engine, recipe.data.measured_on)
    build = latest(state.project.results.builds, recipe.engine_key(spec))
    assert build is not None
    timed = timed.changed(device=device_label(timed.device, place))
    state.record(
        build.after_run(ran_on=timed.device, ran_in=ran_in, layers=timed.layers),
        ProfileResult(key=build.key, engine=name, profile=timed, build_id=build.build_id, environment=environment),
    )
    if busy:
        job.warn(busy)
    return state.engine(recipe, spec)


def no_engines_error() -> InputError:
    return InputError(
        "The project has no engines.", "Build one on the Build page, or with `workbench build PROJECT --target T`."
    )


def _on_each_machine(
    state: State,
    job: JobContext,
    recipe: Recipe,
    specs: Sequence[EngineSpec],
    measure: Callable[[list[BuiltEngine], list[str], JobContext], None],
) -> None:
    """The machines work at once, and what one has measured is kept if another fails."""
    engines = [built_engine(state, job, recipe, spec) for spec in specs]
    groups: dict[str, tuple[list[BuiltEngine], list[str]]] = defaultdict(lambda: ([], []))
    for engine, spec in zip(engines, specs, strict=True):
        place = place_to_run(state, job, recipe, spec)
        its_engines, its_places = groups[split_device(place)[1] or LOCAL]
        its_engines.append(engine)
        its_places.append(place)
    parts = {machine: partial(measure, *group) for machine, group in groups.items()}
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
        if state.engine(recipe, spec).state == "stale":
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
