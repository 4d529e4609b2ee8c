"""Taking in what an engine's bundle has measured on another machine."""

from pathlib import Path

from workbench.base.errors import InputError
from workbench.bundle.results import BundleResults, read_results
from workbench.jobs.scheduler import JobContext
from workbench.measure.results import Environment, LayerProfile
from workbench.project.results import BuildResult, LatencyResult, ProfileResult, Results, latest
from workbench.targets.registry import TARGETS
from workbench.workspace.operations.data import current_recipe
from workbench.workspace.requests import tasks
from workbench.workspace.state import State
from workbench.workspace.status import Engine, as_built


def import_results(state: State, job: JobContext, path: Path) -> Engine:
    results, recipe = read_results(path), current_recipe(state, job)
    alike = [spec for spec in recipe.engines if recipe.engine_key(spec) == results.key]
    spec = next((spec for spec in alike if spec.name == results.engine), alike[0] if alike else None)
    build = latest(state.project.results.builds, results.key)
    if spec is None or build is None:
        is_stale = results.engine in [spec.name for spec in recipe.engines]
        raise InputError(
            f"{path.name} is of an engine '{results.engine}' that "
            + ("has changed since it was exported." if is_stale else "this project does not have."),
            "Export the engine as it is now, and measure that bundle.",
        )
    device = f"{results.device} on {results.machine}" if results.machine else results.device
    versions = "".join(f", with {part} {version}" for part, version in results.versions.items())
    latency = job.ask(tasks.timing.summarize, results.times_ms, results.warm_up_runs, device)
    environment = Environment(machine=results.machine, versions=results.versions)
    timed = LatencyResult(
        key=results.key, engine=spec.name, latency=latency, environment=environment, spec=as_built(spec, build)
    )
    if _is_of_another_generator(results, build, state.project.results):
        state.record(timed.changed(build_id=f"revision {results.revision or 'unknown'}"))
        job.warn(
            f"{path.name} is of '{spec.name}' as another release has built it, so it is kept in the history: p50 "
            f"{latency.p50_ms:.3g} ms on the {device}. To time the engine as it is now, export it again."
        )
        return state.engine(recipe, spec)
    if build.plan_sha256 not in ("", results.plan_sha256):
        deferring = (f"{t.name} with {t.deferring_option}=true" for t in TARGETS.values() if t.deferring_option)
        state.record(timed.changed(other_plan=results.plan_sha256 or "unknown"))
        job.warn(
            f"{path.name} is of another plan than the one that '{spec.name}' has here, so it is kept as a separate "
            f"measurement: p50 {latency.p50_ms:.3g} ms on the {device}. For an engine whose plan is left to the "
            f"board, build {' or '.join(deferring)}."
        )
        return state.engine(recipe, spec)
    build = build.after_run(
        f"Its bundle ran on the {device}{versions}, and was not checked. {results.not_checked}"
        if results.not_checked
        else f"Its bundle passed its self-test on the {device}{versions}. {'. '.join(results.self_test)}.",
        ran_on=device,
        ran_in=results.ran_in,
        size_bytes=results.size_bytes,
        layers=results.engine_layers,
    )
    state.record(build, timed.changed(build_id=build.build_id))
    if any(layer.ms is not None for layer in results.engine_layers):
        steps = LayerProfile(device=device, layers=results.engine_layers, engine_ms=latency.p50_ms)
        steps = steps.explained(*["The bundle timed its steps one by one, apart from its runs."] * 2)
        state.record(
            ProfileResult(
                key=build.key, engine=spec.name, profile=steps, build_id=build.build_id, environment=environment
            )
        )
    if spec.precision not in build.outcome.ran_in:
        job.warn(f"'{spec.name}' ran in {build.outcome.ran_in}, and not in {spec.precision}.")
    return state.engine(recipe, spec)


def _is_of_another_generator(found: BundleResults, build: BuildResult, results: Results) -> bool:
    """A file of version 1 does not say. It is of the earlier build, if this engine has timings from one."""
    if found.revision or not build.revision:
        return found.revision != build.revision
    return any(
        each.key == build.key and each.build_id != build.build_id and not each.other_plan for each in results.latencies
    )
