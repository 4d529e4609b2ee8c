"""LSTM and GRU by the persistent kernel: which layers take it, how they are packed, and what it computes."""

import numpy as np
import pytest

from tests.compiler.networks import Net, assert_close, example_of, prepared
from tests.targets.cudnn.helpers import TOLERANCES, check_against_onnx_runtime, with_kernel
from tests.targets.cudnn.meaning import meaning_of
from tests.targets.cudnn.networks import recurrent_layer
from workbench.compiler.interpreter import interpret
from workbench.targets.cudnn.kernel_table import compile_for_cudnn
from workbench.targets.cudnn.recurrence import Recurrence


def lowered(model, batch, half=False):
    compilation = compile_for_cudnn(prepared(model, batch, half))
    program = compilation.program
    assert compilation.blockers() == []
    return program, [step for step in program.operations if isinstance(step, Recurrence)]


@pytest.mark.parametrize("op", ["LSTM", "GRU"])
@pytest.mark.parametrize(
    ("direction", "has_states", "batch", "half"),
    [("forward", False, 1, False), ("reverse", True, 3, False), ("bidirectional", True, 70, True)],
)
def test_the_step_computes_what_onnx_runtime_does(op, direction, has_states, batch, half):
    model = recurrent_layer(op, 19, direction=direction, has_states=has_states)
    inputs, expected = example_of(model, batch)
    program, found = lowered(model, batch, half)
    assert len(found) == 1
    assert_close(interpret(program, inputs, meaning_of), expected, 5e-3 if half else 1e-5)


def test_a_layer_with_the_batch_first_gives_the_same_numbers():
    def results(layout):
        net = Net()
        inputs = [net.input(name, [rows, 6]) for name, rows in (("x", 9), ("h", 2), ("c", 2))]
        x, h, c = inputs if layout else (net.Transpose(each, perm=[1, 0, 2]) for each in inputs)
        settings = {"hidden_size": 6, "direction": "bidirectional", "layout": layout}
        outputs = net.several("LSTM", 3, x, *net.normal(2, 2, 24, 6), None, None, h, c, **settings)
        orders = ([2, 0, 1, 3], [1, 0, 2], [1, 0, 2])
        outputs = outputs if layout else [net.Transpose(y, perm=perm) for y, perm in zip(outputs, orders, strict=True)]
        program, found = lowered(net.finish(*outputs), 3)
        assert len(found) == 1
        arrays = {port.name: np.random.default_rng(0).standard_normal(port.shape) for port in program.inputs}
        return interpret(program, arrays, meaning_of).values()

    for first, second in zip(results(0), results(1), strict=True):
        np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("LSTM", {"clip": 0.5}),
        ("LSTM", {"input_forget": 1}),
        ("LSTM", {"activations": ["Sigmoid", "Relu", "Tanh"]}),
        ("LSTM", {"steps": 1}),
        ("GRU", {"linear_before_reset": 0}),
    ],
)
def test_other_cells_and_short_sequences_are_unrolled(op, attributes):
    model = recurrent_layer(op, 8, **attributes)
    inputs, expected = example_of(model, 2)
    program, found = lowered(model, 2)
    assert found == []
    assert_close(interpret(program, inputs, meaning_of), expected, 1e-5)


@pytest.mark.parametrize(("length", "peephole", "steps"), [(9, 0.0, 1), (8, 0.0, 0), (9, 0.5, 0)])
def test_lengths_and_peepholes_are_taken_only_if_they_change_nothing(length, peephole, steps):
    net = Net()
    x = net.Reshape(net.input("x", [9, 6]), [9, 1, 6])
    rest = np.array([length], np.int32), None, None, np.full((1, 18), peephole)
    model = net.finish(net.LSTM(x, *net.normal(2, 1, 24, 6), None, *rest, hidden_size=6))
    inputs, expected = example_of(model, 1)
    program, found = lowered(model, 1)
    assert len(found) == steps
    assert_close(interpret(program, inputs, meaning_of), expected, 1e-5)


def test_the_number_of_steps_does_not_grow_with_the_sequence():
    program, found = lowered(recurrent_layer("GRU", 64, steps=3000, outputs=1), 1, half=True)
    assert len(found) == 1 and len(program.operations) <= 4


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("op", "size", "direction", "batch", "precision", "capability"),
    [
        ("LSTM", 256, "forward", 1, "fp16", "auto"),
        ("LSTM", 19, "bidirectional", 3, "fp32", "auto"),
        ("GRU", 19, "reverse", 70, "fp16", "auto"),
        ("GRU", 100, "bidirectional", 11, "fp32", "auto"),
        ("LSTM", 128, "bidirectional", 9, "fp16", "auto"),
        ("LSTM", 250, "reverse", 5, "fp32", "auto"),
        ("GRU", 200, "bidirectional", 19, "bf16", "auto"),
        ("GRU", 512, "bidirectional", 32, "fp32", "auto"),
        ("LSTM", 300, "forward", 13, "fp16", "auto"),
        ("LSTM", 1000, "bidirectional", 2, "fp16", "auto"),
        ("GRU", 1024, "forward", 3, "fp32", "auto"),
        ("LSTM", 256, "bidirectional", 10, "fp16", "7.5"),
        ("GRU", 250, "forward", 2, "fp32", "7.5"),
    ],
)
def test_the_kernel_computes_what_onnx_runtime_does(op, size, direction, batch, precision, capability, tmp_path):
    model = recurrent_layer(op, size, 37, direction, has_states=batch > 1)
    built = check_against_onnx_runtime(model, tmp_path, precision, batch, compute_capability=capability)
    # A GPU with few multiprocessors cannot hold the weights of a larger layer.
    assert size > 256 or "persistent" in (tmp_path / "tuning.txt").read_text()
    inputs, expected = example_of(model, batch)
    with built.open() as runner:
        first = runner.run(inputs)
        for _ in range(20):
            assert_close(runner.run(inputs), first, 0)
    with with_kernel(built, ("lstm", "gru"), "direct") as runner:
        assert_close(runner.run(inputs), expected, TOLERANCES[precision])


@pytest.mark.gpu
def test_a_sequence_too_long_to_unroll(tmp_path):
    check_against_onnx_runtime(recurrent_layer("LSTM", 160, steps=3000), tmp_path, "fp32", 2, autotune=False)
    assert "persistent" in (tmp_path / "tuning.txt").read_text()
