"""Each rewrite that needs no answer, against values worked out here."""

import numpy as np
import onnx
import pytest

from tests.repair.helpers import MATLAB, RANDOM, blockers, normal, repaired, replaced, run
from tests.support import network, write_network
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.passes.simplify import simplify
from workbench.network.passes.upgrade_opset import upgrade
from workbench.network.reference.evaluator import CannotEvaluate, Reference
from workbench.network.shapes.inference import fix_batch

IMAGE = "g (float[1,2,4,6] x) => (float[?,?,?,?] y)"
X = normal(1, 2, 4, 6)
VENDOR = ["com.microsoft"]


@pytest.mark.parametrize(
    ("layer", "opset", "replacement", "expected"),
    [
        ("ImageScaler<scale=2.0, bias=[1.0, -1.0]>(x)", 7, "affine", 2 * X + np.array([1, -1])[:, None, None]),
        ("Affine<alpha=3.0, beta=0.5>(x)", 7, "affine", 3 * X + 0.5),
        ("Scale<scale=3.0>(x)", 8, "affine", 3 * X),
        ("com.mathworks.ElementwiseAffineLayer(x, two, two)", 17, "affine", 2 * X + 2),
        ("Crop<border=[1, 2, 3, 0]>(x)", 7, "successor", X[:, :, 2:, 1:3]),
        ("Crop<border=[1, 2, 0, 0], scale=[1, 4]>(x)", 7, "successor", X[:, :, 2:3, 1:5]),
        ("Upsample(x, scales)", 11, "successor", X.repeat(2, 2).repeat(3, 3)),
        ("ScaledTanh<alpha=2.0, beta=0.5>(x)", 7, "successor", 2 * np.tanh(X / 2)),
        ("ParametricSoftplus<alpha=2.0, beta=0.5>(x)", 7, "successor", 2 * np.log1p(np.exp(X / 2))),
        ("Add<broadcast=1, axis=1>(x, pair)", 6, "upgrade", X + np.array([10, 20])[:, None, None]),
        ("Upsample<height_scale=2.0, width_scale=1.0>(x)", 1, "upgrade", X.repeat(2, 2)),
        ("Reshape<shape=[0, 1, 8, -1]>(x)", 1, "upgrade", X.reshape(1, 1, 8, 6)),
        ("PRelu(x, pair)", 6, "upgrade", np.where(X < 0, X * np.array([10, 20])[:, None, None], X)),
        ("Dropout<is_test=1>(x)", 6, "upgrade", X),
        ("ThresholdedRelu(x)", 7, "upgrade", np.where(X > 1, X, 0)),
    ],
)
def test_old_and_retired_operators(tmp_path, layer, opset, replacement, expected):
    weights = {"two": 2.0, "pair": [10.0, 20.0], "scales": [1.0, 1, 2, 3]}
    model = repaired(
        network(tmp_path, f"{IMAGE} {{ [old] y = {layer} }}", weights, opset=opset, domains=MATLAB), replacement
    )
    np.testing.assert_allclose(run(model, x=X), expected, 1e-5, 1e-6)
    assert (model.graph[-1].name, model.graph.outputs[0].name) == ("old", "y")


def test_the_first_format_has_no_opset_and_no_attribute_types(tmp_path):
    proto = onnx.load(write_network(tmp_path / "n.onnx", f"{IMAGE} {{ y = LeakyRelu<alpha=0.5>(x) }}"))
    proto.ir_version = 1
    proto.ClearField("opset_import")
    proto.graph.node[0].attribute[0].ClearField("type")
    onnx.save(proto, tmp_path / "n.onnx")
    np.testing.assert_array_equal(run(repaired(read_onnx(tmp_path / "n.onnx"), "upgrade"), x=X), np.maximum(X, X / 2))


def test_normalization_with_statistics_for_each_element(tmp_path):
    s, b, m, v = (RANDOM.uniform(0.5, 2, (2, 4, 6)) for _ in range(4))
    model = network(
        tmp_path,
        f"{IMAGE} {{ y = BatchNormalization<spatial=0>(x, s, b, m, v) }}",
        {"s": s, "b": b, "m": m, "v": v},
        opset=7,
    )
    np.testing.assert_allclose(run(repaired(model, "upgrade"), x=X), s * (X - m) / np.sqrt(v + 1e-5) + b, 1e-5, 1e-6)


def test_a_scale_for_each_channel_in_opset_11_goes_up_to_13_and_no_further(tmp_path):
    weights = {"q": np.array([[1, 2], [3, 4]], np.int8), "s": [0.5, 2.0], "z": np.zeros(2, np.int8)}
    text = "g (float[1,2] x) => (float[1,2] y) { w = DequantizeLinear<axis=0>(q, s, z) y = MatMul(x, w) }"
    model = repaired(network(tmp_path, text, weights, opset=11), "upgrade")
    assert run(model, x=np.ones((1, 2), np.float32)).tolist() == [[6.5, 9]]
    assert (model.opset_imports[""], model.ir_version) == (13, 8)


