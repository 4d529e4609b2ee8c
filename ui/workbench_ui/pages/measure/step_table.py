"""The steps of a built engine, as its runtime reports them."""

from collections.abc import Sequence

from workbench.base import formatting
from workbench.viewmodel import Engine, EngineLayer
from workbench_ui.document import Document
from workbench_ui.widgets.table import Cell, Column, Row, Table

_COLUMNS = (
    Column("Layers", stretches=True, tip="Those of the network that one step of the engine computes"),
    Column("Step", stretches=True, tip="The runtime's own name for it"),
    Column("Runs in"),
    Column("Time", True, tip="Under the profiler, which slows a run"),
    Column("Share", True),
)


def steps_of(engine: Engine) -> tuple[EngineLayer, ...]:
    """Some runtimes list them at the build, with no times."""
    return engine.profile.layers if engine.profile else engine.build.outcome.layers if engine.build else ()


class StepTable(Table):
    def __init__(self, document: Document) -> None:
        super().__init__("Steps of the engine", _COLUMNS)
        self._document = document
        self._steps: Sequence[EngineLayer] = ()
        self._slowest_first = False
        self.chosen.connect(lambda key: document.select_layers(self._steps[int(key)].layers))

    def show_steps(self, steps: Sequence[EngineLayer], *, slowest_first: bool) -> None:
        if steps is not self._steps or slowest_first != self._slowest_first:
            self._steps, self._slowest_first = steps, slowest_first
            total = sum(step.ms or 0 for step in steps)
            ordered = sorted(enumerate(steps), key=lambda each: -(each[1].ms or 0) * slowest_first)
            self.show_rows([Row(str(index), _cells(step, total)) for index, step in ordered])
        selected, key = self._document.selected_layers, self.current_key
        # Several steps can name one layer, and the one that was clicked stays chosen.
        if key is None or steps[int(key)].layers != selected:
            wanted = set(selected)
            self.follow(next((str(index) for index, step in enumerate(steps) if wanted & set(step.layers)), None))


def _cells(step: EngineLayer, total_ms: float) -> list[Cell | str]:
    return [
        ", ".join(step.layers) or Cell("Between layers", "muted"),
        Cell(step.name, "muted"),
        Cell(step.runs_in or formatting.ABSENT, "warning" if step.on_cpu else ""),
        formatting.ABSENT if step.ms is None else formatting.duration(step.ms),
        formatting.percent(100 * step.ms / total_ms if step.ms is not None and total_ms else None),
    ]
