"""An engine in words, why it cannot run here, and what one click can do for it if it is poor or unchecked."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from workbench import Job
from workbench.base import formatting
from workbench.precision.formats import LOWER_PRECISIONS
from workbench.targets.registry import TARGETS, target_of
from workbench.viewmodel.state import ViewState
from workbench.workspace.operations.guard import has_unseen_data, is_guarded
from workbench.workspace.status import Engine

_GUARD = "Keep sensitive layers in float"


def target_title(engine: Engine) -> str:
    return TARGETS[engine.spec.target].title if engine.spec.target in TARGETS else engine.spec.target


def engine_caption(engine: Engine) -> str:
    spec = engine.spec
    marks = " · plain" * spec.plain + " · bytes" * spec.byte_input
    return f"{target_title(engine)} · {spec.precision} · batch {spec.batch}{marks}"


def size_text(engine: Engine) -> str:
    return formatting.scaled(engine.build.outcome.size_bytes, "B") if engine.build else formatting.ABSENT


def ran_in(engine: Engine) -> str:
    return engine.build.outcome.ran_in if engine.build else formatting.ABSENT


def why_it_cannot_run(state: ViewState, engine: Engine) -> str | None:
    if engine.state == "stale":
        return f"{engine.name} is stale. Build it again on the Build page."
    found = state.availability.get(engine.spec.target)
    if found and found.microcontrollers and found.microcontrollers.missing and target_of(engine.spec).is_emulated:
        found = found.microcontrollers
    return None if found is None or found.devices else f"This computer cannot run {engine.name}. {found.missing}"


def build_arguments(engine: Engine) -> dict[str, Any]:
    """The arguments of the workspace's `build` that make it."""
    spec, budget = engine.spec, engine.spec.budget
    return {
        "target": spec.target,
        "precision": None if budget and budget.may_leave_it else spec.as_requested.precision,
        "min_agreement": budget and budget.min_agreement,
        "max_error": budget and budget.max_error,
        "plain": spec.plain,
        "byte_input": spec.byte_input,
        "batch": spec.batch,
        "device": spec.device,
        "name": spec.name,
        "options": {key: value for key, value in spec.options.items() if value != ""},
    }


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
    if any(each.kind == spec.changed(precision="fp32").kind for each in specs):
        return None
    arguments.update(precision="fp32", name=None)
    tip = "Build another engine for the same target, in the network’s own precision."
    return Remedy("Build one in fp32", tip, partial(workspace.build, **arguments))
