"""The accuracy budget of a new engine."""

from collections.abc import Sequence

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QComboBox, QLineEdit

from workbench.search.assurance import samples_needed, too_few_samples
from workbench.targets.engine_spec import Budget
from workbench.workspace.status import Engine
from workbench_ui.widgets.basics import enable, explain

_NONE, _AGREEMENT, _ERROR = "None", "Least agreement, %", "Largest error"
_SUGGESTED = {_AGREEMENT: "99", _ERROR: "0.01"}


class BudgetFields(QObject):
    changed = Signal()

    def __init__(self, parent: QObject, unset: str = _NONE, no_limit: str = "No budget") -> None:
        """`unset` is what the choice of no budget is called, and `no_limit` what the limit then says."""
        super().__init__(parent)
        self._no_limit = no_limit
        self.kind, self.limit = QComboBox(), QLineEdit()
        self.kind.addItems([unset, *_SUGGESTED])
        explain(self.kind, "Searches for the fastest mix of precisions that holds this on the validation data.")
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
        """Empty until an engine has been validated, which shows how many answers a sample has."""
        least = self.min_agreement if self.is_set else default_agreement
        accuracy = next((engine.accuracy for engine in engines if engine.accuracy), None)
        if (
            least is None
            or not 0 < least <= 100
            or not accuracy
            or accuracy.agreement is None
            or accuracy.data == "random"
        ):
            return ""
        needed = samples_needed(budget := Budget(min_agreement=least), accuracy)
        return too_few_samples(budget, needed, f"{accuracy.samples:,} {accuracy.data} samples") if needed else ""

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
