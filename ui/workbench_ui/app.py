"""Starting the window."""

import os
import signal
import sys
import traceback
from collections.abc import Sequence
from types import TracebackType

from PySide6.QtWidgets import QApplication

from workbench.base.errors import unexpected
from workbench_ui import desktop
from workbench_ui.responsiveness import GarbageCollector, Preloader
from workbench_ui.window import Window


def main(files: Sequence[str] | None = None) -> int:
    """Open the window on the first of `files`, which by default come from the command line."""
    files = sys.argv[1:] if files is None else files
    if list(files) == ["--install-desktop-entry"]:
        print(f"Wrote {desktop.install()}")
        return 0
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        print("Error: There is no display to open the window on.", file=sys.stderr)
        print("Try `workbench demo`. `workbench --help` lists the other commands.", file=sys.stderr)
        return 1
    application = QApplication(["Network Workbench"])
    application.setDesktopFileName(desktop.NAME)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's own handler would wait for the event loop.
    GarbageCollector(application)
    window = Window()

    def show_bug(_: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        traceback.print_exception(error)
        if isinstance(error, Exception):
            window.show_error(unexpected(error))

    sys.excepthook = show_bug
    window.show()
    Preloader(window)
    for file in files[:1]:
        window.files.open(file)
    return application.exec()
