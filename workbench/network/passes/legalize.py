"""Rewriting layers that are valid ONNX, and that runtimes refuse, into forms that all of them take."""

import onnx_ir as ir

from workbench.network.graph import GraphEditor, attributes_of
from workbench.network.operators import pads_past_its_stride
from workbench.network.passes.legalize_group_norm import scales_by_group, spell_group_normalization
from workbench.network.splice import Splice


def make_portable(model: ir.Model) -> None:
    editor = None
    for node in list(model.graph.all_nodes()):
        if scales_by_group(node, model):
            spell_group_normalization(Splice(editor := editor or GraphEditor(model.graph), node))
        elif pads_past_its_stride(node):
            _trim_less(Splice(editor := editor or GraphEditor(model.graph), node))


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
