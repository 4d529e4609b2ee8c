"""Comparing two networks by real engines."""

import json

import numpy as np
import pytest
from PIL import Image

from tests.colour_networks import COLOURS, colour_network, colour_pictures
from tests.support import workbench, write_network
from workbench import InputError, Workspace


@pytest.fixture(autouse=True)
def short_timings(monkeypatch):
    monkeypatch.setenv("WORKBENCH_MAX_TIMING_S", "0.1")


def project_of(path, network, **data):
    with Workspace() as workspace:
        workspace.set_source(network).result()
        workspace.set_data(**data).result()
        return workspace.save(path)


def test_a_project_with_another_class_order_and_preprocessing_is_compared_rightly(tmp_path):
    pictures = colour_pictures(tmp_path / "pictures")
    ours = project_of(
        tmp_path / "a.wbproj", colour_network(tmp_path / "a.onnx"), validation=pictures, preprocess="unit"
    )
    # It takes BGR, has its classes backwards, and calls dark blue pictures green.
    network = colour_network(tmp_path / "b.onnx", COLOURS[::-1], is_bgr=True, bias={"green": 0.5})
    theirs = project_of(tmp_path / "b.wbproj", network, preprocess="unit", steps={"order": "bgr"})
    stored = ours.read_bytes(), theirs.read_bytes(), Workspace.unsaved()
    found = workbench("compare", ours, theirs, "--gallery", tmp_path / "differ.html", "--json")
    assert (found["project"]["top1"], found["other"]["top1"], found["agreement"]) == (100, 75, 75)
    assert {each["change"] for each in found["changed_samples"]} == {"green → blue"}
    assert found["more_accurate"] == "project" and "100.0% top-1 against 75.0%" in found["sentence"]
    assert "BGR" in found["other"]["preprocessing"] and found["other"]["latency"]["p50_ms"] > 0
    assert found["project"]["parameters"] == 12 and found["project"]["size_bytes"] > 0
    assert (tmp_path / "differ.html").read_text("utf-8").count("<img") == found["changed_count"] == 6
    assert (ours.read_bytes(), theirs.read_bytes(), Workspace.unsaved()) == stored
    assert str(tmp_path) not in json.dumps(found)


def test_labels_that_fit_only_one_network_get_a_sentence_of_their_own(workspace, tmp_path):
    workspace.set_source(colour_network(tmp_path / "a.onnx")).result()
    workspace.set_data(validation=colour_pictures(tmp_path / "pictures"), preprocess="unit").result()
    other = colour_network(tmp_path / "b.onnx", ("cat", "dog"), bias={"cat": 1})
    found = workspace.compare(other, preprocess="same").result()
    assert found.sentence.endswith(
        " size. It has 100.0% top-1 on 24 validation samples, whose labels do not fit the other's classes."
    )


def test_a_files_preprocessing_is_never_guessed(workspace, tmp_path):
    (folder := tmp_path / "unlabelled").mkdir()
    Image.new("RGB", (4, 4), "red").save(folder / "a.png")
    workspace.set_source(colour_network(tmp_path / "a.onnx")).result()
    workspace.set_data(validation=folder, preprocess="unit").result()
    other = colour_network(tmp_path / "b.onnx")
    for arguments, words in (
        ([other], "With b.onnx: Neither the network nor the labels show"),
        ([], "has not been trained"),
        ([tmp_path / "none.wbproj"], "There is no project"),
    ):
        with pytest.raises(InputError, match=words):
            workspace.compare(*arguments).result()
    with pytest.raises(InputError, match="preprocessing preset"):
        workspace.compare(other, preprocess="imagnet").result()


@pytest.mark.sweep(1)
@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_two_policies_are_compared_by_their_values(workspace, tmp_path, precision):
    text = "g (float[{0},2] {1}) => (float[{0},2] {2}) {{ {2} = MatMul({1}, w) }}"
    states = np.random.default_rng(0).uniform(-1, 1, (40, 2)).astype(np.float32)
    states[11, 1] = 3
    np.save(tmp_path / "states.npy", states)
    workspace.set_source(write_network(tmp_path / "a.onnx", text.format("N", "x", "y"), {"w": np.eye(2)})).result()
    other = write_network(tmp_path / "b.onnx", text.format(4, "state", "action"), {"w": np.diag([1, 1.5])})
    if precision == "int8":
        workspace.set_data(calibration=tmp_path / "states.npy").result()
    found = workspace.compare(other, data=tmp_path / "states.npy", precision=precision).result()
    assert found.outputs[0].largest == pytest.approx(1.5, abs=0.1 if precision == "int8" else 1e-6)
    assert (found.detail.values.worst[0].index, found.other.batch, found.precision) == (11, 4, precision)
    assert workspace.thumbnails([11], found).result()[11].numbers == tuple(states[11])
    assert not workspace.engines
