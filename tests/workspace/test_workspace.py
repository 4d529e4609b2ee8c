import shutil
import subprocess
import sys

import numpy as np
import psutil
import pytest

import workbench
from tests.support import write_network
from workbench import InputError, WorkbenchError, Workspace

POLICY = "g (float[N,2] x) => (float[N,2] y) { h = MatMul(x, w) [scaling] y = com.mathworks.ScalingLayer(h, s, b) }"
ONES = {"x": [[1, 1]]}


def write_policy(path, scale, text=POLICY):
    return write_network(path, text, {"w": np.eye(2), "s": [float(scale)], "b": [1.0]}, domains=["com.mathworks"])


@pytest.fixture
def policy(workspace, tmp_path):
    workspace.set_source(write_policy(tmp_path / "policy.onnx", 3))
    workspace.repair("ort-cpu")
    workspace.build("ort-cpu", name="e").result()
    return workspace


def states(workspace):
    return [engine.state for engine in workspace.engines]


def test_the_public_names_are_few_and_importing_them_loads_no_runtime():
    assert workbench.__all__ == [
        "Cancelled",
        "InputError",
        "Job",
        "Question",
        "WorkbenchError",
        "Workspace",
        "__version__",
    ]
    script = (
        "import os, sys; from workbench import Workspace\n"
        "print(os.environ['ORT_DISABLE_TELEMETRY'], {'onnx', 'PySide6'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], env={}, text=True) == "1 set()\n"


def test_undo_and_redo_make_an_engine_stale_and_current_without_building(policy):
    policy.replace("scaling", "affine", {"scale": np.array([5, 6])}).result()
    assert (states(policy), policy.undo_name) == (["stale"], "Replace scaling with affine")
    with pytest.raises(WorkbenchError, match="is stale"):
        policy.run("e", ONES).result()
    policy.undo()
    assert policy.run("e", ONES).result()["y"].tolist() == [[4, 4]]
    policy.redo()
    policy.rebuild().result()
    assert policy.run("e", ONES).result()["y"].tolist() == [[6, 7]]
    for _ in range(5):
        policy.undo()
    assert (policy.engines, policy.edits, policy.undo_name) == ((), (), None)
    assert [finding.layer for finding in policy.check("ort-cpu").result()] == ["scaling"]


def test_the_cache_serves_the_same_engine_and_follows_a_save(policy, tmp_path):
    policy.build("ort-cpu", name="again").result()
    path = policy.save(tmp_path / "saved" / "p.wbproj")
    with Workspace(path) as reopened:
        assert reopened.run("again", ONES).result()["y"].tolist() == [[4, 4]]
        assert len(reopened.project.results.builds) == 1
        assert not reopened.is_modified
        shutil.rmtree(path.with_suffix(".wbcache"))
        assert reopened.run("e", ONES).result()["y"].tolist() == [[4, 4]]


def test_retrained_weights_go_through_the_same_edits(policy, tmp_path):
    policy.set_source(write_policy(tmp_path / "retrained.onnx", 7)).result()
    assert (states(policy), policy.edits[0].evidence.verdict) == (["stale"], "same")
    policy.rebuild()
    assert policy.run("e", ONES).result()["y"].tolist() == [[8, 8]]

    before = policy.project
    with pytest.raises(InputError, match=r"The edit 'Replace scaling with affine' .* does not fit"):
        policy.set_source(write_policy(tmp_path / "other.onnx", 7, POLICY.replace("[scaling]", "[other]"))).result()
    assert policy.project == before


def test_changes_on_disk_are_noticed_by_content(policy, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((4, 2)))
    policy.set_data(calibration=tmp_path / "x.npy")
    policy.build("ort-cpu", "int8").result()
    np.save(tmp_path / "x.npy", np.full((4, 2), 50))
    job = policy.rebuild()
    assert [engine.name for engine in job.result()] == ["ort-cpu-int8"]
    assert "calibration data has changed" in job.warnings[0]
    assert policy.run("ort-cpu-int8", {"x": [[50, 50]]}).result()["y"] == pytest.approx(151, rel=0.01)
    write_policy(tmp_path / "policy.onnx", 9)
    assert len(policy.rebuild().result()) == 2
    assert policy.run("e", ONES).result()["y"].tolist() == [[10, 10]]


def test_bad_input_changes_nothing(policy, tmp_path):
    (tmp_path / "junk.onnx").write_text("junk")
    before = policy.project
    for job, message in (
        (policy.set_source(tmp_path / "junk.onnx"), "cannot be read as an ONNX network"),
        (policy.set_source("sample:cartpol"), "Did you mean 'sample:cartpole'"),
        (policy.set_shapes({"x": [1, 3]}), "does not fit input 'x'"),
        (policy.set_data(validation=tmp_path / "absent"), "There is no folder or file"),
        (policy.set_data(preprocess="bgr"), "no preprocessing preset named 'bgr'"),
        (policy.calibrate("best"), "no calibration method named 'best'"),
        (policy.build("abacus"), "no target named 'abacus'"),
        (policy.build("ort-cpu", "fp16"), "or build fp16 for .*cudnn"),
        (policy.build("ort-cpu", "int8"), "int8 needs calibration data"),
        (policy.build("ort-cpu", batch=0), "A batch of 0"),
        (policy.build("ort-cpu", device="cuda:0"), "no device 'cuda:0'"),
        (policy.build("ort-cpu", options={"threads": "all"}), "cannot take threads=all"),
        (policy.run("e", np.ones((1, 2))), "must be given by name"),
        (policy.run("e", {"x": [[1, 2], [3]]}), "differ in length"),
        (policy.build("ort-cpu", batch="4"), "A batch of .4."),
        (policy.run("f", ONES), "no engine named 'f'"),
        (policy.run("e", {"x": [[1, 2, 3]]}), "has shape 1 × 3"),
    ):
        with pytest.raises(InputError, match=message):
            job.result()
    assert policy.project == before


@pytest.mark.parametrize("ending", ["cancelled", "failed"])
def test_a_build_that_is_cancelled_or_killed_leaves_no_engine_and_spares_the_next(policy, unforked, tmp_path, ending):
    path = policy.save(tmp_path / "p.wbproj")
    before, children = policy.project, set(psutil.Process().children())

    job = policy.build("ort-cpu", batch=2)
    while not (workers := set(psutil.Process().children()) - children):
        assert not job.wait(0.01)
    if ending == "cancelled":
        job.cancel()
    else:
        workers.pop().kill()
    job.wait()
    assert (job.state, policy.project) == (ending, before)
    assert len(list((path.with_suffix(".wbcache") / "engines").iterdir())) == 1
    assert policy.build("ort-cpu", batch=2).result().name == "ort-cpu-fp32-b2"


def test_a_fixed_batch_is_the_default_and_no_other_is_built(workspace, tmp_path):
    workspace.set_source(
        write_network(tmp_path / "n.onnx", "g (float[N,T] x) => (float[N,T] y) { y = Neg(x) }"), {"x": [2, 3]}
    )
    assert workspace.build("ort-cpu").result().spec.batch == 2
    with pytest.raises(InputError, match="fixed at 2"):
        workspace.build("ort-cpu", batch=4).result()
    job = workspace.validate()
    assert (job.result()[0].accuracy.data, job.result()[0].accuracy.largest_error) == ("random", 0)
    assert "random inputs" in job.warnings[0]


def test_a_first_axis_that_is_time_is_never_split_into_batches(workspace, tmp_path):
    text = "g (float[T,2] x) => (float[T,2] y) { y = CumSum(x, axis) }"
    workspace.set_source(write_network(tmp_path / "n.onnx", text, {"axis": 0}))
    job = workspace.build("ort-cpu", name="e")
    assert workspace.run("e", {"x": np.ones((4, 2))}).result()["y"][:, 0].tolist() == [1, 2, 3, 4]
    assert "is no batch" in job.warnings[0]
    workspace.set_shapes({"x": [3, 2]})
    workspace.build("ort-cpu", name="e")
    assert workspace.run("e", {"x": np.ones((3, 2))}).result()["y"][:, 0].tolist() == [1, 2, 3]
    with pytest.raises(InputError, match="takes 3 × 2"):
        workspace.run("e", {"x": np.ones((6, 2))}).result()
    assert not workspace.export("e", tmp_path / "bundle").result().manifest.batched


def test_two_writers_of_one_project_lose_nothing(policy, tmp_path):
    path = policy.save(tmp_path / "p.wbproj")
    with Workspace(path) as other:
        other.build("ort-cpu", name="theirs", batch=2).result()
        other.save()
        policy.remove_engine("e")
        policy.save()
        assert [(engine.name, engine.state) for engine in Workspace(path).engines] == [("theirs", "built")]

        policy.rename("y", "ours").result()
        policy.save()
        other.rename("y", "theirs").result()
        with pytest.raises(WorkbenchError, match="its own change to the network"):
            other.save()
    assert str(Workspace(path).edits[-1].edit) == "Rename y to ours"


def test_a_cached_engine_that_is_cut_short_is_built_again(policy, tmp_path):
    (model,) = policy.save(tmp_path / "p.wbproj").with_suffix(".wbcache").rglob("model.onnx")
    model.write_bytes(model.read_bytes()[:20])
    assert policy.run("e", ONES).result()["y"].tolist() == [[4, 4]]


def test_data_that_has_moved_is_called_the_projects(policy, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((4, 2)))
    policy.set_data(validation=tmp_path / "x.npy").result()
    (tmp_path / "x.npy").unlink()
    with pytest.raises(InputError, match="validation data is no longer at"):
        policy.bench().result()


def test_a_verbose_workspace_logs_the_ir_of_a_build(tmp_path):
    with Workspace(verbose=True) as workspace:
        workspace.set_source(write_network(tmp_path / "n.onnx", "g (float[1,2] x) => (float[1,2] y) { y = Neg(x) }"))
        job = workspace.build("c", options={"autotune": False, "instructions": "portable"})
        job.subscribe(lambda job: job.progress.message.startswith("Compiling") and job.cancel())
        job.wait()
    assert sum(line.startswith("IR after ") for line in job.log) > 3
