"""LayerNormalization and Softmax in one pass, by kernels/norm.h, where the normalized elements are neighbours."""

from math import prod

import numpy as np

from workbench.compiler.decompose.table import decompose
from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.expressions import FLOAT32, Buffer, Load, kind_for
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.operations import Norm
from workbench.compiler.ir.tensor import Tensor, filled, weight_buffer
from workbench.compiler.schedule.cpu import LEAST_PARALLEL_WORK
from workbench.network.shapes.extents import largest, lowest
from workbench.targets.c.functions import KernelCall
from workbench.targets.c.instructions import Cpu
from workbench.targets.c.kernels.convolution import packed_for

# Loops put several shorter rows in a vector, and take the sum of a longer one in blocks, which keeps its small terms.
_LENGTHS = range(8, 8193)
_PARAMETERS = "float *y", "const float *x", "const float *scale", "const float *bias"


def accepts(operation: Norm) -> bool:
    x, axes = operation.x, operation.axes
    varying = {
        axis + x.rank - parameter.rank
        for parameter in (operation.scale, operation.bias)
        if parameter
        for axis, size in enumerate(parameter.shape)
        if size != 1
    }
    return (
        kind_for(x.dtype) == operation.writes.dtype == FLOAT32
        and largest(_length(operation)) in _LENGTHS
        and lowest(_length(operation)) > 0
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

    is_softmax, y, length = operation.function == "softmax", operation.output, _length(operation)
    if y.element != Load(y.buffer, Index.packed(x.shape, order)):
        y = scope.builder.allocate(operation.layers, x.shape, y.dtype, order)
    source, parts = packed_for(scope, x.transposed(order)), cpu.parts(largest(x.count), LEAST_PARALLEL_WORK)
    affine = (None, None) if is_softmax else (row(operation.scale, 1), row(operation.bias, 0))
    shape = {
        "is_softmax": is_softmax,
        "rows": x.count // length,
        "length": length,
        "epsilon": float(operation.epsilon),
        "parts": parts,
    }
    call = KernelCall(
        "Softmax" if is_softmax else "Layer normalization",
        operation.layers,
        y.buffer,
        (y.buffer, source, *affine),
        lambda functions: functions.kernel("norm", operation.layers, _PARAMETERS, shape),
        parts,
        operation.flops,
        may_overwrite=None if source in affine else source,
    )
    scope.builder.add(call)
    return y


def _length(operation: Norm) -> int:
    return prod(operation.x.shape[axis] for axis in operation.axes)
