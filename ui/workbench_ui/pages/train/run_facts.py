"""What a run was, and how the memory of its steps divides."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from workbench.viewmodel.training import TrainingProgress, TrainingRun, facts_of
from workbench_ui.pages.common.training_memory import MemoryBar
from workbench_ui.widgets.controls import ElidedLabel, term
from workbench_ui.widgets.layout import add_to, clear, column, frame, row


class RunFacts(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._run: TrainingRun | None = None
        self.memory, self._pairs = MemoryBar(columns=1), column(gap=6)
        self._memory_section = frame(column(6, term("Memory", "heading"), self.memory, gap=6))
        self.setLayout(column(self._pairs, self._memory_section, gap=6))

    def show_run(self, run: TrainingRun | None, progress: TrainingProgress | None) -> None:
        """With no run, the memory is that of the one that is going on."""
        plan = run.memory if run is not None else progress.memory if progress is not None else None
        self.memory.show_plan(plan)
        self._memory_section.setVisible(plan is not None)
        if run == self._run:
            return
        self._run = run
        clear(self._pairs)
        if run is not None:
            add_to(self._pairs, 6, term(f"Run {run.number}", "heading"))
            for name, value in facts_of(run):
                shown = ElidedLabel(value)
                shown.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
                add_to(self._pairs, row(ElidedLabel(name, tone="muted"), None, shown, gap=6))
