import shutil

import numpy as np
import pytest
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QMessageBox

from tests.safety.conftest import original, project, state  # noqa: F401
from tests.safety.helpers import eventually, names, program
from tests.support import workbench
from workbench import InputError, Workspace
from workbench_ui.project_files.conflict_dialog import ConflictDialog

# ruff: noqa: F811

WINDOW_THAT_BUILDS = """
import sys
from PySide6.QtWidgets import QApplication
from workbench_ui.window import Window
application, window = QApplication([]), Window()
window.document.replaced.connect(lambda: window.document.workspace.build("ort-cpu", name="never saved"))
window.show()
window.files.open(sys.argv[1])
application.exec()
"""


@pytest.fixture
def killed(project, state):
    with program(WINDOW_THAT_BUILDS, project.parent / "net.onnx") as app:
        eventually(lambda: list(state.glob("unsaved/*/unsaved.json")))
        app.kill()


def test_the_next_start_offers_what_a_killed_window_had_not_saved(killed, user, tmp_path):
    user.settle()
    assert "unsaved work on net.onnx" in user.window.notices.unsaved.text
    user.click("Recover…")
    assert user.cells(QApplication.activeModalWidget().table)[0][::2] == ["net.onnx (never saved)", "Build never saved"]
    user.click("Copy as command")
    assert QApplication.clipboard().text() == f"workbench recover {Workspace.unsaved()[0].id} --output net.wbproj"
    user.click("Recover")
    assert (names(user.document.workspace), user.window.notices.isHidden()) == (["never saved"], True)
    assert user.document.workspace.rebuild().result() == ()
    user.will_answer(QMessageBox.StandardButton.Discard)
    user.window.close()
    assert Workspace.unsaved() == ()


@pytest.fixture
def no_state_folder(state, monkeypatch):
    (state / "a file").touch()
    monkeypatch.setenv("WORKBENCH_STATE", str(state / "a file"))


def test_the_window_says_when_nothing_can_be_recovered(no_state_folder, user):
    user.settle()
    assert user.window.notices.state.isVisible()
    assert "unsaved work cannot be recovered" in user.window.notices.state.text


def test_discarding_unsaved_work_takes_two_clicks(user, project):
    with Workspace(project) as other:
        other.remove_engine("e")
        with pytest.raises(InputError):
            other.save(project / "under a file.wbproj")
    user.open(project)
    user.click("Recover…")
    user.click("Discard")
    assert len(Workspace.unsaved()) == 1
    user.click("Discard for good")
    assert (Workspace.unsaved(), QApplication.activeModalWidget(), names(user.document.workspace)) == ((), None, ["e"])


def test_a_commands_save_appears_in_the_window(user, project):
    user.open(project)
    user.document.workspace.remove_engine("e")
    workbench("rename", project, "y", "theirs")
    user.wait_until(user.window.notices.disk.isVisible)
    user.settle()
    assert (user.document.summary.outputs[0].name, names(user.document.workspace)) == ("theirs", [])


@pytest.fixture
def conflict(user, project):
    user.open(project)
    user.document.workspace.rename("y", "ours").result()
    workbench("rename", project, "y", "theirs")


def test_a_conflict_can_keep_both(user, project, conflict, monkeypatch):
    suggested = []
    monkeypatch.setattr("workbench_ui.dialogs.ask_project_name", lambda _, path: suggested.append(path) or path)
    user.wait_until(user.window.notices.disk.isVisible)
    assert "its own change to the network" in user.window.notices.disk.text
    QTimer.singleShot(0, lambda: user.click("Keep both", wait=False))
    user.click("Resolve…")
    assert [Workspace(path).edits[0].edit.new for path in (project, *suggested)] == ["theirs", "ours"]
    assert (user.document.title, user.window.notices.isHidden()) == ("p-mine.wbproj", True)


def test_a_save_that_conflicts_can_take_theirs_and_undo_brings_ours_back(user, conflict):
    def take_theirs():
        if isinstance(QApplication.activeModalWidget(), ConflictDialog):
            user.click("Take theirs", wait=False)

    timer = QTimer(interval=10, timeout=take_theirs)
    timer.start()
    assert not user.window.files.save()
    timer.stop()
    user.settle()
    assert user.document.summary.outputs[0].name == "theirs"
    user.click("Undo", user.window.top_bar)
    assert user.document.summary.outputs[0].name == "ours"


def test_a_network_that_moved_nearby_is_relinked_in_one_click(user, project):
    (folder := project.parent / "models").mkdir()
    (project.parent / "net.onnx").rename(folder / "net.onnx")
    user.open(project)
    assert user.document.failure and str(folder) in user.window.notices.links.text
    export = user.window.rail.export
    assert (export.state, export.caption.text(), export.button.isEnabled()) == ("attention", "needs the network", False)
    for name in ("Build", "Measure"):
        user.go_to(name)
        assert "The network cannot be read" in user.page.main_button.toolTip()
    user.click("Relink")
    assert (export.caption.text(), export.button.isEnabled()) == ("ready", True)
    assert (user.document.failure, user.document.workspace.engines[0].state) == (None, "built")
    assert user.document.summary.outputs[0].name == "y"


def test_export_waits_for_data_that_is_missing(user, project):
    (project.parent / "samples.npy").unlink()
    user.open(project)
    assert user.window.rail.export.caption.text() == "needs the data"
    assert "The calibration data cannot be found" in user.button("Export…").toolTip()


def test_a_project_that_moved_alone_finds_its_files_in_a_chosen_folder(user, project, tmp_path):
    (far := tmp_path / "far" / "away").mkdir(parents=True)
    user.open(shutil.copy(project, far))
    assert "network and calibration data cannot be found" in user.window.notices.links.text
    user.go_to("Data")
    data_page = user.page
    assert "no longer there" in data_page.calibration.warnings.text
    user.go_to("Network")
    user.click("Relink files…", user.page)
    dialog = QApplication.activeModalWidget()
    for place, states in ((far, ["Missing"] * 2), (tmp_path / "home", ["Relinked"] * 2)):
        user.will_answer(place)
        user.click("Search a folder…", dialog)
        assert [cells[1] for cells in user.cells(dialog.table)] == states
        assert dialog.banner.isVisible() == (place == far)
    user.click("Close", dialog)
    assert user.document.failure is None
    user.go_to("Data")
    assert data_page.calibration.warnings.isHidden() and data_page.browser.pages.total


def test_changed_data_is_told_of_on_opening_and_the_cache_can_be_cleaned(user, project):
    workbench("remove", project, "--engine", "e")
    np.save(project.parent / "samples.npy", np.ones((4, 2), np.float32))
    user.open(project)
    assert "calibration data changed on disk" in user.window.notices.links.text
    user.window.notices.clean_cache()
    user.settle()
    assert "Freed" in user.window.notices.disk.text
    assert list(project.with_suffix(".wbcache").glob("engines/*")) == []
