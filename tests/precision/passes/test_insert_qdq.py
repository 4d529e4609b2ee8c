import numpy as np
import onnx
import onnx_ir as ir
import pytest

from tests.precision.helpers import calibrated, decibels
from tests.support import network
from workbench.data.array_samples import ArraySamples
from workbench.data.preprocessing import PRESETS
from workbench.jobs.reporter import Reporter
from workbench.network.graph import signature_of
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.passes.simplify import simplify
from workbench.network.reference.evaluator import Reference
from workbench.precision.calibration.calibrate import calibrate
from workbench.precision.quantize_weights import round_balanced
from workbench.precision.settings import Calibration
from workbench.targets.backend import load_backend
from workbench.targets.build import build_engine
from workbench.targets.ort_cpu.spec import TARGET

RANDOM = np.random.default_rng(0)
RESIDUAL = """g (float[N,3,8,8] x) => (float[N,5] y) {
    a = Conv<pads=[1,1,1,1]>(x, w1) r = Relu(a) p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)
    b = Conv<pads=[1,1,1,1]>(p, w2, b2) s = Add(b, p) t = Relu(s)
    m = GlobalAveragePool(t) f = Flatten(m) y = Gemm(f, w3, b3) }"""


def in_int8(tmp_path, model, x):
    """The outcome of the build, the network that it wrote, and its outputs with those of fp32."""
    np.save(tmp_path / "x.npy", x := x.astype(np.float32))
    ranges = calibrate(model, ArraySamples(tmp_path / "x.npy", signature_of(model), PRESETS["none"]), Reporter())
    spec = TARGET.engine_spec("int8")
    outcome, _ = build_engine(
        simplify(model), TARGET, spec, tmp_path, Reporter(), Calibration(ranges=ranges, method="mse")
    )
    built = read_onnx(tmp_path / "model.onnx")
    onnx.checker.check_model(ir.to_proto(built), full_check=True)
    with load_backend(TARGET).open(tmp_path, spec) as runner:
        return outcome, built, runner.run({"x": x})["y"], Reference(model).run({"x": x})["y"]


@pytest.mark.parametrize("opset", [9, 17])
def test_a_residual_network_runs_in_int8_up_to_its_last_layer(tmp_path, opset):
    shapes = {"w1": (8, 3, 3, 3), "w2": (8, 8, 3, 3), "b2": (8,), "w3": (8, 5), "b3": (5,)}
    model = network(
        tmp_path, RESIDUAL, {name: RANDOM.normal(0, 0.2, shape) for name, shape in shapes.items()}, opset=opset
    )
    outcome, built, actual, expected = in_int8(tmp_path, model, RANDOM.normal(size=(32, 3, 8, 8)))
    assert outcome.ran_in == "int8, 1 layer fp32"
    assert "takes too little time" in outcome.notes[0]
    assert decibels(actual, expected) > 35
    (last,) = (node for node in built.graph if node.op_type == "Gemm")
    assert last.inputs[1].is_initializer() and last.outputs[0].consumers()[0].op_type != "QuantizeLinear"


def test_weights_lose_a_bit_where_sixteen_bit_sums_would_saturate(tmp_path):
    model = network(
        tmp_path, "g (float[N,64] x) => (float[N,8] y) { y = MatMul(x, w) }", {"w": RANDOM.uniform(0.8, 1, (64, 8))}
    )
    _, built, actual, expected = in_int8(tmp_path, model, RANDOM.uniform(0.8, 1, (16, 64)))
    (quantized,) = (
        value.const_value.numpy() for name, value in built.graph.initializers.items() if "weight.values" in name
    )
    assert 255 * (quantized[1:].astype(int) + quantized[:-1]).max() < 2**15
    assert decibels(actual, expected) > 50


def test_a_head_that_mixes_boxes_and_scores_stays_in_float_and_says_so(tmp_path):
    text = """g (float[N,4,4,4] x) => (float[N,8,4,4] y) {
        a = Conv(x, w) r = Relu(a) b = Conv(r, w) s = Sigmoid(b) box = Mul(s, size) y = Concat<axis=1>(box, s) }"""
    model = network(tmp_path, text, {"w": RANDOM.normal(0, 0.5, (4, 4, 1, 1)), "size": 640.0})
    outcome, _, actual, expected = in_int8(tmp_path, model, RANDOM.normal(size=(32, 4, 4, 4)))
    assert outcome.ran_in == "int8, 1 layer fp32"
    assert decibels(actual[:, 4:], expected[:, 4:]) > 35


