import shutil

import psutil
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QColor, QWheelEvent
from PySide6.QtWidgets import QApplication

from tests.support import FIXTURES
from workbench.base.colours import DARK, LIGHT
from workbench_ui import theme
from workbench_ui.pages.registry import PAGES

LEFT = Qt.MouseButton.LeftButton


def test_the_canvas_selects_pans_zooms_and_searches(user, qtbot):
    user.click("Digit classifier")
    canvas = user.page.canvas
    view = canvas.view

    def place(name):
        return view.mapFromScene(view.boxes["layer", name].pos())

    qtbot.mouseClick(view.viewport(), LEFT, pos=place("conv1"))
    user.settle()
    assert user.document.selection == ("layer", "conv1")
    assert "16 × 1 × 3 × 3" in user.text_in(user.page.details)
    qtbot.keyClick(view, Qt.Key.Key_Down)
    assert user.document.selection == ("layer", "bn1")

    before, start = place("conv1"), QPoint(30, 200)
    qtbot.mousePress(view.viewport(), LEFT, pos=start)
    qtbot.mouseMove(view.viewport(), start + QPoint(40, -60))
    qtbot.mouseRelease(view.viewport(), LEFT, pos=start + QPoint(40, -60))
    assert (place("conv1") - before, user.document.selection) == (QPoint(40, -60), ("layer", "bn1"))

    under, zoom = QPointF(place("bn1")), view.zoom
    turn = QWheelEvent(
        under,
        under,
        QPoint(),
        QPoint(0, 240),
        Qt.MouseButton.NoButton,
        Qt.KeyboardModifier.ControlModifier,
        Qt.ScrollPhase.NoScrollPhase,
        False,
    )
    QApplication.sendEvent(view.viewport(), turn)
    assert view.zoom > zoom
    assert (place("bn1") - under.toPoint()).manhattanLength() <= 5

    user.type(canvas.search, "gemm")
    assert user.document.selection == ("layer", "fc")
    assert view.viewport().rect().contains(place("fc"))
    user.click("Fit the graph (0)")
    assert view.visible_area.contains(view.extent)


def test_a_bad_file_shows_its_error_and_keeps_the_open_project(user, tmp_path):
    (tmp_path / "<b>junk.onnx").write_text("junk")
    user.open(tmp_path / "<b>junk.onnx")
    assert "<b>junk.onnx cannot be read" in user.text_in(user.page.banner)
    user.click("Cart-pole policy")
    user.open(tmp_path / "<b>junk.onnx")
    user.click("More", user.page.banner)
    user.click("Copy this message")
    QApplication.activePopupWidget().close()
    assert "Export or copy the network again" in QApplication.clipboard().text()
    assert user.status("Network") == ("done", "7 layers")


def test_a_project_whose_source_has_moved_opens_and_is_relinked(user, tmp_path):
    folder = shutil.copytree(FIXTURES / "project_v1", tmp_path / "project")
    (folder / "policy.onnx").rename(tmp_path / "elsewhere.onnx")
    user.open(folder / "policy.wbproj")
    assert f"It was at {folder / 'policy.onnx'}" in user.text_in(user.page)
    user.will_answer(tmp_path / "elsewhere.onnx")
    user.click("Change source…")
    assert user.status("Repair")[0] == "done"
    assert user.status("Measure")[0] == "unchecked"  # Its results are current, but hold no ranges to grade by.
    assert all(engine.latency and engine.accuracy for engine in user.document.workspace.engines)


@pytest.mark.parametrize("ending", ["cancelled", "failed"])
def test_a_build_can_be_cancelled_and_a_crash_is_only_an_error(user, unforked, ending):
    user.click("Digit classifier")
    user.go_to("Build")
    children = set(psutil.Process().children())
    user.click("Build", user.page, wait=False)
    user.wait_until(lambda: set(psutil.Process().children()) - children)
    if ending == "cancelled":
        user.wait_until(user.window.jobs_bar.cancel_button.isVisible)
        user.click("Cancel", user.window.jobs_bar)
    else:
        (set(psutil.Process().children()) - children).pop().kill()
        user.settle()
        assert "worker process was ended" in user.text_in(user.page.banner)
    user.click("Log")
    assert f"Build ort-cpu fp32: {ending}" in user.window.jobs_bar.log.toPlainText()
    assert user.status("Build") == ("to do", "no engines")


def test_every_page_fits_and_paints_in_both_themes(user, tmp_path):
    user.open(shutil.copytree(FIXTURES / "project_v1", tmp_path / "project") / "policy.wbproj")
    for choice, colours in (("dark", theme.DARK), ("light", theme.LIGHT)):
        user.window.set_theme(choice)
        for name in PAGES:
            user.go_to(name)
            picture = user.window.grab().toImage()
            assert (picture.width(), picture.height()) == (1280, 720)
            assert picture.pixelColor(theme.RAIL_WIDTH + 4, 300) == QColor(colours.page)


def test_a_change_of_theme_reaches_a_page_that_was_hidden(user):
    user.window.set_theme("light")
    user.window.files.open("sample:cartpole")
    user.settle()
    caption = user.window.page.subtitle
    user.window.show_page("Build")
    assert caption.palette().windowText().color().name() == LIGHT.muted
    user.window.set_theme("dark")
    user.wait_until(lambda: caption.palette().windowText().color().name() == DARK.muted)
