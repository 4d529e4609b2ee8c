"""Input layers, and the ways in which they and agents normalize data."""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from workbench.network.importers.matlab.activation import Activation, Translation, is_vector, lay_out
from workbench.network.importers.matlab.layer_graph import Layer, LayerGraph, Unreadable
from workbench.network.importers.matlab.matfile import elements_of, fields_of, function_text
from workbench.network.tensors import Array

_SIZE_LENGTHS = {
    "nnet.cnn.layer.FeatureInputLayer": 1,
    "nnet.cnn.layer.ImageInputLayer": 3,
    "nnet.cnn.layer.SequenceInputLayer": None,
}
_RESCALINGS = {(0.0, 1.0): "rescale-zero-one", (-1.0, 1.0): "rescale-symmetric"}


def declare_input(net: Translation, layer: Layer, graph: LayerGraph) -> Activation:
    """The network's input for an input layer."""
    value = net.input(layer.name, ())
    if layer.matlab_class not in _SIZE_LENGTHS:
        value.shape = None
        return Activation(value, (None,), True, presumed=True)
    size = tuple(layer.integers("InputSize", _SIZE_LENGTHS[layer.matlab_class]))
    has_windows = any({"FilterSize", "PoolSize"} & other.fields.keys() for other in graph.layers.values())
    time = layer.matlab_class.endswith("SequenceInputLayer") and not net.stepwise
    x = Activation(value, size, len(size) == 1 or (is_vector(size) and not has_windows), time)
    value.shape = ir.Shape(["batch", *("time" if extent is None else extent for extent in x.extents)])
    return x


def input_layer(net: Translation, layer: Layer, x: Activation) -> Activation:
    if layer.flag("SplitComplexInputs"):
        raise Unreadable("it splits complex numbers")
    for stored in elements_of(layer.fields.get("Normalization")):
        transform = Layer(layer.name, layer.matlab_class, fields_of(stored))
        if function_text(stored) or not transform.text("Type"):
            raise Unreadable("it normalizes with a function")
        x = normalize(net, layer, x, _kind(transform), _statistics(transform))
    return x


def _kind(transform: Layer) -> str:
    """Both rescalings are stored as one type, with the range that they lead to."""
    if (kind := transform.text("Type")) != "rescale":
        return kind
    transform.expect("TargetMin", "TargetMax")
    return _RESCALINGS.get((transform.number("TargetMin"), transform.number("TargetMax")), kind)


def _statistics(transform: Layer) -> dict[str, Array]:
    spellings = {"AverageImage": "Mean", "Std": "StandardDeviation"}
    known = {"Mean", "StandardDeviation", "Min", "Max", *spellings}
    return {spellings.get(field, field): transform.numbers(field) for field in known & transform.fields.keys()}


def normalize(net: Translation, layer: Layer, x: Activation, kind: str, statistics: Mapping[str, Array]) -> Activation:
    """Every kind is (x − centre) / spread."""
    if kind == "none":
        return x
    given = {name: lay_out(array.astype(float), x, layer, name) for name, array in statistics.items()}
    match kind, given:
        case "zerocenter", {"Mean": centre}:
            spread = np.ones(1)
        case "zscore", {"Mean": centre, "StandardDeviation": spread}:
            pass
        case "rescale-zero-one", {"Min": low, "Max": high}:
            centre, spread = low, high - low
        case "rescale-symmetric", {"Min": low, "Max": high}:
            centre, spread = (low + high) / 2, (high - low) / 2
        case _:
            raise Unreadable(f"its normalization, '{kind}', is stored in an unknown way")
    if not spread.all():
        raise Unreadable(
            f"its '{kind}' would divide by zero for {np.sum(spread == 0)} of its {spread.size} values, and the file "
            "does not say what those become. In MATLAB, give them a StandardDeviation above 0 or a Max above their Min"
        )
    value = net.append("Sub", f"{layer.name}.centre", [x.value, net.floats(f"{layer.name}.Centre", centre)])
    if kind != "zerocenter":
        divisor = net.floats(f"{layer.name}.Spread", spread)
        value = net.append("Div", f"{layer.name}.rescale", [value, divisor])
    return x.holding(value)
