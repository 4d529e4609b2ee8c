"""Softmax and the normalizations."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from workbench.compiler.ir.expressions import FLOAT32, Expression, call, converted
from workbench.compiler.ir.tensor import Tensor, constant_tensor
from workbench.compiler.ir.window import Window
from workbench.compiler.lower.layer import Layer, Rule, Unsupported
from workbench.compiler.lower.operators.reductions import mean_over, over, square


def _softmax(layer: Layer) -> Tensor:
    x = layer.program.stored(layer.input(0))
    # Before opset 13 it works on all axes from the given one on.
    axes = [layer.attribute("axis", -1)] if layer.opset >= 13 else range(layer.attribute("axis", 1) % x.rank, x.rank)
    shifted = layer.combined(partial(call, "sub"), x, over(layer, "max", x, axes))
    if layer.node.op_type == "Softmax":
        powers = layer.program.stored(layer.combined(partial(call, "exp"), shifted, dtype=layer.kind))
        return layer.combined(partial(call, "div"), powers, over(layer, "add", powers, axes))
    # The largest terms are 1, and are summed apart, so that a probability close to 1 keeps its digits.
    small = layer.combined(lambda x: call("where", call("equal", x, 0), 0, call("exp", x)), shifted)
    ones = layer.combined(lambda x: converted(call("equal", x, 0), layer.kind), shifted)
    sums = over(layer, "add", small, axes), over(layer, "add", ones, axes)
    logarithm = layer.combined(lambda a, b: call("log1p", call("add", a, call("sub", b, 1))), *sums, dtype=layer.kind)
    return layer.combined(partial(call, "sub"), shifted, logarithm)


def _inverse_deviation(layer: Layer, variance: Tensor) -> Tensor:
    epsilon = layer.attribute("epsilon", 1e-5)
    return layer.combined(lambda x: call("div", 1, call("sqrt", call("add", x, epsilon))), variance, dtype=layer.kind)


def _normalized(layer: Layer, x: Tensor, mean: Tensor, variance: Tensor, *affine: Tensor) -> Tensor:
    def formula(x: Expression, mean: Expression, gain: Expression, scale: Expression, *bias: Expression) -> Expression:
        scaled = call("mul", call("mul", call("sub", x, mean), gain), scale)
        return call("add", scaled, *bias) if bias else scaled

    return layer.combined(formula, x, mean, _inverse_deviation(layer, variance), *affine)


def _moments(layer: Layer, x: Tensor, axes: Iterable[int]) -> tuple[Tensor, Tensor]:
    """The mean and the variance."""
    mean = layer.program.stored(mean_over(layer, x, axes))
    return mean, mean_over(layer, layer.combined(lambda x, mean: square(call("sub", x, mean)), x, mean), axes)


def _per_channel(layer: Layer) -> list[Tensor]:
    x, *parameters = layer.inputs()
    return [tensor.reshaped(tensor.shape + (1,) * (x.rank - 1 - tensor.rank)) for tensor in parameters]


def _batch_normalization(layer: Layer) -> Tensor:
    if layer.attribute("training_mode"):
        raise Unsupported("It is in training mode. Export the network in evaluation mode.")
    x, parameters = layer.input(0), _per_channel(layer)
    arrays = [array for index in range(1, 5) if (array := layer.constant(index)) is not None]
    if len(arrays) < 4:
        return _normalized(layer, x, *parameters[2:], *parameters[:2])
    scale, bias, mean, variance = (array.astype(np.float64).reshape(parameters[0].shape) for array in arrays)
    gain = scale / np.sqrt(variance + layer.attribute("epsilon", 1e-5))
    folded = {"gain": gain, "shift": bias - mean * gain}
    operands = [constant_tensor(name, array.astype(layer.kind)) for name, array in folded.items()]
    return layer.combined(lambda x, gain, shift: call("add", call("mul", x, gain), shift), x, *operands)


def _instance_normalization(layer: Layer) -> Tensor:
    x = layer.program.stored(layer.input(0))
    return _normalized(layer, x, *_moments(layer, x, range(2, x.rank)), *_per_channel(layer))


def _layer_normalization(layer: Layer) -> list[Tensor]:
    x = layer.program.stored(layer.input(0))
    affine = [layer.input(index) for index in (1, 2) if layer.has(index)]
    mean, variance = _moments(layer, x, range(layer.attribute("axis", -1) % x.rank, x.rank))
    statistics = [
        layer.combined(lambda value: converted(value, FLOAT32), tensor, dtype=FLOAT32)
        for tensor in (mean, _inverse_deviation(layer, variance))
    ]
    return [_normalized(layer, x, mean, variance, *affine), *statistics]


def _local_response_normalization(layer: Layer) -> Tensor:
    x, size = layer.program.stored(layer.input(0)), layer.attribute("size")
    channels_last = (0, *range(2, x.rank), 1)
    window = Window((size,), (1,), (1,), ((size - 1) // 2,), (size // 2,), (x.shape[1],))
    squares = window.patches(layer.combined(square, x).transposed(channels_last), 0.0)
    total = layer.program.reduced("add", squares, 1, layer.kind).transposed(np.argsort(channels_last).tolist())

    def formula(x: Expression, total: Expression) -> Expression:
        base = call("add", call("mul", total, layer.attribute("alpha", 1e-4) / size), layer.attribute("bias", 1.0))
        return call("div", x, call("pow", base, layer.attribute("beta", 0.75)))

    return layer.combined(formula, x, total)


def _lp_normalization(layer: Layer) -> Tensor:
    x, is_euclidean = layer.program.stored(layer.input(0)), layer.attribute("p", 2) == 2
    terms = layer.combined(square if is_euclidean else partial(call, "abs"), x)
    total = over(layer, "add", terms, [layer.attribute("axis", -1)])
    norm = layer.combined(partial(call, "sqrt"), total, dtype=layer.kind) if is_euclidean else total
    return layer.combined(lambda x, norm: call("where", call("equal", norm, 0), 0, call("div", x, norm)), x, norm)


RULES: dict[str, Rule] = {
    "BatchNormalization": _batch_normalization,
    "InstanceNormalization": _instance_normalization,
    "LRN": _local_response_normalization,
    "LayerNormalization": _layer_normalization,
    "LogSoftmax": _softmax,
    "LpNormalization": _lp_normalization,
    "Softmax": _softmax,
}
