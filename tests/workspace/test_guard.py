"""Lower precisions with no budget, through real workers."""

from contextlib import closing

import numpy as np
import pytest

from tests.cluster import DaskCluster
from tests.search.networks import observations, pressure_policy, pressures, uneven_policy
from tests.support import real_file, workbench
from workbench import Workspace


def with_data(workspace, folder, **sets):
    for use, x in sets.items():
        np.save(folder / f"{use}.npy", x)
    workspace.set_data(**{use: folder / f"{use}.npy" for use in sets}).result()


@pytest.fixture
def policy(workspace, tmp_path):
    workspace.set_source(uneven_policy(tmp_path / "policy.onnx"))
    with_data(workspace, tmp_path, calibration=observations(100, 0), validation=observations(100, 1))
    workspace.save(tmp_path / "p.wbproj")
    return workspace


def graph_of(workspace, engine):
    return (workspace.path.with_suffix(".wbcache") / "engines" / engine.key / "model.onnx").read_bytes()


def test_a_build_keeps_and_names_the_sensitive_layer_unless_it_is_plain(policy):
    order = ("build", policy.path, "--target", "ort-cpu", "--precision", "int8")
    said = " ".join(workbench(*order).stdout.split())
    assert "Kept in fp32, as the outputs are most sensitive to it in int8: sense." in said
    (plain,) = workbench(*order, "--plain", "--name", "plain", "--json")["engines"]
    assert (plain["kept"], plain["ran_in"]) == ([], "int8")
    qualities = [engine["quality"] for engine in workbench("validate", policy.path, "--json")["engines"]]
    assert qualities in (["fair", "poor"], ["good", "poor"])


@pytest.mark.sweep(1)
@pytest.mark.parametrize("name", ["ranges.json", "ranges.mat"])
def test_a_file_saved_before_any_build_gives_the_same_engine_with_no_data(policy, tmp_path, name):
    policy.save_calibration(tmp_path / name).result()
    built = policy.build("ort-cpu", "int8").result()
    with Workspace() as other:
        other.set_source(tmp_path / "policy.onnx").result()
        other.save(tmp_path / "q.wbproj")
        other.load_calibration(tmp_path / name)
        again = other.build("ort-cpu", "int8", batch=4).result()
        assert [item.layer for item in again.build.written.kept] == ["sense"]
        assert graph_of(other, again) == graph_of(policy, built)
        assert other.validate().result()[0].grade.quality == "unchecked"


@pytest.mark.sweep(1)
@pytest.mark.parametrize("on_a_cluster", [True, False])
def test_other_batch_sizes_and_machines_keep_the_same_layers(policy, tmp_path, on_a_cluster):
    here = policy.build("ort-cpu", "int8").result()
    if on_a_cluster:
        with closing(DaskCluster(tmp_path)) as cluster:
            cluster.start_workers("a")
            policy.use_cluster(cluster.address)
            other = policy.build("ort-cpu", "int8", name="there", batch=2, force=True).result()
            assert other.build.machine == "a"
            assert len(policy.bench_batches("there", [3]).result().batch_curve.points) == 1
            policy.use_cluster(None)
    else:
        job = policy.build("ort-cpu", "int8", batch=2)
        other = job.result()
        assert not any(line.startswith("Candidate") for line in job.log)
    assert [item.layer for item in other.build.written.kept] == ["sense"]
    assert graph_of(policy, other) == graph_of(policy, here)


def test_new_data_grades_an_int8_engine_as_it_is_and_a_rebuild_guards_it_anew(policy, tmp_path):
    policy.build("ort-cpu", "int8").result()
    assert policy.rebuild().result() == ()
    policy.pin("sense", "fp32")
    with_data(policy, tmp_path, calibration=observations(100, 0) / 8, validation=observations(100, 1) / 8)
    policy.rebuild().result()
    with_data(policy, tmp_path, validation=observations(100, 2))
    assert policy.validate().result()[0].grade.quality == "poor"
    job = policy.rebuild()
    assert job.result()[0].build.outcome.ran_in == "fp32"
    assert "none of its layers is in int8. With any of them it would be at risk" in job.warnings[-1]
    assert policy.validate().result()[0].grade.quality == "good"


def test_an_engine_that_cannot_run_here_is_guarded_and_graded_by_emulation(workspace, tmp_path):
    workspace.set_source(pressure_policy(tmp_path / "policy.onnx", 30_000))
    unchecked = workspace.build("tensorrt-rtx", "fp16").result()
    if unchecked.ran_on:
        pytest.skip("needs a machine with no GPU")
    assert (unchecked.grade.quality, unchecked.build.written.kept) == ("unchecked", ())
    with_data(workspace, tmp_path, validation=pressures(60, 0, 30_000))
    (engine,) = workspace.rebuild().result()
    assert [item.layer for item in engine.build.written.kept] == ["centre"]
    assert (engine.state, engine.accuracy.outputs[0].largest < 0.005) == ("not run", True)
    assert "emulated on the CPU" in engine.grade.reason
    assert workspace.build("tensorrt-rtx", "fp16", name="plain", plain=True).result().grade.quality == "poor"


@pytest.mark.pool("real networks")
@pytest.mark.sweep(1)
@pytest.mark.parametrize("target", ["ort-cpu", "c"])
def test_the_biped_agent_is_fair_or_better_in_int8(workspace, tmp_path, target):
    x = np.random.default_rng(0).normal(size=(1500, 9)) * [0.1, 1, 0.5, 2, 0.3, 3, 1, 10, 10]
    workspace.set_source(real_file("matlab/biped_ddpg_agent_2019_scaling30.mat"))
    workspace.repair(target)
    with_data(workspace, tmp_path, calibration=x[:300], validation=x[300:500])
    workspace.build(target, "int8").result()
    with_data(workspace, tmp_path, validation=x[500:])
    assert workspace.validate().result()[0].grade.is_ticked


def test_99_percent_can_be_shown_for_int8_on_the_sample_digits(workspace):
    workspace.set_source("sample:digits")
    workspace.set_data(calibration="sample:digits/calibration", validation="sample:digits/validation")
    search = workspace.build("ort-cpu", "int8", min_agreement=99).result().build.search
    assert (search.is_met, search.precision, search.data) == (True, "int8", "200 validation samples")
