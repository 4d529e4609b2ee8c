import numpy as np
import onnx
import onnx_ir as ir
from onnx.reference import ReferenceEvaluator

from tests.support import network
from workbench.data.array_samples import ArraySamples
from workbench.data.preprocessing import PRESETS
from workbench.jobs.reporter import Reporter
from workbench.network.builtin import SAMPLES
from workbench.network.graph import signature_of
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.passes.simplify import simplify
from workbench.network.reference.evaluator import Reference
from workbench.precision.calibration.calibrate import calibrate
from workbench.precision.passes.convert_to_half import to_half

RANDOM = np.random.default_rng(0)


def halved(model, inputs, ranges=()):
    """Checks the result in NumPy, which really computes in float16. ONNX Runtime's CPU kernels would hide faults."""
    half = simplify(model)
    kept = [item.layer for item in to_half(half, ranges)]
    onnx.checker.check_model(ir.to_proto(half), full_check=True)
    (actual,) = ReferenceEvaluator(ir.to_proto(half)).run(None, inputs)
    (expected,) = Reference(model).run(inputs).values()
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, expected, rtol=0, atol=0.01 * np.abs(expected).max())
    return half, kept


def test_weights_and_activations_become_half_between_two_casts():
    inputs = {"image": RANDOM.random((1, 1, 28, 28), np.float32)}
    half, kept = halved(read_onnx(SAMPLES / "digits" / "network.onnx"), inputs)
    ops = [node.op_type for node in half.graph]
    assert (ops[0], ops[-1], ops.count("Cast"), kept) == ("Cast", "Cast", 2, [])
    assert {value.dtype for value in half.graph.initializers.values()} == {ir.DataType.FLOAT16}


def test_a_square_that_would_overflow_is_found_from_the_ranges(tmp_path):
    text = """g (float[N,16] x) => (float[N,16] y) {
        [square] s = Mul(x, x) [mean] m = ReduceMean<axes=[1]>(s) [root] r = Sqrt(m) [divide] y = Div(x, r) }"""
    model, x = network(tmp_path, text), 300 * RANDOM.standard_normal((8, 16), np.float32)
    np.save(tmp_path / "x.npy", x)
    ranges = calibrate(model, ArraySamples(tmp_path / "x.npy", signature_of(model), PRESETS["none"]), Reporter())
    assert halved(model, {"x": x}, ranges)[1] == ["square", "mean", "root"]


def test_an_attention_mask_stays_in_fp32_as_far_as_its_softmax(tmp_path):
    text = "g (float[1,4] x) => (float[1,4] y) { [mask] m = Mul(x, huge) [softmax] s = Softmax(m) y = Neg(s) }"
    _, kept = halved(network(tmp_path, text, {"huge": -1e12}), {"x": np.ones((1, 4), np.float32)})
    assert kept == ["mask", "softmax"]


def test_casts_and_resize_scales_stay_valid(tmp_path):
    text = """g (float[1,1,2,2] x) => (float[1,1,4,4] y) {
        p = Greater(x, zero) c = Cast<to=1>(p) m = Mul(c, x) y = Resize(m, , scales) }"""
    model = network(tmp_path, text, {"zero": 0.0, "scales": [1.0, 1, 2, 2]})
    half, _ = halved(model, {"x": RANDOM.standard_normal((1, 1, 2, 2), np.float32)})
    assert next(node for node in half.graph if node.op_type == "Resize").inputs[0].dtype == ir.DataType.FLOAT16
