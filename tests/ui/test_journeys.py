"""The whole path, by clicks."""

import json

import numpy as np
import pyqtgraph as pg
import pytest
from PySide6.QtWidgets import QApplication, QLineEdit, QMessageBox

from tests.support import real_file, workbench
from workbench.network.builtin import SAMPLES


@pytest.mark.pool("real networks")
def test_a_matlab_agent_becomes_a_bundle_that_gives_its_actions(user, tmp_path):
    name = "yaw_ddpg_agent_scaling3.mat"
    cases = json.loads(real_file("matlab/expected.json").read_text())[name]
    user.open(real_file(f"matlab/{name}"))
    assert user.status("Repair") == ("attention", "1 blocker")
    user.click("Next: Repair")
    assert user.cells(user.page.table) == [["ActorScaling", "ScalingLayer", "Every target", "Affine"]]
    assert [field.text() for field in user.page.details.findChildren(QLineEdit) if field.isVisible()] == ["3", "0"]
    user.click("Repair all")
    assert "Largest difference 0 " in user.text_in(user.page.details)
    user.go_to("Build")
    user.click("Build", user.page)
    user.will_answer(tmp_path / "yaw.wbproj")
    user.click("Save")
    user.click("Export…", user.window.rail)
    for button in ("Next", "Next", "Next", "Export"):
        user.click(button)
    assert "self-test passed" in user.text_in(QApplication.activeModalWidget())
    user.click("Done")

    assert (tmp_path / "yaw-ort-cpu-fp32" / "run.py").is_file()
    np.savez("in.npz", observation=[case["observation"] for case in cases])
    workbench("run", "yaw.wbproj", "--engine", "ort-cpu-fp32", "--input", "in.npz", "--output", "out.npz")
    expected = [case["network_output"] for case in cases]
    np.testing.assert_allclose(np.load("out.npz")["action"], expected, rtol=0, atol=1e-5)


def test_a_classifier_is_calibrated_built_measured_and_exported(user, tmp_path):
    user.open(SAMPLES / "digits" / "network.onnx")
    user.click("Next: Data")
    for card, folder in ((user.page.calibration, "calibration"), (user.page.validation, "validation")):
        user.will_answer(SAMPLES / "digits" / folder)
        user.click("Folder…", card)
        shown = user.page.browser.pages.at(3)
        assert shown.class_name == f"class {shown.name.removesuffix('.png')[-1]}"
    assert user.status("Data") == ("done", "100 + 200 images")

    user.click("Next: Precision")
    user.click("Calibrate", user.page)
    assert user.cells(user.page.table)[0][:3] == ["image", "", "0 to 1"]
    user.click("Next: Build in int8")
    user.click("Build", user.page)
    user.choose(user.page.form.precision, "fp32")
    user.click("Build", user.page)
    assert [[row[0], *row[2:4]] for row in user.cells(user.page.table)] == [
        ["ort-cpu-int8", "ORT CPU", "int8, 2 layers fp32"],
        ["ort-cpu-fp32", "ORT CPU", "fp32"],
    ]

    user.click("Next: Measure")
    user.click("Measure all")
    assert user.status("Measure") == ("done", "up to date")
    assert user.cells(user.page.table)[1] == ["ort-cpu-fp32", "✓ Good", "1.0×"]
    assert user.page.answer.sentence.text() == user.document.workspace.advice.sentence
    user.page.show_tab("Speed")
    times = sorted(engine.latency.p50_ms for engine in user.document.workspace.engines)
    items = user.page.tab.cards["latency"].plot.plotItem.items
    bars = [item.opts["x1"][0] for item in items if isinstance(item, pg.BarGraphItem)]
    assert bars[0] / bars[1] == pytest.approx(times[0] / times[1])

    user.click_row(user.page.table, "ort-cpu-int8")
    user.click("Export…", user.window.rail)
    wizard = QApplication.activeModalWidget()
    user.click("Next")
    user.click("Next")
    user.type(wizard.destination_page.folder, tmp_path)
    user.type(wizard.destination_page.name, "taken")
    user.choose(wizard.destination_page.kind, "A zip file")
    (tmp_path / "taken.zip").touch()
    user.click("Next")
    assert "overwrites nothing" in wizard.banner.text
    user.type(wizard.destination_page.name, "digits")
    user.click("Next")
    user.click("Export")
    assert "self-test passed" in user.text_in(wizard)
    user.click("Done")
    assert (tmp_path / "digits.zip").is_file()

    user.go_to("Data")
    user.choose(user.page.preset, "none")
    assert [user.status(name)[0] for name in ("Precision", "Build", "Measure")] == ["stale"] * 3
    user.click("Undo")
    assert (user.page.preset.currentText(), user.status("Measure")[0]) == ("unit", "done")


def test_a_sample_is_repaired_with_evidence_saved_and_reopened_from_the_recent_list(user, tmp_path):
    user.click("Cart-pole policy")
    user.go_to("Build")
    assert "The network has blockers for ORT CPU." in user.page.main_button.toolTip()
    user.go_to("Repair")
    scale = next(field for field in user.page.details.findChildren(QLineEdit) if field.accessibleName() == "Scale")
    for text, verdict in (("ten", "Does not fit"), ("9", "Outputs differ"), ("10.0", "Same outputs")):
        user.type(scale, text)
        user.wait_until(lambda verdict=verdict: verdict in user.text_in(user.page.details))
    user.click("Copy as command")
    assert QApplication.clipboard().text().endswith("cartpole.wbproj ActorScaling --with affine --set scale=10.0")
    user.click("Apply")
    assert user.status("Repair") == ("done", "no blockers")
    user.click("Undo")
    assert user.status("Repair") == ("attention", "1 blocker")
    user.click("Redo")

    user.will_answer(QMessageBox.StandardButton.Cancel)
    assert not user.window.close()
    user.will_answer(tmp_path / "pole")
    user.click("Save")
    user.window.files.close()
    user.settle()
    user.click("pole.wbproj")
    user.go_to("Repair")
    assert user.cells(user.page.edits) == [["1.  Replace ActorScaling with affine: scale = 10.0", "Same outputs"]]
