"""Convolutions and matrix products in float32 and int8, which all become a `Convolution` with its channels last.

A dense layer is a convolution of one tap over a column of pixels. Which kernel computes a `Convolution` is decided
after the pipeline, among its `candidates`, and `packing` then lays out the weights for that kernel.
"""

from dataclasses import dataclass
from math import prod

import numpy as np

from workbench.compiler.ir.activations import Activation
from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.expressions import FLOAT32, UINT8, Buffer, kind_for
from workbench.compiler.ir.geometry import Geometry
from workbench.compiler.ir.operations import Contraction, Conv, MatMul
from workbench.compiler.ir.program import Operation
from workbench.compiler.ir.quantization import Quantization
from workbench.compiler.ir.tensor import Tensor
from workbench.compiler.schedule.vectorizable import is_vector_activation
from workbench.network.shapes.extents import largest
from workbench.network.tensors import Array
from workbench.targets.c.instructions import Cpu

# Below this many multiplications, packing a computed operand costs more than the kernel saves.
LEAST_PACKED_PRODUCTS = 2**10


@dataclass(frozen=True, eq=False)
class Convolution(Operation):
    """`activation(x * weights * scales + bias + residual)`. A tensor with quantization parameters is uint8."""

    layers: tuple[str, ...]
    geometry: Geometry
    x: Buffer
    # Filters, kernel height, kernel width, channels. Or a result of the network that is already packed in panels.
    weights: Array | Buffer
    writes: Buffer
    bias: Array | None = None
    residual: Buffer | None = None
    activation: Activation | None = None
    # With a quantized `x` the weights are int8, and each filter's sum has a scale.
    scales: Array | None = None
    x_quantization: Quantization | None = None
    residual_quantization: Quantization | None = None
    quantization: Quantization | None = None

    @property
    def reads(self) -> tuple[Buffer, ...]:
        operands = (self.x, self.weights, self.residual)
        return tuple(dict.fromkeys(operand for operand in operands if isinstance(operand, Buffer)))

    @property
    def may_overwrite(self) -> Buffer | None:
        """Adding onto the residual where it lies halves what the cache has to hold."""
        residual = self.residual
        if residual is None or residual is self.x or residual is self.weights or residual.dtype != self.writes.dtype:
            return None
        return residual

    @property
    def flops(self) -> int:
        return 2 * largest(self.geometry.products)


def accepts_constant_weights(operation: Contraction) -> bool:
    is_volume = isinstance(operation, Conv) and len(operation.window.kernel) > 2
    return not is_volume and _accepts_types(operation) and operation.has_constant_filters


def accepts_computed_weights(operation: MatMul) -> bool:
    is_large = operation.flops >= 2 * LEAST_PACKED_PRODUCTS and largest(operation.x.shape[-2]) > 1
    return is_large and not operation.quantization and operation.epilogue.scale is None and _accepts_types(operation)


def _accepts_types(operation: Contraction) -> bool:
    epilogue = operation.epilogue
    return (
        bool(operation.quantization or kind_for(operation.x.dtype) == FLOAT32)
        and operation.writes.dtype == (UINT8 if epilogue.quantization else FLOAT32)
        and (epilogue.activation is None or is_vector_activation(epilogue.activation.expression))
    )


class ConstantWeights:
    """Operations that have the same weights, as the time steps of an unrolled layer do, get the same array."""

    def __init__(self) -> None:
        self._arrays: dict[Tensor, Array] = {}

    def emit(self, operation: Contraction, scope: Scope) -> Tensor:
        geometry, dtype = _flattened(operation.geometry(along=0)), np.int8 if operation.quantization else np.float32
        weights = operation.filter_weights().astype(dtype, copy=False).reshape(geometry.filters, *geometry.kernel, -1)
        if operation.epilogue.scale is None and isinstance(operation, MatMul):
            weights = self._arrays.setdefault(operation.weights, weights)
        x = operation.x.moved(1, -1) if isinstance(operation, Conv) else operation.x
        return _emit(operation, scope, geometry, x, weights)


def emit_computed_weights(cpu: Cpu, operation: MatMul, scope: Scope) -> Tensor:
    """A loop packs the second operand as weights are packed."""
    (*batch, rows, filters), depth, weights = operation.output.shape, operation.depth, operation.weights
    panel = cpu.instructions.panel_vectors(largest(filters)) * cpu.lanes
    panels = -(-filters // panel)
    weights = weights.broadcast((*batch, filters, depth))
    weights = weights.padded([0] * weights.rank, (*batch, panels * panel, depth))
    packed = packed_for(scope, weights.reshaped((*batch, panels, panel, depth)).moved(-1, -2))
    geometry = Geometry(prod(batch), depth, filters, (rows, 1), (rows, 1))
    return _emit(operation, scope, geometry, operation.x.broadcast((*batch, rows, depth)), packed)


def packed_for(scope: Scope, operand: Tensor) -> Buffer:
    """A loop that only rearranges an operand is the work of the layer that needs it so."""
    return scope.builder.packed(operand if operand.layers else scope.claimed(operand))


def _emit(operation: Contraction, scope: Scope, geometry: Geometry, x: Tensor, weights: Array | Buffer) -> Tensor:
    epilogue = operation.epilogue
    convolution = Convolution(
        operation.layers,
        geometry,
        packed_for(scope, x),
        weights,
        operation.writes,
        bias=epilogue.bias,
        residual=packed_for(scope, epilogue.residual.moved(operation.axis, -1)) if epilogue.residual else None,
        activation=epilogue.activation,
        scales=operation.sum_scales() if operation.quantization else None,
        x_quantization=operation.quantization,
        residual_quantization=epilogue.residual_quantization,
        quantization=epilogue.quantization,
    )
    scope.builder.add(convolution)
    return operation.output


def _flattened(g: Geometry) -> Geometry:
    """A 1×1 convolution has no use for rows, and one that covers its whole input is a dense layer."""
    if g.is_padded or g.is_depthwise:
        return g
    if g.kernel == (1, 1) and g.input == g.output:
        return Geometry(1, g.channels, g.filters, (g.pixels, 1), (g.pixels, 1), g.groups)
    if g.kernel == g.input and g.groups == 1:
        return Geometry(1, g.depth, g.filters, (g.batch, 1), (g.batch, 1))
    return g
