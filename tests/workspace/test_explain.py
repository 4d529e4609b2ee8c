"""Explanations and estimates of real engines, from Python and from the command line."""

import json

import pytest

from tests.support import workbench
from workbench import InputError, WorkbenchError, Workspace

# Of the three convolutions and the dense layer of sample:digits, for one sample.
MULTIPLICATIONS = {"conv1": 112_896, "conv2": 903_168, "conv3": 903_168, "fc": 5_760}


@pytest.fixture(autouse=True)
def own_file(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_GPUS", str(tmp_path / "gpus.json"))


@pytest.mark.parametrize("target", ["c", "ort-cpu"])
@pytest.mark.sweep(1)
def test_int8_is_explained_against_fp32_until_it_is_profiled_again(workspace, tmp_path, target):
    workspace.set_source("sample:digits").result()
    for precision in ("fp32", "int8"):
        workspace.build(target, precision, name=precision, batch=4).result()
    assert workspace.explanation("int8").reasons == ()
    found = workspace.explain("int8").result()
    assert {reason.topic for reason in found.reasons} == {"limits", "precision", "memory", "profile"}
    assert any("fp32 (fp32)" in reason.text for reason in found.reasons)
    low, high = ({s.title: s for s in workspace.explanation(name).roofline.steps} for name in ("int8", "fp32"))
    assert (low["conv2"].precision, high["conv2"].precision) == ("int8", "fp32")
    assert low["conv2"].bytes < high["conv2"].bytes / 2
    assert low["conv2"].operations == pytest.approx(2 * 4 * MULTIPLICATIONS["conv2"], rel=0.01)
    assert any(step.converts for step in low.values())

    (shown,) = workbench("explain", workspace.save(tmp_path / "p.wbproj"), "--engine", "int8", "--json")["engines"]
    assert len(shown["roofline"]["steps"]) == len(found.roofline.steps)
    text = workbench("explain", workspace.path, "--steps").stdout
    assert text.count("Roofline bound") == 2
    workspace.profile("int8").result()
    assert workspace.explanation("int8").roofline is None


def test_an_engine_is_profiled_and_set_under_roofs_that_were_measured_here(workspace, tmp_path):
    workspace.set_source("sample:digits").result()
    engine = workspace.build("ort-cpu", options={"threads": 1}).result()
    found = workspace.explain(engine.name).result()
    roofs, steps = found.roofline.roofs, {step.title: step for step in found.roofline.steps}
    assert (roofs.origin, roofs.threads, set(roofs.operations_per_s)) == ("measured", 1, {"fp64", "fp32", "int8"})
    for name, multiplications in MULTIPLICATIONS.items():
        assert steps[name].operations == pytest.approx(2 * multiplications, rel=0.06)
    # Its 14×14 maps of 16 and 32 channels, and its weights with their bias.
    assert steps["conv2"].bytes == 4 * (196 * (16 + 32) + 32 * 16 * 9 + 32)
    assert steps["conv2"].layers == ("conv2", "bn2", "relu2")
    about = {layer for reason in found.reasons if reason.topic == "limits" for layer in reason.layers}
    assert set(MULTIPLICATIONS) <= about <= {layer.name for layer in workspace.inspect().result().layers}
    with Workspace(workspace.save(tmp_path / "p.wbproj")) as reopened:
        assert reopened.explanation(engine.name) == found
    workspace.rename("image", "picture").result()
    with pytest.raises(WorkbenchError, match="is stale"):
        workspace.explain(engine.name).result()


def test_results_from_a_board_get_their_roofs_once_its_gpu_is_in_the_table(workspace, tmp_path):
    workspace.set_source("sample:digits").result()
    engine = workspace.build("tensorrt", "fp16", options={"on_board": True}).result()
    with pytest.raises(WorkbenchError, match="has no plan here"):
        workspace.explain(engine.name).result()
    # Stands in for the file that a bundle writes on a GPU.
    steps = [{"name": name, "layers": [name], "precision": "fp16", "ms": 0.01} for name in MULTIPLICATIONS]
    results = {"format": "network-workbench-results", "format_version": 1, "engine": engine.name, "key": engine.key}
    results |= {"machine": "board", "device": "Orin", "versions": {}, "self_test": ["no error"], "layers": steps}
    results |= {"ran_in": "fp16", "size_bytes": 5, "warm_up_runs": 1, "times_ms": [0.04]}
    (tmp_path / "results.json").write_text(json.dumps(results))
    workspace.import_results(tmp_path / "results.json").result()
    unknown = workspace.explain(engine.name).result()
    assert unknown.roofline.roofs is None
    assert "the peak rates of the Orin on board are not known" in unknown.reasons[0].text

    workspace.add_gpu("Jetson Orin Nano 8GB", {"reported_as": "Orin"})
    known = workspace.explain(engine.name).result()
    assert (known.roofline.roofs.origin, known.roofline.roofs.bytes_per_s) == ("published", 68e9)
    assert known.reasons[0].text.startswith("Launches limit 4 steps with 100% of the time")


def test_the_commands_estimate_on_a_gpu_that_the_user_has_added(workspace, tmp_path):
    workspace.set_source("sample:digits").result()
    with pytest.raises(InputError, match="A batch of 0 cannot"):
        workspace.estimate(0).result()
    project = workspace.save(tmp_path / "p.wbproj")
    figures = ["--set", "memory_gb=4", "--set", "bandwidth_gb_s=50"]
    assert "The Mine needs fp32" in workbench("gpus", "--add", "Mine", *figures, status=2).stderr
    listed = workbench("gpus", "--add", "Mine", *figures, "--set", "fp32=1", "--json")["gpus"]
    assert [gpu["name"] for gpu in listed if gpu["is_own"]] == ["Mine"]
    found = workbench("estimate", project, "--batch", 64, "--gpu", "mine", "--gpu", "T4", "--json")
    assert "estimate" in found["label"]
    assert found["operations"] == pytest.approx(2 * 64 * sum(MULTIPLICATIONS.values()), rel=0.02)
    assert [(each["gpu"], each["precision"]) for each in found["estimates"]][:2] == [("Mine", "fp32"), ("T4", "fp64")]
    assert found["comparisons"][0]["reasons"]["fp32"].startswith("In fp32 the T4 leads")
