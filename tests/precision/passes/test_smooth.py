"""A step for each channel where floats enter or leave int8, and the layers of a mobile network that stay in float."""

import numpy as np
import pytest

from tests.precision.engines import CPU_TARGETS, built
from tests.precision.helpers import calibrated, decibels, mixed, quality
from tests.support import network
from workbench.network.passes.simplify import simplify
from workbench.network.reference.evaluator import Reference
from workbench.precision.pipeline import Mix, prepare_quantization, write_mix
from workbench.targets.registry import TARGETS

SIZES = np.array([0.01, 0.1, 0.3, 1, 3, 10, 100, 1000])
SCHEMES = {name: target.scheme for name, target in TARGETS.items() if target.scheme}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def policy(tmp_path, random, centres):
    """It has learned to undo its columns' sizes and centres. With data for calibration, and other data."""
    w = random.normal(0, 0.35, (8, 64)) / SIZES[:, None]
    weights = {"w": w, "b": -centres @ w, "v": random.normal(0, 0.2, (64, 3))}
    text = "g (float[N,8] x) => (float[N,3] y) { [first] a = Gemm(x, w, b) h = Tanh(a) [second] y = MatMul(h, v) }"
    return network(tmp_path, text, weights), *(random.normal(centres, SIZES, (2, 300, 8)).astype(np.float32))


def smoothing_in(model):
    return [node.name for node in model.graph if node.name.endswith(("centred", "smoothed", "restored"))]


@pytest.mark.parametrize("target", SCHEMES)
@pytest.mark.parametrize("centre", [0, 300, 30_000])
def test_columns_of_any_size_and_centre_keep_their_layer_in_int8(tmp_path, random, target, centre):
    model, x, fresh = policy(tmp_path, random, centre * SIZES * random.uniform(-1, 1, 8))
    copy, written = mixed(model, x, "int8", SCHEMES[target])
    assert written.int8_layers == ("first", "second")
    assert ("first.centred" in smoothing_in(copy)) == bool(centre)
    assert quality(copy, model, fresh) > 30


@pytest.mark.parametrize("target", CPU_TARGETS)
def test_an_engine_runs_its_smoothed_layers_in_int8(tmp_path, random, target):
    model, x, fresh = policy(tmp_path, random, 50 * SIZES)
    with built(tmp_path, model, x, target, batch=8) as (outcome, runner):
        actual = runner.run({"x": fresh[:8]})["y"]
    assert outcome.ran_in == "int8"
    assert decibels(actual, Reference(model).run({"x": fresh[:8]})["y"]) > 30


def test_columns_of_one_size_cost_no_extra_operation(tmp_path, random):
    model = network(tmp_path, "g (float[N,8] x) => (float[N,8] y) { y = MatMul(x, w) }", {"w": np.eye(8)})
    assert smoothing_in(mixed(model, random.normal(size=(500, 8)), "int8", SCHEMES["c"])[0]) == []


def test_a_column_that_never_moved_in_calibration_can_still_move(tmp_path, random):
    w = random.normal(size=(4, 8)) / [[100], [1], [1], [1]]
    model = network(tmp_path, "g (float[N,4] x) => (float[N,8] y) { y = MatMul(x, w) }", {"w": w})
    x = random.normal(size=(200, 4)) * [100, 1, 1, 1]
    copy, _ = mixed(model, x * [1, 1, 1, 0], "int8", SCHEMES["c"])
    assert smoothing_in(copy) and quality(copy, model, x) > 30


@pytest.mark.parametrize("target", CPU_TARGETS)
@pytest.mark.parametrize(
    "body",
    [
        "a = Conv(x, w) h = HardSwish(a) y = Conv(h, w, b)",
        "a = Conv<pads=[1,1,1,1]>(x, k, b) r = Relu(a) s = Sigmoid(r) y = Conv(s, w)",
        'a = Conv<auto_pad="SAME_UPPER", group=2>(x, half) c = Conv(x, w) s = Mul(a, c) y = Conv(s, w)',
        "a = Conv(x, w) s = Add(a, x) c = Conv(s, w) t = Tanh(c) y = Conv(t, w)",
        "t = Transpose<perm=[0,3,2,1]>(x) a = MatMul(t, dense) y = Transpose<perm=[0,3,2,1]>(a)",
    ],
)
def test_smoothing_changes_no_output_before_rounding(tmp_path, random, target, body):
    def uneven(*shape):
        return random.normal(0, 0.3, shape) * np.geomspace(0.1, 3, 8)[:, None, None, None] / SIZES[:, None, None]

    weights = {"w": uneven(8, 8, 1, 1), "k": uneven(8, 8, 3, 3), "half": random.normal(size=(8, 4, 3, 3))}
    weights |= {"b": random.normal(size=8), "dense": weights["w"][..., 0, 0].T}
    model = network(tmp_path, f"g (float[N,8,4,4] x) => (float[N,8,4,4] y) {{ {body} }}", weights)
    x = random.normal(6, 1, (32, 8, 4, 4)) * SIZES[:, None, None]
    copy = simplify(model)
    prepare_quantization(copy, Mix("int8", {}, SCHEMES[target], calibrated(model, x)))
    assert smoothing_in(copy)
    assert quality(copy, model, x) > 90


