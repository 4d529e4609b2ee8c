"""The confusion matrix, the samples and the plot of values: on the Measure page, and between two networks."""

import shlex

from PySide6.QtCore import Qt
from PySide6.QtGui import QFontMetrics
from PySide6.QtWidgets import QApplication

from tests.colour_networks import COLOURS, colour_network, colour_pictures
from tests.ui.test_accessibility import faults_in
from workbench.viewmodel import DatasetSample
from workbench_ui.charts.axis import small_font
from workbench_ui.widgets.confusion import ConfusionMatrix

POOR = "ort-cpu-int8"


def click_item(user, view, row, column=0):
    place = view.visualRect(view.model().index(row, column)).center()
    user.qtbot.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=place)
    user.settle()


def test_of_a_thousand_classes_the_confused_come_first_and_any_can_be_found(qtbot):
    qtbot.addWidget(matrix := ConfusionMatrix())
    matrix.resize(400, 300)
    matrix.show()
    counts = {(at, at): 5 for at in range(1000)} | {(824, 568): 3, (10, 999): 1}
    matrix.show_counts(counts, [f"<b>name {at}" for at in range(1000)])
    assert matrix.classes[:4] == [824, 568, 10, 999] and len(matrix.classes) == 1000
    matrix.choose_cell(824, 824)
    with qtbot.waitSignal(matrix.cell_chosen) as chosen:
        qtbot.keyClick(matrix.grid, Qt.Key.Key_Right)
    assert chosen.args == [824, 568]
    assert "&lt;b&gt;name 568. 3 samples" in matrix.grid.currentIndex().data(Qt.ItemDataRole.ToolTipRole)
    qtbot.keyClicks(matrix.find_field, "NAME 568")
    assert matrix.classes == [568, 824]


def test_a_policys_worst_sample_opens_in_try_and_one_click_mends_the_engine(user, graded, monkeypatch):
    monkeypatch.setenv("WORKBENCH_MAX_TIMING_S", "0.1")
    user.open(graded)
    user.document.workspace.remove_engine("ort-cpu-fp32")
    user.go_to("Measure")
    page, worst = user.page, user.document.engine.accuracy.detail.values.worst
    view, opened = page.tab.view, []
    monkeypatch.setattr(user.document, "open_in_try", lambda *arguments: opened.append(arguments))
    assert view.samples.lines(0)[0] == worst[0].change
    plot = view.chart.plot
    plot.point_at(next(at for at, (_, point) in enumerate(plot.marks) if point.is_marked))
    user.qtbot.keyClick(plot, Qt.Key.Key_Return)
    click_item(user, view.samples, 1)
    assert opened == [(DatasetSample("validation", each.index), POOR) for each in worst[:2]]

    axis, metrics = plot.getAxis("left"), QFontMetrics(small_font())
    plot.box.setYRange(1000.00001, 1000.00002)
    user.settle()
    widest = max(map(metrics.horizontalAdvance, axis.tickStrings(axis.tickValues(*axis.range, axis.height())[0][1])))
    assert axis.width() > widest + metrics.height()  # The title has room beside the ticks.

    assert page.answer.sentence.text().startswith(f"Do not ship {POOR}") and not page.answer.export.isVisible()
    user.click("Keep sensitive layers in float", page.answer)
    assert user.document.engine.grade.is_ticked and "--apply" in user.document.script[-1]
    assert "Do not ship" not in page.answer.sentence.text()


def test_two_networks_are_compared_and_their_samples_stay_in_view_during_a_timing(user, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_MAX_TIMING_S", "0.1")
    user.open(colour_network(tmp_path / "a.onnx", bias={"green": 0.5}))
    workspace = user.document.workspace
    workspace.set_data(validation=colour_pictures(tmp_path / "pictures"), preprocess="unit").result()
    workspace.build("ort-cpu").result()
    user.go_to("Measure")
    page, view = user.page, user.page.tab.view
    user.click("Measure all", wait=False)
    user.wait_until(lambda: "Time the engines" in [job.title for job in user.document.jobs.active])
    user.click("Against the labels", wait=False)
    assert view.samples.lines(0)[:2] == ["Answered green", "Labelled blue"] and len(view.samples.samples) == 6
    user.settle()
    assert view.samples.lines(0)[2] == "blue/0.png"
    click_item(user, view.matrix.grid, 0, 0)
    assert (view.title.text(), len(view.samples.samples)) == ("Labelled red, answered red", 8)

    user.click("Compare…")
    dialog = QApplication.activeModalWidget()
    assert "Choose a project" in user.button("Compare").toolTip()
    user.will_answer(colour_network(tmp_path / "b.onnx", COLOURS[::-1]))
    user.click("Choose a network…")
    user.choose(dialog.form.preprocess, "The same as this project’s")
    user.click("Compare")
    assert dialog.sentence.text().startswith("Against b.onnx, a.onnx is less accurate (75.0% top-1 against 100.0%")
    assert shlex.split(user.document.script[-1])[-3:] == [str(tmp_path / "b.onnx"), "--preprocess", "same"]
    assert dialog.view.samples.lines(0) == ["blue → green", "Labelled blue", "blue/0.png"]
    assert not list(faults_in(dialog)) and dialog.height() <= 690
    click_item(user, dialog.view.samples, 2)
    assert user.page.sample == DatasetSample("validation", 2)
    user.go_to("Measure")
    user.click("Compare…", page)
    user.wait_until(lambda: QApplication.activeModalWidget().comparison)
    user.click("Close")
