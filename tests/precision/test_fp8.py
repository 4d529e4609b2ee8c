"""fp8 in the graph, and what the targets make of it."""

import numpy as np
import onnx_ir as ir
import pytest

from tests.compiler.networks import Net, example_of
from tests.samples import HeldSamples
from tests.targets.cudnn.helpers import Built, needs_nvcc
from tests.targets.cudnn.meaning import meaning_of
from tests.targets.cudnn.networks import NETWORKS, as_written, assert_same_but_for_ties, calibration_of, written
from workbench.base.errors import InputError
from workbench.bundle.rounding_noise import Hardware, deviations
from workbench.compiler.interpreter import interpret
from workbench.compiler.lower.graph import lower_graph
from workbench.jobs.reporter import Reporter
from workbench.precision.pipeline import Mix
from workbench.precision.quantization_parameters import QuantizationParameters
from workbench.precision.sensitivity import measure_effects
from workbench.targets.cudnn.kernel_table import compile_for_cudnn
from workbench.targets.cudnn.spec import TARGET


def two_layers():
    net = Net()
    hidden = net.Relu(net.Gemm(net.input("x", [64]), net.normal(64, 96) / 8, name="dense"))
    return net.finish(net.Gemm(hidden, net.normal(96, 80) / 8))


def stored_types(model):
    return {node.outputs[0].dtype for node in model.graph if node.op_type == "QuantizeLinear"}


def test_values_keep_three_bits_and_saturate_at_twice_the_range():
    parameters = QuantizationParameters.for_fp8(-224, 3)
    values = np.float32([1.06, 1.07, -17, 19, 0.002, 1e-4, 500, -np.inf])
    assert parameters.fake_quantize(values).tolist() == [1, 1.125, -16, 20, 2**-9, 0, 448, -448]


@pytest.mark.sweep(3)
@pytest.mark.parametrize("name", ["residual_blocks", "mobile_blocks", "odd_convolutions", "split_blocks", "grouped"])
def test_cudnn_computes_what_the_graph_does(name):
    (inputs, exact), model = example_of(NETWORKS[name](), 2), written(NETWORKS[name](), "fp8", 2)
    expected = as_written(model, inputs)
    assert all(np.linalg.norm(expected[key] - y) < 0.15 * np.linalg.norm(y) for key, y in exact.items())
    program = compile_for_cudnn(model).program
    assert any(getattr(step, "is_fp8", False) for step in program.operations) == (name != "grouped")
    assert_same_but_for_ties(interpret(program, inputs, meaning_of), expected, "fp8")


@pytest.mark.parametrize(
    ("precision", "pins", "stored"),
    [
        ("fp8", {"dense": "int8"}, "FLOAT8E4M3FN"),
        ("int8", {"dense": "fp8"}, "UINT8"),
        ("fp16", {"dense": "fp8"}, "FLOAT8E4M3FN"),
    ],
)
def test_an_engine_has_one_quantized_format(precision, pins, stored):
    assert stored_types(written(two_layers(), precision, 2, pins)) == {ir.DataType[stored]}


def test_each_layers_effect_is_that_of_three_bits():
    model = two_layers()
    mix, samples = Mix("fp8", {}, TARGET.scheme, calibration_of(model)), HeldSamples(example_of(model, 16)[0])
    effects = measure_effects(model, mix, samples, False, Reporter())
    # Rounding an input and a weight adds 2.6% each, which is 29 dB. int8 gives about 40.
    assert [effect.snr_db for effect in effects.layers] == pytest.approx([29, 29], abs=4)


def test_a_bundle_allows_for_a_value_that_rounds_the_other_way():
    model, (inputs, _) = written(two_layers(), "fp8", 4), example_of(two_layers(), 4)
    expected = as_written(model, inputs)
    nudged = as_written(model, {name: x * np.float32(1.002) for name, x in inputs.items()})
    ((name, found),) = deviations(model, [inputs], [expected], Hardware(is_gpu=True)).items()
    assert 0 < np.abs(nudged[name] - expected[name]).mean() < found.typical.mean()


def test_generated_code_that_has_no_fp8_refuses_it():
    assert "float8_e4m3fn" in lower_graph(written(two_layers(), "fp8", 2)).blockers()[0].reason


@needs_nvcc
def test_an_older_gpu_is_refused_even_for_one_pinned_layer(tmp_path):
    with pytest.raises(InputError, match=r"compute capability 8\.6, and fp8 needs 8\.9"):
        Built(two_layers(), tmp_path, "fp16", pins={"dense": "fp8"}, compute_capability="8.6")
