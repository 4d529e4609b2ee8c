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
from workbench.compiler.ir.tensor import Tensor, weight_buffer
from workbench.compiler.ir.window import Window
from workbench.compiler.passes.plan_memory import round_up
from workbench.network.tensors import Array
from workbench.targets.cudnn.convolution import Channels, Convolution

# An image has this few channels, and tensor cores would multiply mostly padding.
_THIN = 4
_VECTOR_BYTES = 16
# The runtime's kFilterBlock. Its own kernels take groups whose filters are a multiple of this.
FILTER_BLOCK = 64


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
        """A convolution's result is read as it lies. Its padding meets zero weights, so it only has to be finite."""
        source = builder.producers.get(tensor.buffer) if isinstance(tensor.element, Load) else None
        if isinstance(source, Convolution) and tensor == self.view(source.writes):
            own = source.real_filters, source.geometry.filters, source.writes.count
            if source.has_finite_padding and own == (self.shape[self.axis], self.channels, prod(self._padded_shape)):
                return source.writes
        return builder.packed(tensor.padded([0] * tensor.rank, self._padded_shape).transposed(self._order))

    def place_of(self, tensor: Tensor, builder: Builder, takes_gaps: bool) -> tuple[Buffer, Channels]:
        """As `buffer_of`. With `takes_gaps`, some of the channels of a wider tensor are read where they lie too."""
        is_part = takes_gaps and isinstance(tensor.element, Load) and tensor.buffer.count > tensor.count
        if is_part and tensor.is_view and self.shape[self.axis] == self.channels:
            moved = tensor.transposed(self._order)
            load = moved.element
            assert isinstance(load, Load)
            pitch, size = min(filter(None, load.index.strides[:-1]), default=0), tensor.dtype.itemsize
            is_slice = load.index.strides == Index.packed((*moved.shape[:-1], pitch)).strides and pitch > self.channels
            is_aligned = pitch * size % _VECTOR_BYTES == load.index.offset * size % _VECTOR_BYTES == 0
            if is_slice and is_aligned and load.buffer.dtype == tensor.dtype and load.buffer.data is None:
                return load.buffer, Channels(load.index.offset, pitch)
        return self.buffer_of(tensor, builder), Channels()

    def view(self, buffer: Buffer) -> Tensor:
        index = Index.packed(self._padded_shape, self._order).over(self.shape)
        return Tensor(self.shape, buffer.dtype, Load(buffer, index))


@dataclass(frozen=True)
class Packed:
    operation: Contraction
    geometry: Geometry
    x: tuple[Buffer, Channels]
    weights: Array

    @property
    def _result(self) -> ChannelsLast:
        return ChannelsLast(self.operation.output.shape, self.operation.axis, self.geometry.filters)

    def call(self, weights: Array, bias: Array, dtype: DType) -> Convolution:
        """With no residual yet. It writes the operation's own buffer, unless it needs another type or more channels."""
        operation, name, own = self.operation, self.operation.layers[0], self.operation.writes
        is_own = (own.dtype, operation.filters) == (dtype, self.geometry.filters)
        return Convolution(
            layers=operation.layers,
            geometry=self.geometry,
            x=self.x[0],
            weights=weight_buffer(f"{name}.weights", weights),
            bias=weight_buffer(f"{name}.bias", bias),
            writes=own if is_own else Buffer(own.name, dtype, self.geometry.outputs),
            real_filters=operation.filters,
            adds_residual_last=operation.epilogue.adds_residual_last,
            x_channels=self.x[1],
            y_pitch=operation.pitch if "pitched_output" in operation.features else 0,
            merged_groups=1 if self.geometry.is_depthwise else operation.groups // self.geometry.groups,
        )

    def with_residual(self, call: Convolution, residual: Tensor, builder: Builder) -> Convolution:
        buffer, channels = self._result.place_of(residual, builder, takes_gaps(self.operation))
        return replace(call, residual=buffer, residual_channels=channels)

    def output_of(self, call: Convolution) -> Tensor:
        return self.operation.output if call.writes is self.operation.writes else self._result.view(call.writes)


def takes_gaps(operation: Contraction) -> bool:
    """Whether its tensors may be some of the channels of wider ones. Only the runtime's own kernels take that."""
    if not isinstance(operation, Conv):
        return operation.x.dtype.itemsize <= 2
    is_plain = max(operation.window.dilations) == 1 and max(operation.window.strides) <= 2
    return is_plain and operation.groups in (1, operation.x.shape[1]) and operation.x.dtype.itemsize <= 2


def fits_output(operation: Contraction) -> bool:
    """Whether a kernel can write the output where it lies."""
    if operation.writes.count == operation.output.count:
        return True
    is_aligned = all(size == _aligned(size, operation.x.dtype) for size in (operation.filters, operation.pitch))
    return is_aligned and operation.output.dtype.itemsize <= 2 and takes_gaps(operation)


def groups_to_merge(operation: Contraction) -> int | None:
    """How many groups make one that the runtime's own kernels take. None if no number does."""
    g, dtype = operation.geometry(), operation.x.dtype
    filters, channels = g.filters // g.groups, g.channels // g.groups
    count = 1 if filters % FILTER_BLOCK == 0 else FILTER_BLOCK // filters
    fits = count and filters * count % FILTER_BLOCK == g.groups % count == 0 and dtype.itemsize <= 2
    return count if fits and channels * count == _aligned(channels * count, dtype) and not g.is_depthwise else None


def _block_diagonal(weights: Array, groups: int, count: int) -> Array:
    """The KRSC weights for groups that each hold `count` of the given ones."""
    blocks = weights.reshape(groups // count, count, len(weights) // groups, -1, 1, weights.shape[-1])
    diagonal = np.eye(count, dtype=bool).reshape(count, 1, 1, count, 1)
    return np.where(diagonal, blocks, weights.dtype.type(0)).reshape(*weights.shape[:-1], -1)


def _aligned(channels: int, dtype: DType) -> int:
    """Tensor cores take channels 16 bytes at a time."""
    return round_up(channels, _VECTOR_BYTES // dtype.itemsize)


def grown(array: Array, shape: Shape) -> Array:
    """With zeros after its elements along each axis."""
    if array.shape == shape:
        return array
    larger = np.zeros(shape, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


def pack(operation: Contraction, scope: Scope) -> Packed:
    """With the weights in KRSC. A dense layer becomes a 1×1 convolution."""
    x, weights, groups = scope.claimed(operation.x), operation.filter_weights(), operation.groups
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
    elif count := groups_to_merge(operation):
        weights, geometry = _block_diagonal(weights, groups, count), replace(geometry, groups=groups // count)
    place = ChannelsLast(x.shape, axis, geometry.channels).place_of(x, scope.builder, takes_gaps(operation))
    weights = grown(weights, (geometry.filters, *weights.shape[1:-1], geometry.channels // geometry.groups))
    return Packed(operation, geometry, place, weights)


def pack_depthwise(operation: Conv, scope: Scope) -> Packed:
    """With the weights in RSC."""
    x, padded = scope.claimed(operation.x), _aligned(operation.filters, operation.x.dtype)
    geometry = replace(operation.geometry(), channels=padded, filters=padded, groups=padded)
    taps = grown(np.moveaxis(operation.filter_weights()[..., 0], 0, -1), (*geometry.kernel, padded))
    place = ChannelsLast(x.shape, 1, padded).place_of(x, scope.builder, takes_gaps(operation))
    return Packed(operation, geometry, place, np.ascontiguousarray(taps))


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