def test_a_dead_channel_keeps_its_bias(tmp_path):
    weights = {"w": np.array([[1.0, 1e-30], [-1.0, 0]]), "b": [0.0, 5.0]}
    model = network(tmp_path, "g (float[N,2] x) => (float[N,2] y) { y = Gemm(x, w, b) }", weights)
    _, _, actual, _ = in_int8(tmp_path, model, RANDOM.normal(size=(8, 2)))
    np.testing.assert_allclose(actual[:, 1], 5, rtol=1e-4)


@pytest.mark.parametrize("kernel", [1, 9])
def test_rounding_errors_cancel_over_each_channel(kernel):
    exact = RANDOM.uniform(-127, 127, (16, 64, kernel))
    quantized = round_balanced(exact, 127)
    assert np.abs(quantized).max() <= 127
    assert (quantized % 1 == 0).all()
    assert np.abs(exact - quantized).max() < 1
    assert np.abs((exact - quantized).sum(axis=(1, 2))).max() <= 0.5


def test_dense_layers_written_as_matmul_and_add_run_in_int8(tmp_path):
    text = """g (float[N,8] x) => (float[N,8] y) {
        a = MatMul(x, w) h = Add(a, b) r = Relu(h) c = MatMul(r, w) y = Add(b, c) }"""
    model = network(tmp_path, text, {"w": RANDOM.normal(size=(8, 8)), "b": RANDOM.normal(size=8)})
    outcome, _, actual, expected = in_int8(tmp_path, model, RANDOM.normal(size=(32, 8)))
    assert (outcome.ran_in, decibels(actual, expected) > 30) == ("int8", True)


def test_a_first_layer_on_a_picture_stays_in_float_where_it_is_a_small_part(tmp_path):
    text = """g (float[N,3,8,8] x) => (float[N,16,8,8] y) {
        [stem] a = Conv(x, w) r = Relu(a) [body] b = Conv<pads=[1,1,1,1]>(r, v) t = Relu(b) y = Conv(t, u) }"""
    shapes = {"w": (16, 3, 1, 1), "v": (16, 16, 3, 3), "u": (16, 16, 1, 1)}
    model = network(tmp_path, text, {name: RANDOM.normal(size=shape) for name, shape in shapes.items()})
    outcome, *_ = in_int8(tmp_path, model, RANDOM.normal(size=(8, 3, 8, 8)))
    assert outcome.notes[0] == "Kept in fp32, as it reads too few channels to gain from int8: stem."


def test_weights_that_another_tool_rounded_do_not_saturate(tmp_path):
    text = """g (uint8[N,64] x) => (int32[N,4] y) { y = MatMulInteger(x, w) }"""
    model, x = network(tmp_path, text, {"w": np.full((64, 4), 127, np.int8)}), {"x": np.full((1, 64), 255, np.uint8)}
    spec = TARGET.engine_spec("fp32")
    build_engine(simplify(model), TARGET, spec, tmp_path / "engine", Reporter())
    with load_backend(TARGET).open(tmp_path / "engine", spec) as runner:
        assert runner.run(x)["y"].tolist() == Reference(model).run(x)["y"].tolist() == [[64 * 255 * 127] * 4]


@pytest.mark.parametrize("shape", [(8,), (1, 5, 8)])
def test_dense_layers_of_any_rank_run_in_int8(tmp_path, shape):
    sizes = ",".join(map(str, shape))
    text = f"g (float[{sizes}] x) => (float[{sizes}] y) {{ a = MatMul(x, w) h = Add(a, b) y = Tanh(h) }}"
    model = network(tmp_path, text, {"w": RANDOM.normal(size=(8, 8)), "b": RANDOM.normal(size=8)})
    calibration = calibrated(model, RANDOM.normal(size=(16, *shape[-2:])))
    spec = TARGET.engine_spec("int8")
    assert build_engine(simplify(model), TARGET, spec, tmp_path / "engine", Reporter(), calibration)[0].ran_in == "int8"
