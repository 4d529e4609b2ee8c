"""The runtime's operation for squeeze-and-excitation in 16 bits."""

from dataclasses import dataclass

import numpy as np

from workbench.compiler.ir import squeeze_excite
from workbench.compiler.ir.activations import Activation
from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.expressions import BFLOAT16, FLOAT16, Buffer
from workbench.compiler.ir.program import Operation
from workbench.compiler.ir.tensor import Tensor, weight_buffer
from workbench.network.shapes.extents import largest

# The kernels take 32 of them at a time. With many more, dense layers of their own are faster.
_MOST_HIDDEN_UNITS = 64
# Fewer elements than this are left to loops, which share a kernel with their neighbours.
_FEWEST_ELEMENTS = 2**13


@dataclass(frozen=True)
class SqueezeExcite(Operation):
    layers: tuple[str, ...]
    batch: int
    pixels: int
    channels: int
    hidden: int
    x: Buffer
    # The first matrix and its bias, and the second and its.
    parameters: tuple[Buffer, ...]
    writes: Buffer
    activation: Activation | None
    gate: Activation | None
    flops: int = 0

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return (self.x, *self.parameters)

    @property
    def may_overwrite(self) -> Buffer:
        return self.x


def accepts(operation: squeeze_excite.SqueezeExcite) -> bool:
    x, (hidden, channels) = operation.x, operation.first.shape
    dtypes = {x.dtype, operation.first.dtype, operation.second.dtype, operation.output.dtype}
    fits = channels % 8 == 0 and hidden <= _MOST_HIDDEN_UNITS and largest(x.count) >= _FEWEST_ELEMENTS
    return dtypes in ({FLOAT16}, {BFLOAT16}) and fits


def emit(operation: squeeze_excite.SqueezeExcite, scope: Scope) -> Tensor:
    x, (batch, pixels, channels) = scope.builder.packed(scope.claimed(operation.x)), operation.x.shape
    constants = operation.first, operation.first_bias, operation.second, operation.second_bias
    parameters = tuple(weight_buffer(scope.names[-1], np.ascontiguousarray(each.constant)) for each in constants)
    is_channels_last = operation.output.natural_order()[-1] == 2
    y = operation.output if is_channels_last else scope.builder.allocate(scope.names, operation.x.shape, x.dtype)
    sizes, activations = (batch, pixels, channels, operation.first.shape[0]), (operation.activation, operation.gate)
    scope.builder.add(SqueezeExcite(operation.layers, *sizes, x, parameters, y.buffer, *activations, operation.flops))
    return y
