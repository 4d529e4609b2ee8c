"""The fold that keeps a page's rare options out of the way."""

from collections.abc import Sequence

from PySide6.QtWidgets import QWidget

from workbench_ui.widgets.controls import Disclosure, ElidedLabel
from workbench_ui.widgets.layout import Grow, Part, column, frame, row


class Advanced(QWidget):
    """Closed at first. It opens downwards, so put it last, and in a `ScrollArea` if it holds much."""

    def __init__(self, *parts: Part, title: str = "Advanced") -> None:
        super().__init__()
        self.content = frame(column(*parts))
        self.toggle, self._changes = Disclosure(title, self.content), ElidedLabel(look="small")
        self.setLayout(column(row(self.toggle, Grow(self._changes), gap=6), self.content, gap=6))

    @property
    def is_open(self) -> bool:
        return self.toggle.isChecked()

    def set_open(self, is_open: bool) -> None:
        self.toggle.setChecked(is_open)

    def show_changes(self, changes: Sequence[str]) -> None:
        """Name the options that are not at their defaults, so that a closed fold hides no choice."""
        self._changes.setText(", ".join(changes))
