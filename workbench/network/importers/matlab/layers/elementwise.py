"""Activations, and the layers that scale and shift."""

from math import pi, sqrt

import numpy as np
import onnx_ir as ir

from workbench.network.importers.matlab.activation import Activation, Translation, lay_out
from workbench.network.importers.matlab.layer_graph import Layer, Unreadable
from workbench.network.operators import MATLAB_DOMAIN, SCALING_LAYER
from workbench.network.tensors import Array


def plain(op: str, net: Translation, layer: Layer, x: Activation) -> Activation:
    return x.holding(net.append(op, layer.name, [x.value]))


def with_alpha(op: str, field: str, net: Translation, layer: Layer, x: Activation) -> Activation:
    return x.holding(net.append(op, layer.name, [x.value], alpha=layer.number(field)))


def clipped_relu(net: Translation, layer: Layer, x: Activation) -> Activation:
    layer.expect("Ceiling")
    limits = [net.floats(f"{layer.name}.Floor", 0), net.floats(f"{layer.name}.Ceiling", layer.number("Ceiling"))]
    return x.holding(net.append("Clip", layer.name, [x.value, *limits]))


def prelu(net: Translation, layer: Layer, x: Activation) -> Activation:
    layer.expect("Alpha")
    slope = net.floats(f"{layer.name}.Alpha", lay_out(layer.numbers("Alpha"), x, layer, "Alpha"))
    return x.holding(net.append("PRelu", layer.name, [x.value, slope]))


def swish(net: Translation, layer: Layer, x: Activation) -> Activation:
    gate = net.append("Sigmoid", f"{layer.name}.gate", [x.value])
    return x.holding(net.append("Mul", layer.name, [x.value, gate]))


def gelu(net: Translation, layer: Layer, x: Activation) -> Activation:
    """Spelled out, since the operator came after our opset."""

    def with_number(op: str, name: str, value: ir.Value, number: float) -> ir.Value:
        return net.append(op, f"{layer.name}.{name}", [value, net.floats(f"{layer.name}.{name}.by", number)])

    layer.expect("Approximation")
    if (approximation := layer.text("Approximation")) == "none":
        curve = net.append("Erf", f"{layer.name}.erf", [with_number("Div", "narrow", x.value, sqrt(2))])
    elif approximation == "tanh":
        cubic = with_number("Mul", "damp", with_number("Pow", "cube", x.value, 3), 0.044715)
        inner = with_number("Mul", "narrow", net.append("Add", f"{layer.name}.sum", [x.value, cubic]), sqrt(2 / pi))
        curve = net.append("Tanh", f"{layer.name}.tanh", [inner])
    else:
        raise Unreadable(f"its approximation, '{approximation}', is unknown")
    gate = with_number("Mul", "halve", with_number("Add", "lift", curve, 1), 0.5)
    return x.holding(net.append("Mul", layer.name, [x.value, gate]))


def softmax(net: Translation, layer: Layer, x: Activation) -> Activation:
    if all(extent == 1 for extent in x.spatial):  # Class scores leave as batch × classes.
        x = net.as_vector(x, f"{layer.name}.flatten")
    x = net.by_channel(x, layer.name)
    return x.holding(net.append("Softmax", layer.name, [x.value], axis=1))


def scaling(shift: str, net: Translation, layer: Layer, x: Activation) -> Activation:
    if shift == "Offset":
        layer.expect("Scale", shift)
    return _affine(SCALING_LAYER, net, layer, x, layer.numbers("Scale"), layer.numbers(shift))


def elementwise_affine(net: Translation, layer: Layer, x: Activation) -> Activation:
    scale = layer.numbers("Scale") if layer.flag("DoScale", True) else np.ones(1)
    offset = layer.numbers("Offset") if layer.flag("DoOffset", True) else np.zeros(1)
    return _affine("ElementwiseAffineLayer", net, layer, x, scale, offset)


def _affine(op: str, net: Translation, layer: Layer, x: Activation, scale: Array, bias: Array) -> Activation:
    parts = {"Scale": scale, "Bias": bias}
    weights = [net.floats(f"{layer.name}.{part}", lay_out(array, x, layer, part)) for part, array in parts.items()]
    return x.holding(net.append(op, layer.name, [x.value, *weights], domain=MATLAB_DOMAIN))
