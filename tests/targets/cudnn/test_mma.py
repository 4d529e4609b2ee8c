"""The convolution kernels that use mma.sync. Tuning checks each tiling, and these tests fail if one is wrong."""

import pytest

from tests.compiler.networks import Net
from tests.targets.cudnn.helpers import check_against_onnx_runtime, skip_below
from tests.targets.cudnn.networks import ACTIVATIONS, NETWORKS

pytestmark = pytest.mark.gpu
SETTINGS = [("fp16", "8.0"), ("int8", "8.0"), ("fp16", "7.5"), ("int8", "7.5")]


def check(model, folder, precision, batch, capability):
    skip_below(capability)
    built = check_against_onnx_runtime(model, folder, precision, batch, compute_capability=capability)
    tuned = [line for line in built.log.lines if " candidates" in line]
    assert tuned and all(" us by mma " in line for line in tuned)


@pytest.mark.parametrize(("precision", "capability"), [*SETTINGS, ("bf16", "8.0"), ("fp8", "8.9")])
def test_residual_blocks_with_their_shortcuts(precision, capability, tmp_path):
    check(NETWORKS["residual_blocks"](), tmp_path, precision, 1, capability)


@pytest.mark.parametrize(("precision", "capability"), SETTINGS[:2])
@pytest.mark.parametrize(
    ("channels", "filters", "size", "batch", "attributes"),
    [
        (128, 200, (26, 27), 9, {"kernel": (3, 3), "pads": [1] * 4}),
        (72, 24, (9, 100), 2, {"kernel": (3, 2), "pads": [2] * 4, "dilations": [2, 3], "strides": [1, 2]}),
        (16, 264, (20, 20), 3, {"kernel": (1, 1), "pads": [1] * 4}),
        (1000, 520, (3, 3), 5, {"kernel": (1, 1)}),
    ],
)
def test_odd_shapes_with_a_residual(channels, filters, size, batch, attributes, precision, capability, tmp_path):
    net = Net()
    x = net.input("x", [channels, *size])
    first, second = (net.conv(x, channels, filters, **attributes) for _ in range(2))
    check(net.finish(net.Relu(net.Add(first, second))), tmp_path, precision, batch, capability)


def test_each_activation_of_a_dense_layer(tmp_path):
    net = Net()
    x = net.input("x", [200])
    outputs = [activate(net, net.dense(x, 200, 136)) for activate in ACTIVATIONS.values()]
    check(net.finish(*outputs), tmp_path, "fp16", 77, "7.5")
