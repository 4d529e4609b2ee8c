"""Layers whose input is quantized at run time, on the int8 kernels."""

import numpy as np
import pytest

from tests.compiler.networks import Net
from tests.targets.c.cortex_m.helpers import OnBoard
from tests.targets.c.helpers import Built
from workbench.network.reference.evaluator import Reference


def dynamic_layers():
    """Each output is a layer's whole sums, so that a wrong term cannot hide."""
    net = Net()
    random, results = net.random, []

    def layer(op, shape, weights, *zeros, **attributes):
        rounded, _, zero = net.several("DynamicQuantizeLinear", 3, net.input(net.tensor_name("x"), shape))
        results.append(net.Cast(getattr(net, op)(rounded, weights, zero, *zeros, **attributes), to=1))

    layer("MatMulInteger", [5, 37], random.integers(-128, 128, (37, 19), np.int8))
    layer("MatMulInteger", [37], random.integers(-128, 128, (37, 19), np.int8), np.int8(-9))
    layer("MatMulInteger", [5, 40], random.integers(0, 256, (40, 7), np.uint8), random.integers(90, 170, 7, np.uint8))
    filters = random.integers(0, 200, (9, 8, 3, 3), np.uint8)
    layer("ConvInteger", [8, 6, 7], filters, np.uint8(100), pads=[1, 0, 2, 1], strides=[2, 1])
    layer("ConvInteger", [8, 6, 7], filters, np.uint8(3), pads=[1] * 4, dilations=[1, 2])
    # Its sums of zero points do not fit 16 bits.
    layer("MatMulInteger", [2, 600], random.integers(0, 200, (600, 5), np.uint8), np.uint8(20))
    return net.finish(*results)


@pytest.mark.sweep(1)
@pytest.mark.parametrize("core", ["cortex-m4", None, "cortex-m55"])
def test_the_sums_are_exact_whatever_the_zero_point(tmp_path, core):
    model = dynamic_layers()
    engine = OnBoard(model, tmp_path, core) if core else Built(model, tmp_path)
    random = np.random.default_rng(0)
    with engine.open() as runner:
        for low in (0, -77, -255):
            # Whole numbers that span 255 are quantized with no tie.
            inputs = {}
            for port in model.graph.inputs:
                inputs[port.name] = x = np.float32(low + random.integers(0, 256, (1, *port.shape[1:])))
                x.flat[:2] = low, low + 255
            actual = runner.run(inputs)
            for name, expected in Reference(model).run(inputs).items():
                np.testing.assert_array_equal(actual[name], expected)
    assert engine.outcome.ran_in == "int8"
