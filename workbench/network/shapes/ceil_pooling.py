"""The size of a pooling with `ceil_mode`.

A window that would start in the padding after the input is dropped: by PyTorch, by ONNX Runtime's kernels, and by the
standard since opset 22. ONNX's inference for earlier opsets counts it, so a 2 x 2 pooling with stride 2 and padding 1
turns 5 into 3 when it runs, and into 4 by inference. The workbench follows what runs.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import onnx
from onnx.shape_inference import InferenceContext

from workbench.network.shapes.corrections import sizes_in
from workbench.network.tensors import Dimension

_WINDOW = ("kernel_shape", "strides", "dilations", "pads")


class _Axis(NamedTuple):
    size: int
    reach: int  # The kernel, with its dilation.
    stride: int
    before: int
    after: int

    @property
    def whole_windows(self) -> int:
        return (self.size + self.before + self.after - self.reach) // self.stride + 1

    @property
    def has_partial_window(self) -> bool:
        return (self.size + self.before + self.after - self.reach) % self.stride != 0

    @property
    def drops_a_window(self) -> bool:
        return self.has_partial_window and self.whole_windows * self.stride >= self.size + self.before

    @property
    def padding_used(self) -> int:
        """What the last whole window covers after the input. Negative if it stops short of the input's end."""
        return (self.whole_windows - 1) * self.stride + self.reach - self.size - self.before


def pooled_axes(sizes: Sequence[Dimension], given: Mapping[str, Any]) -> dict[int, _Axis]:
    """Those of known size. None at all if the window is not valid."""
    rank, kernel = len(sizes), given.get("kernel_shape", ())
    strides, dilations = (given.get(name) or [1] * rank for name in ("strides", "dilations"))
    pads = given.get("pads") or [0] * 2 * rank
    if {len(kernel), len(strides), len(dilations), len(pads) / 2} != {rank} or min(strides, default=0) < 1:
        return {}
    return {
        index: _Axis(size, (kernel[index] - 1) * dilations[index] + 1, strides[index], pads[index], pads[rank + index])
        for index, size in enumerate(sizes)
        if isinstance(size, int)
    }


def correct_pooled_size(layer: InferenceContext) -> None:
    if (data := layer.get_input_type(0)) is None:
        return
    found = {name: layer.get_attribute(name) for name in _WINDOW}
    given = {name: onnx.helper.get_attribute_value(attribute) for name, attribute in found.items() if attribute}
    for output in range(layer.get_num_outputs()):
        result = layer.get_output_type(output)
        for index, axis in pooled_axes(sizes_in(data)[2:], given).items():
            if axis.drops_a_window:
                result.tensor_type.shape.dim[index + 2].dim_value = axis.whole_windows
        layer.set_output_type(output, result)
