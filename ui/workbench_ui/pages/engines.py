"""How an engine is put into words, on every page that lists engines."""

from workbench import wording
from workbench.targets.registry import TARGETS
from workbench.workspace.status import Engine
from workbench_ui.widgets.table import Cell

_STATES = {
    "built": Cell("✓ Built", "good", "Built, and run on its device"),
    "not run": Cell("Built, not run", "warning", "It has never run: there was no device for it where it was built"),
    "stale": Cell("↻ Stale", "warning", "Its network, data, calibration or pins have changed since it was built"),
}


def state_cell(engine: Engine) -> Cell:
    return _STATES[engine.state]


def target_title(engine: Engine) -> str:
    return TARGETS[engine.spec.target].title if engine.spec.target in TARGETS else engine.spec.target


def engine_caption(engine: Engine) -> str:
    return f"{target_title(engine)} · {engine.spec.precision} · batch {engine.spec.batch}"


def size_text(engine: Engine) -> str:
    return wording.scaled(engine.build.outcome.size_bytes, "B") if engine.build else wording.ABSENT


def ran_in(engine: Engine) -> str:
    return engine.build.outcome.ran_in if engine.build else wording.ABSENT
