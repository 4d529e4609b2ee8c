import numpy as np
import pytest

from tests.compiler.networks import Net
from tests.compiler.passes.helpers import after, attention, kinds, only, table_of
from workbench.compiler.ir.operations import Attention

CAUSAL = np.tri(6, dtype=bool)
LOWEST = float(np.finfo(np.float32).min)


def softmax(net, x):
    return net.Softmax(x, axis=-1)


def is_hidden(net):
    return net.Greater(net.input("padding", [1, 6, 1]), 0.0)


def without_nan(net, weights):
    return net.Where(net.IsNaN(weights), 0.0, weights)


# With `is_hidden`, whole rows are masked, which is where the spellings differ.
SPELLINGS = {
    "scaled": lambda net, s: softmax(net, net.Div(s, 8**0.5)),
    "added": lambda net, s: softmax(net, net.Add(net.input("mask", [1, 1, 6]), net.Mul(s, 0.3))),
    "two masks": lambda net, s: softmax(net, net.Add(net.Add(s, net.normal(2, 6, 6)), net.input("mask", [1, 6, 6]))),
    "lowest": lambda net, s: softmax(net, net.Add(s, net.Where(is_hidden(net), LOWEST, 0.0))),
    "zeros": lambda net, s: softmax(net, net.Add(s, np.zeros((1, 1, 6, 6)))),
    "cast": lambda net, s: net.Cast(softmax(net, net.Cast(net.Mul(s, 0.1), to=10)), to=1),
    "pytorch": lambda net, s: without_nan(net, softmax(net, net.Add(s, net.Where(is_hidden(net), -np.inf, 0.0)))),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_attention_as_each_exporter_writes_it(name):
    net = Net()
    model = net.finish(attention(net, net.input("x", [6, 16]), SPELLINGS[name], factor=0.6 * (name == "pytorch")))
    operations = after("match_attention", model, tolerance=2e-3 if name == "cast" else 1e-5)
    assert (kinds(operations).count("MatMul"), kinds(operations).count("Norm")) == (3, 0)
    found = only(Attention, operations)
    assert found.zeroes_masked_rows == (name == "pytorch")
    assert name != "zeros" or found.mask is None
    assert name != "added" or found.mask.shape == (2, 1, 1, 6)
    assert name != "pytorch" or found.scale == pytest.approx(0.36)


def test_a_softmax_of_an_old_opset():
    net = Net(opset=11)
    model = net.finish(attention(net, net.input("x", [6, 16]), lambda net, s: net.Softmax(s, axis=3)))
    assert only(Attention, after("match_attention", model)).q.shape == (2, 2, 6, 8)


@pytest.mark.parametrize("is_causal", [0, 1])
def test_the_attention_operator_with_rows_that_are_wholly_masked(is_causal):
    net = Net(opset=23)
    q, k, v = (net.input(name, [2, 6, 8]) for name in "qkv")
    mask = net.Expand(net.Not(is_hidden(net)), [1, 1, 6, 6])
    y = net.Attention(q, k, v, mask, is_causal=is_causal)
    operations = after("match_attention", net.finish(y))
    assert only(Attention, operations).mask and not {"MatMul", "Norm"} & set(kinds(operations))


def test_a_mask_for_each_window_is_held_once_if_the_kernel_can_repeat_it():
    def weigh(net, scores):
        scores = net.Reshape(net.Add(scores, net.normal(2, 6, 6)), [-1, 3, 2, 6, 6])
        return softmax(net, net.Reshape(net.Add(scores, net.normal(3, 1, 6, 6)), [-1, 2, 6, 6]))

    net = Net()
    model = net.finish(attention(net, net.Reshape(net.input("x", [18, 16]), [-1, 6, 16]), weigh))
    found = only(Attention, after("match_attention", model))
    assert (found.q.shape[0], found.mask.shape) == (6, (3, 2, 6, 6))
    assert "Attention" not in kinds(after("match_attention", model, table_of(features=set())))


LOOKALIKES = {
    "over the queries": lambda net, s: net.Softmax(s, axis=2),
    "scaled after the mask": lambda net, s: softmax(net, net.Mul(net.Add(s, net.normal(6)), 0.5)),
    "selected after a mask": lambda net, s: softmax(net, net.Where(CAUSAL, net.Add(s, [-1e4] * 3 + [0.0] * 3), -1e4)),
    "selected": lambda net, s: softmax(net, net.Where(CAUSAL, s, -np.inf)),
    "its own mask": lambda net, s: softmax(net, net.Add(s, net.Tanh(s))),
    "changed weights": lambda net, s: net.Sqrt(softmax(net, s)),
    "weights as an output": lambda net, s: (net.output(weights := softmax(net, s)), weights)[1],
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_a_lookalike_is_left_alone(name):
    net = Net()
    model = net.finish(attention(net, net.input("x", [6, 16]), LOOKALIKES[name]))
    assert "Attention" not in kinds(after("match_attention", model))
