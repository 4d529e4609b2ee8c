"""What someone who has read no manual is told and offered."""

import numpy as np
import pytest
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QComboBox, QPushButton
from safetensors.numpy import save_file

from tests.support import write_network
from workbench_ui.pages.precision.range_table import span_text

POLICY = "g (float[N,2] x) => (float[N,2] y) { y = Tanh(x) }"


def test_a_c_engine_is_exported_as_a_library_under_its_own_name(user, tmp_path):
    user.open(write_network(tmp_path / "policy.onnx", POLICY))
    user.go_to("Data")
    assert "Drop a table" in user.text_in(user.page)
    user.go_to("Precision")
    assert "you can go on to Build" in user.text_in(user.page)
    user.go_to("Build")
    form = user.page.form
    assert "Generated C99" in user.text_in(user.page.details)
    user.choose(form.target, "C")
    assert "set Instructions under Advanced" in user.text_in(form)
    user.click("Advanced")
    user.choose(next(each for each in form.findChildren(QComboBox) if each.findText("portable") > 0), "portable")
    assert "set Instructions" not in user.text_in(form)
    user.click("Build", user.page)
    assert {"Instructions", "portable", "C name", "Yes"} <= set(user.text_in(user.page.details).splitlines())

    user.click("Export…", user.window.rail)
    user.click("Use the defaults")
    assert "C and C++ library, named network" in user.text_in(QApplication.activeModalWidget())
    user.click("Export")
    user.click("Done")
    assert (tmp_path / "policy-c-fp32-library" / "network.h").is_file()
    export = user.window.rail.export
    assert (export.state, export.caption.text()) == ("unchecked", "not verified")  # The project has no data.
    user.document.workspace.save(tmp_path / "p.wbproj")
    user.open(tmp_path / "p.wbproj")
    assert export.caption.text() == "not verified"
    user.document.jobs.watch(user.document.workspace.rename("y", "action"))
    user.settle()
    assert (export.state, export.caption.text()) == ("stale", "needs a rebuild")


def test_a_lone_int8_engine_offers_the_fp32_one_that_its_speed_is_judged_by(user):
    user.click("Digit classifier")
    user.document.jobs.watch(user.document.workspace.build("ort-cpu", "int8", batch=2))
    user.go_to("Build")
    user.page.form.batch.setFocus()
    user.click("Next: Measure")
    assert not isinstance(user.window.focusWidget(), QPushButton)
    user.click("Build one in fp32")
    specs = [engine.spec for engine in user.document.workspace.engines]
    assert [(spec.precision, spec.batch) for spec in specs] == [("int8", 2), ("fp32", 2)]
    assert "shows only beside" not in user.text_in(user.page)


def test_the_code_that_exports_a_foreign_model_is_copied_ready_to_run(user, tmp_path):
    save_file({"mine.weight": np.ones(2)}, tmp_path / "model.safetensors")
    user.open(tmp_path / "model.safetensors")
    user.click("Copy the code")
    code = QApplication.clipboard().text()
    assert code.startswith("example = ")
    assert "export" in compile(code, "copied", "exec").co_names


def test_an_unknown_layer_shows_the_attributes_that_its_replacement_needs(user, tmp_path):
    text = "g (float[N,2] x) => (float[N,2] y) { y = Mystery<gain = 2.5>(x) }"
    user.open(write_network(tmp_path / "n.onnx", text))
    user.go_to("Repair")
    assert {"gain", "2.5"} <= set(user.text_in(user.page.details).splitlines())


def test_saving_new_work_is_not_taken_for_writing_the_networks_file(user, tmp_path):
    user.open(write_network(tmp_path / "policy.onnx", POLICY))
    user.document.workspace.rename("y", "action").result()
    asked = []

    def read_and_cancel():
        box = QApplication.activeModalWidget()
        asked.append(box.text())
        box.reject()

    QTimer.singleShot(0, read_and_cancel)
    assert not user.window.files.may_leave()
    assert "policy.onnx as a project" in asked[0]


@pytest.mark.parametrize(("limits", "text"), [((0, 1383.2), "0 to 1380"), ((-0.18749, 2e7), "-0.187 to 2e+07")])
def test_a_range_has_an_exponent_only_where_it_must(limits, text):
    assert span_text(limits) == text
