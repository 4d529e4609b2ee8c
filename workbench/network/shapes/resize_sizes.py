"""The sizes that a Resize's scales give.

ONNX Runtime multiplies in float32, and ONNX's inference in float64. A scale of 0.7 is stored as a little less, so 10
becomes 7 when the network runs, and 6 by inference. The workbench follows what runs.
"""

from collections.abc import Sequence

import numpy as np
import onnx
import onnx_ir as ir
from onnx.shape_inference import InferenceContext

from workbench.base.limits import TENSOR
from workbench.network.graph import constant_of, operand, shape_of, static_shape
from workbench.network.shapes.corrections import sizes_in
from workbench.network.tensors import Array, Dimension


def scaled_size(size: int, scale: float) -> int:
    return int(np.float32(size) * np.float32(scale))


def has_scales(node: ir.Node) -> bool:
    """Whether it is a Resize that is not given its sizes."""
    return not node.domain and node.op_type in ("Resize", "Upsample") and operand(node, 3) is None


def awaits_sizes(node: ir.Node) -> bool:
    """Whether it is a Resize whose sizes may need rounding, and cannot be worked out yet."""
    if not has_scales(node) or (data := operand(node, 0)) is None:
        return False
    scales = _scales(node)
    return scales is None or (static_shape(data) is None and not np.array_equal(scales, np.floor(scales)))


def sizes_that_onnx_misses(node: ir.Node) -> dict[int, int]:
    """By axis, the sizes of a Resize's result that ONNX's own inference gets wrong."""
    if not has_scales(node) or (data := operand(node, 0)) is None or (scales := _scales(node)) is None:
        return {}
    return _missed(shape_of(data) or (), scales, node.attributes.get_ints("axes"))


def _scales(node: ir.Node) -> Array | None:
    if len(node.inputs) > 1:
        return constant_of(node.inputs[:3][-1])
    return np.array(node.attributes.get_floats("scales", ()), np.float32)


def _missed(shape: Sequence[Dimension], scales: Array, axes: Sequence[int] | None) -> dict[int, int]:
    axes = axes or range(len(shape))
    if scales.shape != (len(axes),) or not (np.abs(scales) <= TENSOR.most).all():
        return {}
    missed = {}
    for axis, scale in zip(axes, scales.tolist(), strict=True):
        size = shape[axis] if -len(shape) <= axis < len(shape) else None
        if isinstance(size, int) and scaled_size(size, scale) != int(size * scale):
            missed[axis % len(shape)] = scaled_size(size, scale)
    return missed


def correct_resize_size(layer: InferenceContext) -> None:
    if index := min(layer.get_num_inputs(), 3) - 1:
        given = layer.get_input_data(index)
        scales = onnx.numpy_helper.to_array(given) if given else np.empty(0)
    else:
        scales = np.array(getattr(layer.get_attribute("scales"), "floats", ()), np.float32)
    data, result, axes = layer.get_input_type(0), layer.get_output_type(0), layer.get_attribute("axes")
    if data is None:
        return
    for axis, size in _missed(sizes_in(data), scales, axes.ints if axes else None).items():
        result.tensor_type.shape.dim[axis].dim_value = size
    layer.set_output_type(0, result)
