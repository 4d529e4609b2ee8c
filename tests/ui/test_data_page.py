import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QRadioButton

from tests.data.makers import WORDS, class_folders, classifier
from tests.data.test_made_up import agent_file
from tests.support import write_network
from tests.ui.test_accessibility import faults_in
from workbench.data.made_up import MadeUp


def options(user):
    return [
        (each.text(), each.isChecked()) for each in user.page.question.findChildren(QRadioButton) if each.isVisible()
    ]


def test_a_tables_columns_are_asked_about_chosen_in_order_and_shown(user, tmp_path):
    rows = np.random.default_rng(0).normal(size=(6, 5)).round(2)
    np.savetxt(tmp_path / "log.csv", rows, delimiter=",", header="T,p,q,r,action", comments="")
    user.open(write_network(tmp_path / "n.onnx", "g (float[N,4] obs) => (float[N,4] y) { y = Neg(obs) }"))
    user.go_to("Data")
    card = user.page.calibration
    user.will_answer(tmp_path / "log.csv")
    user.click("File…", card)
    assert ("Use T, p, q, r", True) in options(user)
    assert user.document.project.recipe.data.calibration is None

    user.click("Other columns…")
    dialog = QApplication.activeModalWidget()
    for key in "310":
        user.click_row(dialog.table, key)
    assert not user.button("Use these").isEnabled() and "Next is obs[3]" in user.text_in(dialog)
    user.qtbot.keyClick(dialog.table, Qt.Key.Key_Down)
    user.qtbot.keyClick(dialog.table, Qt.Key.Key_Down)
    user.qtbot.keyClick(dialog.table, Qt.Key.Key_Space)
    user.click("Use these")
    assert not user.page.question.isVisible()
    np.testing.assert_allclose(card.preview.thumbnails[0].numbers, rows[0, [3, 1, 0, 2]], rtol=1e-6)
    model = user.page.browser.table.model()
    headings = [model.headerData(column, Qt.Orientation.Horizontal) for column in range(model.columnCount())]
    assert headings == ["Sample", "T\n→ obs[2]", "p\n→ obs[1]", "q\n→ obs[3]", "r\n→ obs[0]", "action\nnot used"]
    assert [model.index(5, column).data() for column in range(6)] == ["line 7", *(f"{x:g}" for x in rows[5])]
    user.click("Columns…")
    assert [row[2] for row in user.cells(QApplication.activeModalWidget().table)][3:] == ["✓ obs[0]", "not used"]
    user.click("Cancel")


def test_class_names_answer_the_question_of_their_order(user, tmp_path):
    (tmp_path / "names.txt").write_text("\n".join(WORDS))
    user.open(classifier(tmp_path / "n.onnx"))
    user.go_to("Data")
    user.will_answer(class_folders(tmp_path / "set", WORDS))
    user.click("Folder…", user.page.validation)
    assert "Which class is each label?" in user.text_in(user.page.question)
    user.will_answer(tmp_path / "names.txt")
    user.click("Class names…")
    assert not user.page.question.isVisible()
    assert {(each.label, each.class_name) for each in user.page.validation.preview.thumbnails} == set(enumerate(WORDS))
    browser = user.page.browser
    assert user.cells(browser.classes) == [["All 10 classes", "40"], *([word, "4"] for word in WORDS)]
    user.click_row(browser.classes, "7")
    assert browser.caption.text().startswith("4 images")
    user.qtbot.keyClick(browser.grid, Qt.Key.Key_Home, Qt.KeyboardModifier.ControlModifier)
    user.qtbot.keyClick(browser.grid, Qt.Key.Key_Right)
    user.qtbot.keyClick(browser.grid, Qt.Key.Key_Return)
    user.wait_until(lambda: user.page.requests.is_idle)
    assert user.window.rail.buttons["Try"].isChecked() and "7_1.png" in user.text_in(user.page)


def test_the_end_of_many_samples_is_reached_without_the_rest_and_the_share_is_set(user, tmp_path, monkeypatch):
    np.save(tmp_path / "x.npy", np.arange(40_000.0).reshape(-1, 2))
    user.open(write_network(tmp_path / "n.onnx", "g (float[N,2] x) => (float[N,2] y) { y = Neg(x) }"))
    workspace, starts = user.document.workspace, []
    listing = workspace.list_samples
    monkeypatch.setattr(workspace, "list_samples", lambda *a, **k: starts.append(k["start"]) or listing(*a, **k))
    user.go_to("Data")
    user.page.take(tmp_path / "x.npy")
    user.settle()
    user.type(user.page.validation.share, "10\r")
    user.wait_until(lambda: user.page.validation.summary.text() == "2,000 samples")
    user.settle()
    assert user.document.script[-1].endswith("--hold-out 0.1")
    table = user.page.browser.table
    table.scrollToBottom()
    user.settle()
    name, first, _ = (table.model().index(17_999, column).data() for column in range(3))
    assert int(first) == 2 * int(name.removeprefix("row ")) > 39_990
    assert set(starts) == {0, 17_900}


def test_observations_are_made_up_from_the_agents_limits_where_int8_needs_them(user, tmp_path):
    user.open(agent_file(tmp_path))
    user.go_to("Build")
    user.choose(user.page.form.precision, "int8")
    user.click("Make up observations…")
    dialog = QApplication.activeModalWidget()
    assert [[dialog.table.text_at(row, end) for end in (0, 1)] for row in range(3)] == [
        ["", ""],
        ["-3", "3"],
        ["0", ""],
    ]
    assert not list(faults_in(dialog))
    user.type(dialog.high, "2,5")
    user.click("Make them up")
    assert dialog.notice.text.startswith("error has no lowest value.")
    user.qtbot.keyClicks(dialog.focusWidget(), "-7")
    user.click("Make them up")
    assert MadeUp.at(user.document.project.recipe.data.calibration.location).ranges == ((-7, 2.5), (-3, 3), (0, 2.5))
    assert user.page.main_button.isEnabled() and user.status("Data") == ("unchecked", "made up")
    assert "--make-up --range 'x[0]=-7:2.5' --range 'x[2]=0:2.5'" in user.document.script[-1]
