"""Matrix products and convolutions as one loop each, which sums the products."""

from collections.abc import Sequence

import numpy as np

from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.expressions import Load
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.operations import Conv, MatMul
from workbench.compiler.ir.tensor import Tensor, constant_tensor
from workbench.compiler.lower.operators.linear import summed


def arranged(scope: Scope, x: Tensor, order: Sequence[int]) -> Tensor:
    """An operand as a view of memory. A weight is laid out in `order`, which costs nothing when running."""
    array = x.constant
    if array is None or not isinstance(x.element, Load):
        return scope.builder.stored(x)
    if x.element.index.strides == Index.packed(x.shape, order).strides:
        return x
    stored = constant_tensor(f"{scope.names[0]}.weights", np.ascontiguousarray(array.transpose(order)))
    return stored.transposed(np.argsort(order).tolist())


def matrix_product(operation: MatMul, scope: Scope) -> list[Tensor]:
    assert operation.epilogue.is_empty and operation.quantization is None
    rows, columns = scope.builder.stored(operation.x), arranged(scope, operation.weights, range(operation.weights.rank))
    return [summed(scope, [rows.with_axis(-2), columns.with_axis(-3)], 1)]


def convolution(operation: Conv, scope: Scope) -> list[Tensor]:
    assert operation.epilogue.is_empty and operation.quantization is None
    x, weights, window, groups = (
        scope.builder.stored(operation.x),
        operation.weights,
        operation.window,
        operation.groups,
    )
    batch, (filters, channels), spatial = x.shape[0], weights.shape[:2], len(window.kernel)
    # The axes of the products: batch, group, filter, the positions, the kernel, channel.
    patches = window.patches(x.reshaped((batch, groups, 1, channels, *x.shape[2:])), 0.0).moved(3, -1)
    kernel_axes = range(2, 2 + spatial)
    weights = arranged(scope, weights, (*kernel_axes, 1, 0) if channels == 1 else (0, *kernel_axes, 1)).moved(1, -1)
    weights = weights.reshaped((groups, filters // groups, *(1,) * spatial, *window.kernel, channels))
    total = summed(scope, [patches, weights], spatial + 1, (0, *range(3, 3 + spatial), 1, 2))
    return [total.reshaped(operation.output.shape)]