@pytest.mark.parametrize(
    ("opset", "layers"),
    [
        (7, "y = Softmax<axis=2>(x)"),
        (7, "y = Clip<min=-0.5, max=0.25>(x)"),
        (7, 'y = Pad<mode="reflect", pads=[0,0,1,2,0,0,2,1]>(x)'),
        (7, 'y = Upsample<mode="linear", scales=[1.0, 1.0, 2.0, 1.5]>(x)'),
        (9, "y = Slice<starts=[1], ends=[3], axes=[3]>(x)"),
        (10, 'y = Resize<mode="linear">(x, scales)'),
        (10, "y = Resize(x, halves)"),
        (10, "y = Resize(x, mixed)"),
        (11, "a, y = Split<axis=3, split=[2, 4]>(x)"),
        (11, "a = Squeeze<axes=[0]>(x) b = ReduceSum<axes=[1]>(a) y = Unsqueeze<axes=[1]>(b)"),
        (11, "a = Dropout<ratio=0.3>(x) y = ReduceMean<axes=[2]>(a)"),
        (
            11,
            "y = If(yes) <then_branch = t () => (float[?,?,?,?] p) { p = ReduceSum<axes=[1]>(x) }, "
            "else_branch = e () => (float[?,?,?,?] q) { q = Neg(x) }>",
        ),
    ],
)
@pytest.mark.parametrize("later", [13, 21])
def test_an_upgrade_keeps_what_each_changed_operator_computes(tmp_path, opset, layers, later):
    weights = {"scales": [1.0, 1, 2, 2], "halves": [1.0, 1, 0.5, 0.5], "mixed": [1.0, 1, 0.6, 2], "yes": True}
    model = network(tmp_path, f"{IMAGE} {{ {layers} }}", weights, opset=opset)
    expected = Reference(model).run({"x": X})["y"]
    upgrade(model, later)
    np.testing.assert_allclose(Reference(model).run({"x": X})["y"], expected, 1e-6, 1e-6)


def test_matlabs_gemm_on_an_image(tmp_path):
    w = normal(3, 48)
    model = network(
        tmp_path, f"{IMAGE} {{ y = Gemm<transB=1, broadcast=1>(x, w, b) }}", {"w": w, "b": [1.0, 2, 3]}, opset=6
    )
    np.testing.assert_allclose(run(repaired(model, "flatten"), x=X), X.reshape(1, -1) @ w.T + [1, 2, 3], 1e-5, 1e-5)


def test_matlabs_unpooling_puts_each_maximum_back_in_a_map_of_odd_size(tmp_path):
    text = """g (float[N,2,5,4] x) => (float[?,?,?,?] y) { size = Shape(x)
        p, i = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x) y = com.mathworks.MaxUnpool(p, i, size) }"""
    x = normal(3, 2, 5, 4)
    maxima = x[:, :, :4].reshape(3, 2, 2, 2, 2, 2).max(axis=(3, 5))
    actual = run(repaired(network(tmp_path, text, opset=8, domains=MATLAB), "unpool"), x=x)
    np.testing.assert_array_equal(actual, np.where(np.isin(x, maxima), x, 0))


@pytest.mark.parametrize(
    "layer",
    [
        'FusedConv<activation="LeakyRelu", activation_params=[0.1]>(x, kernel)',
        'FusedConv<activation="Clip", activation_params=[0.0, 0.5]>(x, kernel, pair)',
        'FusedConv<activation="HardSigmoid", activation_params=[0.3, 0.4]>(x, kernel, pair, x)',
        "FusedMatMul<transB=1, alpha=0.5>(x, x)",
        "Gelu(x)",
        "BiasGelu(x, row)",
        "FastGelu(x, row)",
        "QuickGelu(x)",
    ],
)
def test_fused_operators_give_what_onnx_runtime_gives(tmp_path, layer):
    weights = {"kernel": normal(2, 2, 1, 1), "pair": normal(2), "row": normal(6)}
    model = network(tmp_path, f"{IMAGE} {{ y = com.microsoft.{layer} }}", weights, domains=VENDOR)
    np.testing.assert_allclose(run(repaired(model, "unfuse"), x=X), Reference(model).run({"x": X})["y"], 1e-5, 1e-6)


def test_a_fused_normalization_keeps_its_second_result(tmp_path):
    text = """g (float[1,3,4] x) => (float[1,3,4] y) {
        n, , , total = com.microsoft.SkipLayerNormalization(x, x, g, b, b) y = Add(n, total) }"""
    model, x = network(tmp_path, text, {"g": normal(4), "b": normal(4)}, opset=13, domains=VENDOR), normal(1, 3, 4)
    np.testing.assert_allclose(run(repaired(model, "unfuse"), x=x), Reference(model).run({"x": x})["y"], 1e-5, 1e-6)


