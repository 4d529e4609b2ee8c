"""Writing int8 into a graph, as QuantizeLinear and DequantizeLinear pairs."""

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from workbench.network.graph import GraphEditor, name_of, source_layers
from workbench.network.tensors import Array
from workbench.precision.passes.placement import Placement
from workbench.precision.passes.prepare_quantization import Fitting
from workbench.precision.passes.round_weights import round_weights
from workbench.precision.quantization_parameters import QuantizationParameters
from workbench.precision.weights import Weights


def to_int8(model: ir.Model, fitting: Fitting, placement: Placement) -> None:
    """Round activations per tensor and weights per output channel, where `placement` says."""
    editor = GraphEditor(model.graph)
    for weights in placement.layers.values():
        _quantize_weights(editor, weights, fitting.grids[placement.tensors[weights.source]], fitting)
    for value, range_name in placement.tensors.items():
        _insert_pair(editor, value, fitting.grids[range_name], placement.nodes)
    RemoveUnusedNodesPass()(model)


def _quantize_weights(editor: GraphEditor, weights: Weights, grid: QuantizationParameters, fitting: Fitting) -> None:
    rounded = round_weights(weights, grid, fitting.channels.get(name_of(weights.source)), fitting.scheme)
    layer, levels = weights.node, weights.as_stored(rounded.levels)
    layer.replace_input_with(1, _stored(editor, layer, "weight", levels, rounded.scales, weights.axis))
    if rounded.bias is not None and grid.dtype == "uint8":
        steps = rounded.scales * grid.scale
        levels = np.rint(rounded.bias.astype(np.float64) / steps).astype(np.int32)
        layer.replace_input_with(2, _stored(editor, layer, "bias", levels, steps, 0))
    elif rounded.bias is not None:
        layer.replace_input_with(2, editor.weight(f"{layer.name}.bias", rounded.bias.astype(np.float32)))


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


def _insert_pair(editor: GraphEditor, value: ir.Value, grid: QuantizationParameters, in_int8: set[ir.Node]) -> None:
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
