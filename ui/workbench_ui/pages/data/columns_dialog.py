"""Choosing which of a table's columns go to the network's inputs, and in which order."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QApplication, QWidget

from workbench.base.formatting import count
from workbench.viewmodel.data import ColumnChoices, cell_text
from workbench_ui import theme
from workbench_ui.widgets.controls import ElidedLabel, button, enable, label
from workbench_ui.widgets.layout import Dialog, Grow, card, column, row
from workbench_ui.widgets.table import Cell, Column, Index, Row, Table

_COLUMNS = (Column("Column"), Column("First values", stretches=True), Column("Goes to"))
_HOW = (
    "Click the columns in the order that the network takes them, and click again to take one out. "
    "Shift-click adds a run of them."
)


class _Columns(Table):
    def __init__(self, toggle: Callable[[int], None]) -> None:
        super().__init__("The table’s columns", _COLUMNS)
        self._toggle = toggle
        self.horizontalHeader().setMaximumSectionSize(280)
        self.clicked.connect(self._toggle_at)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Space:
            self._toggle_at(self.currentIndex())
        else:
            super().keyPressEvent(event)

    def _toggle_at(self, index: Index) -> None:
        if index.isValid():
            self._toggle(index.row())


class ColumnsDialog(Dialog):
    def __init__(
        self, parent: QWidget, choices: ColumnChoices, now: Sequence[int], on_choice: Callable[[list[str]], object]
    ) -> None:
        """`now` has the numbers of the columns in use. `on_choice` gets the `columns` of `set_data`."""
        super().__init__("Choose the columns", parent)
        self._choices, self._on_choice = choices, on_choice
        rows = {each.number: index for index, each in enumerate(choices.columns)}
        self._chosen = [rows[number] for number in now if number in rows]
        self.table, self._state = _Columns(self._toggle), ElidedLabel(tone="muted")
        self._go = button("Use these", self._use, "main")
        self._go.setDefault(True)
        buttons = row(button("Clear", self._clear), Grow(self._state), button("Cancel", self.reject), self._go)
        self.setLayout(column(label(_HOW, wrap=True), Grow(card(self.table, pad=5)), buttons, pad=theme.PAD))
        self.resize(680, min(190 + 32 * len(choices.columns), 600))
        self._show()
        self.table.setFocus()

    def _toggle(self, index: int) -> None:
        if index in self._chosen:
            self._chosen.remove(index)
        else:
            is_run = self._chosen and QApplication.keyboardModifiers() & Qt.KeyboardModifier.ShiftModifier
            first = self._chosen[-1] if is_run else index
            run = range(first, index + 1) if first <= index else range(first, index - 1, -1)
            self._chosen += [each for each in run if each not in self._chosen]
        scrolled = self.table.verticalScrollBar().value()
        self._show()
        self.table.follow(str(index))
        self.table.verticalScrollBar().setValue(scrolled)

    def _clear(self) -> None:
        self._chosen = []
        self._show()

    def _show(self) -> None:
        values, rows = self._choices.values, []
        uses = dict.fromkeys(self._chosen, Cell("too many", "bad"))
        uses |= {index: Cell(f"✓ {value}", "good") for index, value in zip(self._chosen, values, strict=False)}
        for index, each in enumerate(self._choices.columns):
            cells = (
                each.heading or f"column {each.number}",
                Cell(",   ".join(map(cell_text, each.first_cells)), "muted"),
            )
            rows.append(Row(str(index), [*cells, uses.get(index, Cell("not used", "muted"))]))
        self.table.show_rows(rows)
        lacking = len(values) - len(self._chosen)
        state = f"{len(self._chosen):,} of {len(values):,} chosen."
        self._state.setText(f"{state} Next is {values[-lacking]}." if lacking > 0 else state)
        enable(self._go, f"The network takes {count(len(values), 'value')}." if lacking else None)

    def _use(self) -> None:
        self._on_choice([self._choices.columns[index].name for index in self._chosen])
        self.accept()
