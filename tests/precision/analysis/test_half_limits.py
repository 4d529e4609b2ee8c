"""Values that fp16 and bf16 cannot hold, with real rounding, and with calibration data that does not show them."""

import numpy as np
import pytest

from tests.precision.helpers import calibrated
from tests.support import network
from workbench.network.passes.simplify import simplify
from workbench.precision.emulation import Emulator
from workbench.precision.pipeline import Mix, write_mix

RANDOM = np.random.default_rng(0)
each_format = pytest.mark.parametrize("precision", ["fp16", "bf16"])
with_and_without = pytest.mark.parametrize("is_calibrated", [False, True])


def halved(model, precision, x, usual=None):
    """Its output for `x`, and the layers that stay in fp32. `usual` is the calibration data."""
    copy = simplify(model)
    written = write_mix(copy, Mix(precision, calibration=None if usual is None else calibrated(model, usual)))
    return Emulator(copy).run({"x": np.float32(x)})["y"], [item.layer for item in written.kept]


@each_format
@with_and_without
@pytest.mark.parametrize(
    ("body", "epsilon"),
    [
        ("n = ReduceL2<axes=[1]>(x) m = Clip(n, e) u = Div(x, m)", 1e-12),
        ("n = ReduceL2<axes=[1]>(x) m = Clip(n, e) k = Expand(m, wide) u = Div(x, k)", 1e-12),
        ("s = Mul(x, x) n = ReduceSum(s, last) m = Max(n, e) r = Sqrt(m) i = Reciprocal(r) u = Mul(x, i)", 1e-12),
        ("n = ReduceSumSquare<axes=[1]>(x) m = Add(n, e) i = Pow(m, root) u = Mul(i, x)", 1e-20),
        ("n = ReduceL2<axes=[1]>(x) m = Add(n, e) i = Div(one, m) u = Mul(x, i)", 1e-6),
    ],
)
def test_a_zero_row_and_a_small_one_are_normalized(tmp_path, precision, is_calibrated, body, epsilon):
    constants = {"e": epsilon, "wide": [1, 2], "last": [1], "root": -0.5, "one": 1.0}
    model = network(tmp_path, f"g (float[N,2] x) => (float[N,2] y) {{ {body} [after] y = Neg(u) }}", constants)
    usual = RANDOM.normal(size=(20, 2)) if is_calibrated else None
    found, kept = halved(model, precision, [[0, 0], [3e-4, 4e-4], [3, -4]], usual)
    np.testing.assert_allclose(found, [[0, 0], [-0.6, -0.8], [-0.6, 0.8]], atol=0.01)
    assert "after" not in kept


@each_format
def test_the_logarithm_of_nothing_is_that_of_its_epsilon(tmp_path, precision):
    model = network(tmp_path, "g (float[N,1] x) => (float[N,1] y) { a = Add(x, e) y = Log(a) }", {"e": 1e-10})
    assert halved(model, precision, [[0]])[0].item() == pytest.approx(np.log(1e-10), rel=0.01)


@each_format
@with_and_without
def test_the_place_of_a_peak_is_split_into_its_row_and_column(tmp_path, precision, is_calibrated):
    text = """g (float[N,4000] x) => (float[N,2] y) { [heat] h = Relu(x) i = ArgMax<axis=1>(h) f = Cast<to=1>(i)
        q = Div(f, width) row = Floor(q) t = Mul(row, width) column = Sub(f, t) y = Concat<axis=1>(row, column) }"""
    places = np.array([2049, 2599, 3951, 3999, 7])
    usual = np.eye(20, 4000) if is_calibrated else None
    found, kept = halved(network(tmp_path, text, {"width": 50.0}), precision, np.eye(4000)[places], usual)
    np.testing.assert_array_equal(found, np.transpose(np.divmod(places, 50)))
    assert "heat" not in kept


@each_format
def test_an_index_that_is_computed_in_floats_finds_its_row(tmp_path, precision):
    text = """g (float[N,2] x) => (float[N] y) { a = Mul(x, strides) f = ReduceSum<keepdims=0>(a, last)
        i = Cast<to=7>(f) y = Gather(table, i) }"""
    model = network(tmp_path, text, {"strides": [64.0, 1], "last": [1], "table": np.arange(4096.0) % 8})
    assert halved(model, precision, [[63, 61], [40, 3]])[0].tolist() == [5, 3]


@each_format
def test_a_table_of_positions_is_not_rounded(tmp_path, precision):
    text = "g (float[N,3000] x) => (float[N,1] y) { a = Mul(x, places) y = ReduceMax<axes=[1]>(a) }"
    model = network(tmp_path, text, {"places": np.arange(3000.0)})
    assert halved(model, precision, np.eye(1, 3000, 2777))[0].item() == 2777


@with_and_without
def test_a_row_that_is_all_masked_gives_no_nan(tmp_path, is_calibrated):
    text = """g (float[N,4] x) => (float[N,4] y) { m = Mul(x, huge) r = Transpose<perm=[1,0]>(m)
        s = Softmax<axis=0>(r) [after] y = Transpose<perm=[1,0]>(s) }"""
    usual = np.zeros((4, 4)) if is_calibrated else None
    found, kept = halved(network(tmp_path, text, {"huge": -1e9}), "fp16", [[1, 1, 1, 1], [0, 0, 1, 1]], usual)
    assert (found.tolist(), "after" in kept) == ([[0.25] * 4, [0.5, 0.5, 0, 0]], False)


@each_format
def test_small_indices_and_usual_epsilons_cost_nothing(tmp_path, precision):
    text = """g (float[N,10] x) => (float[N,10] y) { i = ArgMax<axis=1>(x) f = Cast<to=1>(i) a = Add(f, e) r = Sqrt(a)
        y = Div(x, r) }"""
    found, kept = halved(network(tmp_path, text, {"e": 1e-5}), precision, np.eye(1, 10, 4))
    assert (found[0, 4], kept) == (0.5, [])


@each_format
@pytest.mark.parametrize(
    ("body", "right"),
    [
        ("p = Softmax(x) y = Log(p)", [-20, 0]),
        ("s = Sigmoid(x) p = Clip(s, low, high) q = Sub(one, p) r = Div(p, q) y = Log(r)", [0, np.log(1e5)]),
    ],
)
def test_shares_reach_their_logarithm(tmp_path, precision, body, right):
    constants = {"low": 1e-5, "high": 1 - 1e-5, "one": 1.0}
    model = network(tmp_path, f"g (float[N,2] x) => (float[N,2] y) {{ {body} }}", constants)
    np.testing.assert_allclose(halved(model, precision, [[0, 20]])[0], [right], atol=0.1)


def test_an_offset_for_each_class_does_not_overflow(tmp_path):
    text = """g (float[N,80] x) => (float[N,80] y) {
        i = ArgMax<axis=1>(x) f = Cast<to=1>(i) o = Mul(f, apart) a = Add(x, o) y = Sub(a, o) }"""
    found, _ = halved(network(tmp_path, text, {"apart": 7680.0}), "fp16", [np.arange(80)])
    np.testing.assert_array_equal(found, [np.arange(80)])
