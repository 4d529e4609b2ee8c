"""How an engine is put into words, on every page that lists engines."""

from typing import Any

from workbench.base import formatting
from workbench.measure.quality import Grade
from workbench.targets.registry import TARGETS
from workbench.workspace.report import grades
from workbench.workspace.status import Engine
from workbench_ui.document import Document
from workbench_ui.widgets.table import Cell

_STATES = {
    "built": Cell("Built", "", "Built, and run on its device"),
    "not run": Cell("Built, not run", "warning", "It has never run: there was no device for it where it was built"),
    "stale": Cell("↻ Stale", "warning", "Its network, data, calibration or pins have changed since it was built"),
}


def state_cell(engine: Engine) -> Cell:
    return _STATES[engine.state]


def grade_cell(grade: Grade) -> Cell:
    return Cell(grades.badge(grade), grades.tone(grade), grade.reason)


def target_title(engine: Engine) -> str:
    return TARGETS[engine.spec.target].title if engine.spec.target in TARGETS else engine.spec.target


def engine_caption(engine: Engine) -> str:
    return (
        f"{target_title(engine)} · {engine.spec.precision} · batch {engine.spec.batch}" + " · plain" * engine.spec.plain
    )


def size_text(engine: Engine) -> str:
    return formatting.scaled(engine.build.outcome.size_bytes, "B") if engine.build else formatting.ABSENT


def ran_in(engine: Engine) -> str:
    return engine.build.outcome.ran_in if engine.build else formatting.ABSENT


def why_it_cannot_run(document: Document, engine: Engine) -> str | None:
    if engine.state == "stale":
        return f"{engine.name} is stale. Build it again on the Build page."
    found = document.machine.get(engine.spec.target)
    return None if found is None or found.devices else f"This computer cannot run {engine.name}. {found.missing}"


def order_of(engine: Engine) -> dict[str, Any]:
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
