"""Fitting a float graph and its ranges to each other, before anything is rounded."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from workbench.network.graph import computed_operands, name_of
from workbench.precision.passes.canonicalize_dense import canonicalize_gemms, join_dense_biases
from workbench.precision.passes.equalize import equalize
from workbench.precision.passes.placement import with_activation
from workbench.precision.quantization_parameters import QuantizationParameters
from workbench.precision.settings import Calibration, ChannelRanges, QuantizationScheme


@dataclass(frozen=True)
class Fitting:
    scheme: QuantizationScheme
    # Both by tensor.
    grids: dict[str, QuantizationParameters]
    channels: dict[str, ChannelRanges]


def fit(graph: ir.Graph, calibration: Calibration, scheme: QuantizationScheme) -> Fitting:
    """Rewrites the graph, which still computes the same."""
    limits = {found.tensor: found.limits[calibration.method] for found in calibration.ranges}
    channels = {found.tensor: found.channels for found in calibration.ranges if found.channels}
    canonicalize_gemms(graph, limits)
    join_dense_biases(graph)
    _drop_what_a_relu_hides(graph, limits, channels)
    equalize(graph, channels, limits)
    return Fitting(
        scheme, {name: QuantizationParameters.over(*found, scheme) for name, found in limits.items()}, channels
    )


def _drop_what_a_relu_hides(
    graph: ir.Graph, limits: dict[str, tuple[float, float]], channels: dict[str, ChannelRanges]
) -> None:
    """Below minus the other operand's highest value, an operand of Add and ReLU gives 0 whatever it is."""
    for node in graph:
        operands = computed_operands(node)
        if node.op_type != "Add" or len(operands) != 2 or len(with_activation(node)) == 1:
            continue
        for value, other in (operands, operands[::-1]):
            name, other_name = name_of(value), name_of(other)
            if len(value.uses()) > 1 or name not in limits or other_name not in limits:
                continue
            limits[name] = (max(limits[name][0], -max(limits[other_name][1], 0)), limits[name][1])
            own, others = channels.get(name), channels.get(other_name)
            if own and others and len(own.lows) == len(others.lows):
                channels[name] = own.changed(lows=tuple(np.maximum(own.lows, np.negative(others.highs))))
