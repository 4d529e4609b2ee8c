import csv
import json
import shlex
from xml.etree import ElementTree

import pytest
from PIL import Image, ImageColor
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QApplication, QLabel

from tests.measured_project import NARROW, WIDE
from tests.support import workbench
from workbench.base import formatting
from workbench_ui import theme
from workbench_ui.charts.plot import Plot
from workbench_ui.pages.measure.views import GROUPS, VIEWS

FP32, INT8 = "ort-cpu-fp32", "ort-cpu-int8"


@pytest.fixture
def page(user, measured):
    user.open(measured)
    user.go_to("Measure")
    return user.page


def show(user, name):
    tabs, index = user.page.views.tabs, [name in views for views in GROUPS.values()].index(True)
    user.qtbot.mouseClick(tabs, Qt.MouseButton.LeftButton, pos=tabs.tabRect(index).center())
    user.click(name, user.page.views) if index else user.settle()
    return user.page.tab


def pixel_of(plot, wanted):
    return plot.pixel_of(next(index for index, mark in enumerate(plot.marks) if wanted(*mark)))


def click(user, plot, wanted):
    user.qtbot.mouseClick(plot.viewport(), Qt.MouseButton.LeftButton, pos=pixel_of(plot, wanted))
    user.settle()


def selected_on(canvas):
    return {name for (_, name), box in canvas.view.boxes.items() if box.is_selected}


def test_a_chart_is_read_zoomed_and_saved_with_the_mouse_and_with_the_keys(user, page, tmp_path):
    card, (fp32, int8) = show(user, "Latency").cards["trade-off"], user.document.workspace.engines
    plot = card.plot
    assert page.answer.sentence.text().startswith(f"Ship {FP32}: it is good (100% agreement on")
    at = pixel_of(plot, lambda series, _: series.name == FP32)
    assert plot.grab().toImage().pixelColor(at + QPoint(0, 2)).name() == theme.series_colour(0)
    user.qtbot.mouseMove(plot.viewport(), at + QPoint(2, 2))
    assert plot.readout.text().startswith(f"{FP32}\n")
    assert "Agreement: 100%" in plot.readout.text()
    click(user, plot, lambda series, _: series.name == FP32)
    assert page.table.current_key == FP32
    assert formatting.duration(fp32.latency.p50_ms) in user.text_in(page.details)
    show(user, "Figures")
    for text in ("95% confidence", "Python", "First run", "Peak", "File size", "is the fastest within the budget"):
        assert text in user.text_in(page.details)
    show(user, "Latency")

    (left, right), _ = whole = plot.box.viewRange()
    place, none = QPointF(at), (Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier)
    QApplication.sendEvent(
        plot.viewport(),
        QWheelEvent(
            place, plot.mapToGlobal(place), QPoint(), QPoint(0, 120), *none, Qt.ScrollPhase.NoScrollPhase, False
        ),
    )
    (low, high), _ = plot.box.viewRange()
    assert high - low < 0.9 * (right - left)
    user.qtbot.keyClick(plot, Qt.Key.Key_0)
    assert plot.box.viewRange() == whole
    plot.point_at(0)
    for key in (Qt.Key.Key_Down, Qt.Key.Key_Return):
        user.qtbot.keyClick(plot, key)
    assert page.table.current_key == INT8

    for action, name in zip(card.menu.actions(), ("picture", "drawing", "data"), strict=False):
        user.will_answer(tmp_path / name)
        action.trigger()
        user.settle()
    colours = {colour for _, colour in Image.open(tmp_path / "picture.png").convert("RGB").getcolors(1 << 20)}
    assert {ImageColor.getrgb(theme.series_colour(index)) for index in (0, 1)} <= colours
    assert ElementTree.parse(tmp_path / "drawing.svg").getroot().get("aria-label") == "Accuracy against latency"
    rows = list(csv.DictReader((tmp_path / "data.csv").read_text("utf-8-sig").splitlines()))
    assert [float(row["Agreement, %"]) for row in rows[:2]] == [100, int8.accuracy.agreement]
    user.will_answer(tmp_path / "data.csv" / "inside.png")
    card.menu.actions()[0].trigger()
    user.settle()
    assert "Cannot write" in page.banner.text


