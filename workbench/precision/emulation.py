"""Evaluating a graph that a precision was written into on the CPU, with the rounding that a GPU would do.

ONNX Runtime's CPU provider has few fp16 kernels and almost none for bf16. It computes a run of fp16 layers in fp32 and
rounds only at its end, which hides overflow and lost digits. Here each such layer gets fp32 operands, and its result is
rounded to its own type before any other layer reads it:

    y16 = Div(a16, b16)    becomes    y16 = Cast16(Div(Cast32(a16), Cast32(b16)))

So sums are accumulated in fp32, as on tensor cores, and every tensor is stored in the narrow type. A target that fuses
layers rounds less often than this. QuantizeLinear and DequantizeLinear pairs already round as int8 does.
"""

import numpy as np
import onnx_ir as ir

from workbench.network.editor import GraphEditor
from workbench.network.graph import constant_of, name_of, operand
from workbench.network.reference.evaluator import Reference
from workbench.network.tensors import Arrays
from workbench.precision.retype import HALF_TYPES, can_retype, reads, retype


class Emulator:
    """Takes and gives what the engine would. `model` is left as it is.

    With `optimized`, the runtime may fuse layers between the roundings of int8. It would drop those of fp16 and bf16,
    so a graph that has any is never optimized.
    """

    def __init__(self, model: ir.Model, *, optimized: bool = False) -> None:
        has_halves = any(reads(node, half) for node in model.graph.all_nodes() for half in HALF_TYPES)
        model = model.clone()
        _dequantize_weights(GraphEditor(model.graph))
        for half in HALF_TYPES:
            nodes = (node for node in model.graph.all_nodes() if reads(node, half))
            layers = {node: ir.DataType.FLOAT for node in nodes if can_retype(node, model, half, ir.DataType.FLOAT)}
            retype(model, half, layers, rounds_each=True)
        self._reference = Reference(model, optimized=optimized and not has_halves)

    def run(self, inputs: Arrays) -> Arrays:
        return self._reference.run(inputs)


def _dequantize_weights(editor: GraphEditor) -> None:
    """Once, in place of at every run."""
    for node in editor.graph:
        if (node.domain, node.op_type) != ("", "DequantizeLinear") or node.outputs[0].is_graph_output():
            continue
        stored, scales, zero_points = (constant_of(operand(node, index)) for index in range(3))
        if stored is None or scales is None or zero_points is None or node.attributes.get_int("block_size"):
            continue
        if scales.dtype != np.float32 or stored.dtype.kind not in "iu":
            continue
        axis = node.attributes.get_int("axis", 1) % max(stored.ndim, 1)
        shape = [-1 if each == axis else 1 for each in range(stored.ndim)]
        centred = stored.astype(np.int64 if stored.itemsize > 1 else np.int16) - zero_points.reshape(shape)
        weights = editor.weight(name_of(node.outputs[0]), centred.astype(np.float32) * scales.reshape(shape))
        node.outputs[0].replace_all_uses_with(weights)
