"""The engines at the side of the page, each with its quality and its speed-up. It is also the legend of the charts."""

from collections.abc import Collection

from workbench.base import formatting
from workbench.viewmodel import Engine, Snapshot, facts, grades
from workbench_ui.pages.common.verdicts import state_cell
from workbench_ui.widgets.table import Cell, Column, Row, Table

_COLUMNS = (
    Column("Engine", stretches=True),
    Column("Quality"),
    Column("Speed", True, "How many times as fast as the first fp32 engine. A tie is within the noise"),
)


class EngineList(Table):
    def __init__(self) -> None:
        super().__init__("Engines", _COLUMNS, most_rows_shown=6)

    def show_engines(self, subject: Snapshot, waiting: Collection[str] | None) -> None:
        """During a search, `waiting` has those that it has still to build."""
        timings = {timing.name: timing for timing in subject.timings if not timing.is_past}
        baseline, rows = facts.baseline_of(subject.engines, subject.timings), []
        for index, engine in enumerate(subject.engines):
            speed = Cell(formatting.ABSENT, "muted")
            if baseline and (timing := timings.get(engine.name)):
                tip = engine.slower or f"{formatting.duration(timing.latency.p50_ms)}, against {baseline.name}"
                speed = Cell(facts.speed_up(timing, baseline), "warning" if engine.slower else "", tip)
            rows.append(Row(engine.name, [Cell(engine.name, dot=index), _quality(engine, waiting), speed]))
        self.show_rows(rows)


def _quality(engine: Engine, waiting: Collection[str] | None) -> Cell:
    if waiting is not None and engine.accuracy is None:
        if engine.name in waiting:
            return Cell("To build", "muted")
        return Cell("Built") if engine.build else Cell("Not built", "warning")
    if engine.state == "stale":
        return state_cell(engine)
    grade = engine.grade
    return Cell(grades.badge(grade.changed(is_made_up=False)), grades.tone(grade), grade.reason)
