"""Modal dialogs that ask the user a question, or for a file or a folder."""

import os
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QMessageBox, QWidget

from workbench.viewmodel import FOREIGN_SUFFIXES, NETWORK_SUFFIXES, SUFFIX
from workbench_ui.preferences import Preferences
from workbench_ui.widgets.controls import restyle

Button = QMessageBox.StandardButton


def ask(parent: QWidget, question: str, buttons: QMessageBox.StandardButton) -> int:
    box = QMessageBox(QMessageBox.Icon.NoIcon, "Network Workbench", question, buttons, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    if buttons & Button.Save:
        restyle(box.button(Button.Save), look="main")
    else:
        box.setDefaultButton(Button.Cancel)
    answer = box.exec()
    box.deleteLater()
    return answer


def agrees(parent: QWidget, question: str) -> bool:
    return ask(parent, question, Button.Yes | Button.Cancel) == Button.Yes


def ask_existing(parent: QWidget, title: str, kinds: str, start: Path | None = None) -> str:
    """By default it starts where a file was last chosen."""
    folder = str(start or Preferences().folder)
    return _noted(QFileDialog.getOpenFileName(parent, title, folder, f"{kinds};;All files (*)")[0])


def _filter(title: str, *suffixes: str) -> str:
    return f"{title} (*{' *'.join(suffixes)})"


def _noted(chosen: str) -> str:
    if chosen:
        Preferences().folder = str(Path(chosen).parent)
    return chosen


def ask_project_or_network(parent: QWidget) -> str:
    """Other frameworks' files are listed too, since choosing one is answered with how to export it."""
    kinds = _filter("Projects and networks", SUFFIX, *NETWORK_SUFFIXES, *FOREIGN_SUFFIXES)
    return ask_existing(parent, "Open a project or a network", kinds)


def ask_network(parent: QWidget) -> str:
    return ask_existing(parent, "Choose a network", _filter("Networks", *NETWORK_SUFFIXES))


def ask_class_names(parent: QWidget) -> str:
    return ask_existing(parent, "Choose the class names", "Class names (*.txt *.names *.csv *.tsv *.json)")


def ask_file(parent: QWidget, suffix: str) -> str:
    return ask_existing(parent, "Choose a file", _filter(f"{suffix} files", suffix))


def ask_folder(parent: QWidget, title: str, start: Path | None = None) -> str:
    return _noted(QFileDialog.getExistingDirectory(parent, title, str(start or Preferences().folder)))


def ask_project_name(parent: QWidget, suggestion: Path) -> Path | None:
    return ask_name(parent, "Save the project", suggestion, _filter("Projects", SUFFIX))


def ask_name(parent: QWidget, title: str, suggestion: Path, kinds: str) -> Path | None:
    """A name that is typed with no suffix gets that of the chosen kind. The user agrees before a file is replaced."""
    dialog = QFileDialog(parent, title, str(suggestion), kinds)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    # A desktop's own dialog would ask about the name as it was typed, before Qt adds the suffix.
    dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)
    dialog.setDefaultSuffix(kinds.partition("*.")[2].partition(")")[0])
    dialog.filterSelected.connect(lambda kind: dialog.setDefaultSuffix(kind.partition("*.")[2].rstrip(")")))
    chosen = None
    while chosen is None and dialog.exec():
        path = Path(dialog.selectedFiles()[0])
        if not os.path.lexists(path) or agrees(parent, f"{path.name} already exists. Replace it?"):
            chosen = path
    dialog.deleteLater()
    return chosen
