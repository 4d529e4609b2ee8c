"""The Try page, with the real window and the real prediction worker."""

import numpy as np
import psutil
import pytest
from PIL import Image
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent, QImage
from PySide6.QtWidgets import QApplication

from tests.predict.networks import GAINS, detector, flag, policy, segmenter
from tests.support import parsed, write_network
from workbench.viewmodel import DatasetSample


def answered(user):
    """The page's answer, once it has caught up."""
    page = user.page
    for _ in range(2):
        user.settle()
        user.wait_until(lambda: page.requests.is_idle and not page.fields.pending.isActive())
    return page.answer


def opened(user, network):
    user.open(network)
    user.go_to("Try")
    answered(user)
    return user.page


def drop(widget, *paths):
    given = QMimeData()
    given.setUrls([QUrl.fromLocalFile(path) for path in paths])
    buttons = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    widget.dropEvent(QDropEvent(QPointF(), Qt.DropAction.CopyAction, given, *buttons))


def test_a_policy_from_typing_to_int8_beside_it(user, tmp_path):
    page = opened(user, policy(tmp_path))
    first, second, _ = page.fields.rows
    user.type(page.fields.line, "1, 2, 3")
    assert answered(user).network.output.tolist() == [4, 11]
    assert [row.texts for row in page.view.bars.bars.rows] == [("4",), ("11",)]
    assert (second.field.text(), second.high) == ("2", 2)

    user.type(first.field, "x")
    user.type(page.fields.line, "1, 2\r")
    assert "x[0] is 'x', which is not a number" in first.error.text() and first.field.property("tone") == "bad"
    assert "2 values were given" in page.fields.line_error.text() and page.fields.line.property("tone") == "bad"
    assert answered(user).network.output.tolist() == [4, 11]

    user.qtbot.keyClick(first.slider, Qt.Key.Key_Home)
    assert answered(user).network.output.tolist() == ([-1, 2, 3] @ GAINS).tolist()
    assert first.error.isHidden() and page.fields.line.text() == "-1, 2, 3"
    curve = page.view.sweep.plot.chart.series[0].points
    assert [(point.x, point.y) for point in (curve[0], curve[-1])] == [(-1, 2), (1, 4)]

    user.click("Compare with int8…")
    user.click("Make them up")
    both = answered(user)
    assert both.engine_name == page.beside.combo.currentText() == "ort-cpu-int8"
    np.testing.assert_allclose(both.engine.output, both.network.output, atol=0.3)
    assert "on made-up data" in user.text_in(page.beside)
    assert "ort-cpu-int8 differs from the network by at most" in page.headline.text()
    user.click("Copy the command that gives this answer")
    assert parsed(QApplication.clipboard().text().split()[1:])["values"] == ["-1,2,3"]

    user.type(page.fields.rows[0].field, "50")
    assert answered(user).engine.output[0] < 10
    assert "x[0] is outside the calibration data" in page.banner.text
    assert page.view.sweep.second.findText("x[0]") == -1
    user.choose(page.view.sweep.second, "x[2]")
    answered(user)
    assert page.banner.isVisible() and page.view.sweep.maps[1].isVisible()
    user.qtbot.keyClick(page.view.sweep.maps[0], Qt.Key.Key_Down)
    assert answered(user).sample.rows["x"].tolist() == [[50, 2, pytest.approx(2.9)]]
    assert page.fields.range_of(2) == (-1, 3)

    psutil.Process(user.document.workspace._jobs.predicting.process._process.pid).kill()
    user.wait_until(lambda: not user.document.workspace._jobs.predicting._process.can_serve)
    user.document.workspace.rename("action", "torque").result()
    assert list(answered(user).network.outputs) == ["torque"]
    assert "is stale" in page.banner.text
    user.click("Rebuild")
    assert list(answered(user).engine.outputs) == ["torque"]
    assert user.document.engine.accuracy.outputs[0].name == "torque"

    user.go_to("Network")
    user.document.select(("layer", "gain"))
    user.window.named_actions["Activations"].run()
    both = answered(user)
    assert page.view.layers.shown.maps.ravel().tolist() == both.network.output.tolist()


def test_a_picture_is_dropped_anywhere_or_pasted_and_a_bad_one_leaves_the_answer(user, tmp_path):
    user.open(segmenter(tmp_path))
    drop(user.window, flag(tmp_path / "<b>flag.png"))
    user.settle()
    page = user.page
    assert list(answered(user).mask_shares) == [0, 2]  # A preview, under the choice that is marked.
    assert page.question.question.title == "How were the pictures prepared in training?"
    user.click("Dismiss the question")
    assert answered(user) is None and not user.document.project.recipe.data.knows_preprocessing
    drop(page, tmp_path / "<b>flag.png")
    answered(user)
    user.click("Use this")
    assert answered(user).mask_shares == {0: (0.5, 0.5), 2: (0.5, 0.5)}
    assert user.document.project.recipe.data.preprocessing.preset == "unit"
    view = page.view.picture.network.view
    assert (view.picture.size().toTuple(), view.marks.mask.shape) == ((48, 16), (16, 48))
    page.view.picture.threshold.setValue(90)
    assert list(answered(user).mask_shares) == [0]
    user.qtbot.keyClick(view, Qt.Key.Key_Plus)
    assert view.zoom > 1

    (tmp_path / "notes.jpg").write_text("no picture")
    drop(page, tmp_path / "notes.jpg")
    assert answered(user).sample.name == "<b>flag.png"
    assert page.bar.notice.isVisible() and "notes.jpg cannot be read as a picture" in page.bar.notice.text

    green = QImage(8, 8, QImage.Format.Format_RGB32)
    green.fill(Qt.GlobalColor.green)
    QApplication.clipboard().setImage(green)
    user.click("Paste")
    assert list(answered(user).mask_shares) == [1] and page.bar.notice.isHidden()
    QApplication.clipboard().clear()


def test_another_page_opens_a_sample_and_its_neighbours_are_a_click_away(user):
    user.click("Digit classifier")
    user.document.open_in_try(DatasetSample("validation", 4))
    page, both = user.page, answered(user)
    assert page.bar.number.value() == 5
    assert page.view.picture.network_classes.bars.rows[0].name == f"class {both.sample.label}"
    user.click("The next sample")
    assert answered(user).sample.name == "005.png"
    page.view.show_tab("Values")
    assert len(page.view.table.table.rows) == 10


@pytest.mark.sweep(1)
@pytest.mark.parametrize("kind", ["boxes", "curves"])
def test_other_kinds_of_answer(user, tmp_path, kind):
    if kind == "boxes":
        page = opened(user, detector(tmp_path))
        user.document.workspace.set_data(preprocess="unit", steps={"resize": "crop"}).result()
        Image.new("RGB", (80, 40), "white").save(tmp_path / "white.png")
        user.will_answer(tmp_path / "white.png")
        user.click("Choose a picture…")
        answered(user)
        marks = page.view.picture.network.view.marks
        assert ([box.corners for box in marks.boxes], marks.seen) == ([(0.375, 0.25, 0.625, 0.75)], (0.25, 0, 0.75, 1))
    else:
        text = "sums (float[T, 1, 1] x) => (float[T, 1, 1] y) { y = CumSum(x, axis) }"
        page = opened(user, write_network(tmp_path / "sums.onnx", text, {"axis": np.array(0)}))
        user.type(page.fields.line, " ".join(["1"] * 12))
        answered(user)
        assert [point.y for point in page.view.curves.plot.chart.series[0].points] == list(range(1, 13))
