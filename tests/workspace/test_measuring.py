"""Memory, batch sizes, profiles and history, on real engines."""

import shutil

import numpy as np
import pytest

from tests.support import FIXTURES, workbench, write_network
from workbench import InputError, Workspace
from workbench.project.file import read_project
from workbench.workspace.history import history_of

WIDTH = 2048


def wide_network(folder):
    """16 MB of weights, and tensors of 1 MB for each sample."""
    text = f"""g(float[N,1,{WIDTH}] x, float[N,128,{WIDTH}] rows) => (float[N,128,{WIDTH}] y)
        {{[dense] a = MatMul(x, w) [sum] y = Add(rows, a)}}"""
    return write_network(folder / "wide.onnx", text, {"w": np.random.default_rng(0).standard_normal((WIDTH, WIDTH))})


@pytest.mark.parametrize("target", ["c", pytest.param("cudnn", marks=pytest.mark.gpu)])
def test_predicted_memory_is_what_a_new_process_holds(workspace, tmp_path, target):
    workspace.set_source(wide_network(tmp_path)).result()
    (engine,) = workspace.bench(workspace.build(target).result().name).result()
    memory, latency = engine.memory, engine.latency
    assert memory.is_planned
    assert memory.weights_bytes == pytest.approx(4 * WIDTH**2, rel=0.15)
    assert memory.activations_bytes >= 2 * 2**20
    assert memory.predicted_bytes == pytest.approx(memory.measured_bytes, rel=0.1)
    assert memory.peak_bytes >= 0.9 * memory.measured_bytes
    assert memory.largest_batch == pytest.approx(memory.device_bytes / memory.activations_bytes, rel=0.15)
    assert min(latency.load_ms, latency.first_run_ms) > 0
    assert "Network Workbench" in engine.environment.versions


def test_an_engine_does_not_hold_the_descriptions_of_its_steps(workspace, tmp_path):
    """Long names stand in for a great many steps."""
    layers = " ".join(f"[{'block_' * 1000}{n}] t{n + 1} = Softmax(t{n})" for n in range(20))
    text = f"g(float[1,32768] t0) => (float[1,32768] t20) {{ {layers} }}"
    workspace.set_source(write_network(tmp_path / "long.onnx", text)).result()
    engine = workspace.build("c", options={"autotune": False, "instructions": "portable"}).result()
    memory = workspace.bench(engine.name).result()[0].memory
    assert memory.predicted_bytes == pytest.approx(memory.measured_bytes, rel=0.1)


def test_the_commands_give_batch_sizes_a_profile_and_the_history(tmp_path):
    path = shutil.copytree(FIXTURES / "project_v1", tmp_path / "project") / "policy.wbproj"
    found = workbench("batches", path, "--engine", "small", "--batch", "8,1", "--threads", "1", "--json")
    one, eight = found["points"]
    assert (found["target"], one["batch"], eight["batch"], eight["threads"]) == ("ort-cpu", 1, 8, 1)
    assert eight["per_second"] == pytest.approx(8000 / eight["p50_ms"])
    assert eight["memory"]["weights_bytes"] == one["memory"]["weights_bytes"]
    assert eight["memory"]["activations_bytes"] == 8 * one["memory"]["activations_bytes"]
    assert found["largest_batch"] > 8
    assert len(list(path.with_suffix(".wbcache").glob("engines/*"))) == 1

    with Workspace(path) as workspace:
        engine = workspace.profile("small").result()
        assert [point.batch for point in engine.batch_curve.points] == [1, 8]
        assert engine.profile.layers == engine.build.outcome.layers
        assert bool(engine.profile.why_apart) == (abs(engine.profile.layers_ms / engine.profile.engine_ms - 1) > 0.15)
        workspace.remove_engine("small")
        workspace.save()
    (past,) = workbench("history", path, "--engine", "small", "--json")["history"]
    assert (past["name"], past["origin"]) == ("small", "earlier build")


@pytest.mark.parametrize(
    "target", ["c", *(pytest.param(name, marks=pytest.mark.gpu) for name in ("cudnn", "ort-cuda"))]
)
def test_tensors_grow_with_the_batch_and_weights_do_not(workspace, tmp_path, target):
    if not workspace.doctor().result()[target].devices:
        pytest.skip(f"{target} cannot run here")
    workspace.set_source(wide_network(tmp_path)).result()
    engine = workspace.build(target, options={"batches": "2"} if target == "cudnn" else {}).result()
    small, large = (point.memory for point in workspace.bench_batches(engine.name, [8, 16]).result().batch_curve.points)
    assert large.weights_bytes == pytest.approx(small.weights_bytes, rel=0.01)
    assert large.activations_bytes == pytest.approx(2 * small.activations_bytes, rel=0.15)


def test_batch_sizes_that_cannot_be_are_refused(workspace, tmp_path):
    workspace.set_source(write_network(tmp_path / "n.onnx", "g(float[2,4] x) => (float[2,4] y) {y = Relu(x)}")).result()
    for sizes in ([], [0], [1.5], 4, "1,2", [10**6]):
        with pytest.raises(InputError, match="is not a list of batch sizes"):
            workspace.bench_batches("any", sizes).result()
    with pytest.raises(InputError, match="batch size is fixed at 2"):
        workspace.bench_batches(workspace.build("ort-cpu").result().name).result()


def test_history_holds_each_timing_but_the_current_one():
    project = read_project(FIXTURES / "project_v1" / "policy.wbproj")
    timed, results = project.results.latencies[-1], project.results
    assert history_of(project) == ()
    board = timed.changed(latency=timed.latency.changed(device="Orin"))
    for result in (timed.changed(build_id="old"), board, board.changed(other_plan="theirs"), timed.changed()):
        results = results.adding(result)
    found = history_of(project.changed(results=results))
    assert [each.origin for each in found] == ["other plan", "other machine", "earlier build", "earlier timing"]
    assert [each.accuracy is not None for each in found[2:]] == [False, True]
