"""The window replaces a file only after asking, and never one that the project reads."""

import shutil

import pytest
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QFileDialog, QMessageBox

from workbench import Workspace

Button = QMessageBox.StandardButton


def will_choose_existing(user, name, answer):
    """Type the name, answer the question about it, and close the file dialog if that comes back."""
    questions = []

    def respond():
        dialog = QApplication.activeModalWidget()
        if isinstance(dialog, QMessageBox):
            questions.append(dialog.text())
            if answer == Button.Cancel:
                QTimer.singleShot(0, respond)
            dialog.button(answer).click()
        elif isinstance(dialog, QFileDialog) and questions:
            dialog.reject()
        else:
            QTimer.singleShot(0, respond)

    user.will_answer(name)
    QTimer.singleShot(0, respond)
    return questions


@pytest.mark.parametrize(("answer", "source"), [(Button.Yes, "sample:cartpole"), (Button.Cancel, "policy.onnx")])
def test_save_as_asks_about_the_name_with_its_suffix(user, graded, answer, source):
    user.click("Cart-pole policy")
    questions = will_choose_existing(user, graded.with_suffix(""), answer)
    user.click("Save")
    assert questions == ["net.wbproj already exists. Replace it?"]
    with Workspace(graded) as saved:
        assert saved.project.recipe.network.source.location.endswith(source)


def test_a_chart_is_not_saved_over_the_projects_data(user, graded):
    table = graded.with_name("states.csv")
    table.write_text("".join(f"0,0,0.00{row},{row}\n" for row in range(8)))
    kept = shutil.copy(table, graded.with_name("kept"))
    user.open(graded)
    user.document.workspace.set_data(validation=table).result()
    user.go_to("Measure")
    user.page.show_tab("Latency")
    will_choose_existing(user, table, Button.Yes)
    user.page.tab.cards["latency"].menu.actions()[2].trigger()
    user.settle()
    assert "holds the project's data" in user.page.banner.text
    assert table.read_bytes() == kept.read_bytes()
