"""x"""

import onnx_ir as ir

from workbench.network.graph import operand, static_shape
from workbench.network.splice import Splice

_GROUP_SCALES_OPSETS = range(18, 21)


def scales_by_group(node: ir.Node, model: ir.Model) -> bool:
    """Whether it is the GroupNormalization of opset 18. That of opset 21 has a scale for each channel."""
    if node.op_identifier() != ("", "GroupNormalization", "") or model.opset_imports[""] not in _GROUP_SCALES_OPSETS:
        return False
    scale = operand(node, 1)
    return scale is not None and static_shape(scale) in (None, (node.attributes.get_int("num_groups"),))


def spell_group_normalization(splice: Splice) -> None:
    """With each group as one channel, it is an InstanceNormalization."""
    node = splice.layer
    grouped = splice.add("Reshape", splice.x, splice.integers([0, node.attributes.get_int("num_groups", 1), -1]))
    epsilon = node.attributes.get_float("epsilon", 1e-5)
    normalized = splice.add("InstanceNormalization", grouped, *node.inputs[1:], epsilon=epsilon)
    splice.finish(splice.add("Reshape", normalized, splice.add("Shape", splice.x)))
