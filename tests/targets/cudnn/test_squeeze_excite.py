"""Squeeze-and-excitation as one operation: which blocks become it, and what it computes."""

import pytest

from tests.compiler.networks import Net, assert_close, example_of, prepared
from tests.targets.cudnn.helpers import check_against_onnx_runtime
from tests.targets.cudnn.meaning import meaning_of
from workbench.compiler.interpreter import interpret
from workbench.targets.cudnn.kernel_table import compile_for_cudnn
from workbench.targets.cudnn.squeeze_excite import SqueezeExcite


def by_convolutions(net, x, channels, hidden, pool=None):
    y = net.conv((pool or net.GlobalAveragePool)(x), channels, hidden, (1, 1))
    return net.Sigmoid(net.conv(net.Mul(y, net.Sigmoid(y)), hidden, channels, (1, 1)))


def by_dense_layers(net, x, channels, hidden):
    y = net.Relu(net.dense(net.ReduceMean(x, axes=[2, 3], keepdims=0), channels, hidden))
    return net.Reshape(net.HardSigmoid(net.dense(y, hidden, channels)), [0, channels, 1, 1])


def block(gates=by_convolutions, channels=48, hidden=6, size=(15, 13), is_first=False, is_reused=False):
    net = Net()
    x = net.input("x", [channels, *size])
    x = x if is_first else net.Relu(net.conv(x, channels, channels, (1, 1)))
    y = net.conv(net.Mul(gates(net, x, channels, hidden), x), channels, 32, (1, 1))
    return net.finish(y, *[net.Neg(x)] * is_reused)


def check(model, batch):
    """Gives the number of blocks that were found."""
    inputs, expected = example_of(model, batch)
    program = compile_for_cudnn(prepared(model, batch, True)).program
    assert_close(interpret(program, inputs, meaning_of), expected, 5e-3)
    return sum(isinstance(operation, SqueezeExcite) for operation in program.operations)


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize(
    "options", [{}, {"gates": by_dense_layers}, {"is_first": True}, {"is_reused": True}, {"hidden": 1}]
)
def test_a_block_becomes_one_operation(options, batch):
    assert check(block(**options), batch) == 1


@pytest.mark.parametrize(
    "gates",
    [
        lambda net, x, *sizes: by_convolutions(net, net.Mul(x, x), *sizes),
        lambda net, x, *sizes: by_convolutions(net, x, *sizes, net.GlobalMaxPool),
        lambda net, x, *sizes: by_convolutions(net, net.Slice(x, [0], [9], [2]), *sizes),
        lambda net, x, *sizes: by_convolutions(net, net.Transpose(x, perm=[0, 2, 1, 3]), *sizes),
        lambda net, x, *sizes: net.Transpose(by_convolutions(net, x, *sizes), perm=[0, 2, 1, 3]),
    ],
    ids=["another tensor", "a maximum", "some pixels", "another axis", "gates along another axis"],
)
def test_a_lookalike_keeps_its_layers(gates):
    assert check(block(gates, 24, size=(24, 24)), 2) == 0


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("options", "precision", "batch", "capability"),
    [
        ({}, "fp16", 3, "auto"),
        ({"channels": 328, "hidden": 61, "size": (7, 7), "is_reused": True}, "fp16", 1, "auto"),
        ({"channels": 8, "hidden": 1, "size": (150, 101), "is_first": True}, "fp16", 2, "7.5"),
        ({"gates": by_dense_layers, "channels": 136}, "bf16", 70, "auto"),
    ],
)
def test_the_kernels_compute_what_onnx_runtime_does(options, precision, batch, capability, tmp_path):
    built = check_against_onnx_runtime(block(**options), tmp_path, precision, batch, compute_capability=capability)
    assert any(" us by squeeze-excite " in line for line in built.log.lines)
