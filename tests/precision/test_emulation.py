import ml_dtypes
import numpy as np
import pytest

from tests.precision.helpers import mixed
from tests.support import network
from workbench.network.passes.simplify import simplify
from workbench.network.reference.evaluator import Reference
from workbench.precision.emulation import Emulator
from workbench.precision.pipeline import Mix, write_mix
from workbench.precision.settings import QuantizationScheme

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(("precision", "dtype"), [("fp16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_every_tensor_is_rounded_to_its_type(tmp_path, precision, dtype):
    text = "g (float[N,8] x) => (float[N,8] y) { a = Add(x, offset) b = Sub(a, offset) y = MatMul(b, w) }"
    w, x = RANDOM.normal(size=(8, 8)).astype(np.float32), RANDOM.normal(size=(5, 8)).astype(np.float32)
    model = simplify(network(tmp_path, text, {"offset": 64.0, "w": w}))
    write_mix(model, Mix(precision))

    def rounded(values):
        return values.astype(dtype).astype(np.float32)

    expected = rounded(rounded(rounded(rounded(x) + 64) - 64) @ rounded(w))
    np.testing.assert_array_equal(Emulator(model).run({"x": x})["y"], expected)
    assert np.abs(expected - x @ w).max() > 0.02


def test_an_overflow_between_two_layers_shows(tmp_path):
    text = "g (float16[1] x) => (float16[1] y) { s = Mul(x, x) y = Sqrt(s) }"
    found = Emulator(network(tmp_path, text)).run({"x": np.float16([300])})
    assert (found["y"].dtype, found["y"].tolist()) == (np.float16, [np.inf])


@pytest.mark.parametrize("scheme", [QuantizationScheme(), QuantizationScheme(activations="int8", gives_floats=True)])
def test_int8_gives_what_its_pairs_define(tmp_path, scheme):
    text = "g (float[N,2,4,4] x) => (float[N,3] y) { c = Conv(x, w, b) f = Flatten(c) y = Gemm(f, v) }"
    weights = {"w": RANDOM.normal(size=(4, 2, 3, 3)), "b": RANDOM.normal(size=4), "v": RANDOM.normal(size=(16, 3))}
    x = RANDOM.normal(size=(20, 2, 4, 4)).astype(np.float32)
    model, written = mixed(network(tmp_path, text, weights), x, "int8", scheme)
    assert len(written.int8_layers) == 2
    for optimized in (False, True):
        found = Emulator(model, optimized=optimized).run({"x": x})["y"]
        np.testing.assert_allclose(found, Reference(model).run({"x": x})["y"], atol=1e-4)


def test_a_layer_inside_a_branch_is_rounded_too(tmp_path):
    text = """g (float16[2] x, bool c) => (float16[2] y) { y = If(c) <
        then_branch = t () => (float16[2] a) { s = Mul(x, x) a = Div(s, x) },
        else_branch = e () => (float16[2] b) { b = Neg(x) } > }"""
    found = Emulator(network(tmp_path, text)).run({"x": np.array([3, 300], np.float16), "c": np.array(True)})
    assert found["y"].tolist() == [3, np.inf]
