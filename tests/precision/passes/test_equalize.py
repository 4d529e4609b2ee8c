"""Channels of very different sizes under one scale: equalized where that is exact, and else left in float."""

import numpy as np
import pytest

from tests.precision.helpers import calibrated, mixed, quality, ranked
from tests.support import network
from workbench.network.passes.simplify import simplify
from workbench.precision.analysis.quantization_plan import QuantizationPlan
from workbench.precision.passes.equalize import equalize
from workbench.precision.quantization_parameters import QuantizationParameters
from workbench.precision.quantize_weights import quantize_weights
from workbench.precision.settings import QuantizationScheme
from workbench.precision.weights import Weights
from workbench.targets.ort_cpu.spec import TARGET

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(32, 16, 8, 8)).astype(np.float32)


def gained(tmp_path, activation, low, high):
    text = f"""g (float[N,16,8,8] x) => (float[N,16,8,8] y) {{
        [before] a = Conv(x, mix) [depthwise] d = Conv<group=16, pads=[1,1,1,1]>(a, w) h = {activation}
        [pointwise] p = Conv(h, back) r = Relu(p) [after] q = Conv(r, mix) t = Relu(q) [head] y = Conv(t, mix) }}"""
    gains = np.geomspace(low, high, 16)
    weights = {
        "mix": RANDOM.normal(0, 0.25, (16, 16, 1, 1)),
        "w": RANDOM.normal(0, 0.33, (16, 1, 3, 3)) * gains[:, None, None, None],
        "back": RANDOM.normal(0, 0.25, (16, 16, 1, 1)) / gains[:, None, None],
    }
    return network(tmp_path, text, weights | {"zero": 0.0, "top": 30.0})


def test_gains_around_a_hard_swish_are_smoothed(tmp_path):
    model = gained(tmp_path, "HardSwish(d)", 0.01, 10)
    copy, written = mixed(model, X, "int8", TARGET.scheme)
    assert written.int8_layers == ("before", "depthwise", "pointwise", "after")
    assert quality(copy, model, X) > 28


def test_gains_inside_a_run_of_int8_layers_are_ranked_worst_and_left_in_float(tmp_path):
    model = gained(tmp_path, "Clip(d, zero, top)", 0.01, 10)
    assert {effect.layer for effect in ranked(model, X).layers[:2]} == {"depthwise", "pointwise"}
    copy, written = mixed(model, X, "int8", TARGET.scheme)
    assert quality(copy, model, X) > 28
    assert [item.layer for item in written.kept if "low-magnitude" in item.reason] == ["depthwise", "pointwise"]
    assert written.int8_layers == ("before", "after")
    forced, _ = mixed(model, X, "int8", TARGET.scheme, {"depthwise": "int8", "pointwise": "int8"})
    assert quality(forced, model, X) < 10


def test_gains_around_a_relu_are_equalized(tmp_path, monkeypatch):
    model = gained(tmp_path, "Relu(d)", 0.1, 3)
    copy, written = mixed(model, X, "int8", TARGET.scheme)
    assert written.int8_layers == ("before", "depthwise", "pointwise", "after")
    monkeypatch.setattr("workbench.precision.pipeline.equalize", lambda *_: None)
    assert quality(copy, model, X) > quality(mixed(model, X, "int8", TARGET.scheme)[0], model, X) + 4


