"""An engine's state and grade as cells, for every table that lists engines."""

from workbench.viewmodel import Engine, Grade, grades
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
