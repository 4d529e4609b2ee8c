"""Networks that came quantized, as ONNX Runtime's quantizer writes them, in the form that each target takes."""

from functools import cache

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from tests.bundle.small_networks import drawn
from tests.repair.helpers import replaced
from tests.support import write_network
from tests.targets.engines import build
from workbench.network.graph import constant_of
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.passes.simplify import simplify
from workbench.network.reference.evaluator import Reference
from workbench.repair import rounding_evidence
from workbench.repair.apply import apply_edit
from workbench.repair.edits import Replace
from workbench.targets.blockers import find_blockers
from workbench.targets.legalization import legalize_quantization
from workbench.targets.registry import TARGETS

NETWORK = """g (float[N,8,9,9] x) => (float[N,16] y) {
    a = Conv<pads=[1,0,1,2]>(x, w0, b0) b = Relu(a) c = Conv<auto_pad="SAME_UPPER", strides=[2,2]>(b, w1)
    d = Conv<pads=[1,1,1,1]>(c, w2) e = Add(c, d) f = MaxPool<kernel_shape=[2,2], strides=[2,2]>(e)
    g = Reshape(f, flat) h = Gemm<transB=1>(g, w3, b0) y = MatMul(h, w4) }"""
WEIGHTS = drawn(w0=(16, 8, 3, 3), w1=(16, 16, 2, 2), w2=(16, 16, 3, 3), w3=(16, 64), w4=(16, 16), b0=(16,))
X = np.random.default_rng(0).normal(0.5, 1, (32, 8, 9, 9)).astype(np.float32)
U8, S8 = QuantType.QUInt8, QuantType.QInt8
FORMS = {
    "operators": {"quant_format": QuantFormat.QOperator, "activation_type": U8, "per_channel": True},
    "unsigned weights": {"quant_format": QuantFormat.QOperator, "activation_type": U8, "weight_type": U8},
    "uint8 pairs": {"quant_format": QuantFormat.QDQ, "activation_type": U8},
    "int8 pairs": {"quant_format": QuantFormat.QDQ, "activation_type": S8, "per_channel": True},
    "dynamic": None,
}


class Batches(quantization.CalibrationDataReader):
    def __init__(self):
        self.left = iter([{"x": X}])

    def get_next(self):
        return next(self.left, None)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A function that gives the quantizer's network in a form, and the same after a repair."""
    folder = tmp_path_factory.mktemp("quantized")
    source = write_network(folder / "float.onnx", NETWORK, WEIGHTS | {"flat": [-1, 64]})

    @cache
    def quantized(form):
        if FORMS[form]:
            quantization.quantize_static(source, folder / "q.onnx", Batches(), **FORMS[form])
        else:
            quantization.quantize_dynamic(source, folder / "q.onnx", weight_type=U8)
        model = repaired = read_onnx(folder / "q.onnx")
        for layer in [node.name for node in model.graph if node.domain]:
            repaired = apply_edit(repaired, Replace(layer=layer, replacement="qdq"))
        return model, repaired

    return quantized


def assert_agree(actual, source):
    """A tie that is rounded the other way moves a few values by a step, of which the range has 255."""
    expected = Reference(source).run({"x": X})["y"]
    steps = np.abs(actual - expected) / np.ptp(expected) * 255
    assert steps.max() < 3 and steps.mean() < 0.1


@pytest.mark.sweep(2)
@pytest.mark.parametrize("form", FORMS)
def test_tensorrt_gets_symmetric_int8_that_computes_the_same(sources, form):
    source, model = sources(form)
    assert find_blockers(model, TARGETS["tensorrt-rtx"]) == ()
    legalize_quantization(model := simplify(model), TARGETS["tensorrt"])
    onnx.checker.check_model(ir.to_proto(model), full_check=True)
    assert_agree(Reference(model).run({"x": X})["y"], source)
    zeros = [constant_of(node.inputs[2]) for node in model.graph if "uantizeLinear" in node.op_type]
    assert all(zero.dtype == np.int8 and not zero.any() for zero in zeros)
    layers = [node for node in model.graph if node.op_type in ("Conv", "Gemm", "MatMul")]
    reading = [[(value.producer() or node).op_type for value in node.inputs[:2]] for node in layers]
    assert len(layers) == 5
    assert reading == [["DequantizeLinear"] * 2] * 5 or form in ("dynamic", "unsigned weights")


