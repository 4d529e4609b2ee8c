"""Fully connected and flatten layers."""

from dataclasses import replace

import numpy as np

from workbench.network.importers.matlab.activation import Activation, Translation, is_vector, size_text
from workbench.network.importers.matlab.layer_graph import Layer


def fully_connected(net: Translation, layer: Layer, x: Activation) -> Activation:
    stored, bias = layer.numbers("Weights"), layer.vector("Bias")
    # Outputs × inputs, or after an image height × width × channels × outputs, less any trailing ones.
    if bias.size == 1:
        weights, size = stored.reshape(1, -1, order="F"), (*stored.shape, 1)[: max(3, stored.ndim)]
    elif stored.ndim == 2 and stored.shape[0] == bias.size:
        weights, size = stored, stored.shape[1:]
    elif stored.ndim > 2 and stored.shape[-1] == bias.size:
        weights, size = stored.reshape(-1, bias.size, order="F").T, stored.shape[:-1]
    else:
        raise layer.error(f"has Weights of {size_text(stored.shape)} for {bias.size} outputs")
    if x.features not in (None, weights.shape[1]):
        raise layer.error(f"takes {weights.shape[1]} values, but its input is {size_text(x.size)}")

    # The file says whether the result is a vector or a 1×1 image, which matters to a concatenation.
    stored_size = layer.optional("OutputSize")
    ones = (1,) * len(x.spatial) if stored_size is not None and stored_size.size > 1 else ()
    if x.time:
        x, op, weights, attributes = net.as_vector(x, f"{layer.name}.flatten"), "Conv", weights[..., None], {}
    else:
        op, attributes = "Gemm", {"transB": 1}
        if x.features is None:
            x = replace(x, size=size, flat=x.flat and is_vector(size))
        if not x.flat:  # Reordering the weights spares a transposition on every run.
            columns = np.arange(weights.shape[1]).reshape([extent or 1 for extent in x.size], order="F")
            weights = weights[:, np.moveaxis(columns, -1, 0).ravel()]
            x = x.holding(net.append("Flatten", f"{layer.name}.flatten", [x.value]))
    operands = [x.value, net.floats(f"{layer.name}.Weights", weights), net.floats(f"{layer.name}.Bias", bias)]
    return Activation(net.append(op, layer.name, operands, **attributes), (*ones, bias.size), True, x.time)


def flatten(net: Translation, layer: Layer, x: Activation) -> Activation:
    x = x.holding(net.append("Identity", layer.name, [x.value])) if x.flat else net.as_vector(x, layer.name)
    return replace(x, size=(x.features,))
