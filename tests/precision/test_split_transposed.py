import numpy as np
import pytest

from tests.compiler.networks import Net, assert_close, example_of
from tests.targets.cudnn.meaning import meaning_of
from tests.targets.cudnn.networks import as_written, assert_same_but_for_ties, calibration_of, written
from workbench.compiler.interpreter import interpret
from workbench.jobs.reporter import Reporter
from workbench.network.passes.simplify import simplify
from workbench.precision.passes.split_transposed import split_transposed
from workbench.targets.backend import load_backend
from workbench.targets.build import build_engine
from workbench.targets.cudnn.kernel_table import compile_for_cudnn
from workbench.targets.registry import target_named


def upsampled(net, x, channels, filters, kernel, **attributes):
    weights = net.normal(channels, filters, *kernel) / np.sqrt(channels)
    return net.ConvTranspose(x, weights, net.normal(filters) / 4, **attributes)


def generator():
    net = Net()
    x = net.Relu(upsampled(net, net.input("x", [32, 5, 6]), 32, 32, (4, 4), strides=[2, 2], pads=[1] * 4))
    x = net.Relu(upsampled(net, x, 32, 16, (2, 2), strides=[2, 2]))
    return net.finish(upsampled(net, x, 16, 3, (3, 3), pads=[1] * 4))


@pytest.mark.parametrize(
    ("kernel", "attributes"),
    [
        ((4, 4), {"strides": [2, 2], "pads": [1] * 4}),
        ((3, 3), {"strides": [2, 2], "pads": [1] * 4, "output_padding": [1, 1]}),
        ((2, 1), {"strides": [3, 3], "output_padding": [2, 0]}),
        ((3, 5), {"strides": [2, 2], "pads": [0, 5, 3, 2], "dilations": [2, 1]}),
        ((3, 2), {"pads": [3, 0, 0, 1]}),
        ((2, 2), {"strides": [2, 2]}),
        ((16,), {"strides": [8], "pads": [4, 4]}),
    ],
)
def test_the_plain_convolution_gives_the_same(kernel, attributes):
    net = Net()
    y = upsampled(net, net.input("x", [4, 7, 6][: 1 + len(kernel)]), 4, 3, kernel, **attributes)
    model = net.finish(net.Relu(y) if len(attributes) == 2 else y)
    (inputs, expected), split = example_of(model, 2), simplify(model)
    calibration = split_transposed(split, calibration_of(model), lambda _: True)
    assert split.graph[0].op_type == "Conv"
    assert_close(as_written(split, inputs), expected, 1e-5)
    assert {found.tensor for found in calibration.ranges} >= {node.outputs[0].name for node in split.graph}


@pytest.mark.parametrize("target", ["ort-cpu", "c"])
def test_a_network_of_transposed_convolutions_builds_in_int8(target, tmp_path):
    model, target = generator(), target_named(target)
    spec, (inputs, expected) = target.engine_spec("int8", 2, "cpu"), example_of(model, 2)
    outcome, report = build_engine(simplify(model), target, spec, tmp_path, Reporter(), calibration_of(model))
    assert outcome.ran_in.startswith("int8") and len(report.int8_layers) >= 2
    with load_backend(target).open(tmp_path, spec) as runner:
        for name, actual in runner.run(inputs).items():
            assert np.linalg.norm(actual - expected[name]) < 0.04 * np.linalg.norm(expected[name])


@pytest.mark.parametrize("precision", ["int8", "fp8"])
def test_cudnn_has_a_quantized_kernel_for_each(precision):
    (inputs, _), model = example_of(generator(), 2), written(generator(), precision, 2)
    expected, program = as_written(model, inputs), compile_for_cudnn(model).program
    assert sum(bool(getattr(step, "requantization", None)) for step in program.operations) == 3
    assert_same_but_for_ties(interpret(program, inputs, meaning_of), expected, precision)
