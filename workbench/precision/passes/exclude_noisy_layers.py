"""Excluding from quantization the layers whose predicted noise is still too high after equalization and smoothing.

A tensor has one scale. If its channels range from 0.01 to 10, the smallest are rounded to zero, and a layer that
weighs them heavily loses its signal. That layer stays in float, and so does the convolution before it if the target
makes that one quantize its result. Nothing is run, and a tensor with no statistics of its channels excludes nothing.
"""

from collections.abc import Collection

import numpy as np
import onnx_ir as ir

from workbench.network.graph import (
    computed_operands,
    name_of,
)
from workbench.precision.analysis.quantization_noise import LayerNoise
from workbench.precision.analysis.quantization_plan import QuantizationPlan
from workbench.precision.patterns import (
    is_on_one_branch,
    layers_after,
    layers_by_result,
    result_of,
)
from workbench.precision.weights import Weights

# As shares of the signal in a layer's result: 12 and 25 dB.
_MOST_NOISE, _MOST_PROJECTION_NOISE = 1 / 16, 10**-2.5
# HardSwish spelled out has five nodes, and smoothing adds three around it.
_LONGEST_ACTIVATION = 8


def exclude_noisy_layers(plan: QuantizationPlan, float_depthwise: Collection[ir.Node]) -> None:
    # Late in a network, a gated channel is near zero for most samples and large for the few of its class.
    for weights in layers_after(float_depthwise):
        source = plan.channels.get(name_of(weights.source))
        if source is not None and len(source.lows) == weights.input_channels:
            scales = np.full(weights.input_channels, plan.scale_of(weights.source))
            if LayerNoise(weights, source).of_both(scales) > _MOST_PROJECTION_NOISE:
                plan.exclude(weights.node, "its input's channels peak far above their usual values")
    layers, reasons = layers_by_result(plan.graph), {}
    for weights in layers.values():
        if _is_too_noisy(weights.source, weights, plan):
            reasons[weights.node] = "one scale would wipe out the low-magnitude channels of its input"
        before = _layer_before(weights.source, layers)
        must_quantize = before is not None and before.node.op_type == "Conv" and not plan.scheme.gives_floats
        if before is not None and must_quantize and _is_too_noisy(result_of(before.node), weights, plan):
            reasons[before.node] = "one scale would wipe out the low-magnitude channels of its result"
    for node, reason in reasons.items():
        plan.exclude(node, reason)


def _layer_before(value: ir.Value, layers: dict[ir.Value, Weights]) -> Weights | None:
    """The layer whose result becomes this tensor with at most an activation between."""
    for _ in range(_LONGEST_ACTIVATION):
        producer = value.producer()
        if value in layers or producer is None or not is_on_one_branch(producer) or not computed_operands(producer):
            break
        value = computed_operands(producer)[0]
    return layers.get(value)


def _is_too_noisy(tensor: ir.Value, reader: Weights, plan: QuantizationPlan) -> bool:
    """Whether quantizing a tensor drowns the result of `reader`, which reads it or an activation of it."""
    own, read = (plan.channels.get(name_of(value)) for value in (tensor, reader.source))
    if own is None or read is None or not len(own.lows) == len(read.lows) == reader.input_channels:
        return False
    signals = reader.power_by_input() * np.square(read.deviations)
    shares = plan.scale_of(tensor) ** 2 / 12 / (np.square(own.deviations) + 1e-30)
    return bool(signals @ np.minimum(shares, 1) > _MOST_NOISE * signals.sum())
