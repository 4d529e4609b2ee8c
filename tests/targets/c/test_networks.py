"""Generated C against ONNX Runtime and ONNX's own tests. Each case compiles many networks into one program."""

import math

import numpy as np
import pytest

from tests.compiler.networks import NETWORKS, Net, assert_close, example_of, prepared
from tests.compiler.node_tests import node_tests
from tests.compiler.random_graphs import random_graph
from tests.targets.c.helpers import PASSING_NODE_TESTS, RUNNABLE_INSTRUCTIONS, SANITIZERS, Batch, Built, run_node_tests
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.reference.evaluator import Reference, unoptimized
from workbench.targets.c.instructions import instructions_named

NODE_TEST_SHARES = 32


def check(batch, models, tolerance, *flags, rows=2):
    examples = [example_of(model, rows) for model in models]
    for model, (inputs, _) in zip(models, examples, strict=True):
        batch.add(prepared(model, rows), inputs)
    for outputs, (_, expected) in zip(batch.run(*flags), examples, strict=True):
        assert_close(outputs, expected, tolerance)


@pytest.mark.sweep(2)
@pytest.mark.parametrize("name", NETWORKS)
def test_networks_of_every_kind(tmp_path, name):
    check(Batch(tmp_path), [NETWORKS[name]()], 2e-5)


@pytest.mark.sweep(1)
@pytest.mark.parametrize(
    "instructions", [name for name in RUNNABLE_INSTRUCTIONS if name != instructions_named("auto").name]
)
@pytest.mark.parametrize("name", NETWORKS)
def test_networks_on_other_instruction_sets(tmp_path, name, instructions):
    check(Batch(tmp_path, instructions), [NETWORKS[name]()], 2e-5)


@pytest.mark.sweep(1)
@pytest.mark.parametrize("first", range(0, 240, 4))
def test_random_graphs_under_the_sanitizers(tmp_path, first):
    batch = Batch(tmp_path, "portable" if first % 40 == 4 else "auto", threads=1 + first % 3)
    check(
        batch,
        [random_graph(seed) for seed in range(first, first + 4)],
        1e-4,
        "-O1",
        *SANITIZERS,
        rows=1 + first // 4 % 2,
    )


@pytest.mark.sweep(1)
@pytest.mark.parametrize("first", range(240, 304, 2))
def test_random_graphs_on_neon(tmp_path, first):
    check(Batch(tmp_path, "neon"), [random_graph(seed) for seed in range(first, first + 2)], 1e-4)


@pytest.mark.sweep(1)
@pytest.mark.parametrize("share", range(NODE_TEST_SHARES))
def test_onnxs_node_tests_that_are_pinned_pass_and_no_other_is_wrong(tmp_path, share):
    pinned = set(PASSING_NODE_TESTS.read_text().split())
    assert pinned <= set(node_tests())
    passed, refused = run_node_tests(list(node_tests().values())[share::NODE_TEST_SHARES], tmp_path)
    assert passed and [test.name for test in refused if test.name in pinned] == []


def test_vector_functions_are_within_a_few_roundings_of_the_true_values(tmp_path):
    tiny = np.geomspace(1e-30, 1, 500)
    x = np.concatenate([np.linspace(-85, 88.7, 4001), np.linspace(-6, 6, 4001), tiny, -tiny, [0]]).astype(np.float32)
    exact = x.astype(np.float64)
    truths = {
        "Exp": np.exp(exact),
        "Tanh": np.tanh(exact),
        "Sigmoid": 1 / (1 + np.exp(-exact)),
        "Softplus": np.logaddexp(exact, 0),
        "Elu": np.where(x < 0, np.expm1(exact), exact),
        "Erf": np.array([math.erf(number) for number in exact]),
    }
    ends = {
        "Exp": [0, np.inf],
        "Tanh": [-1, 1],
        "Sigmoid": [0, 1],
        "Softplus": [0, np.inf],
        "Elu": [-1, np.inf],
        "Erf": [-1, 1],
    }
    x = np.append(x, np.float32([-np.inf, np.inf, np.nan]))
    net = Net()
    value = net.input("x", [len(x)])
    outputs = Built(net.finish(*(getattr(net, op)(value) for op in truths)), tmp_path).run({"x": x[None]})
    for op, (actual,) in zip(truths, outputs.values(), strict=True):
        np.testing.assert_allclose(actual, [*truths[op], *ends[op], np.nan], rtol=1e-6, err_msg=op)


