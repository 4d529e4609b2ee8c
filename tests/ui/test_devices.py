"""The list of devices, and a real cluster of two workers, from the window."""

import platform
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QLineEdit

from tests.cluster import DaskCluster
from tests.support import write_network
from workbench import Workspace
from workbench_ui.window import Window


@pytest.mark.pool("clusters")
def test_a_cluster_builds_and_times_and_a_lost_worker_fails_only_its_own_job(user, tmp_path):
    user.window.files.open("sample:digits")
    with closing(DaskCluster(tmp_path)) as cluster:
        cluster.start_workers("a", "b")
        user.settle()
        user.click(user.window.top_bar.buttons["Devices"].text())
        dialog = QApplication.activeModalWidget()
        if command := user.document.availability["tensorrt"].command:
            user.click("Copy the command")
            assert QApplication.clipboard().text() == command
        user.type(dialog.address, "nonsense://127.0.0.1:1")
        user.click("Connect")
        assert dialog.banner.text.startswith("Cannot use 'nonsense://127.0.0.1:1' as the address of a cluster")
        user.type(dialog.address, cluster.address)
        user.click("Connect")
        assert {"cpu@local", "cpu@a", "cpu@b"} <= {row[0] for row in user.cells(dialog.table)}
        user.click_row(dialog.table, "cpu@b")
        assert "Targets on b" in user.text_in(dialog)
        user.click("Close")
        assert user.window.top_bar.buttons["Devices"].text() == "Cluster · 2 workers"

        user.go_to("Build")
        form = user.page.form
        cluster.stall("a")
        for device in ("cpu@a", "cpu@b"):
            form.device.setCurrentIndex(form.device.findData(device))
            user.click("Build", user.page, wait=False)
        user.wait_until(lambda: cluster.jobs_on("a"))
        cluster.kill("a")
        user.settle()
        assert user.page.banner.text.startswith("The machine 'a' left the cluster during the job.")
        assert [(row[0], row[-1]) for row in user.cells(user.page.table)] == [("ort-cpu-fp32-b", "Built")]
        user.go_to("Measure")
        user.click("Measure all")
        (engine,) = user.document.workspace.engines
        assert engine.accuracy.agreement == 100
        assert engine.latency.device.endswith(" on b")

        # The address is remembered, and only offered.
        other = Window()
        assert (other.preferences.cluster, other.document.workspace.cluster) == (cluster.address, None)
        other.document.shut_down()
        user.document.connect_to(None)
        user.settle()


def test_what_a_real_build_refuses_is_a_blocker_with_replacements(user, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    text = "g(float[1,8] x) => (float[1,8] y) {[dense] y = Gemm(x, w)}"
    user.open(write_network(tmp_path / "dense.onnx", text, {"w": np.ones((8, 8))}))
    user.go_to("Build")
    user.choose(user.page.form.target, "TensorRT-RTX")
    user.click("Advanced")
    field = next(each for each in user.page.findChildren(QLineEdit) if each.accessibleName() == "Compute capabilities")
    user.type(field, "7.5")
    user.click("Build", user.page)
    assert "dense (Gemm): TensorRT-RTX refuses it: Cannot compile" in user.page.banner.text
    assert user.status("Repair") == ("attention", "TensorRT-RTX blocked")
    user.click("Show on the Repair page")
    assert user.cells(user.page.table) == [["dense", "Gemm", "TensorRT-RTX", "You choose"]]
    assert "Replacement" in user.text_in(user.page.details)


def test_a_bundles_results_are_imported_and_an_engine_is_profiled(user, tmp_path):
    text = "g(float[1,8] x) => (float[1,8] y) {[dense] y = Gemm(x, w)}"
    user.open(write_network(tmp_path / "dense.onnx", text, {"w": np.ones((8, 8))}))
    user.go_to("Build")
    user.click("Build", user.page)
    workspace = user.document.workspace
    user.document.jobs.watch(workspace.export("ort-cpu-fp32", tmp_path / "bundle"))
    user.settle()
    subprocess.run([sys.executable, "bundle/run.py", "--measure", "results.json"], check=True)
    user.will_answer(tmp_path / "results.json")
    user.click("Import results…")
    assert workspace.engines[0].latency.device.endswith(f" on {Workspace.machine_label()}")
    assert "Its bundle passed its self-test on the " in user.text_in(user.page.details)
    user.go_to("Measure")
    user.page.show_tab("Layers")
    user.click("Profile")
    user.click("Table")
    assert [row[0] for row in user.cells(user.page.tab.table)] == ["dense"]


def test_the_label_of_this_computer_is_set_and_goes_back_to_the_default(user, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_STATE", str(tmp_path / "state"))
    user.click("Cart-pole policy")
    user.window.show_devices()
    user.settle()
    field = QApplication.activeModalWidget().machine_label.field
    assert (default := field.text()) == Workspace.machine_label() != platform.node()
    user.type(field, "lab jetson")
    user.qtbot.keyClick(field, Qt.Key.Key_Return)
    user.settle()
    assert (Workspace.machine_label(), user.document.script[-1]) == ("lab jetson", "workbench label 'lab jetson'")
    field.clear()
    user.click("Set the label")
    assert field.text() == Workspace.machine_label() == default
    user.click("Close")
