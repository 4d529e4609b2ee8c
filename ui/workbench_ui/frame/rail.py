"""The steps down the left side, each with its state."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame

from workbench_ui import theme
from workbench_ui.actions import ACTIONS
from workbench_ui.document import Document
from workbench_ui.page_states import STEPS, Standing, export_standing
from workbench_ui.terms import TERMS
from workbench_ui.widgets.basics import ElidedLabel, IconLabel, Tile, column, enable, label, row, tooltip

_MARKS = {
    "to do": ("circle-outline", "muted"),
    "attention": ("alert-circle-outline", "warning"),
    "done": ("check", "good"),
    "stale": ("refresh", "warning"),
    "poor": ("close", "bad"),
    "unchecked": ("help-circle-outline", "muted"),
}


class StepButton(Tile):
    def __init__(self, name: str) -> None:
        self._mark, self.caption = IconLabel("circle-outline", size=15), ElidedLabel(look="small")
        content = row(column(1, self._mark, None, gap=0), column(label(name), self.caption, gap=1), gap=9, pad=(10, 8))
        content.setStretch(1, 1)
        super().__init__(name, content, "step")
        self.setCheckable(True)
        self.setAutoExclusive(True)
        self.setToolTip(tooltip(TERMS[name]))

    def show_standing(self, standing: Standing) -> None:
        self.state, caption = standing
        self._mark.show_icon(*_MARKS[self.state])
        self.caption.setText(caption)
        self.setAccessibleDescription(f"{self.state}, {caption}")


class Rail(QFrame):
    chosen = Signal(str)
    export_chosen = Signal()

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self.setProperty("look", "left")
        self.setFixedWidth(theme.RAIL_WIDTH)
        self.buttons = {name: StepButton(name) for name in STEPS}
        for name, step in self.buttons.items():
            step.clicked.connect(lambda _=False, name=name: self.chosen.emit(name))
        self.export = StepButton("Export")
        self.export.setCheckable(False)
        self.export.clicked.connect(self.export_chosen)
        self.setLayout(column(*self.buttons.values(), self.export, None, gap=2, pad=(8, 10)))

    def refresh(self) -> None:
        for name, step in STEPS.items():
            self.buttons[name].show_standing(step.standing(self._document))
        enable(self.export, ACTIONS["export"].why_not(self._document), TERMS["Export"])
        self.export.show_standing(export_standing(self._document))
