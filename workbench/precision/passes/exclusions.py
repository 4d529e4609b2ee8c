"""The layers that int8 leaves in float unless they are pinned to it, found from the graph and the ranges alone.

Each function is one rule, and gives its layers with the reason. No rule runs the network.
"""

from collections.abc import Collection, Iterable

import numpy as np
import onnx_ir as ir

from workbench.network.graph import computed_operands, name_of, rank_of
from workbench.precision.passes.placement import WEIGHTED, head_tensors, result_of
from workbench.precision.passes.prepare_quantization import Fitting
from workbench.precision.passes.quantization_noise import LayerNoise, depthwise_share
from workbench.precision.weights import Weights, values_in

Reasons = dict[ir.Node, str]

# Shares of noise in a layer's result: 12, 25 and 30 dB.
_RUINOUS_NOISE, _PROJECTION_NOISE, _DEPTHWISE_NOISE = 1 / 16, 10**-2.5, 10**-3
_NEGLIGIBLE_WORK, _SMALL_WORK = 0.005, 0.1
_PICTURE_CHANNELS, _MANY_WEIGHTS = 3, 2**18
# With fewer products in a sum, or fewer sums of each input, converting the values takes as long as int8 saves.
_NARROW = 32
_ACTIVATIONS = {
    *("Relu", "LeakyRelu", "PRelu", "Clip", "HardSwish", "HardSigmoid", "Sigmoid", "Tanh"),
    *("Mul", "Div", "Add"),
}
_LONGEST_ACTIVATION = 5  # HardSwish, spelled out.


def slow_layers(graph: ir.Graph, fitting: Fitting) -> Reasons:
    """Those that int8 would make no faster."""
    layers = _layers_by_result(graph)
    heads, work = head_tensors(graph), sum(weights.work for weights in layers.values())
    spared, size = {}, sum(weights.values.size for weights in layers.values())
    for result, weights in layers.items():
        # For one sample, a large classifier's time goes on reading its weights.
        is_large = weights.values.size > max(_MANY_WEIGHTS, _SMALL_WORK * size)
        if result in heads and weights.work < _NEGLIGIBLE_WORK * work and not is_large:
            spared[weights.node] = "it gives the output, and takes too little time to be worth rounding"
        # These int8 kernels take channels in fours, and the first layer's errors pass through all the others.
        is_stem = weights.node.op_type == "Conv" and weights.input_channels <= _PICTURE_CHANNELS
        if is_stem and not fitting.scheme.gives_floats and weights.work < _SMALL_WORK * work:
            spared[weights.node] = "it reads too few channels to gain from int8"
    return spared


def gate_layers(graph: ir.Graph) -> Reasons:
    """Those of squeeze-and-excitation, whose error in a channel's factor is shared by all its pixels."""
    layers = _layers_by_result(graph)
    work, spared = sum(weights.work for weights in layers.values()), Reasons()
    for node in graph:
        operands = sorted(computed_operands(node), key=values_in) if node.op_type == "Mul" else []
        if len(operands) == 2 and (rank_of(operands[1]) or 0) > 2:
            branch = _pooled_branch(operands[0], operands[1])
            gates = [weights for weights in map(Weights.of, branch) if weights]
            if sum(weights.work for weights in gates) < _SMALL_WORK * work:
                spared |= {weights.node: "it only weighs channels, and takes little time" for weights in gates}
    return spared


def noisy_depthwise_layers(graph: ir.Graph, fitting: Fitting) -> Reasons:
    """No sum over channels averages out their noise, and their time goes on memory and not on multiplying."""
    spared = {}
    for result, weights in _layers_by_result(graph).items():
        read, given = (fitting.channels.get(name_of(value)) for value in (weights.source, result))
        if not weights.is_depthwise or read is None or given is None or not read.axis == given.axis == 1:
            continue
        readers = [each for each in _layers_after([weights.node]) if each.input_channels == weights.groups]
        powers = [reader.power_by_input() for reader in readers] or [np.ones(weights.groups)]
        step = float(fitting.grids[name_of(weights.source)].scale)
        if depthwise_share(weights, read, step, given, np.sum(powers, axis=0)) > _DEPTHWISE_NOISE:
            spared[weights.node] = "it is depthwise, and would lose much accuracy for little speed"
    return spared


def narrow_layers(graph: ir.Graph, depthwise: Collection[ir.Node]) -> Reasons:
    """The narrow neighbours of depthwise layers that are in float."""
    work = sum(weights.work for weights in _layers_by_result(graph).values())
    return {
        weights.node: "it is too narrow to gain from int8 beside a layer in float"
        for weights in (*_layers_before(depthwise), *_layers_after(depthwise))
        if min(len(weights.values), weights.values[0].size) < _NARROW
        and not weights.is_depthwise
        and weights.work < _SMALL_WORK * work
    }


