"""Dense layers in every form that ONNX allows run in int8, and give the right values."""

import numpy as np
import pytest

from tests.precision.engines import CPU_TARGETS, built
from tests.precision.helpers import decibels, mixed, quality
from tests.support import network
from workbench.network.reference.evaluator import Reference
from workbench.targets.registry import TARGETS

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(64, 16)).astype(np.float32)
WEIGHTS = {"w": RANDOM.normal(0, 0.25, (16, 16)), "v": RANDOM.normal(size=(16, 16)), "b": RANDOM.normal(size=16)}
LOWEST = np.finfo(np.float32).min


def in_int8(tmp_path, model, target):
    with built(tmp_path, model, X, target, batch=4) as (outcome, runner):
        return outcome.ran_in, decibels(runner.run({"x": X[:4]})["y"], Reference(model).run({"x": X[:4]})["y"])


@pytest.mark.parametrize("target", CPU_TARGETS)
def test_alpha_and_beta_are_folded_into_the_weights(tmp_path, target):
    text = """g (float[N,16] x) => (float[N,16] y) {
        a = Gemm<alpha=3.0, beta=0.25>(x, w, b) h = Tanh(a) y = Gemm<alpha=-0.5, transB=1>(h, v, b) }"""
    ran_in, snr = in_int8(tmp_path, network(tmp_path, text, WEIGHTS), target)
    assert (ran_in, snr > 30) == ("int8", True)


@pytest.mark.parametrize(
    "body",
    [
        "y = Gemm<beta=0.0>(x, w, b)",
        "y = Gemm<beta=-2.0, transB=1>(x, w, x)",
        "y = Gemm<beta=2.0>(x, w, rows)",
        "t = Transpose(x) y = Gemm<transA=1, alpha=2.0>(t, w, b)",
    ],
)
def test_a_gemm_of_any_form_runs_in_int8(tmp_path, body):
    weights = WEIGHTS | {"rows": RANDOM.normal(size=(64, 16))}
    model = network(tmp_path, f"g (float[64,16] x) => (float[64,16] y) {{ {body} }}", weights)
    copy, written = mixed(model, X, "int8", TARGETS["c"].scheme)
    assert len(written.int8_layers) == 1
    assert quality(copy, model, X) > 35


def masked(tmp_path, scores, mask):
    text = f"g (float[N,16] x) => (float[N,16] y) {{ {scores} p = Softmax(s) y = MatMul(p, v) }}"
    return network(tmp_path, text, WEIGHTS | {"mask": np.where(np.arange(16) % 3, 0.0, mask)})


@pytest.mark.parametrize("target", CPU_TARGETS)
def test_a_mask_after_a_dense_layer_hides_only_what_it_masks(tmp_path, target):
    ran_in, snr = in_int8(tmp_path, masked(tmp_path, "a = MatMul(x, w) s = Add(a, mask)", LOWEST), target)
    assert (ran_in, snr > 30) == ("int8", True)


@pytest.mark.parametrize("mask", [-1e4, -1e9, -1e14, LOWEST, -np.inf])
@pytest.mark.parametrize("scores", ["a = MatMul(x, w) s = Add(mask, a)", "s = Gemm(x, w, mask)"])
def test_masks_of_any_size_leave_every_scale_finite(tmp_path, scores, mask):
    model = masked(tmp_path, scores, mask)
    copy, written = mixed(model, X, "int8", TARGETS["c"].scheme)
    assert len(written.int8_layers) == 2
    scales = [value.const_value.numpy() for name, value in copy.graph.initializers.items() if "scale" in name]
    assert all(np.isfinite(each).all() for each in scales)
    assert quality(copy, model, X) > 30
