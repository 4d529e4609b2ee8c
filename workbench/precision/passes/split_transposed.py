"""Writing a transposed convolution as a plain one, which every target can quantize.

Each phase of the stride is a convolution of its own, so with a stride of 2 over two axes

    ConvTranspose(x), 4×4 to 32 filters    becomes    Slice(DepthToSpace(Conv(x), 2×2 to 128 filters))

A ReLU after it moves up to the Conv. It applies to one axis, and to two with equal strides, where there are no groups.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import onnx_ir as ir

from workbench.network.editor import GraphEditor
from workbench.network.graph import constant_of, name_of, operand, source_layers
from workbench.network.shapes.inference import infer_shapes
from workbench.network.tensors import Array
from workbench.precision.patterns import with_activation
from workbench.precision.retype import derived_node
from workbench.precision.settings import Calibration, TensorRange

_END = np.iinfo(np.int64).max


@dataclass(frozen=True)
class _Axis:
    """The Conv's taps and padding along one axis, and what is cut from each end of the interleaved phases."""

    taps: int
    before: int
    after: int
    cut_before: int
    cut_after: int

    @classmethod
    def of(cls, span: int, stride: int, crop_before: int, crop_after: int) -> "_Axis":
        taps = -(-span // stride)
        crops = crop_before, crop_after + taps * stride - span
        before, after = (max(0, taps - 1 - crop // stride) for crop in crops)
        return cls(taps, before, after, crops[0] - (taps - 1 - before) * stride, crops[1] - (taps - 1 - after) * stride)


def split_transposed(model: ir.Model, calibration: Calibration, is_wanted: Callable[[ir.Node], bool]) -> Calibration:
    """Returns the calibration with the ranges of the new tensors."""
    editor, ranges = GraphEditor(model.graph), {found.tensor: found for found in calibration.ranges}
    nodes = [node for node in model.graph if (node.domain, node.op_type) == ("", "ConvTranspose") and is_wanted(node)]
    added = [found for node in nodes if _can_split(node) for found in _split(editor, node, ranges)]
    if added:
        infer_shapes(model)
    return calibration.changed(ranges=(*calibration.ranges, *added)) if added else calibration


def _can_split(node: ir.Node) -> bool:
    weights, bias, attributes = constant_of(node.inputs[1]), operand(node, 2), node.attributes
    if weights is None or weights.dtype != np.float32 or (bias is not None and constant_of(bias) is None):
        return False
    is_explicit = (
        attributes.get_string("auto_pad", "NOTSET") in ("NOTSET", "VALID") and "output_shape" not in attributes
    )
    has_one_stride = weights.ndim <= 4 and len(set(attributes.get_ints("strides", ()))) <= 1
    return is_explicit and has_one_stride and attributes.get_int("group", 1) == 1


def _split(editor: GraphEditor, node: ir.Node, ranges: dict[str, TensorRange]) -> list[TensorRange]:
    weights, bias, fused = constant_of(node.inputs[1]), constant_of(operand(node, 2)), with_activation(node)
    assert weights is not None
    result, spatial = fused[-1].outputs[0], weights.ndim - 2
    if (found := ranges.get(name_of(result))) is None:
        return []

    def setting(name: str, default: int, count: int = spatial) -> list[int]:
        return list(node.attributes.get_ints(name) or [default] * count)

    stride, dilations, pads = setting("strides", 1)[0], setting("dilations", 1), setting("pads", 0, 2 * spatial)
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(weights.shape[2:], dilations, strict=True)]
    ends = np.subtract(pads[spatial:], setting("output_padding", 0)).tolist()
    axes = [_Axis.of(span, stride, *crops) for span, *crops in zip(spans, pads, ends, strict=False)]
    node.op_type, phases = "Conv", stride**spatial
    node.attributes.clear()
    node.attributes.add(ir.AttrInt64s("pads", [*(axis.before for axis in axes), *(axis.after for axis in axes)]))
    node.replace_input_with(1, editor.weight(f"{node.name}.weight", _by_phase(weights, stride, dilations, axes)))
    if bias is not None:
        node.replace_input_with(2, editor.weight(f"{node.name}.bias", np.tile(bias, phases)))
    steps = _interleaving(stride, weights.shape[1], axes)
    if not steps:
        return []

    name, value, shape, uses, moves = name_of(result), result, result.shape, list(result.uses()), list[ir.Node]()
    for op, operands, attributes in steps:
        constants = [editor.weight(f"{node.name}.{op.lower()}.by", np.array(each, np.int64)) for each in operands]
        inputs, layers = [value, *constants], source_layers(node)
        moves.append(derived_node(editor, op, f"{node.name}.{op.lower()}", inputs, layers, None, **attributes))
        value = moves[-1].outputs[0]
    fused[-1].append(moves)
    for use in uses:
        use.node.replace_input_with(use.idx, value)
    for at in [at for at, output in enumerate(editor.graph.outputs) if output is result]:
        editor.graph.outputs[at] = value
    result.name = editor.tensor_name(f"{name}.phases")
    value.name, value.shape = name, shape
    for each in fused:
        each.outputs[0].shape = None
    channels = found.channels if found.channels and found.channels.axis == 1 else None
    lists = {key: part * phases for key, part in vars(channels).items() if key != "axis"} if channels else {}
    between = (found.changed(tensor=name_of(move.outputs[0]), channels=None) for move in moves[:-1])
    return [found.changed(tensor=result.name, channels=channels and channels.changed(**lists)), *between]


def _by_phase(weights: Array, stride: int, dilations: list[int], axes: list[_Axis]) -> Array:
    """From [channels, filters, *kernel] to [phases × filters, channels, *taps]."""
    spread = np.zeros((*weights.shape[:2], *(axis.taps * stride for axis in axes)), weights.dtype)
    places = (slice(0, (size - 1) * step + 1, step) for size, step in zip(weights.shape[2:], dilations, strict=True))
    spread[:, :, *places] = weights
    spread = spread.reshape(*weights.shape[:2], *(size for axis in axes for size in (axis.taps, stride)))
    taps, phases = tuple(range(2, spread.ndim, 2)), range(3, spread.ndim, 2)
    ordered = np.flip(spread, taps).transpose(*phases, 1, 0, *taps)
    return np.ascontiguousarray(ordered.reshape(prod(ordered.shape[: len(axes) + 1]), *ordered.shape[len(axes) + 1 :]))


def _interleaving(stride: int, filters: int, axes: list[_Axis]) -> list[tuple[str, list[list[int]], dict[str, Any]]]:
    """The operators that follow the Conv, each with its constant operands and its attributes."""
    steps: list[tuple[str, list[list[int]], dict[str, Any]]] = []
    if stride > 1 and len(axes) == 2:
        steps.append(("DepthToSpace", [], {"blocksize": stride}))
    elif stride > 1:
        steps.append(("Reshape", [[0, stride, filters, -1]], {}))
        steps += [("Transpose", [], {"perm": [0, 2, 3, 1]}), ("Reshape", [[0, filters, -1]], {})]
    if any(axis.cut_before or axis.cut_after for axis in axes):
        starts, ends = [axis.cut_before for axis in axes], [-axis.cut_after or _END for axis in axes]
        steps.append(("Slice", [starts, ends, [2, 3][: len(axes)]], {}))
    return steps
