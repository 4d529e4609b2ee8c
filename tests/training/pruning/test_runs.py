"""Pruning as a run of the project, through the command and a real worker."""

import json

import numpy as np
import pytest

pytest.importorskip("torch")

from tests.support import workbench, write_network
from tests.training.forks import forks_with_pytorch  # noqa: F401
from workbench import Cancelled, InputError, Workspace
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.reference.evaluator import Reference

POLICY = """policy (float[N,3] state) => (float[N,2] action) {
    [first] a = Gemm(state, u, b)  h = Relu(a)  [second] c = Gemm(h, v, d)  g = Tanh(c)  [last] action = MatMul(g, w)
}"""


@pytest.fixture
def project(tmp_path):
    draw = np.random.default_rng(0).normal
    shapes = {"u": (3, 32), "b": 32, "v": (32, 32), "d": 32, "w": (32, 2)}
    source = write_network(tmp_path / "policy.onnx", POLICY, {n: draw(0, 0.2, shape) for n, shape in shapes.items()})
    np.save(tmp_path / "states.npy", draw(size=(200, 3)).astype(np.float32))
    with Workspace() as workspace:
        workspace.set_source(source)
        workspace.set_data(calibration=tmp_path / "states.npy").result()
        workspace.save(tmp_path / "policy.wbproj")
    return tmp_path / "policy.wbproj"


def assert_acts_as_before(project):
    workbench("save", project, "-o", project.parent / "pruned.onnx")
    states = {"state": np.random.default_rng(1).normal(size=(200, 3)).astype(np.float32)}
    paths = (project.parent / name for name in ("policy.onnx", "pruned.onnx"))
    before, after = (Reference(read_onnx(path)).run(states)["action"] for path in paths)
    assert np.sqrt(np.mean((after - before) ** 2)) < 0.1 * before.std()


def test_the_command_halves_a_network_with_unlabelled_data_and_can_be_undone(project):
    answer = workbench("prune", project, "--keep", 0.5, "--epochs", 3, "--device", "cpu", "--json")
    assert answer["multiply_adds_before"] == 3 * 32 + 32 * 32 + 32 * 2
    assert 0.45 <= answer["multiply_adds"] / answer["multiply_adds_before"] <= 0.5
    assert (answer["goal"], answer["metric"], answer["top1"], answer["score_before"]) == ("prune", "rmse", None, 0)
    assert_acts_as_before(project)
    with Workspace(project) as workspace:
        assert workspace.inspect().result().multiply_adds == answer["multiply_adds"]
        workspace.undo_training().result()
        assert workspace.inspect().result().multiply_adds == answer["multiply_adds_before"]


@pytest.mark.parametrize("keep", [0, 1, 50, float("nan")])
def test_a_share_out_of_range_is_refused(keep):
    with Workspace() as workspace, pytest.raises(InputError, match="keep"):
        workspace.prune(keep).result()


@pytest.mark.sweep(1)
@pytest.mark.parametrize("case", ["frozen", "two processes", "resumed"])
def test_further_runs(project, case):
    before = json.loads(project.read_text())["recipe"]["network"]
    if case == "frozen":
        workbench("freeze", project, "second")
        assert "unfreezing them may help" in workbench("prune", project, status=2).stderr
        assert json.loads(project.read_text())["recipe"]["network"] == before
        return
    if case == "resumed":
        with Workspace(project) as workspace:
            job = workspace.prune(0.6, settings={"epochs": 60, "patience": 0, "devices": "cpu"})
            job.subscribe(lambda job: getattr(workspace.training_progress, "curves", ()) and job.cancel())
            with pytest.raises(Cancelled):
                job.result()
        assert "keep 0.6, and not 0.5" in workbench("prune", project, "--resume", "--keep", 0.5, status=2).stderr
    options = ["--resume"] if case == "resumed" else ["--keep", 0.6, "--epochs", 2, "--device", "cpu,cpu"]
    answer = workbench("prune", project, *options, "--json")
    assert 0.54 <= answer["multiply_adds"] / answer["multiply_adds_before"] <= 0.6
    assert_acts_as_before(project)
