"""Putting a contraction's input and weights into the layouts that the convolution kernels read."""

from dataclasses import dataclass, replace

import numpy as np

from workbench.compiler.channels_last import Channels, ChannelsLast, aligned, block_diagonal, grown, space_to_depth
from workbench.compiler.ir.builder import Builder, Scope
from workbench.compiler.ir.expressions import Buffer, DType, Number
from workbench.compiler.ir.geometry import Geometry, convolution_geometry
from workbench.compiler.ir.index import Shape
from workbench.compiler.ir.operations import Contraction, Conv
from workbench.compiler.ir.tensor import Tensor, weight_buffer
from workbench.compiler.ir.window import Window
from workbench.network.shapes.extents import is_open, largest, lowest
from workbench.network.tensors import Array
from workbench.targets.cudnn.convolution import Convolution

# An image has this few channels, and tensor cores would multiply mostly padding.
_THIN = 4
# The runtime's kFilterBlock. Its own kernels take groups whose filters are a multiple of this.
FILTER_BLOCK = 64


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
    is_aligned = all(size == aligned(size, operation.x.dtype) for size in (operation.filters, operation.pitch))
    return is_aligned and operation.output.dtype.itemsize <= 2 and takes_gaps(operation)


def groups_to_merge(operation: Contraction) -> int | None:
    """How many groups make one that the runtime's own kernels take. None if no number does."""
    g, dtype = operation.geometry(), operation.x.dtype
    filters, channels = g.filters // g.groups, g.channels // g.groups
    count = 1 if filters % FILTER_BLOCK == 0 else FILTER_BLOCK // filters
    fits = count and filters * count % FILTER_BLOCK == g.groups % count == 0 and dtype.itemsize <= 2
    return count if fits and channels * count == aligned(channels * count, dtype) and not g.is_depthwise else None


def pack(operation: Contraction, scope: Scope) -> Packed:
    """With the weights in KRSC. A dense layer becomes a 1×1 convolution."""
    x, weights, groups = scope.claimed(operation.x), operation.filter_weights(), operation.groups
    if isinstance(operation, Conv):
        # The kernels pad with 0, so any other zero point is written out.
        window, zero = operation.window, operation.quantization.zero if operation.quantization else 0
        if groups == 1 and x.dtype.itemsize <= 2 and x.shape[1] <= _THIN and window.dilations == (1, 1):
            x, weights, window = space_to_depth(scope.builder, x, weights, window, zero)
        elif not _is_symmetric(window, x.shape[2:]) or (zero and any(window.before)):
            x = x.padded((0, 0, *window.before), (*x.shape[:2], *window.reach), Number(zero))
            window = replace(window, before=(0,) * len(window.before))
        geometry, axis = convolution_geometry(x.shape, len(weights), groups, window), 1
    else:
        geometry, axis = operation.geometry(), x.rank - 1
    if groups == 1:
        channels, filters = (aligned(size, x.dtype) for size in (geometry.channels, geometry.filters))
        geometry = replace(geometry, channels=channels, filters=filters)
    elif count := groups_to_merge(operation):
        weights, geometry = block_diagonal(weights, groups, count), replace(geometry, groups=groups // count)
    place = ChannelsLast(x.shape, axis, geometry.channels).place_of(x, scope.builder, takes_gaps(operation))
    weights = grown(weights, (geometry.filters, *weights.shape[1:-1], geometry.channels // geometry.groups))
    return Packed(operation, geometry, place, weights)


def pack_depthwise(operation: Conv, scope: Scope) -> Packed:
    """With the weights in RSC."""
    x, padded = scope.claimed(operation.x), aligned(operation.filters, operation.x.dtype)
    geometry = replace(operation.geometry(), channels=padded, filters=padded, groups=padded)
    taps = grown(np.moveaxis(operation.filter_weights()[..., 0], 0, -1), (*geometry.kernel, padded))
    place = ChannelsLast(x.shape, 1, padded).place_of(x, scope.builder, takes_gaps(operation))
    return Packed(operation, geometry, place, np.ascontiguousarray(taps))


def _is_symmetric(window: Window, sizes: Shape) -> bool:
    """Whether padding both sides as much as the first gives the same positions."""
    axes = zip(sizes, window.before, window.reach, window.strides, strict=True)
    rests = [(size + 2 * before - reach, stride) for size, before, reach, stride in axes]
    return all(lowest(rest) >= 0 and largest(rest) < stride for rest, stride in rests) and not is_open(*window.before)
