"""How many threads the engines on the CPU are timed with."""

from PySide6.QtWidgets import QSpinBox

from workbench.workspace.operations.measure import MOST_THREADS
from workbench_ui.terms import TERMS
from workbench_ui.widgets.basics import explain


class ThreadsField(QSpinBox):
    def __init__(self, count: int | None = None, prefix: str = "") -> None:
        super().__init__(maximum=MOST_THREADS, prefix=prefix, value=count or 0)
        self.setSpecialValueText(f"{prefix}auto" if prefix else "Automatic")
        self.setAccessibleName("Threads")
        explain(self, TERMS["Threads"])

    @property
    def count(self) -> int | None:
        return self.value() or None