@pytest.mark.parametrize(
    "layer",
    [
        "QLinearAdd(q, s, z, q, s, z, wide, z)",
        "QLinearMul(q, s, z, q, s, z, wide, z)",
        "QLinearSigmoid(q, s, z, s, z)",
        "QLinearConcat<axis=1>(wide, z, q, s, z, q, s, z)",
        "QGemm<transB=1, alpha=2.0>(q, s, z, w, ws, wz, bias, wide, z)",
    ],
)
def test_onnx_runtimes_int8_operators(tmp_path, layer):
    text = f"""g (float[3,4] x) => (float[?,?] y) {{
        q = QuantizeLinear(x, s, z) r = com.microsoft.{layer} y = DequantizeLinear(r, wide, z) }}"""
    weights = {
        "s": 0.0213, "wide": 0.0771, "z": np.uint8(128), "w": RANDOM.integers(-60, 60, (2, 4), np.int8),
        "ws": [0.011, 0.007], "wz": np.zeros(2, np.int8), "bias": np.array([900, -1700], np.int32),
    }  # fmt: skip
    model, x = network(tmp_path, text, weights, domains=VENDOR), normal(3, 4)
    np.testing.assert_array_equal(run(repaired(model, "qdq"), x=x), Reference(model).run({"x": x})["y"])


def test_a_convolution_in_double_gets_visible_casts_and_their_cost_is_shown(tmp_path):
    text = "g (double[1,2,4,6] x, double[3,2,1,1] w) => (double[1,3,4,6] y) { [conv] y = Conv(x, w) }"
    model, x, w = network(tmp_path, text), RANDOM.normal(size=X.shape), RANDOM.normal(size=(3, 2, 1, 1))
    assert blockers(model)[0].reason == "ONNX Runtime has no Conv for float64."
    after, evidence = replaced(model, "conv", "float32")
    assert (evidence.verdict, evidence.becomes) == ("same", "Cast, Cast, Conv, Cast")
    assert 0 < evidence.largest_difference < 1e-5
    np.testing.assert_allclose(run(after, x=x, w=w), np.einsum("nchw,oc->nohw", x, w[:, :, 0, 0]), atol=1e-5)


@pytest.mark.parametrize(("op", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
def test_a_recurrent_layer_in_double_is_a_blocker_that_float32_clears(tmp_path, op, gates):
    shapes = {"x": (5, 1, 3), "w": (1, 2 * gates, 3), "r": (1, 2 * gates, 2)}
    inputs = {name: RANDOM.normal(size=shape) for name, shape in shapes.items()}
    declared = ", ".join(f"TYPE{list(shape)} {name}" for name, shape in shapes.items())
    text = f"g ({declared}) => (TYPE[5,1,1,2] y, TYPE[1,1,2] h) {{ [cell] y, h = {op}<hidden_size=2>(x, w, r) }}"
    model = network(tmp_path, text.replace("TYPE", "double"))
    with pytest.raises(CannotEvaluate):
        Reference(model).run(inputs)
    (finding,) = blockers(model)
    assert (finding.reason, finding.replacements) == (f"ONNX Runtime has no {op} for float64.", ("float32",))

    after, _ = replaced(model, "cell", "float32")
    assert not blockers(after)
    single = Reference(network(tmp_path, text.replace("TYPE", "float")))
    expected = single.run({name: array.astype(np.float32) for name, array in inputs.items()})
    for name, array in Reference(after).run(inputs).items():
        np.testing.assert_array_equal(array, expected[name].astype(float), strict=True)


def test_a_uint8_tensor_in_mid_graph(tmp_path):
    text = "g (float[4] x) => (float[4] y) { a = Abs(x) u = Cast<to=2>(a) r = Relu(u) y = Cast<to=1>(r) }"
    model = repaired(network(tmp_path, text), "float32")
    assert run(model, x=np.array([0.5, -2.5, 7, 200], np.float32)).tolist() == [0, 2, 7, 200]


def test_shape_arithmetic_on_a_fixed_input_is_folded_away(tmp_path):
    text = f"""{IMAGE} {{ shape = Shape(x) head = Slice(shape, zero, two) size = Concat<axis=0>(head, large)
        y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , , size) }}"""
    model = network(tmp_path, text, {"zero": [0], "two": [2], "large": [8, 12]})
    fix_batch(model, 1)
    assert ([node.op_type for node in simplify(model).graph], blockers(model)) == (["Resize"], ())
    np.testing.assert_array_equal(run(model, x=X), X.repeat(2, 2).repeat(2, 3))
