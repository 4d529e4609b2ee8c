import numpy as np
import pytest

from tests.compiler.networks import Net
from tests.compiler.passes.helpers import after, only, table_of
from workbench.compiler.ir.operations import MatMul


def fused(finish, **settings):
    """The operations for a convolution of a convolution `x`, and what `finish` does with the two."""
    net = Net(opset=20)
    x = net.same(net.input("x", [4, 5, 6]), 4, 4, name="first")
    y = finish(net, net.same(x, 4, 4, name="second"), x)
    operations = after("fuse_epilogue", net.finish(net.GlobalMaxPool(y)), **settings)
    conv = next(each for each in operations if "second" in each.layers)
    return conv, [each.layers for each in operations[operations.index(conv) + 1 : -2]]


def test_a_scale_a_bias_a_residual_and_an_activation_all_join():
    def finish(net, y, x):
        y = net.Add(x, net.Sub(net.Mul(y, net.normal(4, 1, 1)), 0.5))
        return net.Mul(y, net.Sigmoid(y))

    conv, rest = fused(finish)
    assert (conv.layers, rest) == (("second", "mul", "sub", "add", "sigmoid", "mul_2"), [])
    assert conv.epilogue.activation.name == "silu" and conv.epilogue.residual and conv.epilogue.scale is not None


def test_a_residual_after_the_activation_joins_only_a_kernel_that_takes_it():
    def finish(net, y, x):
        return net.Tanh(net.Add(net.Relu(y), x))

    conv, rest = fused(finish)
    assert conv.epilogue.adds_residual_last and rest == [("tanh",)]
    conv, rest = fused(finish, table=table_of(features=set()))
    assert conv.has_unfused_tail and rest == [("add",), ("tanh",)]


@pytest.mark.parametrize(
    "finish",
    [
        lambda net, y, x: net.Add(y, net.normal(5, 6)),
        lambda net, y, x: net.Add(y, net.GlobalMaxPool(x)),
        lambda net, y, x: net.Mul(y, x),
        lambda net, y, x: net.Sub(x, y),
        lambda net, y, x: net.Relu(net.Slice(y, [1], [3], [1])),
        lambda net, y, x: net.Concat(net.Relu(y), y, axis=1),
    ],
    ids=["bias for each pixel", "broadcast", "product", "difference", "part", "second reader"],
)
def test_what_is_no_epilogue_stays_a_loop(finish):
    conv, rest = fused(finish)
    assert conv.layers == ("second",) and rest


def test_a_scale_is_not_folded_into_weights_that_would_lose_their_digits():
    def finish(factor):
        return lambda net, y, x: net.Add(net.Mul(y, np.reshape([1, 1, 1, factor], (4, 1, 1))), x)

    assert fused(finish(0.1), half=True)[1] == []
    assert fused(finish(1e-4), half=True)[1] == [("mul",), ("add",)]


def test_of_two_convolutions_in_a_sum_the_projection_is_the_residual():
    net = Net()
    x = net.input("x", [4, 5, 6])
    y = net.Add(net.conv(x, 4, 8, (1, 1), name="projection"), net.same(x, 4, 8, name="main"))
    projection, main = after("fuse_epilogue", net.finish(net.Relu(y)))[:2]
    assert main.layers == ("main", "add", "relu") and main.epilogue.residual_source.layers == projection.layers


def test_a_kernel_that_must_take_everything_gets_nothing_if_it_cannot():
    table = table_of(lambda operation: not operation.has_unfused_tail)
    conv, rest = fused(lambda net, y, x: net.Mul(net.Relu(y), x), table=table)
    assert conv.epilogue.is_empty and not table.accepts(conv) and len(rest) == 3


def test_a_layer_that_is_kept_in_float32_is_not_folded_into_a_kernel_of_16_bits():
    net = Net()
    y = net.MatMul(net.Cast(net.input("x", [8, 8]), to=10), np.eye(8, dtype=np.float16))
    y = net.Cast(net.Sqrt(net.Add(net.Cast(y, to=1), 1e5)), to=10)
    table = table_of(lambda operation: operation.output.dtype == np.float16)
    assert only(MatMul, after("fuse_epilogue", net.finish(y), table, tolerance=1e-3)).epilogue.is_empty


def test_rounding_by_a_huge_number_is_not_folded_into_the_bias():
    conv, rest = fused(lambda net, y, x: net.Sub(net.Add(y, 12582912.0), 12582912.0))
    assert conv.epilogue.activation.name == "function" and rest == []
