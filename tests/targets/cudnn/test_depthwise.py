"""Depthwise convolutions by the runtime's kernel: which layers take it, and what it computes."""

import pytest

from tests.compiler.networks import assert_close, example_of, prepared
from tests.targets.cudnn.helpers import check_against_onnx_runtime
from tests.targets.cudnn.meaning import meaning_of
from tests.targets.cudnn.networks import ACTIVATIONS, depthwise_layer
from workbench.compiler.interpreter import interpret
from workbench.targets.cudnn.convolution import Convolution
from workbench.targets.cudnn.kernel_table import compile_for_cudnn

# Channels, size, kernel, stride, padding and activation.
LAYERS = [
    (20, (45, 39), 3, 1, [1, 1, 1, 1], "relu6"),
    (72, (44, 46), 3, 2, [0, 0, 1, 1], "hard_swish"),
    (200, (14, 13), 5, 1, [2, 2, 2, 2], "silu"),
    (48, (57, 55), 5, 2, [2, 1, 2, 2], "relu"),
    (696, (7, 7), 7, 1, [3, 3, 3, 3], "none"),
    (40, (61, 70), 7, 2, [3, 3, 3, 3], "gelu"),
    (64, (30, 33), 7, 1, [0, 0, 0, 0], "silu"),
    (24, (30, 33), 3, 1, [5, 4, 6, 3], "none"),
]


def kernel_steps(model, batch, half=True):
    program = compile_for_cudnn(prepared(model, batch, half)).program
    return program, [step for step in program.operations if isinstance(step, Convolution)]


@pytest.mark.parametrize("layer", LAYERS[:6])
def test_the_step_computes_what_onnx_runtime_does(layer, monkeypatch):
    monkeypatch.setattr("workbench.targets.cudnn.float_convolution._FEW_DEPTHWISE_PRODUCTS", 0)
    model = depthwise_layer(*layer[:-1], ACTIVATIONS[layer[-1]])
    inputs, expected = example_of(model, 1)
    program, (step,) = kernel_steps(model, 1)
    assert step.geometry.is_depthwise and getattr(step.activation, "name", "none") == layer[-1]
    assert_close(interpret(program, inputs, meaning_of), expected, 5e-3)


@pytest.mark.parametrize(
    ("kernel", "batch", "half", "activate", "steps"),
    [
        (3, 64, True, ACTIVATIONS["relu"], 1),
        (3, 1, True, ACTIVATIONS["relu"], 0),
        (3, 64, False, ACTIVATIONS["relu"], 0),
        (4, 64, True, ACTIVATIONS["relu"], 0),
        (3, 64, True, lambda net, x: net.LeakyRelu(x), 1),
        (3, 64, True, lambda net, x: net.Add(x, net.input("residual", [64, 16, 16])), 0),
    ],
)
def test_a_loop_keeps_the_layers_that_it_does_better(kernel, batch, half, activate, steps):
    model = depthwise_layer(64, (16, 16), kernel, 1, [1] * 4, activate)
    assert len(kernel_steps(model, batch, half)[1]) == steps


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("layer", "precision", "capability"),
    [*((layer, "fp16", "auto") for layer in LAYERS), (LAYERS[2], "bf16", "auto"), (LAYERS[3], "fp16", "7.5")],
)
def test_the_kernel_computes_what_onnx_runtime_does(layer, precision, capability, tmp_path):
    model = depthwise_layer(*layer[:-1], ACTIVATIONS[layer[-1]])
    check_against_onnx_runtime(model, tmp_path, precision, 33, compute_capability=capability)
    assert "\tdepthwise " in (tmp_path / "tuning.txt").read_text()
