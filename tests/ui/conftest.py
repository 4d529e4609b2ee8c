import threading
import time

import pytest
from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QAbstractButton, QApplication, QFileDialog, QLabel

from tests.measured_project import graded  # noqa: F401
from tests.support import workers
from workbench import Workspace
from workbench.workspace.operations import placement
from workbench_ui.window import Window


class User:
    """Works the real window with the mouse and the keyboard, and waits as a person would."""

    def __init__(self, qtbot, window):
        self.qtbot, self.window, self.document = qtbot, window, window.document
        self.clicks = 0

    @property
    def page(self):
        return self.window.page

    def wait_until(self, condition):
        # Sleeping lets the jobs' threads run, which Qt's own wait does not always do.
        deadline = time.monotonic() + 180
        while not condition():
            assert time.monotonic() < deadline
            QApplication.processEvents()
            time.sleep(0.005)

    def settle(self):
        for _ in range(2):
            self.qtbot.wait(10)
            self.wait_until(lambda: not self.document.jobs.active and not self.window.pending.isActive())
        for late in (getattr(self.window.page, "details", None), QApplication.activeModalWidget()):
            if pending := getattr(late, "pending", None):
                self.wait_until(lambda pending=pending: not pending.isActive())
                self.qtbot.wait(10)  # What has just been added is shown by an event.

    def button(self, name, within=None):
        buttons = (within or QApplication.activeModalWidget() or self.window).findChildren(QAbstractButton)
        return next(each for each in buttons if each.isVisible() and name in (each.text(), each.accessibleName()))

    def click(self, name, within=None, *, wait=True):
        button = self.button(name, within)
        assert button.isEnabled(), button.toolTip()
        self.clicks += 1
        self.qtbot.mouseClick(button, Qt.MouseButton.LeftButton)
        if wait:
            self.settle()

    def go_to(self, name):
        self.click(name, self.window.rail)

    def type(self, field, text):
        field.selectAll()
        self.qtbot.keyClicks(field, str(text))

    def choose(self, combo, text):
        combo.showPopup()
        view = combo.view()
        view.setCurrentIndex(view.model().index(combo.findText(text), 0))
        self.qtbot.keyClick(view, Qt.Key.Key_Return)
        assert combo.currentText() == text
        self.settle()

    def click_row(self, table, key):
        index = table.model().index([row.key for row in table.rows].index(key), 0)
        self.qtbot.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=table.visualRect(index).center())
        self.settle()

    def will_answer(self, answer):
        """Type a path into the next file dialog, or press a button of the next question."""

        def respond():
            dialog = QApplication.activeModalWidget()
            if isinstance(dialog, QFileDialog):
                # Not by findChild, after which PySide can crash on its wrappers of an earlier dialog's buttons.
                dialog.setFocus()  # A name is not selected while its field has the focus.
                dialog.selectFile(str(answer))
                dialog.accept()
            else:
                self.qtbot.mouseClick(dialog.button(answer), Qt.MouseButton.LeftButton)

        QTimer.singleShot(0, respond)

    def open(self, path):
        self.will_answer(path)
        self.click("Open", self.window.top_bar)

    def text_in(self, widget):
        return "\n".join(label.text() for label in widget.findChildren(QLabel) if label.isVisible())

    def cells(self, table):
        return [[getattr(cell, "text", cell) for cell in row.cells] for row in table.rows]

    def status(self, name):
        button = self.window.rail.buttons[name]
        return button.state, button.caption.text()


@pytest.fixture(autouse=True)
def no_unsaved_work():
    """What earlier tests have left would be offered in a banner."""
    for work in Workspace.unsaved():
        work.discard()


@pytest.fixture(scope="session")
def this_machine():
    with Workspace() as workspace:
        return workspace.machines().result()


@pytest.fixture
def user(qtbot, tmp_path, monkeypatch, this_machine):
    """This machine's devices are probed once for all windows. With a cluster they are probed afresh."""
    probe = placement.machines
    monkeypatch.setattr(placement, "machines", lambda job: probe(job) if job.cluster else this_machine)
    monkeypatch.setenv("WORKBENCH_SETTINGS", str(tmp_path / "window.json"))
    monkeypatch.chdir(tmp_path)
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
    children, threads = workers(), set(threading.enumerate())
    window = Window()
    window.showNormal()
    window.resize(1280, 720)
    user = User(qtbot, window)
    yield user
    assert window.minimumSizeHint().width() <= 1280
    assert window.minimumSizeHint().height() <= 720
    window.document.shut_down()
    window.deleteLater()
    qtbot.wait(10)
    assert workers() <= children
    user.wait_until(lambda: {thread for thread in threading.enumerate() if "jobs" in thread.name} <= threads)