def test_the_layer_charts_the_sentences_and_the_graph_have_one_selection(user, page):
    user.click_row(page.table, FP32)
    layers = show(user, "Layers")
    click(user, layers.card.plot, lambda _, point: WIDE in point.layers)
    assert {WIDE, "relu"} == selected_on(layers.canvas) == set(user.document.selected_layers)
    assert NARROW not in selected_on(layers.canvas)
    assert WIDE in user.text_in(page.details)
    assert all(
        each.textFormat() == Qt.TextFormat.PlainText for each in page.findChildren(QLabel) if WIDE in each.text()
    )
    slowest = layers.card.plot.marks[0][1]
    assert layers.canvas.view.boxes["layer", slowest.layers[0]].heat.level == 1

    click(user, show(user, "Roofline").card.plot, lambda _, point: NARROW in point.layers)
    assert NARROW in user.document.selected_layers
    why = show(user, "Why")
    assert NARROW in selected_on(why.canvas)
    user.document.select(None)
    user.qtbot.mouseClick(why.reasons.sentences[0], Qt.MouseButton.LeftButton)
    reason = next(each for each in user.document.workspace.explanation(FP32).reasons if each.layers)
    assert selected_on(why.canvas) == set(reason.layers)

    show(user, "Layers")
    user.choose(layers.other, layers.other.itemText(layers.other.findData(INT8)))
    assert f"Profile runs {INT8}" in user.text_in(layers.empty)
    user.click("Copy this view’s command")
    assert QApplication.clipboard().text().endswith(f"net.wbproj --engine {INT8}")
    user.click("Profile")
    assert [series.name for series in layers.card.plot.chart.series] == [FP32, INT8]


def test_a_charts_command_writes_what_its_menu_does(user, page, tmp_path):
    user.click_row(page.table, INT8)
    timing = show(user, "Runs")
    timing.alone.click()
    actions = {action.text(): action for action in timing.cards["trace"].menu.actions()}
    actions["Copy as command"].trigger()
    assert shlex.split(QApplication.clipboard().text())[3:6] == ["trace", "--engine", INT8]
    user.will_answer(path := tmp_path / "runs.csv")
    actions["Save as CSV…"].trigger()
    user.settle()
    saved = path.read_bytes()
    path.unlink()
    workbench(*shlex.split(user.document.script[-1])[1:])
    assert path.read_bytes() == saved


def test_the_table_of_layers_has_each_step_and_shares_the_selection(user, page):
    user.click_row(page.table, FP32)
    layers, steps = show(user, "Layers"), user.document.engine.profile.layers
    user.click("Table")
    assert user.cells(layers.table)[0][1] == max(steps, key=lambda step: step.ms).name
    user.choose(layers.order, "In running order")
    assert [row[1:3] for row in user.cells(layers.table)] == [[step.name, "fp32"] for step in steps]
    user.click_row(layers.table, "0")
    assert user.document.selected_layers == steps[0].layers
    user.document.select(("layer", NARROW))
    assert NARROW in steps[int(layers.table.current_key)].layers


def test_steps_that_a_build_has_listed_are_shown_before_any_profile(user, measured):
    stored = json.loads(measured.read_text())
    for build in stored["results"]["builds"]:
        build["outcome"]["layers"] = [{"name": "fused", "layers": [WIDE, "relu"], "precision": "int8"}]
    measured.write_text(json.dumps(stored))
    user.open(measured)
    user.go_to("Measure")
    user.click_row(user.page.table, INT8)
    table = show(user, "Layers").table
    assert table.isVisible()
    assert user.cells(table) == [[f"{WIDE}, relu", "fused", "int8", formatting.ABSENT, formatting.ABSENT]]


def test_engines_are_timed_on_the_chosen_threads(user, page):
    show(user, "Latency")
    user.type(page.threads, 1)
    user.click("Measure all")
    assert [engine.latency.threads for engine in user.document.workspace.engines] == [1, 1]
    assert user.document.script[-1].endswith("--threads 1")
    show(user, "Batch sizes")
    user.click("Copy this view’s command")
    assert QApplication.clipboard().text().endswith(f"--engine {FP32} --threads 1")
    user.click("Find the best engine…")
    user.click("Copy as command")
    assert "--threads 1" in QApplication.clipboard().text()
    user.click("Cancel")


