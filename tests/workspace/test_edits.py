import json

import numpy as np
import pytest
import scipy.io

from tests.network.importers.matlab.files import features, plain, series, write
from tests.support import workbench, write_network
from workbench import InputError, Workspace

EXPORT = "g (float[N,1] x) => (float[N,1] y) { h = Tanh(x) [ActorScaling] y = com.mathworks.Placeholder(h) }"
X = np.linspace(-1, 1, 5)[:, None]


@pytest.fixture
def export(tmp_path):
    (tmp_path / "work").mkdir()
    return write_network(tmp_path / "work" / "export.onnx", EXPORT, opset=8, domains=["com.mathworks"])


def manifest_of(workspace, path, **choices):
    workspace.build("ort-cpu", name="e", batch=2)
    workspace.export("e", path, **choices).result()
    return json.loads((path / "manifest.json").read_text())


def test_an_edit_that_nothing_checks_is_unverified_all_the_way_into_the_bundle(workspace, export, tmp_path):
    workspace.set_source(export)
    assert workspace.repair("ort-cpu").result().applied == ()
    workspace.replace("ActorScaling", "formula", {"formula": "3*x"})
    manifest = manifest_of(workspace, tmp_path / "bundle")
    assert manifest["edits"][0]["evidence"]["verdict"] == "unverified"
    assert "is unverified" in manifest["warnings"][0]
    assert "is unverified" in (tmp_path / "bundle" / "README.md").read_text()


def test_recorded_outputs_judge_each_guess_and_become_test_vectors(workspace, export, tmp_path):
    scipy.io.savemat(tmp_path / "recorded.mat", {"input": X, "output": 3 * np.tanh(X)})
    workspace.set_source(export)
    assert workspace.set_recording(tmp_path / "recorded.mat").result().verdict == "unverified"
    wrong = workspace.replace("ActorScaling", "affine", {"scale": 2}, preview=True).result()
    assert (wrong.verdict, wrong.against, workspace.edits) == ("different", "the recorded outputs", ())
    assert wrong.largest_difference == pytest.approx(np.tanh(1), abs=1e-5)
    assert workspace.replace("ActorScaling", "affine", {"scale": 3}).result().verdict == "same"
    workspace.rename("x", "error")

    assert manifest_of(workspace, tmp_path / "private")["self_test"]["own_cases"] == 0
    assert not np.isin(np.float32(0.5), np.load(tmp_path / "private" / "vectors" / "input_0.npy"))
    manifest = manifest_of(workspace, tmp_path / "bundle", with_samples=True)
    assert (manifest["warnings"], manifest["recorded"]["inputs"], manifest["self_test"]["recorded_cases"]) == ([], 5, 3)
    expected = np.load(tmp_path / "bundle" / "vectors" / "output_0.npy").ravel()[:5]
    np.testing.assert_array_equal(expected, (3 * np.tanh(X)).astype(np.float32).ravel())

    np.savez(tmp_path / "other.npz", error=X)
    with pytest.raises(InputError, match="has no array for 'y'"):
        workspace.set_recording(tmp_path / "other.npz").result()


def test_a_placeholder_is_filled_from_the_matching_mat_file_and_the_project_can_move(workspace, export, tmp_path):
    scaling = plain("rl.layer.ScalingLayer", Name="ActorScaling", Scale=3.0, Bias=0.0)
    agent = write(export.parent, net=series(features(1), scaling))
    workspace.set_source(export)
    assert workspace.replace("ActorScaling", "mat", {"file": agent}).result().was == "Placeholder"
    assert str(tmp_path) not in json.dumps(manifest_of(workspace, tmp_path / "bundle"))
    workspace.save(export.with_name("p.wbproj"))
    with Workspace(export.parent.rename(tmp_path / "moved") / "p.wbproj") as moved:
        moved.rebuild(force=True).result()
        np.testing.assert_allclose(moved.run("e", {"x": X}).result()["y"], 3 * np.tanh(X), atol=1e-6)


def test_each_edit_has_a_command_and_all_that_do_not_fit_new_weights_are_reported(export, tmp_path):
    project = tmp_path / "p.wbproj"
    workbench("new", export, "-o", project)
    assert "formula: A function of each value" in workbench("replace", project, "ActorScaling", status=2).stderr
    workbench("replace", project, "ActorScaling", "--with", "formula", "--set", "formula=2*x", "--all")
    workbench("cut", project, "--from", "h")
    workbench("rename", project, "y", "action")
    np.savez(tmp_path / "recorded.npz", h=X, y=3 * X)
    assert "Outputs differ" in workbench("record", project, tmp_path / "recorded.npz", status=1).stdout
    workbench("shape", project, "h=4x1")
    described = workbench("inspect", project, "--json")
    assert [(end["name"], end["shape"]) for end in described["inputs"] + described["outputs"]] == [
        ("h", [4, 1]),
        ("action", [4, 1]),
    ]

    other = write_network(tmp_path / "other.onnx", "g (float[N,1] x) => (float[N,1] z) { h = Tanh(x) z = Neg(h) }")
    message = workbench("source", project, other, status=2).stderr
    assert [f"(number {n})" in message for n in (1, 2, 3, 4)] == [True, False, True, False]
    workbench("undo", project, "--edit", "3")
    workbench("undo", project, "--edit", "1")
    workbench("source", project, other)


def test_a_recording_speaks_only_for_the_layers_that_lead_to_it(workspace, tmp_path):
    text = "g (float[N,1] x) => (float[N,1] value, float[N,1] y) { value = Tanh(x) [odd] y = v.Odd(x) }"
    np.savez(tmp_path / "recorded.npz", input=X, output=np.tanh(X))
    workspace.set_source(write_network(tmp_path / "n.onnx", text, domains=["v"]))
    workspace.set_recording(tmp_path / "recorded.npz")
    assert workspace.replace("odd", "formula", {"formula": "1000*x"}, all_of_kind=True).result().verdict == "unverified"
    assert workspace.recorded.verdict == "same"

    job = workspace.set_source(
        write_network(tmp_path / "new.onnx", text.replace("value = Tanh", "[more] value = v.Odd"), domains=["v"])
    )
    job.result()
    assert "does not give the recorded outputs" in job.warnings[0]
    assert "now also replaces more" in job.warnings[1]
    assert workspace.recorded.verdict == "different"


def test_a_new_batch_size_is_verified_once_every_input_has_it(workspace, tmp_path):
    text = "g (float[1,2] a, float[1,2] b) => (float[1,2] y) { y = Add(a, b) }"
    workspace.set_source(write_network(tmp_path / "n.onnx", text), {"a": ["N", 2]}).result()
    assert workspace.edits[0].evidence.verdict == "unverified"
    workspace.set_shapes({"b": ["N", 2]}).result()
    assert [item.evidence.verdict for item in workspace.edits] == ["same", "same"]
