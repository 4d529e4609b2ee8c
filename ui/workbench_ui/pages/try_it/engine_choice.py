"""Choosing the engine that stands beside the network. It is the one that is selected on every page."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from workbench.viewmodel import Engine
from workbench.viewmodel.live_answers import engine_in_words
from workbench_ui.document import Document
from workbench_ui.widgets.controls import ElidedLabel, label, narrow_combo, set_items
from workbench_ui.widgets.layout import row


class EngineChoice(QWidget):
    changed = Signal()

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        # "No engine" holds for as long as this one stays selected.
        self.left_out: str | None = None
        self.combo, self._facts = narrow_combo("The engine beside the network", 15), ElidedLabel(tone="muted")
        self.combo.activated.connect(self._choose)
        self.setLayout(row(label("Beside", tone="muted"), self.combo, self._facts, 4, gap=8))

    @property
    def engine(self) -> Engine | None:
        engine = self._document.engine
        return None if engine is None or engine.name == self.left_out else engine

    def refresh(self) -> None:
        engine, names = self.engine, [each.name for each in self._document.workspace.engines]
        set_items(self.combo, {name: name for name in names} | {"no engine": ""}, engine.name if engine else "")
        self._facts.setText(engine_in_words(engine) if engine else "")
        self.setVisible(bool(names))

    def _choose(self) -> None:
        name, selected = self.combo.currentData(), self._document.engine
        self.left_out = None if name or selected is None else selected.name
        if name:
            self._document.select_engine(name)
        self.changed.emit()
