"""Networks that a rewrite, ours or a runtime's, gets wrong or cannot load. The right values are NumPy's."""

import json
import runpy
import shutil

import numpy as np
import onnx
import pytest

from tests.compiler.networks import assert_close
from tests.compiler.tricky_graphs import BATCH, tricky_graph
from tests.support import network, real_file, write_network
from tests.targets.engines import build
from workbench.base.errors import InputError
from workbench.network.batch_axis.row_mixing import mark_row_mixing
from workbench.network.graph import notes_of, shape_of, signature_of
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.passes.simplify import simplify
from workbench.network.passes.upgrade_opset import upgrade
from workbench.network.reference.evaluator import Reference
from workbench.network.serialization import write_onnx
from workbench.targets.blockers import find_blockers
from workbench.targets.registry import TARGETS

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def engine(model, target, folder, precision="fp32", batch=1):
    assert find_blockers(model, TARGETS[target]) == ()
    return build(
        model, TARGETS[target], folder / target, precision, batch, **{"autotune": False} if target == "c" else {}
    )


def transposed_product():
    x, v = normal(3, 3), normal(3)
    return (
        "g (float[3,3] x) => (float[3] y) { t = Transpose<perm=[1,0]>(x) y = MatMul(t, v) }",
        {"v": v},
        17,
        x,
        x.T @ v,
    )


def means_along_the_other_axis():
    text = """g (float[3,3] x) => (float[3,3] y) {
        m = ReduceMean<axes=[-1], keepdims=0>(x) d = Sub(x, m) q = Pow(d, two) v = ReduceMean<axes=[-1], keepdims=0>(q)
        u = Add(v, small) r = Sqrt(u) n = Div(d, r) t = Mul(n, gain) y = Add(t, bias) }"""
    x, gain, bias = normal(3, 3), normal(3), normal(3)
    d = x - x.mean(-1)
    weights = {"two": 2.0, "small": 1e-5, "gain": gain, "bias": bias}
    return text, weights, 17, x, d / np.sqrt((d**2).mean(-1) + 1e-5) * gain + bias


def normalized_constant():
    text = "g (float[3,2] x) => (float[3,2] y) { k = BatchNormalization(c, s, b, m, v) y = Mul(x, k) }"
    x, c, (s, b, m), v = normal(3, 2), normal(3, 2), normal(3, 2), np.float32([0.5, 2])
    return text, {"c": c, "s": s, "b": b, "m": m, "v": v}, 11, x, x * ((c - m) / np.sqrt(v + 1e-5) * s + b)


def pooled(x):
    """2 x 2 with stride 2 and padding 1 along the first axis, where 7 gives 4. Along the second, 7 gives 4 without."""
    return np.pad(x[0, 0], ((1, 0), (0, 1)), constant_values=-np.inf).reshape(4, 2, 4, 2).max((1, 3))


POOL = "MaxPool<kernel_shape=[2,2], strides=[2,2], pads=[1,0,1,0], ceil_mode=1>(x)"


def pooled_size():
    text = f"""g (float[1,1,7,7] x) => (float[1,1,?,?] y) {{
        p = {POOL} s = Shape(p) h = Gather(s, two) f = Cast<to=1>(h) y = Mul(p, f) }}"""
    x = normal(1, 1, 7, 7)
    return text, {"two": 2}, 17, x, 4 * pooled(x)[None, None]


def pooling_before_dense():
    text = f"g (float[1,1,7,7] x) => (float[1,3] y) {{ p = {POOL} f = Flatten(p) y = Gemm(f, w) }}"
    x, w = normal(1, 1, 7, 7), normal(16, 3)
    return text, {"w": w}, 12, x, pooled(x).reshape(1, 16) @ w


def equal_parts():
    text = "g (float[2,9] x) => (float[2,3] y) { q = SplitToSequence<axis=1>(x, three) y = SequenceAt(q, last) }"
    x = normal(2, 9)
    return text, {"three": 3, "last": -1}, 14, x, x[:, 6:]


def unbound_and_stacked():
    text = """g (float[2,3] x) => (float[3,2] y) {
        q = SplitToSequence<axis=1, keepdims=0>(x, one) y = ConcatFromSequence<axis=0, new_axis=1>(q) }"""
    x = normal(2, 3)
    return text, {"one": 1}, 11, x, x.T


