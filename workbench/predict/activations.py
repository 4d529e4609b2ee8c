"""What one layer gives for one sample."""

import math

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from workbench.base.errors import InputError, unknown_name
from workbench.network.graph import state_of
from workbench.network.tensors import Array, channel_axis
from workbench.predict.results import Activations

_MOST_MAPS, _MOST_CELLS = 2048, 2**20


def ending_at(model: ir.Model, layer: str) -> ir.Model:
    """A copy whose one output, beside any state, is the layer's first."""
    copy = model.clone()
    if (node := next((node for node in copy.graph if node.name == layer), None)) is None:
        if any(node.name == layer for node in model.graph.all_nodes()):
            raise InputError(
                f"'{layer}' lies within a branch or a loop, so it has no one result.", "Choose the layer that holds it."
            )
        raise unknown_name("layer", layer, (node.name for node in model.graph if node.name))
    result, kept = (
        next(value for value in node.outputs if value.name),
        state.names if (state := state_of(model)) else (),
    )
    copy.graph.outputs[:] = [result, *(value for value in copy.graph.outputs if value.name in kept)]
    RemoveUnusedNodesPass()(copy)
    return copy


def summarized(layer: str, values: Array) -> Activations:
    """A picture's features give a map for each channel. A matrix is one map, and a vector is folded into rows."""
    if values.dtype.kind not in "biuf" or not values.size:
        raise InputError(f"'{layer}' gives no numbers for this sample.", "Choose another layer.")
    numbers = values.astype(np.float32)
    finite, long = numbers[np.isfinite(numbers)], np.squeeze(numbers)
    if long.ndim >= 3:
        maps = np.moveaxis(long, (channel_axis((1, *long.shape)) or 1) - 1, 0)
        maps = maps.reshape(-1, *maps.shape[-2:])
    elif long.ndim == 2:
        maps = long[None]
    else:
        width = long.size if long.size <= 16 else math.ceil(math.sqrt(2 * long.size))
        maps = np.pad(long.ravel(), (0, -long.size % width), constant_values=np.nan).reshape(1, -1, width)
    stride = math.ceil(math.sqrt(maps[:_MOST_MAPS].size / _MOST_CELLS))
    finite = finite if finite.size else np.zeros(1, np.float32)
    return Activations(
        layer,
        values.shape,
        float(finite.min()),
        float(finite.max()),
        float(finite.mean(dtype=float)),
        float(np.mean(numbers == 0)),
        int(np.count_nonzero(~np.isfinite(numbers))),
        np.array(maps[:_MOST_MAPS, ::stride, ::stride]),
        len(maps),
    )
