"""What people expect of any desktop program: few clicks, drops, recent files, keys, and a layout that stays."""

import configparser
import shutil
import subprocess
import sys

import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDragMoveEvent, QDropEvent
from PySide6.QtWidgets import QApplication

from tests.support import workbench
from workbench.network.builtin import SAMPLES
from workbench_ui import desktop
from workbench_ui.window import Window

DIGITS = SAMPLES / "digits"
CONTROL = Qt.KeyboardModifier.ControlModifier


def drop(user, widget, *paths):
    """By way of the window's handle, as the system does it, so that Qt finds the widget that takes it."""
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(path) for path in paths])
    place = widget.mapTo(user.window, widget.rect().center())
    rest = Qt.DropAction.MoveAction | Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, Qt.ShiftModifier
    for event in (QDragEnterEvent(place, *rest), QDragMoveEvent(place, *rest), QDropEvent(QPointF(place), *rest)):
        QApplication.sendEvent(user.window.windowHandle(), event)
    assert (event.isAccepted(), event.dropAction()) == (True, Qt.DropAction.CopyAction)
    user.settle()


def test_the_main_buttons_lead_from_launch_to_a_tested_bundle_in_ten_clicks(user, tmp_path):
    user.click("Cart-pole policy")
    while not user.document.workspace.engines:
        user.click(user.page.main_button.text(), user.page)
    user.click("Export…", user.window.rail)
    user.click("Use the defaults")
    user.click("Export")
    assert "self-test passed" in user.text_in(QApplication.activeModalWidget())
    assert (tmp_path / "cartpole-ort-cpu-fp32" / "run.py").is_file()
    assert user.clicks <= 10
    user.click("Done")


@pytest.mark.filterwarnings("ignore:Function. .QDrag")  # Qt 6.8 has no other constructor.
def test_networks_and_data_can_be_dropped(user):
    drop(user, user.page, DIGITS / "calibration")
    assert "Open a network first" in user.page.banner.text
    drop(user, user.page, SAMPLES / "cartpole" / "network.onnx")
    assert user.status("Network") == ("done", "7 layers")
    drop(user, user.page.canvas.view, DIGITS / "network.onnx")
    drop(user, user.page.canvas.view, DIGITS / "calibration" / "000.png")
    assert user.page.sample.path.name == "000.png"  # On the Try page, which passes a folder on.
    drop(user, user.page, DIGITS / "validation")
    assert user.status("Data") == ("done", "100 + 100 images")
    assert "Held out of the calibration data" in user.text_in(user.page.validation)
    drop(user, user.page.calibration, DIGITS / "calibration")
    assert user.status("Data") == ("done", "75 + 25 images")
    drop(user, user.page.validation, DIGITS)
    assert user.status("Data") == ("done", "100 + 200 images")


def test_the_next_window_has_the_same_layout_and_recent_files(user, tmp_path):
    network = shutil.copy(DIGITS / "network.onnx", tmp_path / "R&D.onnx")
    user.open(network)
    splitter = user.page.splitter
    splitter.moveSplitter(splitter.width() - 401, 1)
    user.click("Log")
    user.go_to("Build")
    assert user.page.details.width() == 400
    user.window.resize(1280, 660)
    user.window.set_theme("dark")
    assert user.window.close()

    user.window = again = Window()
    user.document = again.document
    try:
        again.show()
        assert (again.height(), again.jobs_bar.panel, again.preferences.theme) == (660, "Log", "dark")
        again.resize(1280, 660)
        again.recent_menu.aboutToShow.emit()
        first = again.recent_menu.actions()[0]
        assert first.text() == "R&&D.onnx"
        first.trigger()
        user.settle()
        assert (again.document.title, user.page.details.width()) == ("R&D.onnx", 400)
    finally:
        again.document.shut_down()
        again.deleteLater()


def test_keys_do_what_the_help_says(user, qtbot):
    shortcuts = [each.toString() for action in user.window.actions() for each in action.shortcuts()]
    assert len(shortcuts) == len(set(shortcuts))
    assert {"Ctrl+O", "Ctrl+S", "Ctrl+Z", "Ctrl+Shift+Z", "Ctrl+W", "Ctrl+Q", "F1"} <= set(shortcuts)
    user.click("Digit classifier")
    user.window.activateWindow()
    user.wait_until(user.window.isActiveWindow)
    qtbot.keyClick(user.window, Qt.Key.Key_3, CONTROL)
    qtbot.keyClick(user.window, Qt.Key.Key_Return, CONTROL)
    assert user.window.rail.buttons["Precision"].isChecked()
    qtbot.keyClick(user.window, Qt.Key.Key_F1)
    dialog = QApplication.activeModalWidget()
    user.type(dialog.search, "main button")
    assert user.cells(dialog.table) == [["Ctrl+Return", "Press the main button"]]
    dialog.table.selectRow(0)
    qtbot.keyClick(dialog.table, Qt.Key.Key_C, CONTROL)
    assert QApplication.clipboard().text() == "Ctrl+Return\tPress the main button"
    user.click("Close")


@pytest.mark.skipif(sys.platform != "linux", reason="Desktop entries are for Linux")
def test_the_desktop_entry_starts_this_python(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    entry = tmp_path / "applications" / f"{desktop.NAME}.desktop"
    assert str(entry) in workbench("window", "--install-desktop-entry").stdout
    monkeypatch.setattr(sys, "executable", "/my $env/100%/python")
    assert desktop.install() == entry
    fields = configparser.ConfigParser(interpolation=None)
    fields.read(entry)
    assert fields["Desktop Entry"]["Exec"] == r'"/my \\$env/100%%/python" -m workbench window %f'
    assert (tmp_path / "icons/hicolor/scalable/apps" / f"{fields['Desktop Entry']['Icon']}.svg").is_file()
    if shutil.which("desktop-file-validate"):
        assert subprocess.run(["desktop-file-validate", entry], capture_output=True, text=True).stdout == ""
