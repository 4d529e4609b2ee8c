"""Keeping each project's chosen target and precision from one opening to the next."""

from PySide6.QtCore import QObject

from workbench.viewmodel import TARGETS
from workbench_ui.document import Document
from workbench_ui.preferences import Preferences


class RememberedChoice(QObject):
    """It is among the window's preferences, since the project does not change until Build is pressed."""

    def __init__(self, document: Document, preferences: Preferences) -> None:
        super().__init__(document)
        self._document, self._preferences = document, preferences
        document.replaced.connect(self._restore)
        document.changed.connect(self._note)
        self._restored: object = None

    def _restore(self) -> None:
        document = self._document
        self._restored = document.workspace
        if document.workspace.path is not None:
            name, _, stored = self._preferences.choice_for(document.workspace.path).partition(" ")
            offered = TARGETS[name].precisions if name in TARGETS else ()
            if precision := next((each for each in offered if each == stored), None):
                document.choose_precision(precision, name)

    def _note(self) -> None:
        document = self._document
        if document.workspace is self._restored and document.workspace.path is not None:
            self._preferences.set_choice_for(document.workspace.path, f"{document.target} {document.precision}")
