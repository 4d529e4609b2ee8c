"""What stands in for a layer that is not read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from workbench.network.importers.matlab.activation import Activation, Translation
from workbench.network.importers.matlab.layer_graph import Layer
from workbench.network.importers.matlab.matfile import function_text, numbers_of, texts_of
from workbench.network.operators import MATLAB_DOMAIN

_BOOKKEEPING = ("any", "Name", "Version", "PrivateNumStates")


def placeholder(
    net: Translation, layer: Layer, inputs: Sequence[Activation], reason: str, ports: Sequence[str] = ("out",)
) -> dict[str, Activation]:
    values = net.several("Placeholder", layer.name, [x.value for x in inputs], ports[1:], domain=MATLAB_DOMAIN)
    node = values[0].producer()
    assert node is not None
    properties = {field: _attribute(stored) for field, stored in layer.fields.items() if _is_property(field)}
    for attribute in ir.convenience.convert_attributes({**properties, "matlab_class": layer.matlab_class}):
        node.attributes.add(attribute)
    net.notes.append(f"'{layer.name}' ({layer.matlab_class}) is a placeholder: {reason}.")
    net.has_placeholder, like = True, inputs[0]
    size = (None,) * (1 if like.flat else len(like.size))
    for value in values:
        value.dtype = ir.DataType.FLOAT
    return {
        port: Activation(value, size, like.flat, like.time, presumed=True)
        for port, value in zip(ports, values, strict=True)
    }


def _is_property(field: str) -> bool:
    """A dotted name is a private property of a base class."""
    return field not in _BOOKKEEPING and "." not in field


def _attribute(stored: Any) -> Any:
    """Numbers and text as ONNX holds them; None for anything else. A function is kept as text, and never run."""
    if (numbers := numbers_of(stored)) is not None:
        if numbers.size == 1:
            return float(numbers.item())
        if numbers.size == max(numbers.shape):
            return numbers.ravel().astype(float).tolist()
        return ir.tensor(np.ascontiguousarray(numbers, np.float32))
    if spelled := function_text(stored):
        return spelled
    texts = texts_of(stored)
    return None if not any(texts) else texts[0] if len(texts) == 1 else texts
