"""Building an engine from its EngineSpec, the same way for every target.

1. `_cached` looks for a build with the engine's key. If there is one, nothing more is done.
2. `_prepare` checks the network, calibrates, and chooses the layers that stay in float. That is done on this machine,
   and one engine at a time, since engines share a calibration.
3. `_build_on` has a new worker run `tasks.build` on the first free device, and moves its folder into the cache.
   Builds on different devices overlap.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from uuid import uuid4

from workbench.base.errors import WorkbenchError
from workbench.base.files import sha256_of, state_warning
from workbench.jobs.devices import ANY, kind_of, split_device
from workbench.jobs.scheduler import JobContext, error_of
from workbench.precision.formats import FORMATS, LOWER_PRECISIONS, any_quantized
from workbench.precision.settings import notes_on
from workbench.project.recipe import Recipe
from workbench.project.results import AccuracyResult, BuildResult, Result, latest
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.registry import target_named, target_of
from workbench.targets.revision import generator_revision
from workbench.targets.spec import Availability
from workbench.workspace.operations import budget, placement
from workbench.workspace.operations.data import current_recipe
from workbench.workspace.operations.guard import emulated_accuracy, guard_of, has_unseen_data, is_guarded, pins_on
from workbench.workspace.operations.precision import calibration_for
from workbench.workspace.operations.preflight import (
    check_name_is_free,
    check_takes_pictures,
    checked_signature,
    unless_already_quantized,
)
from workbench.workspace.requests import BuildInputs, BuiltEngine, tasks
from workbench.workspace.state import State
from workbench.workspace.status import Engine, as_built


def build(state: State, job: JobContext, spec: EngineSpec, *, force: bool) -> Engine:
    """The engine joins the recipe only once it is built."""
    recipe, results = current_recipe(state, job), list[Result]()
    if _last_build(state, recipe, spec) is None:
        spec = unless_already_quantized(job, recipe.network, spec)
    if not force:
        check_name_is_free(recipe, spec)
    if not force and (cached := _cached_on_any_device(state, job, recipe, spec)):
        spec = cached
    else:
        places = placement.places_to_build(job, spec)
        if len(places) == 1:  # Its key is then known, and with it what an earlier search has found.
            spec = placement.placed_at(spec, next(iter(places)))
        inputs = _prepare(state, job, recipe, spec, places, force)
        spec, results = placement.on_first_free(
            job, places, partial(_build_on, state, job, recipe, spec, inputs, force)
        )
    state.edit(f"Build {spec.name}", lambda now: now.with_engine(spec), *results)
    return state.engine(recipe, spec)


def rebuild(state: State, job: JobContext, name: str | None, *, force: bool) -> tuple[Engine, ...]:
    """Build the engines that are stale, outdated or gone from the cache. One that fails leaves the others."""
    recipe = current_recipe(state, job)
    chosen = recipe.engines if name is None else (recipe.engine(name),)
    specs = [spec for spec in chosen if force or not _cached(state, recipe, spec)]
    failures = list(build_each(state, job, recipe, specs, force=force).values())
    for failure in failures[1:]:
        job.warn(f"Also not rebuilt: {failure.problem}")
    if failures:
        raise failures[0]
    return tuple(state.engine(recipe, spec) for spec in specs)


def build_each(
    state: State, job: JobContext, recipe: Recipe, specs: Sequence[EngineSpec], *, force: bool = False
) -> dict[str, WorkbenchError]:
    """Build those of the recipe's engines that the cache does not hold. Returns the errors, by the engines' names."""
    prepared: dict[str, tuple[dict[str, Availability], BuildInputs]] = {}

    def prepare(spec: EngineSpec) -> None:
        places = placement.places_to_rebuild(job, spec, state.project.results.builds)
        prepared[spec.name] = places, _prepare(state, job, recipe, spec, places, force)

    def finish(spec: EngineSpec, part: JobContext) -> None:
        places, inputs = prepared[spec.name]
        _, results = placement.on_first_free(part, places, partial(_build_on, state, part, recipe, spec, inputs, force))
        state.record(*results)

    wanted = [spec for spec in specs if force or not _cached(state, recipe, spec)]
    failures = {spec.name: error for spec in wanted if (error := error_of(partial(prepare, spec)))}
    ready = [spec for spec in wanted if spec.name in prepared]
    labels = {spec.name: f"{spec.name} ({number} of {len(ready)})" for number, spec in enumerate(ready, 1)}
    # A search times its candidates, and so runs alone.
    searches = [spec for spec in ready if spec.budget and not prepared[spec.name][1].search]
    for group in [spec for spec in ready if spec not in searches], *([spec] for spec in searches):
        outcomes = job.together({labels[spec.name]: partial(finish, spec) for spec in group})
        failures |= {spec.name: error for spec in group if (error := outcomes[labels[spec.name]])}
    return failures


def built_engine(state: State, job: JobContext, recipe: Recipe, spec: EngineSpec) -> BuiltEngine:
    """An engine that is ready to load.

    It is built again if the cache lacks it or holds it from elsewhere, or if an earlier release has built it. So is
    one in fp16 or bf16 whose ranges new data has not guarded yet. In int8 new data only grades it, until it is rebuilt.
    """
    key = recipe.engine_key(spec)
    if (result := latest(state.project.results.builds, key)) is None:
        raise stale_error(spec)
    if not is_ready_to_load(state, recipe, spec):
        if result.revision != generator_revision(spec.target):
            job.progress(f"Building {spec.name} again, since another release has built it")
        elif state.cache.is_foreign(key):
            job.warn(f"The cache's '{spec.name}' is not one that you built on this machine, so it is built again.")
        if failures := build_each(state, job, recipe, [spec]):
            raise failures[spec.name]
        result = latest(state.project.results.builds, key) or result
    return BuiltEngine(as_built(spec, result), result.signature, state.cache.engine(key))


def is_ready_to_load(state: State, recipe: Recipe, spec: EngineSpec) -> bool:
    """Whether `built_engine` would give it without building."""
    return _cached(state, recipe, spec, on_any_data=FORMATS[spec.precision].is_quantized) is not None


def stale_error(spec: EngineSpec) -> WorkbenchError:
    return WorkbenchError(
        f"The engine '{spec.name}' is stale: its network, data, calibration or pins have changed since it was built.",
        "Rebuild it on the Build page, or with `workbench build PROJECT`.",
    )


def _last_build(state: State, recipe: Recipe, spec: EngineSpec) -> BuildResult | None:
    """None if another release has made it."""
    known = latest(state.project.results.builds, recipe.engine_key(spec))
    return known if known and known.revision == generator_revision(spec.target) else None


def _cached(state: State, recipe: Recipe, spec: EngineSpec, *, on_any_data: bool = False) -> BuildResult | None:
    known = _last_build(state, recipe, spec)
    is_current = known and (on_any_data or not has_unseen_data(recipe, spec, known))
    return known if known and is_current and state.cache.holds(known.key, known.build_id) else None


def _cached_on_any_device(state: State, job: JobContext, recipe: Recipe, spec: EngineSpec) -> EngineSpec | None:
    """One that was built on this machine does not stand for one that is to go to a cluster, nor the other way round."""
    names_machine = "@" in spec.device
    is_open = spec.local_device == ANY or (job.cluster and kind_of(spec.device).is_gpu and not names_machine)
    for place in placement.places_to_build(job, spec) if is_open else [spec.device]:
        known = _cached(state, recipe, placed := placement.placed_at(spec, place))
        if known and (names_machine or placement.is_left_to_bundle(spec) or bool(known.machine) == bool(job.cluster)):
            return placed
    return None


def _prepare(
    state: State, job: JobContext, recipe: Recipe, spec: EngineSpec, places: Mapping[str, Availability], force: bool
) -> BuildInputs:
    target = target_of(spec)
    earlier = [each for each in state.project.results.builds if each.engine == spec.name]
    signature = checked_signature(job, recipe.network, spec, is_new=not earlier)
    if spec.byte_input:
        check_takes_pictures(signature, recipe.data)

    known = None if force else _last_build(state, recipe, spec)
    search = known.search if known else None  # What it found is built again as it is.
    if spec.budget and not search:
        is_new = not any(each.search for each in earlier)
        budget.check_can_search(job, recipe, spec.target, next(iter(places.values())), is_new=is_new)

    for precision in dict.fromkeys(each for each in recipe.pins_for(spec).values() if each not in target.precisions):
        job.warn(f"{spec.target} has no {precision}, so the layers that are pinned to it run in fp32.")
    pins = pins_on(target, recipe.pins_for(spec))
    uses_ranges = any_quantized([spec.precision, *pins.values()]) or recipe.calibration_key_for(spec)
    calibration = calibration_for(state, job, recipe, spec.precision) if uses_ranges else None
    samples = job.ask(tasks.data.read_samples, signature, recipe.data) if recipe.data.datasets else None
    guard = guard_of(state, job, recipe, spec, target, calibration, force=force) if is_guarded(spec) else None
    raised = {item.layer: item.precision for item in (guard.raised if guard else search.raised if search else ())}
    return BuildInputs(
        recipe.network, signature, calibration, samples, raised | pins, guard, search, recipe.data.preprocessing
    )


def _build_on(
    state: State, job: JobContext, recipe: Recipe, spec: EngineSpec, inputs: BuildInputs, force: bool, place: str
) -> tuple[EngineSpec, list[Result]]:
    """Returns the spec with the device that it got, and the results to record."""
    spec, machine = placement.placed_at(spec, place), split_device(place)[1]
    cache, key, search, accuracy = state.cache, recipe.engine_key(spec), inputs.search, None
    job.progress(f"Building {spec.name}" + f" on {machine}" * bool(machine))
    with cache.staging(key) as folder:
        if spec.budget and not search:
            found = budget.search(state, job, recipe, spec, inputs, folder, place)
            outcome, written, search, accuracy = found.outcome, found.written, found.report, found.accuracy
        else:
            settled = spec.changed(precision=search.precision) if search else spec
            outcome, written = job.run_on([place], tasks.build.build, settled, inputs, folder)
        cache.keep(key, folder)
    if state.cache != cache:  # The project was saved under a new name meanwhile.
        state.cache.adopt(cache, [key], lambda *_: job.stop_if_cancelled())

    if guard := inputs.guard:  # To the worker, the layers that it raised were pins. Here they get their reasons.
        outcome = outcome.changed(notes=(*guard.sentences, *notes_on(guard.raised), *outcome.notes))
        written = written.changed(kept=(*guard.raised, *written.kept))
    outcome = outcome.changed(ran_on=placement.device_label(outcome.ran_on, place))
    plan = state.cache.engine(key) / target_named(spec.target).plan_file
    result = BuildResult(
        key=key,
        engine=spec.name,
        signature=inputs.signature,
        outcome=outcome,
        written=written,
        search=search,
        guard=guard,
        files=cache.file_sizes(key),
        machine=machine,
        revision=generator_revision(spec.target),
        tuned_on=outcome.ran_on if kind_of(place).is_gpu else "",
        plan_sha256=sha256_of(plan) if plan.is_file() else "",
    )
    result = result.changed(build_id=_build_id(result, None if force else latest(state.project.results.builds, key)))
    state.cache.add_build_id(key, result.build_id)
    if warning := state_warning():
        job.warn(warning)

    if (precision := as_built(spec, result).precision) not in outcome.ran_in:
        why = " With any of them it would be at risk of being poor." if guard and guard.unguarded else ""
        job.warn(f"'{spec.name}' runs in {outcome.ran_in}: none of its layers is in {precision}.{why}")
    if accuracy:
        accuracy = accuracy.changed(device=placement.device_label(accuracy.device, place))
    elif precision in LOWER_PRECISIONS and not outcome.ran_on:
        accuracy = emulated_accuracy(job, recipe, cache.engine(key))
    if accuracy is None:
        return spec, [result]
    job.warn(*accuracy.warnings)
    measured = AccuracyResult(key=recipe.accuracy_key(spec), engine=spec.name, accuracy=accuracy)
    return spec, [result, measured.changed(build_id=result.build_id)]


def _build_id(new: BuildResult, before: BuildResult | None) -> str:
    """A build that only restores what comes out the same each time keeps its id, and so its measurements."""

    def contents(build: BuildResult) -> tuple[object, ...]:
        return build.revision, build.machine, build.tuned_on, build.plan_sha256, build.files, build.written.kept

    return before.build_id if before and not new.tuned_on and contents(before) == contents(new) else uuid4().hex