@pytest.mark.sweep(1)
@pytest.mark.parametrize("form", FORMS)
def test_tensorrt_rtx_builds_it(sources, tmp_path, form):
    pytest.importorskip("tensorrt_rtx")
    build(sources(form)[1], TARGETS["tensorrt-rtx"], tmp_path / "engine")
    assert (tmp_path / "engine" / "engine.plan").stat().st_size


@pytest.mark.sweep(1)
@pytest.mark.parametrize("form", FORMS)
def test_c_runs_it_in_its_fast_kernels(sources, tmp_path, form):
    source, model = sources(form)
    engine = build(model, TARGETS["c"], tmp_path / "engine", batch=len(X), autotune=False)
    with engine.open() as runner:
        assert_agree(runner.run({"x": X})["y"], source)
    # The one layer is the convolution with auto_pad.
    assert engine.outcome.ran_in == {"unsigned weights": "fp32", "dynamic": "int8, 1 layer fp32"}.get(form, "int8")


def test_integer_inputs_and_outputs_stay_as_they_are_for_tensorrt(tmp_path):
    text = """g (int8[N,4] x, int64[N] i) => (uint8[N,4] y) {
        a = DequantizeLinear(x, s, z) rows = Gather(table, i) b = DequantizeLinear(rows, s, u)
        c = Add(a, b) y = QuantizeLinear(c, t, u) }"""
    table = np.random.default_rng(0).integers(0, 256, (2, 4), np.uint8)
    weights = {"s": 0.1, "t": 0.137, "z": np.int8(-100), "u": np.uint8(77), "table": table}
    source = read_onnx(write_network(tmp_path / "n.onnx", text, weights))
    assert find_blockers(source, TARGETS["tensorrt-rtx"]) == ()
    legalize_quantization(model := simplify(source), TARGETS["tensorrt"])
    inputs = {"x": np.arange(-128, 128, dtype=np.int8).reshape(-1, 4), "i": np.arange(64) % 2}
    np.testing.assert_array_equal(*(Reference(each).run(inputs)["y"] for each in (model, source)), strict=True)


def test_a_replacement_may_differ_on_ties_but_not_in_how_it_rounds(sources, monkeypatch):
    source, _ = sources("operators")
    layers = [node for node in source.graph if node.op_type == "QLinearConv"]
    after, evidence = replaced(source, layers[0].name, "qdq", all_of_kind=True)
    assert evidence.verdict == "same" and "QLinearConv" not in [node.op_type for node in after.graph]

    def a_little_off(model, edit):
        rounding = (model := apply_edit(model, edit)).graph[-1]
        rounding.inputs[1].const_value = ir.tensor(constant_of(rounding.inputs[1]) * np.float32(1.003))
        return model

    edit = Replace(layer=layers[0].name, replacement="qdq")
    assert rounding_evidence.compare_rounding(source, layers, edit, 1e-5).verdict == "same"
    monkeypatch.setattr(rounding_evidence, "apply_edit", a_little_off)
    assert rounding_evidence.compare_rounding(source, layers, edit, 1e-5) is None


def test_asking_for_int8_builds_it_with_its_own_scales_and_no_data(workspace, sources, tmp_path):
    ir.save(sources("uint8 pairs")[0], tmp_path / "q.onnx")
    workspace.set_source(tmp_path / "q.onnx").result()
    for _ in range(2):
        engine = workspace.build("ort-cpu", "int8").result()
        assert (engine.name, engine.spec.precision) == ("ort-cpu-int8", "fp32")
    assert_agree(workspace.run(engine.name, {"x": X}).result()["y"], sources("uint8 pairs")[0])