def noisy_projections(fitting: Fitting, depthwise: Collection[ir.Node]) -> Reasons:
    """The layers after depthwise ones in float that even smoothing leaves noisy.

    Late in a network, a gated channel is near zero for most samples and large for the few of its class.
    """
    spared = {}
    for weights in _layers_after(depthwise):
        source = fitting.channels.get(name := name_of(weights.source))
        if source is not None and len(source.lows) == weights.input_channels:
            steps = np.full(weights.input_channels, float(fitting.grids[name].scale))
            if LayerNoise(weights, source).of_both(steps) > _PROJECTION_NOISE:
                spared[weights.node] = "its input's channels peak far above their usual values"
    return spared


def ruined_layers(graph: ir.Graph, fitting: Fitting) -> Reasons:
    layers, spared = _layers_by_result(graph), {}
    for weights in layers.values():
        if _is_ruined_by(weights.source, weights, fitting):
            spared[weights.node] = "one scale would wipe out the faint channels of its input"
        maker = _maker_of(weights.source, layers)
        rounds_its_result = maker is not None and maker.node.op_type == "Conv" and not fitting.scheme.gives_floats
        if maker is not None and rounds_its_result and _is_ruined_by(result_of(maker.node), weights, fitting):
            spared[maker.node] = "one scale would wipe out the faint channels of its result"
    return spared


def _layers_by_result(graph: ir.Graph) -> dict[ir.Value, Weights]:
    return {result_of(node): weights for node in graph if (weights := Weights.of(node))}


def _pooled_branch(factors: ir.Value, gated: ir.Value) -> list[ir.Node]:
    """The nodes that make `factors` from `gated` through tensors of one pixel. Empty if they come from elsewhere."""
    branch, waiting = dict[ir.Node, None](), [factors]
    while waiting:
        node = (value := waiting.pop()).producer()
        if value is gated or node in branch:
            continue
        if node is None or not _is_one_pixel(value):
            return []
        branch[node] = None
        waiting += [other for other in computed_operands(node) if other.dtype == ir.DataType.FLOAT]
    return list(branch)


def _is_one_pixel(value: ir.Value) -> bool:
    return value.shape is not None and sum(size != 1 for size in value.shape[1:]) <= 1


def _layers_before(nodes: Iterable[ir.Node]) -> list[Weights]:
    """The nearest, through activations and gates."""
    found, waiting = dict[ir.Node, None](), list(nodes)
    while waiting:
        for node in (value.producer() for value in computed_operands(waiting.pop())):
            if node is not None and node not in found and node.op_type in _ACTIVATIONS | WEIGHTED:
                found[node] = None
                waiting += [node] * _is_on_one_branch(node)
    return [weights for weights in map(Weights.of, found) if weights]


def _layers_after(nodes: Iterable[ir.Node]) -> list[Weights]:
    """The nearest, through activations and gates."""
    found, waiting = dict[ir.Node, None](), list(nodes)
    while waiting:
        for node in waiting.pop().outputs[0].consumers():
            if node not in found:
                found[node] = None
                waiting += [node] * _is_on_one_branch(node)
    return [weights for weights in map(Weights.of, found) if weights]


def _is_on_one_branch(node: ir.Node) -> bool:
    """A residual sum has another's signal too."""
    is_sum = node.op_type == "Add" and len(computed_operands(node)) > 1
    return node.op_type in _ACTIVATIONS | {"Sub"} and not is_sum


def _maker_of(value: ir.Value, layers: dict[ir.Value, Weights]) -> Weights | None:
    """The layer whose result becomes this tensor with at most an activation between."""
    for _ in range(_LONGEST_ACTIVATION + 3):  # And what smoothing adds around it.
        producer = value.producer()
        if value in layers or producer is None or not _is_on_one_branch(producer) or not computed_operands(producer):
            break
        value = computed_operands(producer)[0]
    return layers.get(value)


def _is_ruined_by(rounded: ir.Value, reader: Weights, fitting: Fitting) -> bool:
    """Whether rounding a tensor drowns the result of `reader`, which reads it or an activation of it."""
    own, read = (fitting.channels.get(name_of(value)) for value in (rounded, reader.source))
    if own is None or read is None or not len(own.lows) == len(read.lows) == reader.input_channels:
        return False
    signals = reader.power_by_input() * np.square(read.deviations)
    shares = float(fitting.grids[name_of(rounded)].scale) ** 2 / 12 / (np.square(own.deviations) + 1e-30)
    return bool(signals @ np.minimum(shares, 1) > _RUINOUS_NOISE * signals.sum())