def test_every_view_fits_and_earlier_builds_can_be_set_beside_the_engines(user, page, tmp_path):
    user.window.activateWindow()  # A shortcut needs it, and the file dialog has taken the focus.
    user.wait_until(user.window.isActiveWindow)
    place = page.views.geometry().topLeft()
    page.banner.show_warning("A warning of\nseveral lines. " * 20)
    for name in (*VIEWS[1:], *VIEWS[:2]):
        user.qtbot.keyClick(page.views.tabs, Qt.Key.Key_PageDown, Qt.KeyboardModifier.ControlModifier)
        user.settle()
        assert (page.views.view, page.views.geometry().topLeft()) == (name, place)
        assert page.minimumSizeHint().width() <= page.width()
        assert page.tab.minimumSizeHint().width() <= page.tab.width()
        assert page.minimumSizeHint().height() <= page.height()
    page.views.tabs.setFocus()
    stops = []
    for _ in range(7):
        user.qtbot.keyClick(user.window.focusWidget(), Qt.Key.Key_Tab)
        stops.append(user.window.focusWidget())
    shown = [card.plot for card in page.tab.cards.values() if card.isVisible()]
    assert [each for each in stops if isinstance(each, Plot)] == shown and len(shown) == 2
    user.click_row(page.table, INT8)
    timing = show(user, "Runs")
    timing.alone.click()
    assert [series.name for series in timing.cards["trace"].plot.chart.series] == [INT8]
    assert [point.x for _, point in show(user, "Batch sizes").cards["batch-memory"].plot.marks] == [1, 8]

    user.document.workspace.build("ort-cpu", "int8", batch=4, name="an engine with a rather long name").result()
    user.settle()
    assert page.table.columnWidth(0) >= 120
    user.click_row(page.table, INT8)

    then = user.document.workspace.engines[1].latency
    user.document.workspace.pin(NARROW, "fp32").result()
    user.settle()
    assert f"{INT8} is stale" in user.button("Measure batch sizes").toolTip()
    assert "Build again" in [each.text() for each in page.answer.buttons if each.isVisible()]
    history = show(user, "History")
    assert user.cells(history.table)[0][:3:2] == [INT8, "earlier build"]
    user.click("Compare in the charts")
    (past,) = (series for series in show(user, "Latency").cards["latency"].plot.chart.series if series.is_past)
    assert past.points[0].label == formatting.duration(then.p50_ms)

    user.will_answer(tmp_path / "all")
    user.click("Report…")
    assert page.banner.text == "Wrote all.html."
    assert "earlier build" in (tmp_path / "all.html").read_text("utf-8")


def test_the_best_engine_is_found_and_gated(user, tmp_path):
    user.click("Cart-pole policy")
    user.go_to("Repair")
    user.click("Repair all")
    user.go_to("Measure")
    assert "Build an engine first" in user.button("Gate…").toolTip()
    user.click("Find the best engine…")
    dialog = QApplication.activeModalWidget()
    user.choose(dialog.budget.kind, "Largest error")
    user.type(dialog.budget.limit, "little")
    assert "must be a number" in user.button("Find").toolTip()
    user.type(dialog.budget.limit, "0.001")
    for name, box in dialog.targets.items():
        box.setChecked(name == "ort-cpu")
    user.click("Copy as command")
    assert QApplication.clipboard().text().endswith("--max-error 0.001 --target ort-cpu")
    seen, page = [], user.page
    user.document.jobs.changed.connect(lambda: seen.append((page.answer.sentence.text(), user.cells(page.table))))
    user.click("Find")
    assert ("Finding the best engine: step 1 of 4", [[FP32, "To build", "–"], [INT8, "To build", "–"]]) in seen
    assert [FP32, "Built", "–"] in [rows[0] for sentence, rows in seen if sentence.endswith(("2 of 4", "3 of 4"))]
    assert user.page.table.current_key == user.document.workspace.recommendation.engine == FP32

    user.click("Gate…")
    gate = QApplication.activeModalWidget()
    (tmp_path / "other.json").write_text("{}")
    user.will_answer(tmp_path / "other.json")
    user.click("Check against a baseline…")
    assert "cannot be read as a baseline" in gate.banner.text
    user.will_answer(tmp_path / "good")
    user.type(gate.threads, 1)
    user.click("Save a baseline…")
    assert json.loads((tmp_path / "good.json").read_text())["engines"][0]["latency"]["threads"] == 1
    user.will_answer(tmp_path / "good.json")
    user.click("Check against a baseline…")
    assert ["Passed, but unchecked", FP32, "accuracy"] in [row[:3] for row in user.cells(gate.table)]
    user.will_answer(tmp_path / "checks.xml")
    user.click("Save the checks…")
    assert len(list(ElementTree.parse(tmp_path / "checks.xml").iter("testcase"))) == len(gate.table.rows)
    assert shlex.split(user.document.script[-1])[-2:] == ["--junit", str(tmp_path / "checks.xml")]
    user.click("Close")


def test_a_budget_that_the_samples_cannot_assure_says_so_before_the_search(user, page):
    user.click("Find the best engine…")
    dialog = QApplication.activeModalWidget()
    user.type(dialog.budget.limit, "100")
    assert "That needs at least 299 samples" in user.text_in(dialog)
    user.type(dialog.budget.limit, "90")
    assert "too few" not in user.text_in(dialog)
    user.click("Cancel")
    user.go_to("Build")
    user.choose(user.page.form.precision, "int8")
    user.click("Advanced")
    user.choose(user.page.form.budget.kind, "Minimum agreement, %")
    user.type(user.page.form.budget.limit, "100")
    user.settle()
    assert "That needs at least 299 samples" in user.text_in(user.page.form)
