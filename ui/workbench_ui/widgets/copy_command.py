"""Buttons that show the command line for an action when they are pointed at, and copy it when they are pressed."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, QObject
from PySide6.QtWidgets import QApplication, QPushButton, QToolTip, QWidget

from workbench_ui.widgets.controls import IconButton, button, tooltip


class _Copier(QObject):
    def __init__(self, widget: QPushButton, command: Callable[[], str]) -> None:
        super().__init__(widget)
        self._widget, self._command = widget, command
        widget.setToolTip("Copy the command line that does the same")
        widget.installEventFilter(self)
        widget.clicked.connect(lambda: copy_command(widget, command()))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.ToolTip:
            return False
        _say(self._widget, f"Copy the command line, which works on the saved project: {self._command()}")
        return True


def _say(under: QWidget, words: str) -> None:
    QToolTip.showText(under.mapToGlobal(under.rect().bottomLeft()), tooltip(words), under)


def copy_command(under: QWidget, command: str) -> None:
    QApplication.clipboard().setText(command)
    _say(under, f"Copied: {command}")


def copy_command_button(command: Callable[[], str]) -> QPushButton:
    widget = button("Copy as command", look="quiet")
    _Copier(widget, command)
    return widget


def copy_command_icon(name: str, command: Callable[[], str]) -> QPushButton:
    widget = IconButton("console-line", name, lambda: None)
    _Copier(widget, command)
    return widget
