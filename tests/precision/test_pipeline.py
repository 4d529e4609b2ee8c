import numpy as np
import onnx_ir as ir
import pytest
from onnx.reference import ReferenceEvaluator

from tests.precision.helpers import decibels, mixed
from tests.support import network
from workbench.network.graph import constant_of
from workbench.network.reference.evaluator import Reference
from workbench.precision.retype import widen_halves
from workbench.precision.settings import QuantizationScheme

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(16, 3, 8, 8)).astype(np.float32)
GPU = QuantizationScheme(activations="int8", gives_floats=True, rest="fp16")


@pytest.fixture
def residual(tmp_path):
    text = """g (float[N,3,8,8] x) => (float[N,5] y) {
        [stem] a = Conv<pads=[1,1,1,1]>(x, w1) [act] r = Relu(a)
        [pool] p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)
        [first] b = Conv<pads=[1,1,1,1]>(p, w2, b2) [sum] s = Add(b, p) [act2] t = Relu(s)
        [second] c = Conv(t, w4) [squash] h = Tanh(c)
        [mean] m = GlobalAveragePool(h) [flat] f = Flatten(m) [dense] y = Gemm(f, w3, b3) }"""
    shapes = {"w1": (8, 3, 3, 3), "w2": (8, 8, 3, 3), "b2": (8,), "w4": (8, 8, 1, 1), "w3": (8, 5), "b3": (5,)}
    return network(tmp_path, text, {name: RANDOM.normal(0, 0.2, shape) for name, shape in shapes.items()})


def node(model, name):
    return next(node for node in model.graph if node.name == name)


def feeders(model, name):
    return [value.producer().op_type if value.producer() else "weight" for value in node(model, name).inputs]


def quality(copy, model):
    copy = copy.clone()
    widen_halves(copy)
    return decibels(Reference(copy).run({"x": X})["y"], Reference(model).run({"x": X})["y"])


def test_the_symmetric_scheme_has_no_zero_points_and_float_biases(residual):
    copy, written = mixed(residual, X, "int8", GPU)
    zero_points = [constant_of(item.inputs[2]) for item in copy.graph if "uantize" in item.op_type]
    assert all(points.dtype == np.int8 and not points.any() for points in zero_points)
    assert feeders(copy, "first") == ["DequantizeLinear", "DequantizeLinear", "weight"]
    assert feeders(copy, "sum") == ["Conv", "DequantizeLinear"]
    assert feeders(copy, "squash") == ["Cast"]
    assert node(copy, "squash").outputs[0].dtype == ir.DataType.FLOAT16
    assert written.int8_layers == ("stem", "first", "second")
    assert quality(copy, residual) > 35


def test_a_pinned_layer_keeps_its_weights_and_an_unrounded_result(residual):
    copy, written = mixed(residual, X, "int8", QuantizationScheme(), {"first": "fp32"})
    assert written.int8_layers == ("stem", "second")
    assert feeders(copy, "first")[1:] == ["weight", "weight"]
    assert feeders(copy, "sum")[0] == "Conv"


def test_a_pin_on_an_activation_takes_its_convolution_along(residual):
    assert "stem" not in mixed(residual, X, "int8", QuantizationScheme(), {"act": "fp32"})[1].int8_layers
    assert mixed(residual, X, "fp16", GPU, {"act": "int8"})[1].int8_layers == ("stem",)


def test_three_precisions_share_a_graph(residual):
    copy, written = mixed(residual, X, "fp16", GPU, {"first": "int8", "dense": "fp32"})
    assert written.int8_layers == ("first",)
    assert node(copy, "stem").inputs[1].dtype == ir.DataType.FLOAT16
    assert node(copy, "dense").inputs[1].dtype == ir.DataType.FLOAT
    assert quality(copy, residual) > 35


def test_pins_leave_an_fp32_engine_alone(residual):
    copy, _ = mixed(residual, X, "fp32", GPU, {"first": "int8"})
    assert [item.op_type for item in copy.graph] == [item.op_type for item in residual.graph]


@pytest.mark.parametrize(("precision", "dtype", "least"), [("bf16", "BFLOAT16", 30), ("fp64", "DOUBLE", 120)])
def test_every_weight_takes_the_type_and_the_edges_keep_theirs(residual, precision, dtype, least):
    copy, written = mixed(residual, X, precision)
    assert {value.dtype.name for value in copy.graph.initializers.values()} == {dtype}
    assert (copy.graph.inputs[0].dtype.name, copy.graph.outputs[0].dtype.name, written.kept) == ("FLOAT", "FLOAT", ())
    if precision == "fp64":
        (actual,) = ReferenceEvaluator(ir.to_proto(copy)).run(None, {"x": X[:2]})
        assert decibels(actual, Reference(residual).run({"x": X[:2]})["y"]) > least
    else:
        assert quality(copy, residual) > least


def test_bf16_keeps_in_fp32_small_differences_on_a_large_offset(tmp_path):
    text = "g (float[N,4] x) => (float[N,4] y) { [centre] c = Sub(x, offset) [squash] y = Tanh(c) }"
    _, written = mixed(network(tmp_path, text, {"offset": 1000.0}), 1000 + RANDOM.random((8, 4)), "bf16")
    assert [(item.layer, "vanish" in item.reason) for item in written.kept] == [("centre", True)]


def test_a_network_stored_in_fp16_takes_int8(tmp_path):
    text = "g (float16[N,4] x) => (float16[N,4] y) { [one] a = MatMul(x, w) r = Relu(a) [two] y = MatMul(r, w) }"
    model, x = network(tmp_path, text, {"w": RANDOM.normal(size=(4, 4)).astype(np.float16)}), X[:, 0, 0, :4]
    copy, written = mixed(model, x, "int8", QuantizationScheme(sums_pairs_in_16_bits=True))
    actual, expected = (Reference(item).run({"x": x.astype(np.float16)})["y"] for item in (copy, model))
    assert (written.int8_layers, actual.dtype) == (("one", "two"), np.float16)
    assert decibels(actual, expected) > 30