def test_channels_are_scaled_along_their_own_axis_where_no_shape_is_known(tmp_path, random):
    text = "g (float[N,8,8,8] x) => (float[N,8,8,8] y) { n = Neg(x) a = Conv(n, w) h = Tanh(a) y = Conv(h, w) }"
    w = random.normal(size=(8, 8, 1, 1)) * np.geomspace(0.01, 1, 8)[:, None, None, None] / SIZES[:, None, None]
    model, x = network(tmp_path, text, {"w": w}), random.normal(size=(16, 8, 8, 8)) * SIZES[:, None, None]
    copy = simplify(model)
    for node in copy.graph[:-1]:
        node.outputs[0].shape = None
    prepare_quantization(copy, Mix("int8", {}, SCHEMES["ort-cpu"], calibrated(model, x)))
    assert {name.rpartition(".")[2] for name in smoothing_in(copy)} == {"smoothed", "restored"}
    assert quality(copy, model, x) > 90


@pytest.mark.parametrize(
    ("activation", "is_cut"),
    [
        ("h = HardSwish(a)", True),
        ("s = HardSigmoid(a) h = Mul(a, s)", True),
        ("s = Sigmoid(a) h = Mul(s, a)", True),
        ("s = Sigmoid(a) m = Mul(a, x) h = Add(s, m)", False),
    ],
)
def test_no_range_is_spent_on_what_an_activation_turns_to_zero(tmp_path, random, activation, is_cut):
    text = f"g (float[N,8,4,4] x) => (float[N,8,4,4] y) {{ a = Conv(x, w) {activation} y = Conv(h, back) }}"
    sizes = np.geomspace(10, 1000, 8)[:, None, None]
    weights = {"w": np.eye(8)[..., None, None] * sizes, "back": np.eye(8)[..., None, None] / sizes}
    model, x = network(tmp_path, text, weights), random.normal(size=(32, 8, 4, 4))
    copy, _ = mixed(model, x, "int8", SCHEMES["ort-cpu"])
    assert (copy.graph.initializers["a.smoothed.zero_point"].const_value.numpy() < 64) == is_cut
    assert quality(copy, model, x) > 30


@pytest.mark.parametrize(("largest", "is_smoothed"), [(4, False), (1000, True)])
def test_a_residual_add_leaves_int8_only_for_a_large_gain(tmp_path, random, largest, is_smoothed):
    text = """g (float[N,16,4,4] x) => (float[N,16,4,4] y) {
        [branch] a = Conv(x, w) s = Add(a, x) b = Conv(s, w) r = Relu(b) y = Conv(r, w) }"""
    sizes = np.geomspace(1, largest, 16)[:, None, None]
    model = network(tmp_path, text, {"w": random.normal(size=(16, 16, 1, 1)) / sizes})
    copy, _ = mixed(model, random.normal(size=(32, 16, 4, 4)) * sizes, "int8", SCHEMES["c"])
    assert ("branch.smoothed" in smoothing_in(copy)) == is_smoothed


def mobile_block(tmp_path, random):
    """An inverted residual block, whose wide tensors have channels of sizes 1 to 100."""
    text = """g (float[N,32,8,8] x) => (float[N,32,8,8] y) {
        [expand] a = Conv(x, wide) h = HardSwish(a) [depthwise] d = Conv<group=64, pads=[1,1,1,1]>(h, filters)
        e = HardSwish(d) m = GlobalAveragePool(e) [squeeze] s = Conv(m, down) r = Relu(s) [excite] t = Conv(r, up)
        gate = Sigmoid(t) u = Mul(e, gate) [project] p = Conv(u, narrow) sum = Add(p, x) [head] y = Conv(sum, mix) }"""
    before, after = (random.permutation(np.geomspace(1, 100, 64))[:, None, None, None] for _ in range(2))
    weights = {
        "wide": random.normal(0, 0.2, (64, 32, 1, 1)) * before,
        "filters": random.normal(0, 0.5, (64, 1, 3, 3)) * after / before,
        "down": random.normal(0, 0.01, (4, 64, 1, 1)),
        "up": random.normal(0, 0.5, (64, 4, 1, 1)),
        "narrow": random.normal(0, 1, (32, 64, 1, 1)) / after[:, 0],
        "mix": random.normal(0, 0.2, (32, 32, 1, 1)),
    }
    return network(tmp_path, text, weights), *random.normal(size=(2, 32, 32, 8, 8)).astype(np.float32)


