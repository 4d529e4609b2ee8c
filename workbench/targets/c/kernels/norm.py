"""LayerNormalization and Softmax in one pass, by kernels/norm.h, where the normalized elements are neighbours."""

from dataclasses import dataclass
from math import prod

import numpy as np

from workbench.compiler.decompose.table import decompose
from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.expressions import FLOAT32, Buffer, Load, kind_for
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.operations import Norm
from workbench.compiler.ir.tensor import Tensor, filled, weight_buffer
from workbench.compiler.render.dialect import literal
from workbench.compiler.schedule.cpu import LEAST_PARALLEL_WORK
from workbench.targets.c.functions import Functions, KernelCall, Step
from workbench.targets.c.instructions import Cpu
from workbench.targets.c.kernels.convolution import packed_for

# Loops put several shorter rows in a vector, and take the sum of a longer one in blocks, which keeps its small terms.
_LENGTHS = range(8, 8193)


@dataclass(frozen=True, eq=False)
class NormCall(KernelCall):
    layers: tuple[str, ...]
    operation: Norm
    writes: Buffer
    x: Buffer
    # A LayerNormalization's scale and bias.
    parameters: tuple[Buffer, ...]
    parts: int

    @property
    def operands(self) -> tuple[Buffer, ...]:
        return self.writes, self.x, *self.parameters

    @property
    def may_overwrite(self) -> Buffer | None:
        return None if self.x in self.parameters else self.x

    @property
    def flops(self) -> int:
        return self.operation.flops

    def render(self, functions: Functions) -> Step:
        functions.headers.add("norm.h")
        length, name = _length(self.operation), self.operation.function
        sizes = {"rows": self.writes.count // length, "length": length, "parts": self.parts}
        function = functions.define(
            name, "norm.c", self.layers, name=name, epsilon=literal(self.operation.epsilon), **sizes
        )
        arguments = (*map(functions.pointer, self.operands), "part")
        return Step("Softmax" if name == "softmax" else "Layer normalization", function, arguments, self.parts)


def accepts(operation: Norm) -> bool:
    x, axes = operation.x, operation.axes
    varying = {
        axis + x.rank - parameter.rank
        for parameter in (operation.scale, operation.bias)
        if parameter
        for axis, size in enumerate(parameter.shape)
        if size > 1
    }
    return (
        kind_for(x.dtype) == operation.writes.dtype == FLOAT32
        and _length(operation) in _LENGTHS
        and varying <= set(axes)
    )


def emit(cpu: Cpu, operation: Norm, scope: Scope) -> Tensor:
    x, axes = operation.x, operation.axes
    order = sorted(x.natural_order(), key=axes.__contains__)
    # Across rows, loops fill their vectors with no transposition.
    if Index.packed(x.shape, order) != Index.packed(x.shape, x.natural_order()):
        return decompose(operation, scope)[0]
    row_shape = tuple(size if axis in axes else 1 for axis, size in enumerate(x.shape))

    def row(parameter: Tensor | None, default: float) -> Buffer:
        tensor = (parameter or filled((), FLOAT32, default)).broadcast(row_shape).transposed(order)
        if (numbers := tensor.constant) is None:
            return packed_for(scope, tensor)
        return weight_buffer(operation.layers[-1], numbers.astype(np.float32).ravel())

    parameters = (row(operation.scale, 1), row(operation.bias, 0)) if operation.function == "layer_norm" else ()
    y = operation.output
    if y.element != Load(y.buffer, Index.packed(x.shape, order)):
        y = scope.builder.allocate(operation.layers, x.shape, y.dtype, order)
    parts = cpu.parts(x.count, LEAST_PARALLEL_WORK)
    scope.builder.add(
        NormCall(operation.layers, operation, y.buffer, packed_for(scope, x.transposed(order)), parameters, parts)
    )
    return y


def _length(operation: Norm) -> int:
    return prod(operation.x.shape[axis] for axis in operation.axes)
