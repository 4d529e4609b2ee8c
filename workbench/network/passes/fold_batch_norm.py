"""Folding batch normalization into the weights before it."""

import numpy as np
import onnx_ir as ir

from workbench.network.graph import GraphEditor, constant_of, operand, set_source_layers, source_layers


def fold_batch_normalization(model: ir.Model) -> None:
    """Merge each BatchNormalization into the Conv or Gemm that feeds it, which then stands for both layers.

    It stays where anything else reads the tensor between them, or where a weight is not a constant.
    """
    editor = GraphEditor(model.graph)
    for node in list(model.graph):
        if node.op_identifier() == ("", "BatchNormalization", "") and _uses_stored_statistics(node):
            _fold(node, editor)


def _uses_stored_statistics(norm: ir.Node) -> bool:
    return len(norm.outputs) == 1 and not norm.attributes.get_int("training_mode", 0)


def _fold(norm: ir.Node, editor: GraphEditor) -> None:
    between = norm.inputs[0]
    layer = between.producer() if between else None
    if between is None or layer is None or layer.domain or layer.op_type not in ("Conv", "Gemm"):
        return
    if len(between.uses()) > 1 or between.is_graph_output() or layer.attributes.get_float("beta", 1.0) != 1:
        return
    statistics = [array for value in norm.inputs[1:] if (array := constant_of(value)) is not None]
    weights = constant_of(layer.inputs[1])
    bias = np.zeros(()) if operand(layer, 2) is None else constant_of(layer.inputs[2])
    if weights is None or bias is None or [array.ndim for array in statistics] != [1] * 4:
        return

    scale, offset, mean, variance = (array.astype(np.float64) for array in statistics)
    gain = scale / np.sqrt(variance + norm.attributes.get_float("epsilon", 1e-5))
    outputs_first = layer.op_type == "Conv" or bool(layer.attributes.get_int("transB"))
    scaled = weights * (gain.reshape(-1, *[1] * (weights.ndim - 1)) if outputs_first else gain)
    shifted = (bias - mean) * gain + offset

    layer.resize_inputs(3)
    layer.replace_input_with(1, editor.weight(f"{layer.name}.folded_weight", scaled.astype(weights.dtype)))
    layer.replace_input_with(2, editor.weight(f"{layer.name}.folded_bias", shifted.astype(weights.dtype)))
    set_source_layers(layer, (*source_layers(layer), *source_layers(norm)))
    name = norm.outputs[0].name
    ir.convenience.replace_all_uses_with(norm.outputs[0], between, replace_graph_outputs=True)
    editor.graph.remove(norm, safe=True)
    between.name = name