def scales_by_group():
    text = "g (float[2,6,2] x) => (float[2,6,2] y) { y = GroupNormalization<num_groups=3>(x, s, b) }"
    x, (s, b) = normal(2, 6, 2), normal(2, 3, 1)
    groups = x.reshape(2, 3, 4)
    y = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5) * s + b
    return text, {"s": s.ravel(), "b": b.ravel()}, 18, x, y.reshape(x.shape)


def stale_shapes():
    text = """g (float[N,4] x) => (float[1,2,2] y) <float[1,4] t> {
        t = Tanh(x) s = Shape<end=1>(t) to = Concat<axis=0>(s, rest) y = Reshape(t, to) }"""
    x = normal(3, 4)
    return text, {"rest": [2, -1]}, 17, x, np.tanh(x).reshape(3, 2, 2)


def stale_shape_that_inference_cannot_see():
    text = """g (float[N,2,2] x) => (float[N,4] y) <float[1,4] t> {
        t = Reshape(x, flat) s = Shape(t) y = Reshape(x, s) }"""
    x = normal(3, 2, 2)
    return text, {"flat": [-1, 4]}, 17, x, x.reshape(3, 4)


def output_padding_past_the_stride():
    text = """g (float[1,1,5] x) => (float[1,1,9] y) {
        y = ConvTranspose<dilations=[3], pads=[0,1], output_padding=[2]>(x, w, b) }"""
    x, w, b, whole = normal(1, 1, 5), normal(1, 1, 2), normal(1), np.zeros(10)
    whole[:5] += x.ravel() * w[0, 0, 0]
    whole[3:8] += x.ravel() * w[0, 0, 1]
    return text, {"w": w, "b": b}, 17, x, whole[:9].reshape(1, 1, 9) + b


def subnormal_weights_that_count():
    text = "g (float[1,2] x) => (float[1,2] y) { a = Mul(x, large) y = MatMul(a, w) }"
    x = normal(1, 2)
    return text, {"large": [2.0**120] * 2, "w": np.eye(2) * 2.0**-127}, 17, x, x / 128


CASES = {
    case.__name__: case()
    for case in (
        *(transposed_product, means_along_the_other_axis, normalized_constant, pooled_size, pooling_before_dense),
        *(equal_parts, unbound_and_stacked, scales_by_group, stale_shapes, stale_shape_that_inference_cannot_see),
        *(output_padding_past_the_stride, subnormal_weights_that_count),
    )
}
# What a build does without. The others need nothing left out.
LEFT_OUT = {
    "transposed_product": {"ort-cpu": "MatmulTransposeFusion is off"},
    "means_along_the_other_axis": {"ort-cpu": "LayerNormFusion"},
    "stale_shape_that_inference_cannot_see": dict.fromkeys(("ort-cpu", "c"), "without the shapes that the file"),
    "subnormal_weights_that_count": dict.fromkeys(("ort-cpu", "c"), "without flushing subnormal weights"),
}


def case_of(name, folder):
    text, weights, opset, x, y = CASES[name]
    return network(folder, text, weights, opset=opset), {"x": x}, {"y": y.astype(np.float32)}


@pytest.mark.parametrize("target", ["ort-cpu", pytest.param("c", marks=pytest.mark.sweep(4))])
@pytest.mark.parametrize("name", CASES)
def test_the_reference_and_the_engine_give_the_right_values(tmp_path, name, target):
    model, inputs, expected = case_of(name, tmp_path)
    assert_close(Reference(model).run(inputs), expected, 1e-5)
    built = engine(model, target, tmp_path, batch=len(inputs["x"]))
    with built.open() as runner:
        assert_close(runner.run(inputs), expected, 1e-5)
    left_out = LEFT_OUT.get(name, {}).get(target)
    assert bool(built.outcome.notes) == bool(left_out)
    assert all(left_out in note for note in built.outcome.notes)


def test_a_wrong_rewrite_stays_off_in_the_bundle(tmp_path, workspace):
    text, weights, _, x, y = CASES["transposed_product"]
    workspace.set_source(write_network(tmp_path / "n.onnx", text, weights)).result()
    workspace.export(workspace.build("ort-cpu").result().name, tmp_path / "bundle").result()
    assert json.loads((tmp_path / "bundle" / "engine.json").read_text())["wrong_rewrites"] == ["MatmulTransposeFusion"]
    bundled = runpy.run_path(str(tmp_path / "bundle" / "engine.py"))["Engine"](tmp_path / "bundle")
    np.testing.assert_allclose(bundled.run({"x": x})["y"], y, atol=1e-5)


