"""The int8 steps against the graph that they come from, in NumPy."""

import numpy as np
import pytest

from tests.compiler.networks import Net, example_of, random_cnn
from tests.targets.cudnn.meaning import meaning_of
from tests.targets.cudnn.networks import NETWORKS, as_written, assert_same_but_for_ties, written
from workbench.compiler.interpreter import interpret
from workbench.precision.settings import QuantizationScheme
from workbench.targets.cudnn.convolution import Convolution
from workbench.targets.cudnn.kernel_table import compile_for_cudnn
from workbench.targets.cudnn.stem import Stem


def check(model, **choices):
    inputs, _ = example_of(model, 2)
    model = written(model, "int8", 2, **choices)
    expected, compilation = as_written(model, inputs), compile_for_cudnn(model)
    program = compilation.program
    assert compilation.blockers() == []
    assert_same_but_for_ties(interpret(program, inputs, meaning_of), expected)
    return program.operations


@pytest.mark.parametrize(
    "name", ["mobile_blocks", "odd_convolutions", "policy", "wide_dense", "split_blocks", "grouped"]
)
def test_it_computes_what_the_graph_does(name):
    assert any(getattr(step, "requantization", None) for step in check(NETWORKS[name]()))


@pytest.mark.sweep(3)
@pytest.mark.parametrize("seed", range(16))
def test_random_convolutions(seed):
    check(random_cnn(seed))


def test_tensors_stay_in_int8_from_layer_to_layer():
    steps = check(NETWORKS["residual_blocks"]())
    kinds = "".join("C" if isinstance(step, Convolution | Stem) else "l" for step in steps)
    assert kinds.startswith("lCCCCCCCCC")
    shortcuts = {step.residual for step in steps if isinstance(step, Convolution)}
    assert all(step.writes.dtype == np.uint8 or step.writes in shortcuts for step in steps[:9])


def test_signed_activations_and_pinned_layers():
    scheme = QuantizationScheme(activations="int8", gives_floats=True, rest="fp16")
    steps = check(NETWORKS["residual_blocks"](), scheme=scheme, pins={"stem": "fp16", "conv_2": "fp32"})
    inputs = [step.x.dtype.name for step in steps if isinstance(step, Convolution)]
    assert inputs[:4] == ["float16", "uint8", "float32", "uint8"]


@pytest.mark.parametrize("zero", [0, 77])
def test_each_level_is_the_graphs_own(zero):
    """With scales that are powers of two, nothing is rounded on the way."""
    net = Net()

    def rounded(x, scale, zero):
        return net.DequantizeLinear(net.QuantizeLinear(x, scale, np.uint8(zero)), scale, np.uint8(zero))

    def conv(x, size):
        levels = net.random.integers(-127, 128, (24, 20, size, size)).astype(np.int8)
        weights = net.DequantizeLinear(levels, 2.0 ** net.random.integers(-11, -8, 24), np.zeros(24, np.int8), axis=0)
        return net.Conv(x, weights, net.random.integers(-9, 9, 24) / 8, pads=[size // 2] * 4)

    x = rounded(net.input("x", [20, 9, 11]), 2.0**-5, zero)
    y = net.Add(conv(x, 3), rounded(conv(x, 1), 2.0**-4, 128))
    model = written(net.finish(net.QuantizeLinear(net.Clip(y, -1.0, 3.0), 2.0**-4, np.uint8(30))), "fp32", 2)
    inputs, _ = example_of(model, 2)
    (expected,) = as_written(model, inputs).values()
    (actual,) = interpret(compile_for_cudnn(model).program, inputs, meaning_of).values()
    np.testing.assert_array_equal(actual, expected)
    assert (expected.min(), expected.max()) == (14, 78)


def test_padded_channels_are_zero_whatever_a_kernel_left_there():
    net = Net()
    x = net.input("x", [12, 24, 24])
    padded = net.Pad(net.Add(net.same(x, 12, 12), x), [0, 0, 0, 0, 0, 4, 0, 0])
    check(net.finish(net.Add(net.same(padded, 16, 16), padded)))


@pytest.mark.parametrize(
    ("gain", "pins", "dtype"),
    [(1, {}, "float16"), (3000, {}, "float32"), (1e-7, {}, "float32"), (1, {"g": "fp32"}, "float32")],
)
def test_a_grouped_layer_runs_in_fp16_only_where_that_is_safe_and_allowed(gain, pins, dtype):
    net = Net()
    x = net.input("x", [32, 20, 20])
    grouped = net.Conv(x, net.normal(32, 16, 3, 3) * gain, group=2, pads=[1] * 4, name="g")
    steps = compile_for_cudnn(written(net.finish(grouped, net.same(x, 32, 32)), "int8", 2, pins)).program.operations
    assert [step.x.dtype.name for step in steps if isinstance(step, Convolution) and "g" in step.layers] == [dtype]
