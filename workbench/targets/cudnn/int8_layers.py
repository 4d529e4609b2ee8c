"""Layers between DequantizeLinear and QuantizeLinear, as kernels that read and write the levels themselves."""

from dataclasses import dataclass, replace
from functools import partial
from math import ceil, inf, log2

import numpy as np
import onnx_ir as ir

from workbench.compiler.ir.expressions import FLOAT16, FLOAT32, Buffer, DType, call
from workbench.compiler.ir.program import Program
from workbench.compiler.ir.tensor import Tensor, constant_tensor, weight_buffer
from workbench.compiler.lower.layer import INTEGERS, Layer
from workbench.compiler.lower.operators.linear import convolution_window
from workbench.compiler.lower.operators.window import window_of
from workbench.compiler.passes.plan_memory import round_up
from workbench.network.graph import constant_of, operand
from workbench.network.tensors import Array
from workbench.targets.cudnn.convolution import Convolution, Rescaling
from workbench.targets.cudnn.fusing import Fusion, Open, clip_limits, data_of, dense_operands, with_data
from workbench.targets.cudnn.packing import Packed, grown, pack_convolution, pack_dense

UINT8: DType = np.dtype(np.uint8)
# The runtime's kFilterBlock.
_FILTER_BLOCK = 64
_LARGEST_SUM = 2**31 - 1
_LARGEST_HALF = 60_000


@dataclass(frozen=True)
class Grid:
    """A level stands for `(level - zero) * scale`."""

    scale: float
    zero: int


@dataclass(frozen=True)
class Levels:
    tensor: Tensor  # Of uint8.
    grid: Grid


