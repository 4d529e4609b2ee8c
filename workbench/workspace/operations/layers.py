"""Timing each step of an engine, under its profiler."""

from workbench.base.errors import WorkbenchError
from workbench.jobs.scheduler import JobContext
from workbench.project.results import ProfileResult, latest
from workbench.workspace.operations.build import built_engine
from workbench.workspace.operations.data import current_recipe, require
from workbench.workspace.operations.devices import where
from workbench.workspace.operations.measure import place_of
from workbench.workspace.requests import Profile
from workbench.workspace.state import State
from workbench.workspace.status import Engine, engine_of


def profile(state: State, job: JobContext, name: str) -> Engine:
    recipe = current_recipe(state, job)
    spec = recipe.engine(name)
    require(recipe.data, recipe.data.for_measuring[1])
    engine = built_engine(state, job, recipe, spec)
    place = place_of(state, job, recipe, spec)
    found = job.run_alone(Profile(engine, recipe.data.measured_on), place)
    if not found.profile.layers:
        raise WorkbenchError(f"{spec.target} does not time its layers one by one.", "Time the whole engine instead.")
    build = latest(state.project.results.builds, recipe.engine_key(spec))
    assert build is not None
    timed = found.profile.changed(device=where(found.profile.device, place))
    state.record(
        build.after_run(ran_on=timed.device, ran_in=found.ran_in, layers=timed.layers),
        ProfileResult(key=build.key, engine=name, profile=timed, edition=build.edition, environment=found.environment),
    )
    if found.busy:
        job.warn(found.busy)
    return engine_of(state.project.changed(recipe=recipe), spec)
