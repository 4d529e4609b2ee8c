"""Putting a contraction's input and weights into the layouts that the convolution kernels read."""

from dataclasses import dataclass, replace
from itertools import count
from math import prod

import numpy as np

from workbench.compiler.ir.builder import Builder, Scope
from workbench.compiler.ir.expressions import Buffer, DType, Load, Number
from workbench.compiler.ir.geometry import Geometry, convolution_geometry
from workbench.compiler.ir.index import Index, Shape
from workbench.compiler.ir.operations import Contraction, Conv
from workbench.compiler.ir.tensor import Tensor
from workbench.compiler.ir.window import Window
from workbench.compiler.passes.plan_memory import round_up
from workbench.network.tensors import Array
from workbench.targets.cudnn.convolution import Convolution

# An image has this few channels, and tensor cores would multiply mostly padding.
_THIN = 4


@dataclass(frozen=True)
class ChannelsLast:
    """A tensor of `shape` in a buffer, with `axis` last and padded with zeros to `channels` there."""

    shape: Shape
    axis: int
    channels: int

    @property
    def _order(self) -> list[int]:
        return [*(axis for axis in range(len(self.shape)) if axis != self.axis), self.axis]

    @property
    def _padded_shape(self) -> Shape:
        return (*self.shape[: self.axis], self.channels, *self.shape[self.axis + 1 :])

    def buffer_of(self, tensor: Tensor, builder: Builder) -> Buffer:
        """A convolution's result is read as it lies. What it left in the padding is finite, and meets zero weights."""
        source = builder.producers.get(tensor.buffer) if isinstance(tensor.element, Load) else None
        if isinstance(source, Convolution) and tensor == self.view(source.writes):
            is_finite = source.activation is None or source.activation.name != "function"
            own = source.real_filters, source.geometry.filters, source.writes.count
            if is_finite and own == (self.shape[self.axis], self.channels, prod(self._padded_shape)):
                return source.writes
        return builder.packed(tensor.padded([0] * tensor.rank, self._padded_shape).transposed(self._order))

    def view(self, buffer: Buffer) -> Tensor:
        index = Index.packed(self._padded_shape, self._order).over(self.shape)
        return Tensor(self.shape, buffer.dtype, Load(buffer, index))


@dataclass(frozen=True)
class Packed:
    geometry: Geometry
    x: Buffer
    weights: Array
    result: ChannelsLast

    def destination(self, operation: Contraction, dtype: DType) -> Buffer:
        """The operation's own buffer, unless the kernel writes another type or more channels."""
        own = operation.writes
        is_own = (own.dtype, own.count) == (dtype, self.geometry.outputs)
        return own if is_own else Buffer(own.name, dtype, self.geometry.outputs)


def _aligned(channels: int, dtype: DType) -> int:
    """Tensor cores take channels 16 bytes at a time."""
    return round_up(channels, 16 // dtype.itemsize)


def grown(array: Array, shape: Shape) -> Array:
    return np.pad(array, [(0, size - own) for size, own in zip(shape, array.shape, strict=True)])


def pack(operation: Contraction, scope: Scope) -> Packed:
    """With the weights in KRSC. A dense layer becomes a 1×1 convolution."""
    x, weights, groups = scope.claimed(operation.x), operation.filter_weights(), operation.geometry().groups
    if isinstance(operation, Conv):
        # The kernels pad with 0, so any other zero point is written out.
        window, zero = operation.window, operation.quantization.zero if operation.quantization else 0
        if groups == 1 and x.dtype.itemsize <= 2 and x.shape[1] <= _THIN and window.dilations == (1, 1):
            x, weights, window = _space_to_depth(scope.builder, x, weights, window, zero)
        elif not _is_symmetric(window, x.shape[2:]) or (zero and any(window.before)):
            x = x.padded((0, 0, *window.before), (*x.shape[:2], *window.reach), Number(zero))
            window = replace(window, before=(0,) * len(window.before))
        geometry, axis = convolution_geometry(x.shape, len(weights), groups, window), 1
    else:
        geometry, axis = operation.geometry(), x.rank - 1
    if groups == 1:
        channels, filters = (_aligned(size, x.dtype) for size in (geometry.channels, geometry.filters))
        geometry = replace(geometry, channels=channels, filters=filters)
    buffer = ChannelsLast(x.shape, axis, geometry.channels).buffer_of(x, scope.builder)
    weights = grown(weights, (geometry.filters, *weights.shape[1:-1], geometry.channels // groups))
    return Packed(geometry, buffer, weights, ChannelsLast(operation.output.shape, operation.axis, geometry.filters))


def pack_depthwise(operation: Conv, scope: Scope) -> Packed:
    """With the weights in RSC."""
    x, padded = scope.claimed(operation.x), _aligned(operation.filters, operation.x.dtype)
    geometry = replace(operation.geometry(), channels=padded, filters=padded, groups=padded)
    taps = grown(np.moveaxis(operation.filter_weights()[..., 0], 0, -1), (*geometry.kernel, padded))
    buffer = ChannelsLast(x.shape, 1, padded).buffer_of(x, scope.builder)
    return Packed(geometry, buffer, np.ascontiguousarray(taps), ChannelsLast(operation.output.shape, 1, padded))


def _is_symmetric(window: Window, sizes: Shape) -> bool:
    """Whether padding both sides as much as the first gives the same positions."""
    axes = zip(sizes, window.before, window.reach, window.strides, strict=True)
    return all(0 <= size + 2 * before - reach < stride for size, before, reach, stride in axes)


def _space_to_depth(
    builder: Builder, x: Tensor, weights: Array, window: Window, zero: int
) -> tuple[Tensor, Array, Window]:
    """The same convolution with no stride or padding, on pixels that each hold a block of the input.

    A 7×7 stem of stride 2 on 3 channels becomes 4×4 on 16. The input is copied anyway, for its layout.
    """
    down, across = window.strides
    channels = next(n for n in count(x.shape[1]) if n * down * across == _aligned(n * down * across, x.dtype))
    kernel = tuple(-(-size // stride) for size, stride in zip(window.kernel, window.strides, strict=True))
    height, width = (positions + size - 1 for positions, size in zip(window.positions, kernel, strict=True))
    batch, depth = x.shape[0], down * across * channels
    # The copy moves packs along the last axis of a block, so the longer one goes there.
    block = (1, 3, 5) if across >= channels else (3, 5, 1)

    x = x.padded((0, 0, *window.before), (batch, channels, height * down, width * across), Number(zero))
    x = x.reshaped((batch, channels, height, down, width, across)).transposed((0, 2, 4, *block))
    x = builder.stored(x, range(x.rank)).reshaped((batch, height, width, depth)).transposed((0, 3, 1, 2))
    weights = grown(np.moveaxis(weights, -1, 1), (len(weights), channels, kernel[0] * down, kernel[1] * across))
    weights = weights.reshape(-1, channels, kernel[0], down, kernel[1], across).transpose(0, 2, 4, *block)
    return x, weights.reshape(-1, *kernel, depth), Window(kernel, (1, 1), (1, 1), (0, 0), (0, 0), window.positions)
