"""What ONNX Runtime needs done to a valid network before it will run each layer as the standard defines it.

These serve the reference alone. Where an engine needs the same fault avoided, it gets there by another rewrite.
"""

import onnx_ir as ir

from workbench.network.editor import GraphEditor
from workbench.network.graph import attributes_of, operand
from workbench.network.operators import has_large_output_padding, is_ceil_pooling
from workbench.network.reference.unsigned_weights import store_weights_unsigned
from workbench.network.splice import Splice


def apply_workarounds(model: ir.Model) -> None:
    store_weights_unsigned(model)
    editor = GraphEditor(model.graph)
    for node in list(model.graph.all_nodes()):
        if is_ceil_pooling(node):
            _hide_sizes(Splice(editor, node))
        elif has_large_output_padding(node):
            _crop_afterwards(Splice(editor, node))


def _hide_sizes(splice: Splice) -> None:
    """The runtime would infer another size for this pooling than its kernel gives, and refuse the layers after it."""
    sizes = splice.add("Abs", splice.add("Shape", splice.x))
    splice.layer.replace_input_with(0, splice.add("Reshape", splice.x, sizes))
    splice.layer.prepend(splice.nodes)


def _crop_afterwards(splice: Splice) -> None:
    """A ConvTranspose as the standard has it: the whole result, then its padding and cropping, then the bias."""
    node, given = splice.layer, attributes_of(splice.layer)
    extra = given.pop("output_padding")
    rank = len(extra)
    pads = given.pop("pads", None) or [0] * 2 * rank
    y = splice.pad(splice.add("ConvTranspose", *node.inputs[:2], **given), [0] * (rank + 4) + list(extra))
    y = splice.pad(y, [0, 0, *(-cut for cut in pads[:rank]), 0, 0, *(-cut for cut in pads[rank:])])
    if (bias := operand(node, 2)) is not None:
        y = splice.add("Add", y, splice.add("Reshape", bias, splice.integers([-1] + [1] * rank)))
    splice.finish(y)
