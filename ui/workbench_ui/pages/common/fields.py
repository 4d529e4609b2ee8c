"""Fields that several forms share: the accuracy budget, and the number of threads to time with."""

from collections.abc import Sequence

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QComboBox, QLineEdit, QSpinBox

from workbench.viewmodel import MOST_THREADS, Budget, Engine
from workbench.viewmodel.engine_draft import too_few_samples_for
from workbench_ui.glossary import GLOSSARY
from workbench_ui.widgets.controls import enable, set_help

_NONE, _AGREEMENT, _ERROR = "None", "Minimum agreement, %", "Largest error"
_SUGGESTED = {_AGREEMENT: "99", _ERROR: "0.01"}


class BudgetFields(QObject):
    changed = Signal()

    def __init__(self, parent: QObject, unset: str = _NONE, no_limit: str = "No budget") -> None:
        """`unset` is what the choice of no budget is called, and `no_limit` what the limit then says."""
        super().__init__(parent)
        self._no_limit = no_limit
        self.kind, self.limit = QComboBox(), QLineEdit()
        self.kind.addItems([unset, *_SUGGESTED])
        set_help(self.kind, "Searches for the fastest mix of precisions that holds this on the validation data.")
        self._suggest()
        self.kind.currentIndexChanged.connect(self._suggest)
        self.limit.textChanged.connect(self.changed)

    @property
    def is_set(self) -> bool:
        return self.kind.currentIndex() > 0

    @property
    def min_agreement(self) -> float | None:
        return self._number if self.kind.currentText() == _AGREEMENT else None

    @property
    def max_error(self) -> float | None:
        return self._number if self.kind.currentText() == _ERROR else None

    @property
    def why_not(self) -> str | None:
        if self.is_set and self._number is None:
            return f"The budget's limit must be a number, such as {_SUGGESTED[self.kind.currentText()]}."
        return None

    @property
    def _number(self) -> float | None:
        try:
            return float(self.limit.text().strip(" %").replace(",", "."))
        except ValueError:
            return None

    def why_samples_are_too_few(self, engines: Sequence[Engine], default_agreement: float | None = None) -> str:
        return too_few_samples_for(self.min_agreement if self.is_set else default_agreement, engines)

    def show_budget(self, budget: Budget) -> None:
        """One that has no limit, but asks for the grade good, is what choosing none means to `best`."""
        if not budget.flags:
            self.kind.setCurrentIndex(0)
            return
        self.kind.setCurrentText(_ERROR if budget.min_agreement is None else _AGREEMENT)
        self.limit.setText(budget.flags[1])

    def _suggest(self) -> None:
        self.limit.setText(_SUGGESTED.get(self.kind.currentText(), ""))
        self.limit.setPlaceholderText("" if self.is_set else self._no_limit)
        enable(self.limit, None if self.is_set else "Choose a kind of budget first.")


class ThreadsField(QSpinBox):
    def __init__(self, count: int | None = None, prefix: str = "") -> None:
        super().__init__(maximum=MOST_THREADS, prefix=prefix, value=count or 0)
        self.setSpecialValueText(f"{prefix}auto" if prefix else "Automatic")
        self.setAccessibleName("Threads")
        set_help(self, GLOSSARY["Threads"])

    @property
    def count(self) -> int | None:
        return self.value() or None