class Int8Layers(Fusion):
    """Each rule gives None for a layer that it leaves to others."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        # The float tensors whose every value is on a grid.
        self.levels: dict[ir.Value | None, Levels] = {}

    def dequantize(self, layer: Layer) -> None:
        x, grid = layer.input(0, INTEGERS), _grid_of(layer)
        if grid is None or x.constant is not None or x.dtype.itemsize > 1 or layer.dtype != FLOAT32:
            return
        if x.dtype != UINT8:
            x, grid = layer.combined(partial(call, "add", 128), x, dtype=UINT8), Grid(grid.scale, grid.zero + 128)
        self.levels[layer.node.outputs[0]] = Levels(x, grid)

    def quantize(self, layer: Layer) -> Tensor | None:
        grid, found, held = _grid_of(layer), self.only_for(layer, 0), self.levels.get(layer.node.inputs[0])
        if grid is None or layer.dtype != UINT8:
            return None
        if held and held.grid == grid:
            return layer.claimed(held.tensor)
        if found is None:
            return None
        step = _changed(found.step, 1 / grid.scale, grid.zero)
        return self.append(layer, _giving(step, UINT8), found.layout, stays_open=False)

    def cast(self, layer: Layer) -> Tensor | None:
        found = self.only_for(layer, 0)
        if found is None or layer.dtype != FLOAT16:
            return None
        return self.append(layer, _giving(found.step, FLOAT16), found.layout, stays_open=False)

    def max_pool(self, layer: Layer) -> None:
        """Pools the levels too, for a QuantizeLinear that asks for the same grid."""
        if held := self.levels.get(layer.node.inputs[0]):
            x = layer.claimed(self.program.stored(held.tensor))
            window = window_of(layer, x.shape[2:], tuple(layer.attribute("kernel_shape")))
            pooled = self.program.reduced("max", window.patches(x, 0), len(window.kernel), UINT8)
            self.levels[layer.node.outputs[0]] = Levels(pooled, held.grid)

    def convolution(self, layer: Layer) -> Tensor | None:
        window, held, weights = convolution_window(layer), self.levels.get(layer.node.inputs[0]), _weights(layer, 0)
        bias = layer.input(2).constant if layer.has(2) else None
        if not held or not weights or layer.attribute("group", 1) > 1 or len(window.kernel) > 2:
            return None
        if layer.has(2) and bias is None:
            return None
        packed = pack_convolution(self.program, layer.claimed(held.tensor), weights[0], window, held.grid.zero)
        return self._start(layer, packed, held.grid, weights[1], bias)

    def dense(self, layer: Layer) -> Tensor | None:
        held, weights = self.levels.get(layer.node.inputs[0]), _weights(layer, 0 if layer.attribute("transB") else 1)
        if not held or not weights or not (operands := dense_operands(layer, held.tensor, weights[0])):
            return None
        packed = pack_dense(self.program, layer.claimed(operands[0]), operands[1])
        return self._start(layer, packed, held.grid, weights[1], operands[2])

    def depthwise(self, layer: Layer) -> Tensor | None:
        """A loop that sums in float32, but reads the levels where they lie."""
        window, held, weights = convolution_window(layer), self.levels.get(layer.node.inputs[0]), layer.input(1)
        if not held or weights.constant is None or weights.shape[:2] != (held.tensor.shape[1], 1):
            return None
        spatial, channels = len(window.kernel), weights.shape[0]
        x = layer.claimed(self.program.stored(held.tensor, (0, *range(2, 2 + spatial), 1)))
        centred = call("to_float32", window.patches(x, held.grid.zero).element)
        centred = call("sub", centred, held.grid.zero) if held.grid.zero else centred
        taps = np.ascontiguousarray(np.moveaxis(weights.constant[:, 0], 0, -1) * np.float32(held.grid.scale))
        factors = constant_tensor(f"{layer.names[0]}.weights", taps).moved(-1, 0)
        shape = (*layer.shape, *window.kernel)
        factors = factors.reshaped((channels, *(1,) * spatial, *window.kernel)).broadcast(shape)
        terms = layer.claimed(Tensor(shape, FLOAT32, call("mul", centred, factors.element)))
        total = self.program.reduced("add", terms, spatial, FLOAT32, (0, *range(2, 2 + spatial), 1))
        if not layer.has(2):
            return total
        return layer.combined(partial(call, "add"), total, layer.input(2).reshaped((channels, *(1,) * spatial)))

    def suits_half(self, layer: Layer) -> bool:
        """Whether a convolution is in int8, and nothing that it reads or can give would overflow or vanish in fp16."""
        held, stored = self.levels.get(layer.node.inputs[0]), _weights(layer, 0)
        bias = layer.input(2).constant if layer.has(2) else np.zeros(())
        if held is None or stored is None or bias is None:
            return False
        (levels, scales), top, half = stored, 255 * float(held.grid.scale), np.finfo(np.float16)
        reach = top * scales * np.abs(levels.astype(np.int16)).reshape(len(levels), -1).sum(axis=1) + np.abs(bias)
        finest = min(float(held.grid.scale), float(scales.min()), float(reach.max()) / 2**16)
        return max(top, float(reach.max()), 127 * float(scales.max())) < float(half.max) and finest > float(
            half.smallest_subnormal
        )

    def clamp(self, layer: Layer) -> Tensor | None:
        found, limits = self.only_for(layer, 0), clip_limits(layer)
        if found is None or limits is None or found.step.clamps:
            return None
        rescaling = replace(_rescaling(found.step), lowest=limits[0], highest=limits[1])
        return self.append(layer, replace(found.step, rescaling=rescaling), found.layout)

    def add(self, layer: Layer) -> Tensor | None:
        for found, other in self.sides_of(layer):
            step, source, held = found.step, self.only_for(layer, other), self.levels.get(layer.node.inputs[other])
            if step.clamps:
                continue
            if (more := found.per_filter(layer.input(other).constant)) is not None:
                step = _changed(step, 1, grown(np.broadcast_to(more, found.layout.filters), (step.bias.count,)))
            elif step.residual is None and held and held.tensor.shape == layer.shape:
                residual = found.layout.buffer_of(held.tensor, self.program)
                step = _adding(_changed(step, 1, -held.grid.zero * held.grid.scale), residual, held.grid.scale)
            elif step.residual is None and source and source.layout == found.layout and not source.step.residual:
                step = self._add_unrounded(found, source)
            else:
                continue
            return self.append(layer, step, found.layout)
        return None

    def _add_unrounded(self, found: Open, source: Open) -> Convolution:
        """The other convolution hands its result over in float16, in a unit in which it cannot overflow."""
        bound = np.max(_largest_sums(source.step) * _scales(source.step) + np.abs(data_of(source.step.bias)))
        unit = 2.0 ** ceil(log2(max(bound, 1e-30) / _LARGEST_HALF))
        other = _giving(_changed(source.step, 1 / unit, 0), FLOAT16)
        step = _adding(found.step, other.writes, unit)
        if found.can_take_in(source) and not other.clamps and (shortcut := _as_shortcut(other, step)):
            return replace(step, shortcut=shortcut)
        self.program.steps.append(other)
        return step

    def _start(self, layer: Layer, packed: Packed, grid: Grid, scales: Array, bias: Array | None) -> Tensor | None:
        name, filters = layer.names[0], packed.geometry.filters
        scales = grown(scales * grid.scale, (filters,))
        biases = grown(np.broadcast_to(0.0 if bias is None else bias.ravel(), packed.result.filters), (filters,))
        biases = biases - grid.zero * scales * packed.weights.reshape(filters, -1).sum(axis=1)
        step = Convolution(
            layers=layer.names,
            geometry=packed.geometry,
            x=packed.x,
            weights=weight_buffer(f"{name}.weights", in_kernel_order(packed.weights)),
            bias=weight_buffer(f"{name}.bias", biases.astype(np.float32)),
            writes=Buffer(name, FLOAT32, packed.geometry.outputs),
            rescaling=Rescaling(weight_buffer(f"{name}.scales", scales.astype(np.float32))),
        )
        return self.append(layer, step, packed.result) if _largest_sums(step).max() <= _LARGEST_SUM else None


def rows_of_filters(filters: int) -> Array:
    """Where the weights of each filter lie: the runtime's `row_of_filter`."""
    at = np.arange(filters)
    return at // _FILTER_BLOCK * _FILTER_BLOCK + at % 16 // 2 * 8 + at % _FILTER_BLOCK // 16 * 2 + at % 2


