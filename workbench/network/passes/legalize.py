"""Rewriting layers that are valid ONNX, and that runtimes refuse, into forms that all of them take."""

import onnx_ir as ir

from workbench.network.graph import GraphEditor, operand, static_shape
from workbench.network.reference.definitions import attributes_of
from workbench.network.splice import Splice

_GROUP_SCALES_OPSETS = range(18, 21)


def make_portable(model: ir.Model) -> None:
    editor = None
    for node in list(model.graph.all_nodes()):
        if scales_by_group(node, model):
            spell_group_normalization(Splice(editor := editor or GraphEditor(model.graph), node))
        elif pads_past_its_stride(node):
            _trim_less(Splice(editor := editor or GraphEditor(model.graph), node))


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


def pads_past_its_stride(node: ir.Node) -> bool:
    """ONNX wants a ConvTranspose's `output_padding` below its stride or its dilation. Runtimes want the first."""
    if node.op_identifier() != ("", "ConvTranspose", ""):
        return False
    given = attributes_of(node)
    extra = given.get("output_padding", ())
    strides, pads = given.get("strides") or [1] * len(extra), given.get("pads") or [0] * 2 * len(extra)
    is_explicit = "output_shape" not in given and given.get("auto_pad", "NOTSET") in ("NOTSET", "VALID")
    is_whole = len(strides) == len(extra) == len(pads) / 2
    return is_explicit and is_whole and any(added >= stride for added, stride in zip(extra, strides, strict=True))


def _trim_less(splice: Splice) -> None:
    """`pads` cut the result and `output_padding` extends it, so they cancel. Zeros after the input make up the rest."""
    node, given = splice.layer, attributes_of(splice.layer)
    rank = len(given["output_padding"])
    strides, pads = given.get("strides") or [1] * rank, list(given.get("pads") or [0] * 2 * rank)
    zeros = []
    for axis, (added, stride) in enumerate(zip(given["output_padding"], strides, strict=True)):
        zeros.append(max(-((pads[rank + axis] - added) // stride), 0))
        pads[rank + axis] += zeros[-1] * stride - added
    if any(zeros):
        node.replace_input_with(0, splice.pad(splice.x, [0] * (rank + 4) + zeros))
        node.prepend(splice.nodes)
    for name in ("output_padding", "auto_pad"):
        node.attributes.pop(name, None)
    node.attributes.add(ir.AttrInt64s("pads", pads))
