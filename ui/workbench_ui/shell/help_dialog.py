"""The glossary and the keyboard shortcuts, in one table that can be searched."""

from collections.abc import Mapping

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QLineEdit, QWidget

from workbench import __version__
from workbench_ui import theme
from workbench_ui.glossary import GLOSSARY
from workbench_ui.widgets.controls import button, label, named
from workbench_ui.widgets.layout import Dialog, card, column, frame, row
from workbench_ui.widgets.table import Column, Row, Table


class HelpDialog(Dialog):
    def __init__(self, actions: Mapping[str, QAction], parent: QWidget) -> None:
        super().__init__("Glossary and shortcuts", parent)
        self.resize(1040, 560)
        keys = {
            action.shortcut().toString(QKeySequence.SequenceFormat.NativeText): action.text().rstrip("…")
            for action in actions.values()
            if not action.shortcut().isEmpty()
        }
        self._rows = [Row(name, [name, meaning]) for name, meaning in (*sorted(GLOSSARY.items()), *keys.items())]
        self.search = named(QLineEdit(placeholderText="Find a term or a shortcut"), "Find a term or a shortcut")
        self.search.setMinimumWidth(220)
        self.search.textChanged.connect(self._show_matches)
        self.table = Table("Glossary and shortcuts", [Column("Term or shortcut"), Column("Meaning", stretches=True)])
        version = label(f"Network Workbench {__version__}", tone="muted")
        heading = row(
            label("Glossary and shortcuts", "title"), version, None, self.search, button("Close", self.accept)
        )
        self.setLayout(column(frame(column(heading, card(self.table, pad=5), pad=theme.PAD), "page")))
        self._show_matches("")
        self.search.setFocus()

    def _show_matches(self, wanted: str) -> None:
        wanted = wanted.strip().casefold()
        self.table.show_rows([each for each in self._rows if wanted in " ".join(map(str, each.cells)).casefold()])
