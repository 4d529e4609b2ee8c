"""Putting a layer's input and weights into the layouts that the convolution kernels read."""

from dataclasses import dataclass, replace
from itertools import count
from math import prod

import numpy as np

from workbench.compiler.ir.expressions import Buffer, DType, Load, Number
from workbench.compiler.ir.index import Index, Shape
from workbench.compiler.ir.program import Program
from workbench.compiler.ir.tensor import Tensor
from workbench.compiler.ir.window import Window
from workbench.compiler.passes.plan_memory import round_up
from workbench.network.tensors import Array
from workbench.targets.cudnn.convolution import Geometry, Pair

# An image has this few channels, and tensor cores would multiply mostly padding.
_THIN = 4


@dataclass(frozen=True)
class ChannelsLast:
    """A tensor of `shape` in a buffer, with `axis` last and padded with zeros to `channels` there."""

    shape: Shape
    axis: int
    channels: int

    @property
    def filters(self) -> int:
        """The channels without their padding."""
        return self.shape[self.axis]

    @property
    def _order(self) -> list[int]:
        return [*(axis for axis in range(len(self.shape)) if axis != self.axis), self.axis]

    @property
    def _padded_shape(self) -> Shape:
        return (*self.shape[: self.axis], self.channels, *self.shape[self.axis + 1 :])

    def arranged(self, tensor: Tensor) -> Tensor:
        """The tensor whose row-major order is this layout."""
        return tensor.padded([0] * tensor.rank, self._padded_shape).transposed(self._order)

    def buffer_of(self, tensor: Tensor, program: Program) -> Buffer:
        """A kernel may have left any value in the channels that are only there for alignment."""
        return program.aligned(self.arranged(tensor), self.shape[self.axis])

    def load(self, buffer: Buffer) -> Load:
        return Load(buffer, Index.packed(self._padded_shape, self._order).over(self.shape))

    def view(self, buffer: Buffer) -> Tensor:
        return Tensor(self.shape, buffer.dtype, self.load(buffer))


@dataclass(frozen=True)
class Packed:
    geometry: Geometry
    x: Buffer
    weights: Array
    result: ChannelsLast


def _aligned(channels: int, dtype: DType) -> int:
    """Tensor cores take channels 16 bytes at a time."""
    return round_up(channels, 16 // dtype.itemsize)


def grown(array: Array, shape: Shape) -> Array:
    return np.pad(array, [(0, size - own) for size, own in zip(shape, array.shape, strict=True)])


def pair(values: Shape, missing: int = 1) -> Pair:
    """A convolution over one axis is one over an image with a single row."""
    return (values[0], values[1]) if len(values) == 2 else (missing, values[0])


def pack_dense(program: Program, x: Tensor, weights: Array) -> Packed:
    """A product with [outputs, inputs] weights, as a 1×1 convolution."""
    filters, channels = (_aligned(size, x.dtype) for size in weights.shape)
    buffer = ChannelsLast(x.shape, x.rank - 1, channels).buffer_of(x, program)
    result = ChannelsLast((*x.shape[:-1], len(weights)), x.rank - 1, filters)
    return Packed(Geometry(prod(x.shape[:-1]), channels, filters), buffer, grown(weights, (filters, channels)), result)


def pack_convolution(program: Program, x: Tensor, weights: Array, window: Window, zero: int = 0) -> Packed:
    """`zero` is what padding holds. The kernels pad with 0, so any other is written out."""
    groups = x.shape[1] // weights.shape[1]
    filters = _aligned(len(weights), x.dtype) if groups == 1 else len(weights)
    result = ChannelsLast((x.shape[0], len(weights), *window.positions), 1, filters)
    if groups == 1 and x.dtype.itemsize <= 2 and x.shape[1] <= _THIN and window.dilations == (1, 1):
        x, weights, window = _space_to_depth(program, x, weights, window, zero)
    elif not _is_symmetric(window, x.shape[2:]) or (zero and any(window.before)):
        x = x.padded((0, 0, *window.before), (*x.shape[:2], *window.reach), Number(zero))
        window = replace(window, before=(0,) * len(window.before))
    channels = _aligned(x.shape[1], x.dtype) if groups == 1 else x.shape[1]
    geometry = Geometry(
        batch=x.shape[0],
        channels=channels,
        filters=filters,
        groups=groups,
        input=pair(x.shape[2:]),
        output=pair(window.positions),
        kernel=pair(window.kernel),
        stride=pair(window.strides),
        padding=pair(window.before, missing=0),
        dilation=pair(window.dilations),
    )
    buffer = ChannelsLast(x.shape, 1, channels).buffer_of(x, program)
    weights = grown(np.moveaxis(weights, 1, -1), (filters, *window.kernel, channels // groups))
    return Packed(geometry, buffer, weights, result)


def _is_symmetric(window: Window, sizes: Shape) -> bool:
    """Whether padding both sides as much as the first gives the same positions."""
    axes = zip(sizes, window.before, window.reach, window.strides, strict=True)
    return all(0 <= size + 2 * before - reach < stride for size, before, reach, stride in axes)


def _space_to_depth(
    program: Program, x: Tensor, weights: Array, window: Window, zero: int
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
    x = program.stored(x, range(x.rank)).reshaped((batch, height, width, depth)).transposed((0, 3, 1, 2))
    weights = grown(weights, (len(weights), channels, kernel[0] * down, kernel[1] * across))
    weights = weights.reshape(-1, channels, kernel[0], down, kernel[1], across).transpose(0, *block, 2, 4)
    return x, weights.reshape(-1, depth, *kernel), Window(kernel, (1, 1), (1, 1), (0, 0), (0, 0), window.positions)
