"""The menu of the projects and networks that were opened last."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QMenu, QWidget

from workbench_ui.preferences import Preferences
from workbench_ui.widgets.controls import tooltip


class RecentMenu(QMenu):
    def __init__(self, preferences: Preferences, open_file: Callable[[str], object], parent: QWidget) -> None:
        super().__init__("Open recent", parent, toolTipsVisible=True)
        self._preferences, self._open_file = preferences, open_file
        self.aboutToShow.connect(self._fill)

    def _fill(self) -> None:
        self.clear()
        for path in self._preferences.recent:
            action = self.addAction(path.name.replace("&", "&&"), partial(self._open_file, str(path)))
            action.setToolTip(tooltip(str(path)))
        if self.isEmpty():
            self.addAction("Nothing yet").setEnabled(False)
        else:
            self.addSeparator()
            self.addAction("Clear the list", self._preferences.clear_recent)
