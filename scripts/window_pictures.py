"""Retake the pictures of the manual's first project: python scripts/window_pictures.py [FOLDER [light|dark]]"""

import os
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from PIL import Image
from PySide6.QtWidgets import QAbstractButton, QApplication

from workbench_ui.window import Window


def take(window: Window, folder: Path) -> None:
    def settle() -> None:
        quiet_rounds = 0
        while quiet_rounds < 20:
            QApplication.processEvents()
            time.sleep(0.01)
            quiet_rounds = 0 if window.document.jobs.active else quiet_rounds + 1

    def click(*names: str) -> None:
        for name in names:
            buttons = (QApplication.activeModalWidget() or window.page).findChildren(QAbstractButton)
            next(each for each in buttons if each.isVisible() and name in (each.text(), each.accessibleName())).click()
            settle()

    def shoot(name: str) -> None:
        path = folder / f"{name}.png"
        (QApplication.activeModalWidget() or window).grab().save(str(path))
        Image.open(path).convert("RGB").save(path, optimize=True)

    settle()
    shoot("start")
    click("Cart-pole policy", "Next: Repair")
    shoot("repair")
    click("Repair all", "Next: Data", "Next: Precision", "Next: Build", "Build")
    window.jobs_bar.show_panel("Commands")
    settle()
    shoot("build")
    window.jobs_bar.show_panel("")
    window.show_export()
    settle()
    click("Next")
    shoot("export")
    click("Cancel")
    window.document.close_project()
    settle()
    click("Digit classifier", "Next: Data")
    shoot("data")
    click("Next: Precision", "int8", "Calibrate", "Rank layers")
    shoot("precision")


def main() -> None:
    folder = Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "docs" / "images").resolve()
    application = QApplication([])
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["WORKBENCH_SETTINGS"] = str(Path(scratch) / "window.json")
        os.environ["WORKBENCH_STATE"] = scratch  # So that no unsaved work is offered.
        window = Window()
        window.set_theme(sys.argv[2] if sys.argv[2:] else "light")
        window.showNormal()
        window.resize(1280, 720)
        try:
            take(window, folder)
        finally:
            window.document.shut_down()
    application.quit()


if __name__ == "__main__":
    main()
