"""What the menu, the top bar and the shortcuts are made from. An action that cannot be used says why."""

from collections.abc import Callable

from PySide6.QtGui import QAction, QKeySequence

from workbench_ui.widgets.controls import tooltip


class Action(QAction):
    def __init__(
        self,
        text: str,
        menu: str,
        run: Callable[[], object],
        shortcut: QKeySequence.StandardKey | str = "",
        why_not: Callable[[], str | None] = lambda: None,
        tip: Callable[[], str] = str,
    ) -> None:
        super().__init__(text)
        self.menu_title, self.run, self.why_not, self._tip = menu, run, why_not, tip
        if isinstance(shortcut, str):
            self.setShortcut(shortcut)
        else:
            self.setShortcuts(shortcut)
        self.triggered.connect(lambda: run())

    def refresh(self) -> None:
        why_not = self.why_not()
        self.setEnabled(why_not is None)
        self.setToolTip(tooltip(why_not or f"{self._tip() or self.text()} {self.shortcut().toString()}"))
