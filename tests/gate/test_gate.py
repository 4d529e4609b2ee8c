"""The gate on real engines. Each baseline's times are moved a thousandfold, so that no load decides a test."""

import json
import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

from tests.support import FIXTURES, workbench, write_network
from workbench import InputError, Workspace
from workbench.gate.baseline import read_baseline, write_baseline
from workbench.network.builtin import SAMPLES
from workbench.targets.engine_spec import EngineSpec
from workbench.workspace.operations import gate


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A project of one engine, and the baseline that the command saved of it."""
    folder = shutil.copytree(SAMPLES / "digits", tmp_path_factory.mktemp("gate") / "digits")
    with Workspace() as workspace:
        workspace.set_source(folder / "network.onnx")
        workspace.set_data(validation=folder / "validation")
        workspace.build("ort-cpu", name="e").result()
        project = workspace.save(folder / "p.wbproj")
    written = workbench("gate", project, "--baseline", folder / "base.json", "--save", "--threads", "1", "--json")
    assert written["engines"] == [{"name": "e"}]
    return folder


@pytest.fixture
def checkout(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "checkout", ignore=shutil.ignore_patterns("*.wbcache"))


def change_baseline(path, factor, *more_names):
    baseline = read_baseline(path)
    (engine,) = baseline.engines
    old = engine.latency
    single = {"p50_ms": factor * old.p50_ms, "thread_ms": None}
    several = {name: tuple(factor * ms for ms in getattr(old, name)) for name in ("interval_ms", "quantiles_ms")}
    engine = engine.changed(latency=old.changed(**single, **several))
    write_baseline(path, baseline.changed(engines=(engine, *(engine.changed(name=name) for name in more_names))))


def outcomes(report):
    return {(check.subject, check.kind): check.outcome for check in report.checks}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_fresh_checkout_passes_with_no_display_library_and_nothing_is_written_to_it(checkout, tmp_path):
    change_baseline(checkout / "base.json", 1000)
    for package in ("PySide6", "shiboken6", "pyqtgraph", "qtawesome", "workbench_ui"):
        (tmp_path / f"{package}.py").write_text("raise ImportError('libGL.so.1: cannot open shared object file')")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    before, reports = contents(checkout), ("--junit", tmp_path / "out/gate.xml", "--markdown", tmp_path / "out/gate.md")
    command = [sys.executable, "-m", "workbench", "gate", "p.wbproj", "--baseline", "base.json", "--json", *reports]
    done = subprocess.run(command, cwd=checkout, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    checks = [(each["kind"], each["outcome"]) for each in json.loads(done.stdout)["checks"]]
    assert checks == [("accuracy", "passed"), ("latency", "passed"), ("memory", "passed")]
    assert contents(checkout) == before
    assert ElementTree.parse(tmp_path / "out/gate.xml").getroot().get("tests") == "3"
    assert "The gate passed against base.json: 3 passed." in (tmp_path / "out/gate.md").read_text()


def test_worse_weights_under_the_same_name_fail_and_what_seems_slower_is_timed_again(checkout, monkeypatch):
    monkeypatch.setattr(gate, "_PAUSES_S", (0,))
    model = onnx.load(checkout / "network.onnx")
    last = [tensor for tensor in model.graph.initializer if len(tensor.dims) == 2][-1]
    last.CopyFrom(onnx.numpy_helper.from_array(-onnx.numpy_helper.to_array(last), last.name))
    onnx.save(model, checkout / "network.onnx")
    change_baseline(checkout / "base.json", 0.001, "gone")
    with Workspace(checkout / "p.wbproj") as workspace:
        far = EngineSpec(name="far", target="cudnn", precision="fp32", batch=1, device="cuda:99", options={})
        workspace._state.edit(None, lambda recipe: recipe.with_engine(far))
        before, job = workspace.project, workspace.gate(checkout / "base.json")
        report = job.result()
        assert workspace.project is before
    assert outcomes(report) == {
        ("gone", "engine"): "failed",
        ("far", "engine"): "skipped",
        ("e", "accuracy"): "failed",
        ("e", "latency"): "failed",
        ("e", "memory"): "passed",
    }
    assert "Top-1 fell" in report.having("failed")[1].detail
    assert job.log.count("Timing") == 2


def test_a_copy_of_a_measured_project_serves_and_an_unverified_edit_fails(workspace, tmp_path):
    text = "g (float[N,2] x) => (float[N,2] y) { h = MatMul(x, w) [unknown] y = com.mathworks.Placeholder(h) }"
    workspace.set_source(write_network(tmp_path / "p.onnx", text, {"w": np.eye(2)}, domains=["com.mathworks"]))
    workspace.replace("unknown", "affine", {"scale": 2, "bias": 0})
    workspace.build("ort-cpu", name="e").result()
    project = workspace.save(tmp_path / "p.wbproj")
    with pytest.raises(InputError, match="holds no current measurement"):
        workspace.gate(project).result()
    workspace.validate().result()
    workspace.build("ort-cpu", name="new").result()
    baseline = shutil.copy(workspace.save(), tmp_path / "elsewhere.txt")
    done = workbench("gate", project, "--baseline", baseline, status=1)
    assert "Failed: Replace unknown with affine (edit). Unverified." in done.stderr
    assert "1 failed, 2 passed, 4 skipped" in done.stdout


def test_recorded_outputs_stay_and_fail_the_gate_once_the_source_is_overwritten(tmp_path):
    text, x = "g (float[N,2] x) => (float[N,2] y) { y = MatMul(x, w) }", np.float32([[1, 2], [3, -4]])
    np.savez(tmp_path / "recorded.npz", x=x, y=x)
    with Workspace() as workspace:
        workspace.set_source(write_network(tmp_path / "net.onnx", text, {"w": np.eye(2)}))
        workspace.set_recording(tmp_path / "recorded.npz")
        workspace.build("ort-cpu", name="e")
        workspace.validate().result()
        project = workspace.save(tmp_path / "p.wbproj")

    def recording(*options, status):
        report = workbench("gate", project, "--baseline", baseline, *options, "--json", status=status)
        return [check["outcome"] for check in report["checks"] if check["kind"] == "recording"]

    baseline = shutil.copy(project, tmp_path / "base.json")
    write_network(tmp_path / "net.onnx", text, {"w": -np.eye(2)})
    assert recording(status=1) == ["failed"]
    assert "does not give the recorded outputs" in workbench("build", project).stderr
    assert recording("--strict", status=1) == ["failed"]
    write_network(tmp_path / "net.onnx", text, {"w": np.eye(2)})
    assert recording(status=0) == ["passed"]


def test_a_poor_engine_that_the_baseline_does_not_have_fails(workspace, tmp_path):
    """In int8 the first column leaves no levels for the second."""
    text = "g (float[N,16] x) => (float[N,16] y) { y = MatMul(x, w) }"
    np.savez(tmp_path / "x.npz", x=np.random.default_rng(0).normal(size=(64, 16)) * [1000, *[1] * 15])
    workspace.set_source(write_network(tmp_path / "net.onnx", text, {"w": np.eye(16)}))
    workspace.set_data(calibration=tmp_path / "x.npz")
    workspace.build("ort-cpu", name="exact")
    workspace.validate().result()
    baseline = workspace.save(tmp_path / "p.wbproj")
    workspace.pin("*", "int8")
    workspace.build("ort-cpu", "int8", name="small", plain=True).result()
    (failed,) = workspace.gate(baseline).result().having("failed")
    assert (failed.subject, failed.kind, failed.detail[:5]) == ("small", "accuracy", "Poor.")


@pytest.mark.parametrize("version", [1, 2])
def test_a_baseline_of_each_version_is_read(version):
    (engine,) = read_baseline(FIXTURES / f"baseline_v{version}.json").engines
    assert (engine.name, engine.precision, engine.accuracy.data) == ("small", "int8", "validation")
    assert engine.latency.p50_ms > 0 and engine.memory.weights_bytes > 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "There is no baseline"),
        ("{", "not valid JSON"),
        ("[]", "some other kind of JSON"),
        ('{"format": "network-workbench-baseline", "format_version": 3}', "newer Network Workbench"),
        ('{"format": "network-workbench-baseline", "format_version": 1}', "data_key: field required"),
    ],
)
def test_a_bad_baseline_is_bad_input(saved, tmp_path, content, message):
    if content is not None:
        (tmp_path / "base.json").write_text(content)
    with Workspace(saved / "p.wbproj") as workspace, pytest.raises(InputError, match=message):
        workspace.gate(tmp_path / "base.json").result()


def test_no_file_that_matters_is_written_over(checkout):
    before = contents(checkout)
    with Workspace(checkout / "p.wbproj") as workspace:
        jobs = [workspace.save_baseline(checkout / name) for name in ("p.wbproj", "network.onnx", "validation")]
        for name in ("p.wbproj", "network.onnx", "base.json", "validation"):
            jobs.append(workspace.gate(checkout / "base.json", junit=checkout / name))
        for job in jobs:
            with pytest.raises(InputError):
                job.result()
    assert contents(checkout) == before
