"""Giving the signal of an STFT its last axis.

ONNX asks for batch × time × 1. PyTorch exports `torch.stft` with batch × time, which ONNX Runtime takes too, but at
which shape inference stops. An Unsqueeze before the layer mends that.
"""

import onnx_ir as ir

from workbench.network.editor import GraphEditor
from workbench.network.graph import attributes_of, operand, rank_of
from workbench.network.shapes.inference import infer_shapes
from workbench.network.splice import Splice


def legalize_stfts(model: ir.Model) -> None:
    editor = GraphEditor(model.graph)
    while node := next(filter(_has_flat_signal, model.graph), None):
        splice = Splice(editor, node)
        signal = splice.add("Unsqueeze", splice.x, splice.integers([2]))
        splice.finish(splice.add("STFT", signal, *node.inputs[1:], **attributes_of(node)))
        infer_shapes(model)  # That may show the rank of the next one's signal.


def _has_flat_signal(node: ir.Node) -> bool:
    return (node.domain, node.op_type) == ("", "STFT") and rank_of(operand(node, 0)) == 2
