"""Excluding from quantization the parts of a MobileNet-style block that lose much accuracy for little speed.

    1×1 expansion -> depthwise -> squeeze-and-excitation -> 1×1 projection

- The layers of squeeze-and-excitation stay in float, since their error in a channel's factor reaches all its pixels.
- A depthwise layer does if its predicted noise is high. No sum over channels averages that out, and its time goes on
  memory and not on multiplying.
- Its narrow neighbours then follow it, since converting their values would take as long as int8 saves.

Gates and neighbours are quantized anyway if they do a tenth of the network's work. Nothing is run.
"""

import numpy as np
import onnx_ir as ir

from workbench.network.graph import (
    computed_operands,
    name_of,
    rank_of,
)
from workbench.network.traversal import reachable
from workbench.precision.analysis.quantization_noise import depthwise_share
from workbench.precision.analysis.quantization_plan import QuantizationPlan
from workbench.precision.patterns import (
    layers_after,
    layers_before,
    layers_by_result,
)
from workbench.precision.weights import Weights, values_in

_DEPTHWISE_NOISE = 10**-3  # As a share of the signal: 30 dB.
_SMALL_WORK = 0.1
_NARROW = 32  # Products in a sum, or sums of each input.


def exclude_mobile_layers(plan: QuantizationPlan) -> list[ir.Node]:
    """Returns the depthwise layers that stay in float."""
    layers = layers_by_result(plan.graph)
    small = _SMALL_WORK * sum(weights.work for weights in layers.values())
    for node in plan.graph:
        gates = [weights for weights in map(Weights.of, _excitation_branch(node)) if weights]
        for weights in gates if sum(each.work for each in gates) < small else ():
            plan.exclude(weights.node, "it only weighs channels, and takes little time")
    noisy = (weights.node for result, weights in layers.items() if _is_noisy_depthwise(weights, result, plan))
    in_float = [node for node in noisy if not plan.is_pinned(node)]
    for node in in_float:
        plan.exclude(node, "it is depthwise, and would lose much accuracy for little speed")
    for weights in (*layers_before(in_float), *layers_after(in_float)):
        is_narrow = min(len(weights.values), weights.values[0].size) < _NARROW
        if is_narrow and not weights.is_depthwise and weights.work < small:
            plan.exclude(weights.node, "it is too narrow to gain from int8 beside a layer in float")
    return in_float


def _is_noisy_depthwise(weights: Weights, result: ir.Value, plan: QuantizationPlan) -> bool:
    read, given = (plan.channels.get(name_of(value)) for value in (weights.source, result))
    if not weights.is_depthwise or read is None or given is None or not read.axis == given.axis == 1:
        return False
    readers = [each for each in layers_after([weights.node]) if each.input_channels == weights.groups]
    powers = np.sum([reader.power_by_input() for reader in readers] or [np.ones(weights.groups)], axis=0)
    return depthwise_share(weights, read, plan.scale_of(weights.source), given, powers) > _DEPTHWISE_NOISE


def _excitation_branch(node: ir.Node) -> list[ir.Node]:
    """For a Mul of a map by factors, the nodes that make those from the map through tensors of one pixel."""
    operands = sorted(computed_operands(node), key=values_in) if node.op_type == "Mul" else []
    if len(operands) != 2 or (rank_of(operands[1]) or 0) <= 2 or operands[0] is operands[1]:
        return []

    def sources(value: ir.Value) -> list[ir.Value]:
        read = computed_operands(producer) if (producer := value.producer()) and _is_one_pixel(value) else []
        return [other for other in read if other.dtype == ir.DataType.FLOAT and other is not operands[1]]

    values = reachable(operands[:1], sources)
    producers = [producer for value in values if (producer := value.producer()) and _is_one_pixel(value)]
    return list(dict.fromkeys(producers)) if len(producers) == len(values) else []


def _is_one_pixel(value: ir.Value) -> bool:
    return value.shape is not None and sum(size != 1 for size in value.shape[1:]) <= 1
