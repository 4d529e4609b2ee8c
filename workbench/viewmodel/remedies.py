"""What can be done in one click for an engine that is poor or unchecked."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from workbench import Job
from workbench.precision.formats import LOWER_PRECISIONS
from workbench.viewmodel.engines import build_arguments, why_it_cannot_run
from workbench.viewmodel.state import ViewState
from workbench.workspace.operations.guard import has_unseen_data, is_guarded
from workbench.workspace.status import Engine

_GUARD = "Keep sensitive layers in float"


@dataclass(frozen=True)
class Remedy:
    text: str
    tip: str
    start: Callable[[], Job[Any]]  # Its result is an engine, or a tuple of at most one.


def remedy_for(state: ViewState, engine: Engine) -> Remedy | None:
    if engine.state == "stale" or state.missing_files:
        return None
    return _safer_build(state, engine) if engine.grade.quality == "poor" else validation_of(state, engine)


def engine_after(result: Engine | tuple[Engine, ...], before: Engine) -> Engine:
    """The engine that a remedy has left."""
    return result if isinstance(result, Engine) else next(iter(result), before)


def validation_of(state: ViewState, engine: Engine) -> Remedy | None:
    """None unless it would give the engine a grade."""
    is_ungraded = engine.accuracy is None or any(output.read_as is None for output in engine.accuracy.outputs)
    if engine.grade.is_ticked or not is_ungraded or not state.project.recipe.data.datasets:
        return None
    if state.missing_files or why_it_cannot_run(state, engine):
        return None
    tip = "Compare it with the network on the project’s data."
    return Remedy("Validate", tip, partial(state.workspace.validate, engine.name))


def validation_after_build(state: ViewState, engine: Engine) -> Remedy | None:
    """The guard has tried a lower precision on the CPU, and the grade has to come from the engine itself."""
    return validation_of(state, engine) if is_guarded(engine.spec) else None


def _safer_build(state: ViewState, engine: Engine) -> Remedy | None:
    spec, workspace = engine.spec, state.workspace
    if spec.precision not in LOWER_PRECISIONS or engine.build is None:
        return None
    arguments = build_arguments(engine)
    arguments.update(precision=spec.precision, min_agreement=None, max_error=None, plain=False)
    tip = f"Build it again in {spec.precision}, with as many layers in float as it needs so as not to be poor."
    if not is_guarded(spec):
        return Remedy(_GUARD, tip, partial(workspace.build, **arguments, force=True))
    if has_unseen_data(state.project.recipe, spec, engine.build):
        return Remedy(_GUARD, tip, partial(workspace.rebuild, spec.name))
    specs = (each.spec for each in workspace.engines)
    if any((each.target, each.precision, each.batch) == (spec.target, "fp32", spec.batch) for each in specs):
        return None
    arguments.update(precision="fp32", name=None)
    tip = "Build another engine for the same target, in the network’s own precision."
    return Remedy("Build one in fp32", tip, partial(workspace.build, **arguments))
