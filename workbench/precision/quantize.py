"""Writing int8 into a graph, as QuantizeLinear and DequantizeLinear pairs."""

from collections.abc import Callable

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from workbench.network.graph import GraphEditor, constant_of, name_of, operand, source_layers
from workbench.network.tensors import Array
from workbench.precision.dense import join_dense_biases
from workbench.precision.grid import Grid
from workbench.precision.placement import Placement, place_pairs
from workbench.precision.rounding import round_balanced
from workbench.precision.settings import Calibration, Dialect

# Two products of a level with a full-scale weight overflow 16 bits once both levels pass 128. Inputs that
# average this level do so often; those after a ReLU are mostly far below it.
_SATURATING_MEAN_LEVEL = 48


def to_int8(
    model: ir.Model, calibration: Calibration, dialect: Dialect, allowed: Callable[[ir.Node], bool] = lambda _: True
) -> Placement:
    """Round activations per tensor and weights per output channel, in the layers that are `allowed`."""
    ranges = {found.tensor: found for found in calibration.ranges}
    grids = {name: Grid.over(*found.limits[calibration.method], dialect) for name, found in ranges.items()}
    join_dense_biases(model.graph)
    placement = place_pairs(model.graph, grids, dialect, allowed)
    editor = GraphEditor(model.graph)
    for layer, channel_axis in placement.layers.items():
        source = layer.inputs[0]
        assert source is not None
        grid = grids[placement.tensors[source]]
        mean_level = grid.zero_point + ranges[name_of(source)].mean / grid.scale
        saturates = dialect.sums_pairs_in_16_bits and mean_level > _SATURATING_MEAN_LEVEL
        _quantize_weights(editor, layer, channel_axis, grid, 63 if saturates else 127)
    for value, range_name in placement.tensors.items():
        _insert_pair(editor, value, grids[range_name], placement.nodes)
    RemoveUnusedNodesPass()(model)
    return placement


def _quantize_weights(editor: GraphEditor, layer: ir.Node, axis: int, grid: Grid, top: int) -> None:
    weights, bias = constant_of(layer.inputs[1]), constant_of(operand(layer, 2))
    assert weights is not None
    others = tuple(index for index in range(weights.ndim) if index != axis)
    scales = np.abs(weights).max(axis=others) / top
    if bias is not None:
        bias = np.broadcast_to(bias.reshape(-1), scales.shape)
        # A channel whose weights have all but died would need a bias beyond int32.
        scales = np.maximum(scales, np.abs(bias) / grid.scale / 2**30)
    scales = np.where(scales > 1e-20, scales, 1).astype(np.float32)
    exact = np.moveaxis(weights / np.expand_dims(scales, others), axis, 0)
    levels = round_balanced(exact.reshape(*exact.shape[:2], -1), top).reshape(exact.shape)
    levels = np.moveaxis(levels, 0, axis).astype(np.int8)
    layer.replace_input_with(1, _stored(editor, layer, "weight", levels, scales, axis))
    if bias is not None and grid.dtype == "uint8":
        steps = scales * grid.scale
        levels = np.rint(bias.astype(np.float64) / steps).astype(np.int32)
        layer.replace_input_with(2, _stored(editor, layer, "bias", levels, steps, 0))


def _stored(editor: GraphEditor, layer: ir.Node, part: str, levels: Array, scales: Array, axis: int) -> ir.Value:
    name = f"{layer.name}.{part}"
    operands = [
        editor.weight(f"{name}.levels", levels),
        editor.weight(f"{name}.scale", scales),
        editor.weight(f"{name}.zero_point", np.zeros(scales.shape, levels.dtype)),
    ]
    node = editor.node("DequantizeLinear", f"{name}.dq", operands, sources=source_layers(layer), axis=axis)
    node.outputs[0].type, node.outputs[0].shape = ir.TensorType(ir.DataType.FLOAT), ir.Shape(levels.shape)
    layer.prepend(node)
    return node.outputs[0]


def _insert_pair(editor: GraphEditor, value: ir.Value, grid: Grid, in_int8: set[ir.Node]) -> None:
    """A layer that ran in int8 has only its rounded result to give. Other tensors stay exact for float readers."""
    name, producer = name_of(value), value.producer()
    uses = [use for use in value.uses() if use.node in in_int8 or producer in in_int8]
    first = producer or uses[0].node
    parameters = [
        editor.weight(f"{name}.scale", np.asarray(grid.scale)),
        editor.weight(f"{name}.zero_point", np.asarray(grid.zero_point, grid.dtype)),
    ]
    sources = source_layers(first)
    quantize = editor.node("QuantizeLinear", f"{name}.q", [value, *parameters], sources=sources)
    restore = editor.node("DequantizeLinear", f"{name}.dq", [quantize.outputs[0], *parameters], sources=sources)
    quantize.outputs[0].type, restore.outputs[0].type = parameters[1].type, ir.TensorType(ir.DataType.FLOAT)
    quantize.outputs[0].shape = restore.outputs[0].shape = value.shape
    for use in uses:
        use.node.replace_input_with(use.idx, restore.outputs[0])
    if producer is None:
        editor.graph.insert_before(editor.graph[0], [quantize, restore])
    else:
        producer.append([quantize, restore])
