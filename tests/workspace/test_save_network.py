"""The working network, saved as plain ONNX."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.support import network, workbench, write_network
from workbench import InputError
from workbench.network import serialization
from workbench.repair.plain_onnx import plain_onnx

SCALED = """g (float[n, 2] x) => (float[n, 2] y) {
    [dense] h = MatMul(x, w)
    [scaling] s = com.mathworks.ScalingLayer(h, scale, bias)
    [odd] y = lab.Odd(s)
}"""
WEIGHTS = {"w": [[1.0, 2.0], [3.0, 4.0]], "scale": [10.0, 20.0], "bias": [0.5, -0.5]}


@pytest.fixture
def source(tmp_path):
    return write_network(tmp_path / "net.onnx", SCALED, WEIGHTS, domains=["com.mathworks", "lab"])


def test_the_saved_network_has_the_edits_and_only_standard_operators(workspace, source, tmp_path):
    workspace.set_source(source).result()
    job = workspace.save_network(tmp_path / "unrepaired.onnx")
    job.result()
    assert "1 layer that ONNX Runtime cannot run, such as odd (Odd)" in job.warnings[0]

    workspace.replace("odd", "formula", {"formula": "-x"}).result()
    workspace.rename("y", "action").result()
    workspace.set_class_names(["links", "droit é"]).result()
    job = workspace.save_network(tmp_path / "new" / "plain.onnx")
    model = onnx.load(job.result())
    onnx.checker.check_model(model, full_check=True)
    assert not job.warnings
    assert not model.functions
    assert len(workspace.edits) == 2  # The scaling layer is replaced in the file alone.
    assert [each.domain for each in model.opset_import] == [""]
    assert b"workbench" not in job.result().read_bytes()
    assert json.loads(model.metadata_props[0].value) == {"0": "links", "1": "droit é"}
    (action,) = onnxruntime.InferenceSession(job.result()).run(["action"], {"x": np.float32([[1, 1]])})
    assert action.tolist() == [[-40.5, -119.5]]
    assert [file.name for file in job.result().parent.iterdir()] == ["plain.onnx"]


def test_it_never_replaces_the_source_and_another_file_only_when_asked(workspace, source, tmp_path):
    original = source.read_bytes()
    workspace.set_source(source).result()
    (tmp_path / "link.onnx").symlink_to(source)
    (tmp_path / "twin.onnx").hardlink_to(source)
    for name in ("net.onnx", "link.onnx", "twin.onnx"):
        with pytest.raises(InputError, match="The workbench reads"):
            workspace.save_network(tmp_path / name, force=True).result()
    assert source.read_bytes() == original

    project, other = workspace.save(tmp_path / "net.wbproj"), tmp_path / "other.onnx"
    other.write_text("mine")
    assert "--force" in workbench("save", project, "-o", other, status=2).stderr
    assert "End it in .onnx" in workbench("save", project, "-o", project, "--force", status=2).stderr
    assert other.read_text() == "mine"
    assert workbench("save", project, "-o", other, "--force", "--json") == {"path": str(other)}
    assert onnx.load(other).graph.node[0].name == "dense"


def test_a_network_too_large_for_one_file_keeps_its_weights_beside_it(tmp_path, monkeypatch):
    weights = np.arange(400, dtype=np.float32).reshape(20, 20)
    model = network(tmp_path, "g (float[1, 20] x) => (float[1, 20] y) { y = MatMul(x, w) }", {"w": weights})
    monkeypatch.setattr(serialization, "PROTOBUF_LIMIT", 100)
    serialization.write_onnx(plain_onnx(model), tmp_path / "large.onnx")
    assert (tmp_path / "large.onnx.data").stat().st_size == weights.nbytes
    assert np.array_equal(onnx.numpy_helper.to_array(onnx.load(tmp_path / "large.onnx").graph.initializer[0]), weights)
