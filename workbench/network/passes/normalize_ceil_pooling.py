"""Rewriting a pooling with `ceil_mode` that drops its last window, so that every runtime infers the same size for it.

`shapes/ceil_pooling.py` explains the disagreement. Usually it is enough to switch `ceil_mode` off. If another axis
needs it, the padding or the input is cut to end with the last whole window. A pooling of unknown size stays as it is.
"""

import onnx_ir as ir

from workbench.network.graph import attributes_of, shape_of
from workbench.network.shapes.ceil_pooling import pooled_axes
from workbench.network.splice import Splice


def normalize_ceil_pooling(splice: Splice) -> bool:
    """Returns whether it rewrote the layer."""
    node = splice.layer
    axes = pooled_axes((shape_of(splice.x) or ())[2:], attributes_of(node))
    dropping = {index: axis for index, axis in axes.items() if axis.drops_a_window}
    if not dropping:
        return False
    rank = len(node.attributes["kernel_shape"].as_ints())
    if len(axes) == rank and all(axis.drops_a_window or not axis.has_partial_window for axis in axes.values()):
        node.attributes.add(ir.AttrInt64("ceil_mode", 0))
        return True
    # Another axis needs its partial window. These are cut to end with their last whole one.
    short = {index + 2: axis.padding_used for index, axis in dropping.items() if axis.padding_used < 0}
    if short and len(node.outputs) > 1:
        return False  # Its indices count places in the whole input.
    if short:
        bounds = [0] * len(short), list(short.values()), list(short)
        node.replace_input_with(0, splice.add("Slice", splice.x, *map(splice.integers, bounds)))
        node.prepend(splice.nodes)
    pads = list(node.attributes.get_ints("pads") or [0] * 2 * rank)
    for index, axis in dropping.items():
        pads[rank + index] = max(axis.padding_used, 0)
    node.attributes.pop("auto_pad", None)
    node.attributes.add(ir.AttrInt64s("pads", pads))
    return True