def test_a_wrong_rewrite_is_found_in_int8_and_the_int8_kernels_stay(tmp_path):
    text = """g (float[16,16] x) => (float[16] y) {
        a = MatMul(x, w) r = Relu(a) b = MatMul(r, w) h = Sin(b) t = Transpose<perm=[1,0]>(h) u = ReduceMax<axes=[0],
        keepdims=0>(x) y = MatMul(t, u) }"""
    w, x = normal(16, 16) / 6, normal(16, 16)
    built = engine(network(tmp_path, text, {"w": w}), "ort-cpu", tmp_path, "int8")
    assert [note.split()[3] for note in built.outcome.notes if "optimization" in note] == ["MatmulTransposeFusion"]
    assert built.outcome.ran_in.startswith("int8")
    with built.open() as runner:
        assert_close(runner.run({"x": x}), {"y": np.sin(np.maximum(x @ w, 0) @ w).T @ x.max(0)}, 0.05)


def test_a_wrong_rewrite_is_found_behind_a_decision_that_synthetic_inputs_never_take(tmp_path):
    text = """g (float[2,2] x) => (bool[2] y) {
        t = Transpose<perm=[1,0]>(x) s = MatMul(t, v) y = Greater(s, limit) }"""
    built = engine(network(tmp_path, text, {"v": [1.0, 10.0], "limit": 2500.0}), "ort-cpu", tmp_path)
    with built.open() as runner:
        assert runner.run({"x": np.float32([[100, 200], [300, 400]])})["y"].tolist() == [True, True]


@pytest.mark.parametrize("ending", ["y = Floor(big)", "n = RandomNormalLike(h) y = Add(h, n)", "y = Sin(big)"])
def test_rounding_and_noise_are_not_taken_for_a_fault(tmp_path, ending):
    text = f"""g (float[1,16,24,24] x) => (float[1,16,22,22] y) {{
        c = Conv(x, w) h = BatchNormalization(c, s, s, s, v) big = Mul(h, thousand) {ending} }}"""
    weights = {"w": normal(16, 16, 3, 3), "s": normal(16), "v": np.full(16, 3.0), "thousand": 1000.0}
    model = network(tmp_path, text, weights)
    assert engine(model, "ort-cpu", tmp_path).outcome.notes == ()
    assert "BatchNormalization" not in [node.op_type for node in simplify(model).graph]


def test_a_group_normalization_keeps_its_values_through_an_upgrade(tmp_path):
    model, inputs, expected = case_of("scales_by_group", tmp_path)
    upgrade(model, 21, check=False)
    assert model.opset_imports[""] == 21
    assert_close(Reference(model).run(inputs), expected, 1e-5)


def test_an_upgrade_that_changes_the_values_is_refused(tmp_path, monkeypatch):
    model = network(tmp_path, "g (float[2,3,4] x) => (float[2,3,4] y) { y = Softmax<axis=1>(x) }", opset=11)
    monkeypatch.setattr("workbench.network.passes.upgrade_opset._CHANGED_SEMANTICS", set())
    with pytest.raises(InputError, match="cannot be upgraded from opset 11: it changes 'y'"):
        upgrade(model, 13)


def test_a_reflecting_pad_with_a_value_is_upgraded(tmp_path):
    text = 'g (float[3] x) => (float[4] y) { y = Pad<mode="reflect", pads=[1,0], value=0.0>(x) }'
    upgrade(model := network(tmp_path, text, opset=9), 13)
    assert Reference(model).run({"x": np.float32([1, 2, 3])})["y"].tolist() == [2, 1, 2, 3]


def zipped(folder, kind, scalar="float"):
    """The scores of two classes, as an output of this kind."""
    text = f"""g ({scalar}[N,2] x) => ({scalar}[N,2] y) {{
        p = Softmax(x) y = ai.onnx.ml.ZipMap<classlabels_strings=["off", "on"]>(p) }}"""
    proto = onnx.load(path := write_network(folder / "n.onnx", text, domains=["ai.onnx.ml"]))
    scores = onnx.helper.make_map_type_proto(onnx.TensorProto.STRING, proto.graph.input[0].type)
    getattr(proto.graph, kind)[0].type.CopyFrom(onnx.helper.make_sequence_type_proto(scores))
    onnx.save(proto, path)
    return path


@pytest.mark.parametrize("target", ["ort-cpu", "c"])
def test_a_zip_map_gives_its_scores_as_a_tensor(tmp_path, target):
    model = read_onnx(zipped(tmp_path, "output"))
    assert shape_of(model.graph.outputs[0]) == ("N", 2)
    assert "the classes off, on" in notes_of(model)[0]
    with engine(model, target, tmp_path).open() as runner:
        np.testing.assert_allclose(runner.run({"x": np.log(np.float32([[1, 3]]))})["y"], [[0.25, 0.75]], 1e-6)


