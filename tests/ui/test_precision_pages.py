import shutil

from PySide6.QtWidgets import QComboBox

from workbench.network.builtin import SAMPLES
from workbench_ui.pages.precision.histogram import Histogram


def field(user, name):
    return next(
        box for box in user.page.details.findChildren(QComboBox) if box.isVisible() and box.accessibleName() == name
    )


def test_data_is_mended_layers_are_ranked_and_pinned_and_a_budget_is_met(user, tmp_path):
    folder = shutil.copytree(
        SAMPLES / "digits" / "calibration", tmp_path / "photos", ignore=shutil.ignore_patterns("*.csv")
    )
    (folder / "cut.png").write_bytes(b"\x89PNG")
    user.click("Digit classifier")
    user.go_to("Data")
    page = user.page
    user.will_answer(folder)
    user.click("Folder…", page.calibration)
    assert "cut.png cannot be read" in page.banner.text
    user.click("Skip them")
    assert page.calibration.summary.text() == "100 images (1 skipped)"

    user.click("Advanced")
    page.preprocessing.fields["mean"].setFocus()
    user.type(page.preprocessing.fields["mean"], "0.5")
    user.wait_until(lambda: "gets values from -0.5 to 0." in page.values.text())
    assert page.preset.currentText() == ""
    user.type(page.preprocessing.fields["deviation"], "0")
    user.wait_until(lambda: "greater than 0" in page.problem.text)
    user.choose(page.preset, "unit")

    user.go_to("Precision")
    page = user.page
    user.click("Rank layers")
    worst = user.document.project.results.effects[0].effects.layers[0].layer
    assert user.cells(page.table)[0][0] == worst
    user.click("Advanced")
    user.will_answer(tmp_path / "ranges")
    user.click("Save…")
    user.will_answer(tmp_path / "ranges.json")
    user.click("Load…")
    assert "In use: ranges.json" in user.text_in(page.details)
    user.click("Rank layers")
    user.click_row(page.table, worst)
    assert sum(chart.isVisible() for chart in page.details.findChildren(Histogram)) == 2
    user.choose(field(user, "Pin to"), "fp32")
    user.click("Unpin")
    assert user.document.project.recipe.pins == {}
    user.click("Undo")
    user.click("Heat map")
    heat = page.canvas.view.boxes["layer", worst].heat
    assert (heat.level, heat.text.endswith("pinned to fp32")) == (1, True)

    user.document.choose_precision("fp8", "cudnn")
    user.wait_until(lambda: page.subtitle.text() == "From ranges.json. Only int8 clips at the lines")
    user.document.choose_precision("int8", "ort-cpu")
    user.wait_until(lambda: "clips" not in page.subtitle.text())

    user.click("Next: Build in int8")
    user.click("Advanced")
    user.choose(user.page.form.budget.kind, "Largest error")
    user.type(user.page.form.budget.limit, "1e-9")
    user.click("Build", user.page)
    assert "No engine in int8 meets the budget" in user.page.banner.text
    user.click("Build the closest")
    assert "It meets the budget" in user.text_in(user.page.details)
    assert worst not in user.document.engine.build.written.int8_layers
