"""An export gives the engine's grade, and takes a poor engine only when told to."""

import json

import numpy as np
import pytest

from tests.support import workbench, write_network
from workbench import Workspace
from workbench.workspace.operations.export import PoorEngine

# The action follows the difference of two observations, which is smaller than a step of either in int8.
POLICY = "g (float[N,2] x) => (float[N,1] y) { a = Gemm(x, w) b = Tanh(a) y = Gemm(b, v) }"


@pytest.fixture
def project(tmp_path):
    generator = np.random.default_rng(0)
    weights = {"w": np.outer([-1, 1], generator.normal(size=16)), "v": generator.normal(size=(16, 1))}
    for name in ("calibration", "validation"):
        np.save(tmp_path / f"{name}.npy", np.float32(generator.normal(0, [100, 1], (100, 2)).cumsum(axis=1)))
    with Workspace() as workspace:
        workspace.set_source(write_network(tmp_path / "policy.onnx", POLICY, weights)).result()
        workspace.set_data(calibration=tmp_path / "calibration.npy", validation=tmp_path / "validation.npy").result()
        workspace.build("ort-cpu", "int8", name="e", plain=True).result()
        return workspace.save(tmp_path / "policy.wbproj")


def test_an_engine_that_the_export_finds_poor_needs_allow_poor_each_time(project, tmp_path):
    with Workspace(project) as workspace:
        assert workspace.engines[0].grade.quality == "unchecked"
        with pytest.raises(PoorEngine, match="'e' is poor, and was not exported") as refusal:
            workspace.export("e", tmp_path / "bundle").result()
        grade = workspace.engines[0].grade
        assert refusal.value.grade == grade and grade.quality == "poor" and not (tmp_path / "bundle").exists()

    report = workbench("export", project, "-o", tmp_path / "bundle", "--allow-poor", "--json")
    manifest = json.loads((tmp_path / "bundle" / "manifest.json").read_text())
    for described in (report, manifest, report["self_test"]):
        assert (described["quality"], described["quality_reason"]) == ("poor", grade.reason)
    assert "**Quality: poor.** Its worst error in" in (tmp_path / "bundle" / "README.md").read_text()
    assert "--allow-poor" in workbench("export", project, "-o", tmp_path / "again", status=1).stderr
