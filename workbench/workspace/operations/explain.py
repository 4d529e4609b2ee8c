"""Explaining an engine's speed, and estimating the network's on other GPUs."""

from collections.abc import Sequence

from workbench.explain.cost_model import estimate as forecast
from workbench.explain.estimates import TRAINING_BATCH, Estimates
from workbench.explain.gpu_peak_rates import published_roofs
from workbench.explain.gpus import all_gpus, gpu_named, gpu_reported_as
from workbench.explain.results import Explanation, Roofs
from workbench.explain.roofline import roofline_of
from workbench.jobs.devices import kind_of, split_device
from workbench.jobs.scheduler import JobContext
from workbench.measure.results import LayerProfile
from workbench.project.recipe import Recipe
from workbench.project.results import RooflineResult
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.registry import target_named, target_of
from workbench.targets.usage import not_timed
from workbench.workspace.explanation import explanation_of, rival_of, wider_engines
from workbench.workspace.operations import measure
from workbench.workspace.operations.build import stale_error
from workbench.workspace.operations.data import current_recipe
from workbench.workspace.operations.engine_specs import check_batch
from workbench.workspace.operations.network import current_network
from workbench.workspace.operations.placement import device_label, place_to_run, why_it_cannot_run
from workbench.workspace.requests import tasks
from workbench.workspace.state import State
from workbench.workspace.status import Engine, roofline_in, roofline_key


def explain(state: State, job: JobContext, name: str) -> Explanation:
    """Measures only what is missing: of the engine, and of the one in a wider precision that it is compared with."""
    recipe = current_recipe(state, job)
    spec = recipe.engine(name)
    if target_of(spec).is_emulated:
        raise not_timed(f"'{name}'")

    def now(of: EngineSpec = spec) -> Engine:
        return state.engine(recipe, of)

    if now().build is None:
        raise stale_error(spec)
    # What another machine has measured is explained as it is.
    obstacle = why_it_cannot_run(state, job, recipe, spec)
    if obstacle and not (now().latency or now().profile):
        raise obstacle
    if not obstacle:
        compared = [now(), *wider_engines(state.project.changed(recipe=recipe), now())]
        if not all(engine.latency for engine in compared):
            measure.bench(state, job, [engine.name for engine in compared], None)
    rival = rival_of(state.project.changed(recipe=recipe), now())
    specs = [spec, *([recipe.engine(rival.name)] if rival else [])]
    known = _roofs_on_record(state, [now(each) for each in specs], keeps_busy=bool(obstacle))
    for each in specs:
        if not obstacle and now(each).profile is None:
            measure.profile(state, job, each.name)
        if profile := now(each).profile:
            if kind_of(each.device).is_gpu and (listed := gpu_reported_as(profile.device, all_gpus())):
                known[profile.device] = published_roofs(listed, profile.device)
            elif profile.device not in known:
                known[profile.device] = None if obstacle else _found_roofs(state, job, recipe, each, profile.device)
            _record_roofline(state, job, recipe, each, profile, known[profile.device])
    if now().profile is None:
        job.warn(f"'{name}' cannot run here, and its imported results have no times for its layers.")
    return explanation_of(state.project.changed(recipe=recipe), spec)


def _roofs_on_record(state: State, engines: Sequence[Engine], *, keeps_busy: bool) -> dict[str, Roofs | None]:
    """By device. Those of the table are left out, since it may have changed."""
    found = (roofline.roofs for engine in engines if (roofline := roofline_in(state.project.results, engine.key)))
    return {
        roofs.device: roofs
        for roofs in found
        if roofs and roofs.origin != "published" and (keeps_busy or not roofs.was_busy)
    }


def _record_roofline(
    state: State, job: JobContext, recipe: Recipe, spec: EngineSpec, profile: LayerProfile, roofs: Roofs | None
) -> None:
    key = recipe.engine_key(spec)
    roofline = roofline_of(
        profile, job.ask(tasks.explain.count, recipe.network), spec.batch, roofs, is_gpu=kind_of(spec.device).is_gpu
    )
    if roofline != roofline_in(state.project.results, key):
        state.record(RooflineResult(key=roofline_key(key, profile), engine=spec.name, roofline=roofline))


def _found_roofs(state: State, job: JobContext, recipe: Recipe, spec: EngineSpec, device: str) -> Roofs | None:
    """None unless the engine's device is the one that it was profiled on."""
    place, threads = place_to_run(state, job, recipe, spec), spec.options.get("threads")
    roofs = job.time_on(
        [place], tasks.explain.find_roofs, split_device(place)[0], threads if isinstance(threads, int) else 0
    )
    if roofs is None or device_label(roofs.device, place) != device:
        return None
    # Generated C goes from one step to the next by a plain call.
    is_called = target_named(spec.target).generates_code and not kind_of(spec.device).is_gpu
    return roofs.changed(device=device, launch_ms=0.0 if is_called else roofs.launch_ms)


def estimate(
    state: State, job: JobContext, batch: int | None, names: Sequence[str], training: bool = False
) -> Estimates:
    check_batch(batch)
    table = all_gpus()
    gpus = list(dict.fromkeys(gpu_named(name, table) for name in names)) or table
    workload = job.ask(tasks.explain.count, current_network(state, job))
    return forecast(workload, int(batch or (TRAINING_BATCH if training else workload.batch)), gpus, training=training)
