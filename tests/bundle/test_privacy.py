"""A bundle is handed to others, so it holds nothing of the user's but the network."""

import json
import platform
import sys

import numpy as np
import onnx
import pytest
from PIL import Image

from tests.bundle.helpers import IMAGE_NETWORK, IMAGE_WEIGHTS, Rows, engine_of, run
from tests.support import write_network
from workbench.bundle.privacy import scrub_network
from workbench.bundle.synthetic_inputs import distribution_of_data


def files_of(bundle):
    return {path.relative_to(bundle).as_posix(): path.read_bytes() for path in bundle.rglob("*") if path.is_file()}


def test_the_users_pictures_and_their_names_go_in_only_when_asked_for(workspace, tmp_path):
    # It is calibrated in the dark, so that int8 changes some answers, and those samples are listed by name.
    text = """g (float[N,3,4,4] image) => (float[N,6] scores) {
        a = Conv(image, w) b = Relu(a) c = Conv(b, v) d = Flatten(c) scores = Softmax(d) }"""
    generator = np.random.default_rng(0)
    weights = {"w": generator.normal(size=(8, 3, 1, 1)), "v": generator.normal(size=(6, 8, 4, 4))}
    weights["v"] -= weights["v"].mean(axis=(2, 3), keepdims=True)  # So that no class wins everywhere.
    pictures = generator.integers(0, 256, (12, 4, 4, 3), np.uint8)
    (folder := tmp_path / "ward-7").mkdir()
    for number, pixels in enumerate(pictures):
        Image.fromarray(pixels).save(folder / f"patient-{number:02}.png")
    np.save(tmp_path / "dark.npy", generator.uniform(0, 0.05, (20, 3, 4, 4)).astype(np.float32))
    workspace.set_source(write_network(tmp_path / "n.onnx", text, weights)).result()
    workspace.set_data(calibration=tmp_path / "dark.npy", validation=folder, preprocess="unit").result()
    workspace.build("ort-cpu", "int8", name="e", plain=True).result()
    first = (pictures[0].transpose(2, 0, 1).astype(np.float32) / 255).tobytes()

    shared = workspace.export("e", tmp_path / "shared", allow_poor=True, with_samples=True).result()
    assert shared.manifest.accuracy.changed_samples[0].name.startswith("patient-")
    inputs = {each.tobytes() for each in np.load(shared.path / "vectors" / "input_0.npy")}
    own = {(each.transpose(2, 0, 1).astype(np.float32) / 255).tobytes() for each in pictures}
    assert len(inputs & own) == shared.manifest.self_test.own_cases > 0

    private = workspace.export(destination=tmp_path / "private", allow_poor=True).result()
    assert private.manifest.accuracy.changed_count == shared.manifest.accuracy.changed_count > 0
    assert workspace.engines[0].accuracy.detail.answers and shared.manifest.accuracy.detail is None
    secrets = (b'"detail"', b"patient", b"ward-7", first, *own, *(each.tobytes() for each in pictures))
    assert [name for name, content in files_of(private.path).items() if any(x in content for x in secrets)] == []


@pytest.mark.parametrize("count", [1, 2, 5, 100])
def test_made_up_rows_hold_no_value_of_the_data_and_lie_in_its_range(count):
    generator = np.random.default_rng(0)
    rows = generator.normal([30_000, 0.5, -7, 0], [5, 0.01, 2, 100], (count, 4))
    rows[:, 3] = rows[0, 3] if count < 100 else rows[:, 3]  # One value that they all share.
    draw = distribution_of_data({"x": rows})["x"]
    drawn = np.array([draw((4,), number, generator) for number in range(200)])
    assert not np.isin(drawn, rows).any()
    if count == 100:
        assert (np.abs(drawn.mean(axis=0) - rows.mean(axis=0)) < rows.std(axis=0)).all()
        np.testing.assert_allclose(np.log2(drawn.std(axis=0) / rows.std(axis=0)), 0, atol=1)


def test_made_up_signals_do_not_follow_a_sample(tmp_path):
    signal = np.sin(np.arange(400) / 7)[None]
    engine = engine_of(tmp_path, "g (float[N,400] x) => (float[N,400] y) { y = Tanh(x) }")
    engine.export(tmp_path / "bundle", samples=Rows(x=np.concatenate([signal, signal + 0.01])))
    mean = np.load(tmp_path / "bundle" / "vectors" / "input_0.npy").mean(axis=(0, 1))
    assert abs(np.corrcoef(mean, signal[0])[0, 1]) < 0.5


def test_only_listed_metadata_is_kept(tmp_path):
    text = """g (bool c, float[2] x) => (float[2] y) {
        y = If(c) <then_branch = a () => (float[2] t) { t = own.Twice(x) },
                   else_branch = b () => (float[2] e) { e = Add(x, w) }>
    }
    <domain: "own", opset_import: ["": 17]> Twice (x) => (y) { y = Add(x, x) }"""
    model = onnx.load(path := write_network(tmp_path / "n.onnx", text, {"w": [1.0, 2.0]}, domains=["own"]))
    (node,), (function,) = model.graph.node, model.functions
    inner = node.attribute[0].g
    parts = model, model.graph, node, inner, inner.node[0], function, function.node[0], model.graph.initializer[0]
    for part in (*parts, model.graph.input[0], inner.output[0]):
        part.doc_string = "secret"
        part.metadata_props.add(key="author", value="secret")
        part.metadata_props.add(key="workbench.secret", value="1")
    node.attribute[0].doc_string = model.graph.name = inner.name = model.domain = "secret"
    model.producer_name = "secret@example.org"
    notes = {"data": "s3://secret/x", "cfg": "data:/home/secret/x", "task": "see /home/secret/x", "stride": "a@secret"}
    kept = {"license": "AGPL-3.0 (https://example.org/a/b)", "names": "{0: 'bicycle/bike', 1: 'a/b/c'}"}
    for key, value in (notes | kept).items():
        model.metadata_props.add(key=key, value=value)
    onnx.save(model, path)
    scrub_network(path)
    assert b"secret" not in path.read_bytes()
    assert {entry.key: entry.value for entry in onnx.load(path).metadata_props} == kept
    onnx.checker.check_model(path, full_check=True)


def test_generated_code_and_its_report_hold_none_of_the_notes(tmp_path):
    engine = engine_of(tmp_path, IMAGE_NETWORK.replace("g (", "secret (", 1), IMAGE_WEIGHTS, "c")
    engine.export(tmp_path / "bundle", form="triton")
    assert [name for name, content in files_of(tmp_path / "bundle").items() if b"secret" in content] == []


def test_results_name_the_machine_by_a_label(tmp_path):
    engine_of(tmp_path, "g (float[1,4] x) => (float[1,4] y) { y = Tanh(x) }").export(bundle := tmp_path / "bundle")

    def label(*options):
        run(sys.executable, "run.py", "--measure", "results.json", *options, cwd=bundle, env={"WORKBENCH_MACHINE": ""})
        return json.loads((bundle / "results.json").read_text())["machine"]

    assert label().startswith("machine-") and platform.node() not in (bundle / "results.json").read_text().split('"')
    assert label("--label", "Test rig") == "Test rig"
