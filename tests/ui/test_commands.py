"""The command lines that the window shows do what its actions did."""

import shlex

from PySide6.QtWidgets import QApplication

from tests.support import workbench
from workbench import Workspace
from workbench.network.builtin import SAMPLES


def run_all(lines):
    for line in lines:
        for part in line.split(" && "):
            workbench(*shlex.split(part)[1:])


def test_the_listed_commands_make_the_same_project(user, tmp_path):
    user.click("Cart-pole policy")
    user.go_to("Repair")
    user.click("Repair all")
    user.go_to("Build")
    user.click("Advanced")
    user.type(user.page.form.name, "it's mine")
    user.click("Copy the main button’s command")
    offered = QApplication.clipboard().text()
    user.click("Build", user.page)
    user.click("Remove")
    user.click("Undo")
    failing = user.document.workspace.validate("no such engine")
    assert failing.wait() and failing.state == "failed"

    user.click("Commands")
    lines = user.window.jobs_bar.commands.toPlainText().splitlines()
    assert [line.split()[1] for line in lines] == ["new", "repair", "build"]
    assert lines[-1] == offered
    run_all(lines)
    with Workspace(tmp_path / "cartpole.wbproj") as replayed:
        assert replayed.project.recipe == user.document.project.recipe
    user.click("Remove")
    user.click("Undo")
    user.document.workspace.report(tmp_path / "between.html").result()
    user.click("Redo")
    user.click("Copy the commands")
    assert QApplication.clipboard().text().splitlines()[:-2] == lines
    assert shlex.split(user.document.script[-1]) == ["workbench", "remove", "cartpole.wbproj", "--engine", "it's mine"]


def test_a_long_transcript_replays(user, tmp_path):
    user.open(SAMPLES / "digits" / "network.onnx")
    workspace = user.document.workspace
    for act in (
        lambda: workspace.rename("image", "-picture"),
        lambda: workspace.remove_edit(1),
        lambda: workspace.set_shapes({"image": ("n", 1, 28, 28)}),
        lambda: workspace.set_data(calibration=SAMPLES / "digits" / "calibration", steps={"mean": "0.1"}),
        lambda: workspace.set_judging({"answers": "classes"}),
        lambda: workspace.calibrate("minmax"),
        lambda: workspace.save_calibration(tmp_path / "ranges.json"),
        lambda: workspace.load_calibration(tmp_path / "ranges.json"),
        lambda: workspace.pin("conv1", "fp32"),
        lambda: workspace.cut(outputs=["fc"]),
        lambda: workspace.build("ort-cpu", "int8", batch=2, options={"threads": 1}),
        lambda: workspace.validate(),
        lambda: workspace.report(tmp_path / "report.html"),
    ):
        act().result()
    run_all(user.document.script)
    with Workspace(tmp_path / "network.wbproj") as replayed:
        assert replayed.project.recipe == workspace.project.recipe
