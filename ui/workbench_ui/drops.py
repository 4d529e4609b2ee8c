"""Taking the files that are dropped on the window."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QDropEvent


def paths_in(event: QDropEvent) -> list[Path]:
    return [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]


def accept(event: QDropEvent) -> None:
    """As a copy: after a move, the file manager would delete the file."""
    event.setDropAction(Qt.DropAction.CopyAction)
    event.accept()