def in_kernel_order(weights: Array) -> Array:
    ordered = np.zeros((round_up(len(weights), _FILTER_BLOCK), *weights.shape[1:]), np.int8)
    ordered[rows_of_filters(len(weights))] = weights
    return ordered


def _grid_of(layer: Layer) -> Grid | None:
    """That of a QuantizeLinear or a DequantizeLinear, if it is one for the whole tensor."""
    scale, zero = layer.constant(1), layer.constant(2) if layer.has(2) else np.zeros(())
    if scale is None or zero is None or scale.size != 1 or zero.size != 1 or not 0 < scale.item() < inf:
        return None
    return Grid(float(scale.item()), int(zero.item()))


def _weights(layer: Layer, filter_axis: int) -> tuple[Array, Array] | None:
    """A layer's int8 weights and the scale of each filter, if it has those."""
    node = value.producer() if (value := layer.node.inputs[1]) is not None else None
    if node is None or node.op_type != "DequantizeLinear" or node.attributes.get_int("block_size"):
        return None
    levels, scales, zeros = (constant_of(operand(node, index)) for index in range(3))
    if levels is None or scales is None or levels.dtype != np.int8 or levels.ndim < 2 or (scales < 0).any():
        return None
    if operand(node, 2) is not None and (zeros is None or zeros.any()):
        return None
    if scales.size > 1 and node.attributes.get_int("axis", 1) not in (filter_axis, filter_axis - levels.ndim):
        return None
    return levels, np.broadcast_to(scales.ravel().astype(np.float64), levels.shape[filter_axis])


def _rescaling(step: Convolution) -> Rescaling:
    assert step.rescaling is not None
    return step.rescaling


def _scales(step: Convolution) -> Array:
    return data_of(_rescaling(step).scales).astype(np.float64)


def _largest_sums(step: Convolution) -> Array:
    """For each filter, what no input can take its integer sum beyond."""
    weights = data_of(step.weights)[rows_of_filters(step.geometry.filters)]
    largest: Array = 255.0 * np.abs(weights.astype(np.int16)).reshape(len(weights), -1).sum(axis=1)
    return largest


def _changed(step: Convolution, factor: float, shift: Array | float) -> Convolution:
    """The step whose result is this one's times `factor`, plus `shift`."""
    old, moved = _rescaling(step), float(np.max(shift))
    scales = with_data(old.scales, _scales(step) * factor)
    rescaling = Rescaling(
        scales, old.residual_scale * factor, old.lowest * factor + moved, old.highest * factor + moved
    )
    bias = with_data(step.bias, data_of(step.bias).astype(np.float64) * factor + shift)
    return replace(step, bias=bias, rescaling=rescaling)


def _giving(step: Convolution, dtype: DType) -> Convolution:
    return replace(step, writes=replace(step.writes, dtype=dtype))


def _adding(step: Convolution, residual: Buffer, scale: float) -> Convolution:
    return replace(step, residual=residual, rescaling=replace(_rescaling(step), residual_scale=scale))


def _as_shortcut(other: Convolution, step: Convolution) -> Convolution | None:
    """A kernel that does both counts the sums of `step` in the units of `other`. None if they could overflow."""
    unit, own, theirs = _rescaling(step).residual_scale, _largest_sums(step) * _scales(step), _largest_sums(other)
    # A filter of zeros can have any scale, so it takes one that loses nothing.
    scales = np.where(theirs > 0, _scales(other), np.maximum(own / unit / 2**30, 1e-20))
    if (scales <= 0).any() or np.max(own / (scales * unit) + theirs) > _LARGEST_SUM:
        return None
    return replace(other, rescaling=replace(_rescaling(other), scales=with_data(_rescaling(other).scales, scales)))
