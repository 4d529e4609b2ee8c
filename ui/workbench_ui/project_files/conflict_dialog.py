"""Choosing what to do when another program has saved its own change to the same part of the project."""

from enum import IntEnum

from PySide6.QtWidgets import QDialog, QWidget

from workbench import WorkbenchError
from workbench_ui import theme
from workbench_ui.widgets.controls import IconLabel, Tile, button, label
from workbench_ui.widgets.layout import column, row


class Resolution(IntEnum):
    KEEP_BOTH = 2
    TAKE_THEIRS = 3


class ConflictDialog(QDialog):
    """`exec` gives a Resolution, or 0 if it is cancelled."""

    def __init__(self, conflict: WorkbenchError, title: str, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Changed in two places")
        self.setFixedWidth(560)
        both = self._option(
            Resolution.KEEP_BOTH, "content-copy", "Keep both", "Save yours under a new name. The file keeps theirs."
        )
        theirs = self._option(
            Resolution.TAKE_THEIRS,
            "file-import-outline",
            "Take theirs",
            "Only where you both made a change. Undo brings yours back.",
        )
        heading = label(f"{title} was changed in two places", "title", wrap=True)
        problem, cancel = label(conflict.problem, tone="muted", wrap=True), button("Cancel", self.reject)
        self.setLayout(column(heading, problem, 4, both, theirs, 4, row(None, cancel), pad=theme.PAD))

    def _option(self, choice: Resolution, icon: str, title: str, caption: str) -> Tile:
        words = column(label(title, "strong"), label(caption, "small"), gap=1)
        tile = Tile(title, row(IconLabel(icon, "accent", 20), words, None, gap=12, pad=(14, 10)))
        tile.setAccessibleDescription(caption)
        tile.clicked.connect(lambda: self.done(choice))
        return tile
