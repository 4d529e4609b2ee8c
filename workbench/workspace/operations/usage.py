"""Counting what engines take of a microcontroller, and the limits that they are held to."""

from collections.abc import Mapping, Sequence

from workbench.base.errors import unknown_name
from workbench.jobs.scheduler import JobContext
from workbench.project.recipe import Recipe
from workbench.project.results import UsageResult
from workbench.targets.usage import RESOURCES, Limits, parse_limit
from workbench.workspace.requests import BuiltEngine, tasks
from workbench.workspace.state import State
from workbench.workspace.status import build_id_of


def count(state: State, recipe: Recipe, engines: Sequence[BuiltEngine], places: list[str], job: JobContext) -> None:
    """A count does not depend on what else the machine does, so it needs no quiet."""
    usages = job.run_on(places, tasks.timing.count, engines, recipe.data.measured_on)
    for engine, usage in zip(engines, usages, strict=True):
        key, name = recipe.engine_key(engine.spec), engine.spec.name
        state.record(UsageResult(key=key, engine=name, usage=usage, build_id=build_id_of(state.project.results, key)))


def set_limits(state: State, job: JobContext, given: Mapping[str, object]) -> Limits:
    for name in given.keys() - RESOURCES.keys():
        raise unknown_name("limit", name, RESOURCES)
    limits = {name: parse_limit(name, given[name]) for name in RESOURCES if name in given}
    state.edit("Set the limits", lambda recipe: recipe.changed(limits=recipe.limits.changed(**limits)))
    return state.recipe.limits