def test_a_zip_map_of_doubles_gives_doubles(tmp_path):
    found = Reference(read_onnx(zipped(tmp_path, "output", "double"))).run({"x": np.log([[1.0, 3.0]])})
    np.testing.assert_allclose(found["y"], [[0.25, 0.75]], 1e-12)


def test_a_dictionary_as_an_input_is_refused_in_words(tmp_path):
    with pytest.raises(InputError, match="'x' is a dictionary"):
        read_onnx(zipped(tmp_path, "input"))


def test_a_classifier_from_scikit_learn_gives_the_probabilities_of_its_dictionaries(tmp_path):
    import onnxruntime

    path, x = real_file("onnx/sklearn_zipmap.onnx"), normal(3, 6)
    labels, maps = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, {"float_input": x})
    mark_row_mixing(model := read_onnx(path))
    assert signature_of(model).is_batched
    expected = {"output_label": labels, "output_probability": np.float32([list(row.values()) for row in maps])}
    with engine(model, "ort-cpu", tmp_path, batch=3).open() as runner:
        assert_close(runner.run({"float_input": x}), expected, 1e-6)


def check_tricky_graph(seed, target, folder):
    drawn, inputs = tricky_graph(seed)
    write_onnx(drawn, folder / "drawn.onnx")
    model, expected = read_onnx(folder / "drawn.onnx"), Reference(drawn).run(inputs)
    built = engine(model, target, folder, batch=BATCH)
    assert not [note for note in built.outcome.notes if "Built without" in note]
    with built.open() as runner:
        assert_close(runner.run(inputs), expected, 1e-4)
    shutil.rmtree(built.folder)


@pytest.mark.sweep(1)
@pytest.mark.parametrize("first", range(0, 500, 10))
def test_random_graphs_of_fused_patterns_on_ort_cpu(tmp_path, first):
    for seed in range(first, first + 10):
        check_tricky_graph(seed, "ort-cpu", tmp_path)


@pytest.mark.sweep(1)
@pytest.mark.parametrize("first", range(0, 300, 2))
def test_random_graphs_of_fused_patterns_on_c(tmp_path, first):
    for seed in range(first, first + 2):
        check_tricky_graph(seed, "c", tmp_path)


@pytest.mark.parametrize(
    ("start", "started"),
    [
        ("a = Sub(x, low) b = Div(a, spread) h = Tanh(b)", lambda x: np.tanh((x - 280) / 20)),
        ("a = Sub(x, low) h = Relu(a)", lambda x: np.maximum(x - 280, 0)),
        ("h = Clip(x, low, high)", lambda x: np.clip(x, 280, 400)),
    ],
)
def test_a_wrong_rewrite_is_found_where_the_inputs_are_far_from_zero(tmp_path, start, started):
    text = f"g (float[2,2] x) => (float[2] y) {{ {start} t = Transpose<perm=[1,0]>(h) y = MatMul(t, v) }}"
    weights, x = {"v": [1.0, 10.0], "low": 280.0, "high": 400.0, "spread": 20.0}, np.float32([[285, 290], [300, 270]])
    with engine(network(tmp_path, text, weights), "ort-cpu", tmp_path).open() as runner:
        np.testing.assert_allclose(runner.run({"x": x})["y"], started(x).T @ [1, 10], 1e-5)


def test_a_wrong_rewrite_that_only_the_projects_data_shows_is_found(workspace, tmp_path):
    text = """g (float[2,2] x) => (float[2] y) {
        q = Gemm(x, w, b) r = Tanh(q) t = Transpose<perm=[1,0]>(r) y = MatMul(t, v) }"""
    weights = {"w": np.eye(2) / 20, "b": [-50.0, -50.0], "v": [1.0, 10.0]}
    x = np.random.default_rng(0).normal(1000, 15, (8, 2, 2)).astype(np.float32)
    np.savez(tmp_path / "x.npz", x=x)
    workspace.set_source(write_network(tmp_path / "n.onnx", text, weights))
    workspace.set_data(validation=tmp_path / "x.npz")
    workspace.build("ort-cpu", name="e").result()
    found = workspace.run("e", {"x": x[7]}).result()["y"]
    np.testing.assert_allclose(found, np.tanh(x[7] / 20 - 50).T @ [1, 10], atol=1e-3)
