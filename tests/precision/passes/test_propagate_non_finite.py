"""An int8 engine gives NaN for the samples for which fp32 does, and for no others."""

import numpy as np
import pytest

from tests.precision.engines import CPU_TARGETS, built
from tests.precision.helpers import decibels, mixed
from tests.support import network
from workbench.network.reference.evaluator import Reference
from workbench.targets.registry import TARGETS

RANDOM = np.random.default_rng(0)
WEIGHTS = {"w": RANDOM.normal(0, 0.5, (4, 16)), "v": RANDOM.normal(0, 0.3, (16, 4))}
X = RANDOM.normal(size=(256, 4)).astype(np.float32)
SCHEME = TARGETS["c"].scheme


def with_value(value, row=1, column=2):
    x = X[:3].copy()
    x[row, column] = value
    return x


def policy(tmp_path, activation):
    text = f"g (float[N,4] x) => (float[N,4] y) {{ a = MatMul(x, w) h = {activation}(a) b = MatMul(h, v) y = Tanh(b) }}"
    return network(tmp_path, text, WEIGHTS)


@pytest.mark.parametrize("target", CPU_TARGETS)
def test_only_the_sample_with_a_nan_gives_nan(tmp_path, target):
    model = policy(tmp_path, "Tanh")
    with built(tmp_path, model, X, target, batch=3) as (outcome, runner):
        clean, spoilt = (runner.run({"x": x})["y"] for x in (X[:3], with_value(np.nan)))
    assert outcome.ran_in == "int8"
    assert np.isnan(spoilt[1]).all()
    np.testing.assert_array_equal(spoilt[[0, 2]], clean[[0, 2]])
    assert decibels(clean, Reference(model).run({"x": X[:3]})["y"]) > 30


@pytest.mark.parametrize("target", [name for name, target in TARGETS.items() if target.scheme])
@pytest.mark.parametrize(("activation", "is_finite"), [("Tanh", True), ("Relu", False)])
def test_an_infinity_gives_nan_unless_the_network_bounds_it(tmp_path, target, activation, is_finite):
    model, x = policy(tmp_path, activation), {"x": with_value(-np.inf)}
    copy, _ = mixed(model, X, "int8", TARGETS[target].scheme)
    finite = [np.isfinite(Reference(each).run(x)["y"]).all(axis=1).tolist() for each in (model, copy)]
    assert finite == [[True, is_finite, True]] * 2


@pytest.mark.parametrize(
    ("ports", "body"),
    [
        ("float[N,4] y", "bad = IsNaN(x) c = Where(bad, zero, x) a = MatMul(c, w) y = MatMul(a, v)"),
        ("float[N,4] y", "a = MatMul(x, w) b = MatMul(a, v) bad = IsNaN(b) y = Where(bad, zero, b)"),
        ("float[N,16] y", "s = Gather<axis=1>(x, first_two) y = MatMul(s, top)"),
        ("float[N,16] y", "s = Gather<axis=1>(x, last_two) y = MatMul(s, top)"),
        (
            "float[N,16] y, float[N,16] z",
            "s = Gather<axis=1>(x, first_two) t = Gather<axis=1>(x, last_two) y = MatMul(s, top) z = MatMul(t, top)",
        ),
        ("float[N,4] y", "a = MatMul(x, w) y = Reshape(a, rows_of_four)"),
        ("float[N,4,4] y", "a = MatMul(x, w) y = Reshape(a, squares)"),
        ("float[N] y", "a = MatMul(x, w) y = ReduceMean<axes=[1], keepdims=0>(a)"),
        ("float16[N,16] y", "a = MatMul(x, w) y = Cast<to=10>(a)"),
        ("int64[N,1] z, float[N,16] y", "y = MatMul(x, w) z = ArgMax<axis=1>(y)"),
    ],
)
def test_the_nan_goes_where_it_does_in_fp32(tmp_path, ports, body):
    weights = WEIGHTS | {"zero": 0.0, "top": WEIGHTS["w"][:2]}
    shapes = {"first_two": [0, 1], "last_two": [2, 3], "rows_of_four": [-1, 4], "squares": [-1, 4, 4]}
    weights |= {name: np.array(numbers, np.int64) for name, numbers in shapes.items()}
    model, x = network(tmp_path, f"g (float[N,4] x) => ({ports}) {{ {body} }}", weights), {"x": with_value(np.nan)}
    copy, written = mixed(model, X, "int8", SCHEME)
    assert written.int8_layers
    actual, expected = Reference(copy).run(x), Reference(model).run(x)
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        assert actual[name].dtype == wanted.dtype
        np.testing.assert_array_equal(np.isnan(actual[name]), np.isnan(wanted))


def test_a_network_with_no_batch_gives_nan_throughout(tmp_path):
    model = network(tmp_path, "g (float[4] x) => (float[16] y) { y = MatMul(x, w) }", WEIGHTS)
    copy = Reference(mixed(model, X, "int8", SCHEME)[0])
    assert [np.isnan(copy.run({"x": x})["y"]).sum() for x in with_value(np.nan)] == [0, 16, 0]


def test_a_mask_of_minus_infinity_in_an_input_is_no_fault(tmp_path):
    text = """g (float[N,4] x) => (float[N,16] y) { p = Softmax(x) y = MatMul(p, w) }"""
    model, x = network(tmp_path, text, WEIGHTS), {"x": with_value(-np.inf)}
    copy, _ = mixed(model, X, "int8", SCHEME)
    assert decibels(Reference(copy).run(x)["y"], Reference(model).run(x)["y"]) > 30


def test_a_picture_is_summed_once_however_many_layers_round_it(tmp_path):
    text = """g (float[N,4,6,6] x) => (float[N,4,6,6] y) {
        a = Conv(x, k) s = Sigmoid(a) b = Conv(s, k) t = Tanh(x) c = Conv(t, k) y = Add(b, c) }"""
    model = network(tmp_path, text, {"k": RANDOM.normal(size=(4, 4, 1, 1))})
    copy, _ = mixed(model, RANDOM.normal(size=(8, 4, 6, 6)), "int8", SCHEME)
    assert [node.inputs[0].name for node in copy.graph if node.op_type == "ReduceSum"] == ["x"]
