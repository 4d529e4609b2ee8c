"""Normalization, attention and recurrent layers: each is one step, and gives ONNX Runtime's values."""

import numpy as np
import pytest

from tests.compiler.networks import Net, assert_close, example_of, prepared
from tests.targets.c.helpers import RUNNABLE_INSTRUCTIONS, SANITIZERS, Batch, program_of


def norms():
    """Rows that end inside a vector, that fill several blocks, that span two axes, and that are a pixel's channels."""
    net = Net()
    short, long, image = net.input("short", [37, 11]), net.input("long", [40, 1100]), net.input("image", [3, 4, 5])
    return net.finish(
        net.LayerNormalization(net.Add(short, 30.0), net.normal(11), net.normal(11)),
        net.LayerNormalization(long, net.normal(1100)),
        net.LayerNormalization(image, net.normal(4, 5), net.normal(5), axis=2),
        net.Softmax(net.Mul(short, 40.0)),
        net.Softmax(long),
        net.Softmax(net.conv(image, 3, 21, (1, 1)), axis=1),
    )


def attention(queries, keys, depth, value_depth, heads=3, mask=None):
    net = Net()
    q, k, v = (
        net.Transpose(net.input(name, [rows, heads, columns]), perm=[0, 2, *order])
        for name, rows, columns, order in (
            ("q", queries, depth, (1, 3)),
            ("k", keys, depth, (3, 1)),
            ("v", keys, value_depth, (1, 3)),
        )
    )
    scores = net.Div(net.MatMul(q, k), depth**0.5)
    if mask == "causal":
        scores = net.Add(scores, np.triu(np.full((queries, keys), -np.inf), 1))
    elif mask == "emptying":
        scores = net.Add(scores, np.triu(np.full((queries, keys), -np.inf)))
    elif mask:
        scores = net.Add(scores, net.input("mask", [1, 1, keys]))
    weights = net.Softmax(scores)
    return net.finish(net.MatMul(net.Where(net.IsNaN(weights), 0.0, weights) if mask == "emptying" else weights, v))


def recurrent(op, size, direction, steps=9, has_states=False):
    net, (gates, states), directions = Net(), (4, 2) if op == "LSTM" else (3, 1), 1 + (direction == "bidirectional")
    shapes = {"x": [steps, 6]} | {name: [directions, size] for name in "hc"[: states * has_states]}
    x, *firsts = (net.Transpose(net.input(name, shape), perm=[1, 0, 2]) for name, shape in shapes.items())
    weights = [net.normal(directions, gates * size, terms) / terms**0.5 for terms in (6, size)]
    operands = [x, *weights, net.normal(directions, 2 * gates * size) / 3, *([None, *firsts] if firsts else [])]
    attributes = {"hidden_size": size, "direction": direction} | ({"linear_before_reset": 1} if op == "GRU" else {})
    y, *lasts = net.several(op, 1 + states, *operands, **attributes)
    return net.finish(net.Transpose(y, perm=[2, 0, 1, 3]), *(net.Transpose(last, perm=[1, 0, 2]) for last in lasts))


TITLES = {"norm": ("Softmax", "Layer normalization"), "attention": ("Attention",), "recurrent": ("LSTM", "GRU")}
# For each kernel, networks with their batch sizes, and how many of its calls each should have.
CASES = {
    "norm": lambda: [(norms(), 2, 6)],
    "attention": lambda: [
        (attention(53, 53, 16, 16, mask="causal"), 2, 1),
        (attention(100, 77, 21, 35, mask="padding"), 1, 1),
        (attention(9, 9, 16, 16, mask="emptying"), 1, 1),
    ],
    "recurrent": lambda: [
        (recurrent("LSTM", 19, "bidirectional", has_states=True), 3, 1),
        (recurrent("GRU", 24, "reverse"), 1, 1),
        (recurrent("GRU", 21, "bidirectional", steps=1100, has_states=True), 1, 1),
    ],
}


def calls_of(model, kind, rows=1, **options):
    return [
        each for each in program_of(model, rows, **options).operations if getattr(each, "title", "") in TITLES[kind]
    ]


def check(batch, kinds, *flags):
    wanted = []
    for kind in kinds:
        for model, rows, count in CASES[kind]():
            assert len(calls_of(model, kind, rows, threads=2)) == count
            inputs, expected = example_of(model, rows)
            batch.add(prepared(model, rows), inputs)
            wanted.append(expected)
    for outputs, expected in zip(batch.run(*flags), wanted, strict=True):
        assert_close(outputs, expected, 2e-5)


def test_on_this_cpu(tmp_path):
    check(Batch(tmp_path, threads=2), CASES)


@pytest.mark.sweep(1)
@pytest.mark.parametrize("kind", CASES)
@pytest.mark.parametrize("instructions", RUNNABLE_INSTRUCTIONS)
def test_on_each_instruction_set_and_under_the_sanitizers(tmp_path, instructions, kind):
    batch = Batch(tmp_path, instructions, threads=1 + (instructions != "portable"))
    check(batch, [kind], *([] if batch.is_emulated else ["-O1", *SANITIZERS]))


def test_nan_and_infinity_stay_in_their_rows(tmp_path):
    net = Net()
    x = net.input("x", [5, 11])
    model = net.finish(net.Softmax(x), net.LayerNormalization(x, np.ones(11)))
    inputs = example_of(model, 1)[0]
    inputs["x"][0, 0, 10], inputs["x"][0, 1, 2], inputs["x"][0, 2, 3], inputs["x"][0, 3] = (
        np.nan,
        np.inf,
        -np.inf,
        -np.inf,
    )
    batch = Batch(tmp_path)
    batch.add(prepared(model, 1), inputs)
    softmax, normalized = (array[0] for array in batch.run()[0].values())
    assert np.isnan(softmax[[0, 1, 3]]).all() and np.isnan(normalized[:4]).all() and np.isfinite(normalized[4]).all()
    assert softmax[2, 3] == 0
    np.testing.assert_allclose(softmax[[2, 4]].sum(axis=1), 1, rtol=1e-6)


def test_attention_that_replaces_nan_weights_gives_zeros_whatever_their_cause(tmp_path):
    model, batch = attention(9, 9, 16, 16, mask="emptying"), Batch(tmp_path)
    inputs = example_of(model, 1)[0]
    inputs["q"][0, 4, 0, 3], inputs["q"][0, 5, 1, 0], inputs["k"][0, 8, 2, 1] = np.nan, np.inf, np.nan
    batch.add(prepared(model, 1), inputs)
    ((y,),) = (outputs.values() for outputs in batch.run())
    assert not (y[0, :, 0].any() or y[0, 0, 4].any() or y[0, 2].any()) and y[0, 0, 3].all()
    assert np.isfinite(y).all()


def test_what_loops_do_faster_is_left_to_them():
    net = Net()
    assert calls_of(net.finish(net.Softmax(net.input("x", [21, 40]), axis=1)), "norm") == []
    assert calls_of(attention(1, 200, 16, 16), "attention") == []
    wide = recurrent("LSTM", 512, "forward", steps=2)
    assert [len(calls_of(wide, "recurrent", threads=threads)) for threads in (1, 2)] == [1, 0]
