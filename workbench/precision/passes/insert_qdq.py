"""Writing int8 or fp8 into a graph, as the QuantizeLinear (Q) and DequantizeLinear (DQ) nodes that targets recognize.

    Conv(x, w, b)    becomes    Conv(DQ(Q(x)), DQ(w_int8), DQ(b_int32))

Activations get one scale for each tensor, and weights one for each output channel. With int8 activations, which is
TensorRT's scheme, and in fp8, the bias stays a float. `analysis/placement.py` has chosen the layers and tensors.
"""

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from workbench.network.editor import GraphEditor
from workbench.network.graph import name_of, source_layers
from workbench.network.tensors import Array
from workbench.precision.analysis.placement import Placement
from workbench.precision.analysis.quantization_plan import QuantizationPlan
from workbench.precision.quantization_parameters import QuantizationParameters
from workbench.precision.quantize_weights import quantize_weights
from workbench.precision.retype import derived_node
from workbench.precision.weights import Weights


def insert_qdq(plan: QuantizationPlan, placement: Placement) -> None:
    editor = GraphEditor(plan.graph)
    for weights in placement.layers.values():
        _replace_weights(editor, weights, plan.parameters[placement.tensors[weights.source]], plan)
    for value, range_name in placement.tensors.items():
        _insert_pair(editor, value, plan.parameters[range_name], placement.nodes, is_port=value in placement.ports)
    RemoveUnusedNodesPass()(plan.model)


def _replace_weights(
    editor: GraphEditor, weights: Weights, of_input: QuantizationParameters, plan: QuantizationPlan
) -> None:
    layer, found = (
        weights.node,
        quantize_weights(weights, of_input, plan.channels.get(name_of(weights.source)), plan.scheme),
    )
    stored = weights.as_stored(found.values)
    layer.replace_input_with(1, _dequantized(editor, layer, "weight", stored, found.scales, weights.axis))
    if found.bias is not None and of_input.dtype == "uint8":
        scales = found.scales * of_input.scale
        bias = np.rint(found.bias.astype(np.float64) / scales).astype(np.int32)
        layer.replace_input_with(2, _dequantized(editor, layer, "bias", bias, scales, 0))
    elif found.bias is not None:
        layer.replace_input_with(2, editor.weight(f"{layer.name}.bias", found.bias.astype(np.float32)))


def _dequantized(editor: GraphEditor, layer: ir.Node, part: str, values: Array, scales: Array, axis: int) -> ir.Value:
    name = f"{layer.name}.{part}"
    arrays = {"values": values, "scale": scales, "zero_point": np.zeros(scales.shape, values.dtype)}
    operands = [editor.weight(f"{name}.{key}", array) for key, array in arrays.items()]
    shape = ir.Shape(values.shape)
    node = derived_node(editor, "DequantizeLinear", f"{name}.dq", operands, source_layers(layer), shape, axis=axis)
    layer.prepend(node)
    return node.outputs[0]


def _insert_pair(
    editor: GraphEditor, value: ir.Value, own: QuantizationParameters, in_int8: set[ir.Node], *, is_port: bool
) -> None:
    """A layer that ran in int8 has only its quantized result to give. Other tensors stay exact for float readers."""
    name, producer = name_of(value), value.producer()
    uses = [use for use in value.uses() if use.node in in_int8 or producer in in_int8 or is_port]
    if producer is None and not uses:
        return
    layers = source_layers(producer or uses[0].node)
    scale = editor.weight(f"{name}.scale", np.asarray(own.scale))
    zero = editor.weight(f"{name}.zero_point", np.asarray(own.zero_point, own.dtype))
    q = derived_node(editor, "QuantizeLinear", f"{name}.q", [value, scale, zero], layers, value.shape, zero.dtype)
    dq = derived_node(editor, "DequantizeLinear", f"{name}.dq", [q.outputs[0], scale, zero], layers, value.shape)
    for use in uses:
        use.node.replace_input_with(use.idx, dq.outputs[0])
    if producer is None:
        editor.graph.insert_before(editor.graph[0], [q, dq])
    else:
        producer.append([q, dq])
        if is_port:
            outputs = editor.graph.outputs
            for number in [number for number, output in enumerate(outputs) if output is value]:
                outputs[number] = dq.outputs[0]
            value.name = editor.tensor_name(f"{name}.unrounded")
            dq.outputs[0].name = name
