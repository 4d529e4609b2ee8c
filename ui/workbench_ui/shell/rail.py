"""The buttons down the left side: one for each page, with its status, and the button that exports."""

from collections.abc import Mapping

from PySide6.QtWidgets import QFrame, QWidget

from workbench.viewmodel.page_status import Status, export_status
from workbench_ui import theme
from workbench_ui.document import Document
from workbench_ui.glossary import GLOSSARY
from workbench_ui.pages.registry import PAGES
from workbench_ui.shell.action import Action
from workbench_ui.widgets.controls import ElidedLabel, IconLabel, Tile, button, enable, label, tooltip
from workbench_ui.widgets.layout import Grow, column, row

_MARKS = {
    "to do": ("circle-outline", "muted"),
    "attention": ("alert-circle-outline", "warning"),
    "done": ("check", "good"),
    "stale": ("refresh", "warning"),
    "poor": ("close", "bad"),
    "unchecked": ("help-circle-outline", "muted"),
}


class PageButton(Tile):
    def __init__(self, name: str, action: Action) -> None:
        self._mark, self.caption = IconLabel("circle-outline", size=15), ElidedLabel(look="small")
        content = row(
            column(1, self._mark, None, gap=0), Grow(column(label(name), self.caption, gap=1)), gap=9, pad=(10, 6)
        )
        super().__init__(name, content, "flat")
        self.clicked.connect(lambda: action.run())
        self.setCheckable(True)
        self.setAutoExclusive(True)
        self.setToolTip(tooltip(GLOSSARY[name]))

    def show_status(self, status: Status) -> None:
        self.state, caption = status
        self._mark.show_icon(*_MARKS[self.state])
        self.caption.setText(caption)
        self.setAccessibleDescription(f"{self.state}, {caption}")


class ExportButton(QWidget):
    """It opens the wizard and is no page, so it looks like a button, with its status under it."""

    def __init__(self, action: Action) -> None:
        super().__init__()
        self.button = button(action.text(), action.run)
        self._mark, self.caption = IconLabel("circle-outline", size=15), ElidedLabel(look="small")
        self.setLayout(column(self.button, row(None, self._mark, self.caption, None, gap=5), gap=5, pad=(4, 0)))

    def show_status(self, status: Status) -> None:
        self.state, caption = status
        self._mark.show_icon(*_MARKS[self.state])
        self._mark.setVisible(self.state != "to do")
        self.caption.setText(caption)


class Rail(QFrame):
    def __init__(self, document: Document, actions: Mapping[str, Action]) -> None:
        super().__init__()
        self._document, self._actions = document, actions
        self.setProperty("look", "left")
        self.setFixedWidth(theme.RAIL_WIDTH)
        self.buttons = {name: PageButton(name, actions[name]) for name in PAGES}
        self.export = ExportButton(actions["Export"])
        self.setLayout(column(*self.buttons.values(), 10, self.export, None, gap=2, pad=(8, 8)))

    def refresh(self) -> None:
        for name, page in PAGES.items():
            self.buttons[name].show_status(page.status(self._document))
        enable(self.export.button, self._actions["Export"].why_not(), GLOSSARY["Export"])
        self.export.show_status(export_status(self._document))