def test_nan_passes_through_kernels_and_pooling(tmp_path):
    net = Net()
    x = net.Clip(net.Relu(net.conv(net.input("x", [4, 2, 4]), 4, 32, (1, 1))), 0.0, 6.0)
    image = np.ones((1, 4, 2, 4), np.float32)
    image[0, 1, 0, 1] = np.nan
    (pooled,) = (
        Built(net.finish(net.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])), tmp_path).run({"x": image}).values()
    )
    assert np.isnan(pooled[..., 0]).all() and np.isfinite(pooled[..., 1]).all()


def test_the_largest_of_some_bytes_is_found_on_vectors(tmp_path):
    net = Net()
    x = net.Transpose(net.typed_input("x", [9, 7, 21], np.uint8), perm=[0, 3, 1, 2])
    model = net.finish(net.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4))
    image = net.random.integers(0, 256, (1, 9, 7, 21)).astype(np.uint8)
    built = Built(model, tmp_path)
    assert built.outcome.layers[0].name == "Vector reduction"
    assert_close(built.run({"x": image}), Reference(model).run({"x": image}), 0)


def test_a_long_sum_keeps_its_small_terms(tmp_path):
    net = Net()
    model = net.finish(net.ReduceMean(net.input("x", [3_000_001]), axes=[1]))
    (mean,) = Built(model, tmp_path).run({"x": np.full((1, 3_000_001), 0.1, np.float32)}).values()
    np.testing.assert_allclose(mean, [[0.1]], rtol=2e-5)


def test_integers_keep_all_their_bits_and_never_trap(tmp_path):
    net = Net()
    a, b = net.typed_input("a", [4], np.int64), net.typed_input("b", [4], np.int64)
    model = net.finish(net.Add(a, b), net.Div(a, b), net.Mod(a, b), net.Cast(a, to=3))
    batch = Batch(tmp_path, "portable")
    batch.add(prepared(model, 1), {"a": np.int64([[2**60 + 1, -(2**63), 7, -200]]), "b": np.int64([[2, -1, 0, 7]])})
    (outputs,) = batch.run("-O1", *SANITIZERS)
    assert [array[0].tolist() for array in outputs.values()] == [
        [2**60 + 3, 2**63 - 1, 7, -193],
        [2**59, -(2**63), 0, -28],
        [1, 0, 0, 3],
        [1, 0, 7, 56],
    ]


def test_a_long_product_of_integers_is_exact_when_optimized(tmp_path):
    net = Net()
    weights = net.random.integers(-127, 128, (64, 5)).astype(np.int8)
    model = net.finish(net.MatMulInteger(net.typed_input("x", [64], np.uint8), weights, np.uint8(9)))
    x = net.random.integers(0, 256, (1, 64)).astype(np.uint8)
    (sums,) = Built(model, tmp_path).run({"x": x}).values()
    np.testing.assert_array_equal(sums, (x.astype(int) - 9) @ weights)


def test_every_half_precision_number_converts_both_ways(tmp_path):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)[None]
    with np.errstate(all="ignore"):
        between = np.float32([halves, halves]) * np.float32([1 + 2**-11, 1.0004])[:, None, None]
        expected = halves.astype(np.float32), between.reshape(1, -1).astype(np.float16)
    net = Net()
    model = net.finish(
        net.Cast(net.typed_input("h", [2**16], np.float16), to=1), net.Cast(net.input("f", [2**17]), to=10)
    )
    outputs = Built(model, tmp_path, instructions="portable").run({"h": halves, "f": between.reshape(1, -1)})
    for actual, wanted in zip(outputs.values(), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)


def test_fp64_keeps_what_fp32_loses(tmp_path):
    net = Net()
    x = net.input("x", [33])
    model = net.finish(net.Sub(net.Add(net.Tanh(net.dense(x, 33, 40)), 1e6), 1e6))
    inputs, single = example_of(model, 1)
    built = Built(model, tmp_path, "fp64", instructions="portable")
    expected = Reference(read_onnx(tmp_path / "model.onnx"), unoptimized()).run(inputs)
    assert built.outcome.ran_in == "fp64"
    assert_close(built.run(inputs), expected, 1e-7)
    assert np.abs(next(iter(single.values())) - next(iter(expected.values()))).max() > 1e-3