@pytest.mark.parametrize("target", SCHEMES)
def test_a_mobile_block_keeps_its_pointwise_layers_in_int8(tmp_path, random, target):
    model, x, fresh = mobile_block(tmp_path, random)
    copy, written = mixed(model, x, "int8", SCHEMES[target])
    assert written.int8_layers[:2] == ("expand", "project")
    assert [item.layer for item in written.kept][:3] == ["depthwise", "squeeze", "excite"]
    assert quality(copy, model, fresh) > 30


def test_a_plain_mix_excludes_no_layer_of_a_mobile_block(tmp_path, random):
    model, x, fresh = mobile_block(tmp_path, random)
    written = write_mix(copy := simplify(model), Mix("int8", {}, SCHEMES["c"], calibrated(model, x), plain=True))
    assert (len(written.int8_layers), written.kept) == (6, ())
    assert quality(copy, model, fresh) > 25


def test_onnx_runtime_leaves_in_float_a_layer_between_two_in_int8(tmp_path, random):
    text = """g (float[N,8,4,4] x) => (float[N,8,4,4] y) {
        a = Conv(x, w) [middle] b = Conv(a, w) c = Conv(b, w) t = Tanh(c) [head] y = Conv(t, w) }"""
    model = network(tmp_path, text, {"w": random.normal(0, 0.35, (8, 8, 1, 1))})
    with built(tmp_path, model, random.normal(size=(32, 8, 4, 4)), "ort-cpu", pins={"middle": "fp32"}) as (outcome, _):
        assert outcome.ran_in == "int8, 2 layers fp32"


def test_a_narrow_layer_beside_a_depthwise_one_in_float_is_in_float_too(tmp_path, random):
    text = """g (float[N,8,8,8] x) => (float[N,64,8,8] y) {
        [narrow] a = Conv(x, thin) h = HardSwish(a) [depthwise] d = Conv<group=64, pads=[1,1,1,1]>(h, filters)
        [wide] p = Conv(d, w) r = Relu(p) [head] y = Conv(r, w) }"""
    sizes = np.geomspace(1, 100, 64)[:, None, None, None]
    weights = {"thin": random.normal(size=(64, 8, 1, 1)) * sizes, "filters": random.normal(size=(64, 1, 3, 3)) / sizes}
    model = network(tmp_path, text, weights | {"w": random.normal(0, 0.1, (64, 64, 1, 1))})
    _, written = mixed(model, random.normal(size=(16, 8, 8, 8)), "int8", SCHEMES["c"])
    assert (written.int8_layers, [item.layer for item in written.kept]) == (("wide", "head"), ["narrow", "depthwise"])


@pytest.mark.parametrize(("peak", "layers"), [(1, ("project",)), (300, ())])
def test_a_projection_stays_in_float_if_a_rare_peak_takes_its_range(tmp_path, random, peak, layers):
    text = """g (float[N,64,8,8] x) => (float[N,64,8,8] y) {
        [depthwise] d = Conv<group=64>(x, evening) [project] y = Conv(d, w) }"""
    sizes = np.geomspace(1, 100, 64)[:, None, None]
    model = network(tmp_path, text, {"evening": 1 / sizes[..., None], "w": random.normal(size=(64, 64, 1, 1))})
    x = random.normal(size=(64, 64, 8, 8)) * sizes
    x[np.arange(64), np.arange(64), 0, 0] = peak * sizes.ravel()
    assert mixed(model, x, "int8", SCHEMES["c"])[1].int8_layers == layers


@pytest.mark.parametrize(("classes", "layers"), [(10, ("body",)), (5000, ("body", "classifier"))])
def test_a_classifier_with_many_of_the_weights_is_rounded_though_it_does_little_work(tmp_path, random, classes, layers):
    text = f"""g (float[N,64,48,48] x) => (float[N,{classes}] y) {{
        [body] a = Conv<pads=[1,1,1,1]>(x, w) m = GlobalMaxPool(a) f = Flatten(m) [classifier] y = MatMul(f, v) }}"""
    model = network(tmp_path, text, {"w": random.normal(size=(64, 64, 3, 3)), "v": random.normal(size=(64, classes))})
    assert mixed(model, random.normal(size=(8, 64, 48, 48)), "int8", SCHEMES["c"])[1].int8_layers == layers
