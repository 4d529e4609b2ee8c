"""A tick in the window means that an engine is right, and a poor one is never put forward."""

import json
import shlex

import pyqtgraph as pg
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QMessageBox

from tests.support import workbench
from tests.ui.test_accessibility import faults_in
from workbench_ui.pages.common.verdicts import GradeCard

GOOD, POOR = "ort-cpu-fp32", "ort-cpu-int8"
ABOUT_ENGINES = ("Precision", "Build", "Measure")


def qualities(user, table):
    return {row[0]: row[1] for row in user.cells(table)}


def card_in(widget):
    (card,) = (each for each in widget.findChildren(GradeCard) if each.isVisible())
    return card.headline.text(), card.reason.text()


def export_status(user):
    return user.window.rail.export.state, user.window.rail.export.caption.text()


def open_wizard(user):
    user.click("Export…", user.window.rail)
    return QApplication.activeModalWidget()


def edit_results(project, change):
    stored = json.loads(project.read_text())
    change(stored["results"])
    project.write_text(json.dumps(stored))
    return project


def test_a_poor_engine_is_not_ticked_ringed_or_preselected_anywhere(user, graded):
    reason = workbench("validate", graded, "--json")["engines"][1]["quality_reason"]
    user.open(graded)
    assert [user.status(name) for name in ABOUT_ENGINES] == [("poor", "poor in int8"), *[("poor", "1 of 2 poor")] * 2]
    for name in ("Build", "Measure"):
        user.go_to(name)
        assert qualities(user, user.page.table) == {GOOD: "✓ Good", POOR: "✕ Poor"}
        assert "✓" not in "".join(user.cells(user.page.table)[1])
        assert user.page.table.current_key == GOOD
    assert user.page.answer.sentence.text().startswith(f"Ship {GOOD}")
    user.click_row(user.page.table, POOR)
    assert card_in(user.page.details) == ("✕ Poor", reason)
    assert not list(faults_in(user.window))
    user.page.show_tab("Latency")
    items = user.page.tab.cards["trade-off"].plot.plotItem.items
    marks = [each for each in items if isinstance(each, pg.ScatterPlotItem) and len(each.data) and each.isVisible()]
    highest = max(each.data["y"][0] for each in marks)
    assert [each.opts["symbol"] for each in marks if each.data["y"][0] == highest] == ["x"]
    assert len(marks) == 3  # The good engine has its dot and its ring.

    user.document.workspace.remove_engine(POOR)
    user.page.show_tab("History")
    user.settle()
    assert qualities(user, user.page.tab.table) == {POOR: "✕ Poor"}
    assert card_in(user.page.details) == ("✕ Poor", reason)
    # The project reopened in int8, which no engine bears out any longer.
    assert [user.status(name)[0] for name in ABOUT_ENGINES] == ["to do", "done", "done"]


def test_a_fair_engine_is_ticked_with_its_word(user, graded):
    def soften(results):
        results["accuracies"][-1]["accuracy"]["outputs"][0]["error_of_range"] = 3.0

    user.open(edit_results(graded, soften))
    user.go_to("Build")
    assert qualities(user, user.page.table) == {GOOD: "✓ Good", POOR: "✓ Fair"}
    assert user.status("Build") == ("done", "1 good, 1 fair")


def test_a_plain_build_is_unchecked_until_it_is_validated_and_its_remedy_mends_it(user, graded):
    user.open(graded)
    user.document.workspace.remove_engine(POOR)
    user.go_to("Build")
    form = user.page.form
    assert not form.plain.isVisible()
    user.click("Advanced")
    user.choose(form.precision, "fp32")
    assert not form.plain.isVisible() and not list(faults_in(user.window))
    user.choose(form.precision, "int8")
    user.qtbot.keyClick(form.plain, Qt.Key.Key_Space)
    form.batch.setValue(2)
    user.type(form.name, "raw")
    user.click("Build", user.page)
    assert "--plain" in shlex.split(user.document.script[-1])
    assert card_in(user.page.details)[0] == "? Unchecked"
    assert [user.status(name)[0] for name in ABOUT_ENGINES[:2]] == ["unchecked"] * 2
    user.click("Validate")
    assert card_in(user.page.details)[0] == "✕ Poor"
    user.click("Keep sensitive layers in float")
    built, validated = map(shlex.split, user.document.script[-2:])
    assert (built[1], "--plain" in built, validated[1]) == ("build", False, "validate")
    engine = user.document.engine
    assert (engine.name, engine.spec.precision, engine.spec.batch, engine.spec.plain) == ("raw", "int8", 2, False)
    assert card_in(user.page.details)[0].startswith("✓")
    assert user.status("Build")[0] == "done"
    kept = user.text_in(user.page.details).partition("Layers kept in float")[2]
    assert "it was poor" in kept and engine.build.guard.raised[0].layer in kept


