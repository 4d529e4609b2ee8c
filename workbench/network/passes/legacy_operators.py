"""Upgrading the old forms of operators that ONNX's version converter gets wrong, or stops at.

These are the forms from before opset 7, Upsample, the Resize of opset 10, and BatchNormalization with `spatial=0`.
`upgrade_opset.py` calls the function for each, and leaves all other operators to the converter.
"""

from typing import Any

import numpy as np
import onnx_ir as ir

from workbench.base.errors import InputError
from workbench.network.graph import attributes_of, constant_of, operand, rank_of
from workbench.network.opsets import ATTRIBUTES_BEFORE_7
from workbench.network.splice import Splice

_BROADCASTING = {"Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Greater", "Less"}


def upgrade_to_opset_7(splice: Splice, declared: int) -> None:
    """Change a node of an earlier set, in place."""
    node, given = splice.layer, attributes_of(splice.layer)
    for name in ATTRIBUTES_BEFORE_7:
        node.attributes.pop(name, None)
    if node.op_type in _BROADCASTING and "axis" in given:
        del node.attributes["axis"]
        _align(splice, given["axis"])
    elif node.op_type == "PRelu" and rank_of(operand(node, 1)) == 1 and (rank_of(splice.x) or 0) > 2:
        _align(splice, 1)
    elif node.op_type == "Reshape" and "shape" in given:
        node.resize_inputs(2)
        node.replace_input_with(1, splice.integers(node.attributes.pop("shape").value))
    elif node.op_type == "Pad" and "paddings" in given:
        node.attributes.add(ir.AttrInt64s("pads", node.attributes.pop("paddings").value))
    elif node.op_type == "Upsample" and "height_scale" in given:
        factors = (node.attributes.pop(name).value for name in ("height_scale", "width_scale"))
        node.attributes.add(ir.AttrFloat32s("scales", [1.0, 1.0, *factors]))
        node.attributes.add(ir.AttrString("mode", given.get("mode", "nearest").replace("bilinear", "linear")))
    elif node.op_type == "Concat" and "axis" not in given and declared < 4:
        node.attributes.add(ir.AttrInt64("axis", 1))
    elif node.op_type == "Cast" and isinstance(given.get("to"), str):
        node.attributes.add(ir.AttrInt64("to", ir.DataType[given["to"].upper()]))


def _align(splice: Splice, axis: int) -> None:
    """Give the second operand the trailing axes that make it start at `axis` of the first."""
    node, second = splice.layer, splice.layer.inputs[1]
    ranks = rank_of(splice.x), rank_of(second)
    if ranks[0] is None or ranks[1] is None:
        raise InputError(f"The layer '{node.name}' cannot be upgraded, because the ranks of its inputs are unknown.")
    extra = ranks[0] - axis % ranks[0] - ranks[1]
    if extra <= 0:
        return
    if (array := constant_of(second)) is not None:
        node.replace_input_with(1, splice.constant(array.reshape(array.shape + (1,) * extra), array.dtype))
    else:
        shape = splice.integers([0] * ranks[1] + [1] * extra)
        node.prepend(reshape := splice.editor.node("Reshape", f"{node.name}.aligned", [second, shape]))
        node.replace_input_with(1, reshape.outputs[0])


def upgrade_resize(splice: Splice) -> None:
    """Replace an Upsample, or a Resize of opset 10. Both count from the corner, which is no longer the default."""
    given: dict[str, Any] = attributes_of(splice.layer)
    scales = operand(splice.layer, 1) or splice.constant(given["scales"], np.float32)
    known, mode, y = constant_of(scales), given.get("mode", "nearest").replace("bilinear", "linear"), splice.x
    # The old nearest mode rounded up where it shrank and down where it grew, and the new one does one or the other.
    resizes = [(scales, "floor")]
    if known is not None and mode == "nearest" and (known < 1).any():
        parts = ((np.minimum(known, 1), "ceil"), (np.maximum(known, 1), "floor"))
        resizes = [(splice.constant(part, np.float32), rounding) for part, rounding in parts if (part != 1).any()]
    for factors, rounding in resizes:
        y = splice.resize(y, factors, mode, "asymmetric", rounding)
    splice.finish(y)


def upgrade_spatial_batch_norm(splice: Splice) -> None:
    """Replace a BatchNormalization with `spatial=0`, which has statistics for each element, not each channel."""
    node = splice.layer
    statistics = [array.astype(np.float64) for value in node.inputs[1:] if (array := constant_of(value)) is not None]
    if len(statistics) != 4:
        raise InputError(f"The layer '{node.name}' cannot be upgraded, because its statistics are not constants.")
    scale, bias, mean, variance = statistics
    sizes = list(splice.x.shape or ())[1:]
    if scale.ndim == 1 and (not sizes or sizes[0] == scale.size):  # Some exporters set the flag and meant nothing.
        del node.attributes["spatial"]
        return
    shape = tuple(size for size in sizes if isinstance(size, int)) if scale.ndim == 1 else scale.shape
    gain = scale / np.sqrt(variance + node.attributes.get_float("epsilon", 1e-5))
    scaled = splice.add("Mul", splice.x, splice.constant(gain.reshape(shape)))
    splice.finish(splice.add("Add", scaled, splice.constant((bias - mean * gain).reshape(shape))))
