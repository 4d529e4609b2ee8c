"""Removing the `output_padding` of a ConvTranspose, where it is valid ONNX and runtimes refuse it.

ONNX allows any `output_padding` below the stride or the dilation, and runtimes only one below the stride. `pads` cut
the result and `output_padding` extends it, so they cancel: an end pad of 2 and an output padding of 2 become none.
Where the pads are too small for that, zeros are added after the input. Any other ConvTranspose stays as it is.
"""

import onnx_ir as ir

from workbench.network.editor import GraphEditor
from workbench.network.graph import attributes_of
from workbench.network.operators import has_large_output_padding
from workbench.network.splice import Splice


def legalize_conv_transposes(model: ir.Model) -> None:
    editor = GraphEditor(model.graph)
    for node in list(filter(has_large_output_padding, model.graph.all_nodes())):
        _cancel_padding(Splice(editor, node))


def _cancel_padding(splice: Splice) -> None:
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