@pytest.mark.parametrize(
    "body",
    [
        "a = Conv(x, w, b) r = Relu(a) c = Conv(r, w) s = Add(c, r) t = Relu(s) y = Conv<group=2>(t, half)",
        "a = Conv(x, w, b) p = MaxPool<kernel_shape=[1,1]>(a) c = Conv(p, w) s = Sigmoid(a) y = Add(c, s)",
        "a = Conv(x, w, b) c = Conv(a, w) y = Add(c, a)",
        "n = LayerNormalization(x, gain, shift) a = MatMul(n, dense) r = LeakyRelu(a) y = MatMul(r, dense)",
    ],
)
def test_equalizing_changes_no_output(tmp_path, body):
    weights = {
        "w": RANDOM.normal(size=(16, 16, 1, 1)) * np.geomspace(0.01, 1, 16)[:, None, None, None],
        "b": RANDOM.normal(0, 0.01, 16),
        "half": RANDOM.normal(size=(16, 8, 1, 1)),
        "gain": np.geomspace(0.01, 1, 8),
        "shift": RANDOM.normal(0, 0.01, 8),
        "dense": RANDOM.normal(size=(8, 8)),
    }
    model = network(tmp_path, f"g (float[N,16,8,8] x) => (float[N,16,8,8] y) {{ {body} }}", weights)
    copy = simplify(model)
    plan = QuantizationPlan(copy, TARGET.scheme)
    plan.load(calibrated(model, X))
    equalize(plan)
    with np.errstate(divide="ignore"):
        assert quality(copy, model, X) > 110


def test_the_bias_takes_back_the_mean_error_of_the_weights(tmp_path):
    w, x = RANDOM.normal(size=(8, 4)), RANDOM.normal(size=(64, 8)) + np.arange(8) * 10
    model = network(tmp_path, "g (float[N,8] x) => (float[N,4] y) { y = Gemm(x, w, b) }", {"w": w, "b": np.zeros(4)})
    channels = calibrated(model, x).ranges[0].channels
    rounded = quantize_weights(
        Weights.of(model.graph[0]),
        QuantizationParameters.for_range(0, 80, QuantizationScheme()),
        channels,
        QuantizationScheme(),
    )
    errors = (x @ (rounded.values[..., 0].T * rounded.scales) - x @ w).mean(axis=0)
    assert np.abs(errors).max() > 0.1
    np.testing.assert_allclose(errors + rounded.bias, 0, atol=1e-4)


def test_small_scores_beside_large_boxes_weigh_as_much_in_the_ranking(tmp_path):
    text = """g (float[N,16,8,8] x) => (float[N,32,8,8] y) {
        [boxes] a = Conv(x, w) box = Mul(a, size) [scores] b = Conv(x, uneven) y = Concat<axis=1>(box, b) }"""
    w = RANDOM.normal(size=(16, 16, 1, 1))
    model = network(
        tmp_path, text, {"w": w, "uneven": w * np.geomspace(0.003, 1, 16)[:, None, None, None], "size": 640.0}
    )
    scores, boxes = ranked(model, X).layers
    assert (scores.layer, boxes.layer) == ("scores", "boxes")
    assert scores.largest < boxes.largest / 100


def test_layers_are_ranked_in_half_precision_too(tmp_path):
    text = "g (float[N,4] x) => (float[N,4] y) { [plain] a = Neg(x) [lift] b = Add(a, c) [drop] y = Sub(b, c) }"
    effects = ranked(network(tmp_path, text, {"c": 100.0}), X[:, 0, 0, :4].copy(), "fp16")
    assert effects.layers[-1].layer == "plain"
    assert effects.layers[0].largest == pytest.approx(2**-5, rel=0.1)  # Half an ulp of fp16 at 100.


def test_a_small_branch_of_a_residual_sum_is_no_reason_to_leave_it_in_float(tmp_path):
    text = """g (float[N,16,8,8] x) => (float[N,16,8,8] y) {
        [branch] a = Conv(x, small) s = Add(a, x) r = Relu(s) [next] b = Conv(r, w) t = Relu(b) y = Conv(t, w) }"""
    w = RANDOM.normal(0, 0.25, (16, 16, 1, 1))
    model = network(tmp_path, text, {"w": w, "small": w * np.geomspace(1e-5, 1, 16)[:, None, None, None]})
    assert mixed(model, X, "int8", TARGET.scheme)[1].int8_layers == ("branch", "next")
