"""An engine in words, why it cannot run here, and the arguments that build it again."""

from typing import Any

from workbench.base import formatting
from workbench.targets.registry import TARGETS
from workbench.viewmodel.state import ViewState
from workbench.workspace.status import Engine


def target_title(engine: Engine) -> str:
    return TARGETS[engine.spec.target].title if engine.spec.target in TARGETS else engine.spec.target


def engine_caption(engine: Engine) -> str:
    spec = engine.spec
    return f"{target_title(engine)} · {spec.precision} · batch {spec.batch}" + " · plain" * spec.plain


def size_text(engine: Engine) -> str:
    return formatting.scaled(engine.build.outcome.size_bytes, "B") if engine.build else formatting.ABSENT


def ran_in(engine: Engine) -> str:
    return engine.build.outcome.ran_in if engine.build else formatting.ABSENT


def why_it_cannot_run(state: ViewState, engine: Engine) -> str | None:
    if engine.state == "stale":
        return f"{engine.name} is stale. Build it again on the Build page."
    found = state.availability.get(engine.spec.target)
    return None if found is None or found.devices else f"This computer cannot run {engine.name}. {found.missing}"


def build_arguments(engine: Engine) -> dict[str, Any]:
    """The arguments of the workspace's `build` that make it."""
    spec, budget = engine.spec, engine.spec.budget
    return {
        "target": spec.target,
        "precision": None if budget and budget.may_leave_it else spec.as_ordered.precision,
        "min_agreement": budget and budget.min_agreement,
        "max_error": budget and budget.max_error,
        "plain": spec.plain,
        "batch": spec.batch,
        "device": spec.device,
        "name": spec.name,
        "options": {key: value for key, value in spec.options.items() if value != ""},
    }
