"""Rewriting the GroupNormalization of opset 18, which ONNX has withdrawn and runtimes refuse.

It has a scale for each group, where that of opset 21 has one for each channel. With each group viewed as one channel it
is an InstanceNormalization, so it becomes Reshape, InstanceNormalization, Reshape.
"""

import onnx_ir as ir

from workbench.network.editor import GraphEditor
from workbench.network.graph import operand, static_shape
from workbench.network.splice import Splice

_GROUP_SCALES_OPSETS = range(18, 21)


def legalize_group_norms(model: ir.Model) -> None:
    editor = GraphEditor(model.graph)
    for node in [node for node in model.graph.all_nodes() if scales_by_group(node, model)]:
        legalize_group_norm(Splice(editor, node))


def scales_by_group(node: ir.Node, model: ir.Model) -> bool:
    if node.op_identifier() != ("", "GroupNormalization", "") or model.opset_imports[""] not in _GROUP_SCALES_OPSETS:
        return False
    scale = operand(node, 1)
    return scale is not None and static_shape(scale) in (None, (node.attributes.get_int("num_groups"),))


def legalize_group_norm(splice: Splice) -> None:
    node = splice.layer
    grouped = splice.add("Reshape", splice.x, splice.integers([0, node.attributes.get_int("num_groups", 1), -1]))
    epsilon = node.attributes.get_float("epsilon", 1e-5)
    normalized = splice.add("InstanceNormalization", grouped, *node.inputs[1:], epsilon=epsilon)
    splice.finish(splice.add("Reshape", normalized, splice.add("Shape", splice.x)))
