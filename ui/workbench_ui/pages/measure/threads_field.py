"""The field for the number of threads that engines on the CPU are timed with."""

from PySide6.QtWidgets import QSpinBox

from workbench.viewmodel import MOST_THREADS
from workbench_ui.glossary import GLOSSARY
from workbench_ui.widgets.controls import set_help


class ThreadsField(QSpinBox):
    def __init__(self, count: int | None = None, prefix: str = "") -> None:
        super().__init__(maximum=MOST_THREADS, prefix=prefix, value=count or 0)
        self.setSpecialValueText(f"{prefix}auto" if prefix else "Automatic")
        self.setAccessibleName("Threads")
        set_help(self, GLOSSARY["Threads"])

    @property
    def count(self) -> int | None:
        return self.value() or None