def test_with_no_data_nothing_about_engines_is_ticked(user, graded):
    user.open(graded.with_name("policy.onnx"))
    user.go_to("Build")
    user.click("Build", user.page)
    wizard = open_wizard(user)
    user.click("Use the defaults")
    assert not wizard.review_page.with_samples.isEnabled()
    user.click("Export")
    assert wizard.result_page.headline.text().endswith("The engine is unchecked")
    user.click("Done")
    assert [user.status(name) for name in ("Build", "Measure")] == [("unchecked", "1 unchecked")] * 2
    assert (user.status("Precision")[0], export_status(user)) == ("to do", ("unchecked", "not verified"))
    user.click("Add data")
    assert user.window.rail.buttons["Data"].isChecked()


def test_the_wizard_exports_a_poor_engine_only_when_told_to(user, graded):
    user.open(graded)
    user.document.select_engine(POOR)
    wizard = open_wizard(user)
    table = wizard.engine_page.table
    assert (table.current_key, qualities(user, table)) == (GOOD, {GOOD: "✓ Good", POOR: "✕ Poor"})
    user.click("Cancel")
    user.document.workspace.remove_engine(GOOD)
    wizard = open_wizard(user)
    assert export_status(user) == ("poor", "all are poor")
    assert wizard.engine_page.table.current_key is None and not wizard.next_button.isEnabled()
    user.qtbot.keyClick(wizard.engine_page.table, Qt.Key.Key_Down)
    user.qtbot.keyClick(wizard.engine_page.table, Qt.Key.Key_Space)
    assert card_in(wizard) == ("✕ Poor", user.document.engine.grade.reason)
    assert not wizard.next_button.isEnabled() and not wizard.skip_button.isEnabled()
    assert not list(faults_in(wizard))
    user.qtbot.keyClick(wizard.quality.anyway, Qt.Key.Key_Space)
    user.click("Use the defaults")
    user.click("Export")
    assert wizard.result_page.headline.text().endswith("The engine is poor")
    assert json.loads((wizard.destination_page.path / "manifest.json").read_text())["self_test"]["own_cases"] == 0
    user.click("Done")
    words = shlex.split(user.document.script[-1])
    assert "--allow-poor" in words and "--with-samples" not in words
    assert export_status(user) == ("poor", "exported, poor")
    assert not open_wizard(user).quality.anyway.isChecked()
    user.click("Cancel")


def test_the_wizard_mends_a_poor_engine_and_then_needs_no_consent(user, graded):
    user.open(graded)
    wizard = open_wizard(user)
    user.click_row(wizard.engine_page.table, POOR)
    user.click("Keep sensitive layers in float")
    assert wizard.engine_page.table.current_key == POOR and card_in(wizard)[0].startswith("✓")
    assert wizard.next_button.isEnabled() and not wizard.quality.anyway.isVisible()
    user.click("Cancel")


def test_an_engine_that_the_export_finds_poor_waits_at_the_review(user, graded):
    user.open(edit_results(graded, lambda results: results["accuracies"].clear()))
    wizard = open_wizard(user)
    assert wizard.engine_page.table.current_key == POOR
    user.click("Use the defaults")
    bundle = wizard.destination_page.path
    user.click("Export")
    assert wizard.review_page.isVisible() and card_in(wizard)[0] == "✕ Poor"
    assert not bundle.exists() and not wizard.next_button.isEnabled()
    assert wizard.banner.text == "The engine has proved poor, so nothing was written."
    for box in (wizard.quality.anyway, wizard.review_page.with_samples):
        user.qtbot.keyClick(box, Qt.Key.Key_Space)
    user.click("Export")
    assert {"--allow-poor", "--with-samples"} <= set(shlex.split(user.document.script[-1]))
    manifest = json.loads((bundle / "manifest.json").read_text())
    assert manifest["quality"] == "poor" and manifest["self_test"]["own_cases"] > 0
    user.click("Done")
    wizard = open_wizard(user)
    user.will_answer(bundle / "manifest.json")
    user.click("Verify a bundle…")
    assert wizard.result_page.headline.text().endswith("The engine is poor")
    user.click("Done")


@pytest.mark.parametrize(
    ("answer", "precision"), [(QMessageBox.StandardButton.Cancel, "int8"), (QMessageBox.StandardButton.Yes, "fp32")]
)
def test_another_engines_name_is_taken_only_after_a_question(user, graded, answer, precision):
    user.open(graded)
    user.go_to("Build")
    user.choose(user.page.form.precision, "fp32")
    user.click("Advanced")
    user.type(user.page.form.name, POOR)
    user.will_answer(answer)
    user.click("Build", user.page)
    assert user.document.project.recipe.engine(POOR).precision == precision
    assert any("--force" in line for line in user.document.script) == (precision == "fp32")
