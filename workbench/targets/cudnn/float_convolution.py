"""Large convolutions and dense layers of floats, and depthwise ones in 16 bits."""

from dataclasses import replace
from math import prod

import numpy as np

from workbench.compiler.channels_last import grown
from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.expressions import BFLOAT16, FLOAT16, FLOATS
from workbench.compiler.ir.operations import Contraction, Conv
from workbench.compiler.ir.tensor import Tensor
from workbench.network.shapes.extents import largest
from workbench.targets.cudnn.convolution import Convolution
from workbench.targets.cudnn.packing import Packed, fits_output, pack, pack_depthwise

# Up to this many rows or multiplications, a generated loop does better: it shares a kernel with its neighbours.
_FEW_ROWS = 4
_FEW_PRODUCTS = 2**18
_FEW_TERMS = 32
_FEW_DEPTHWISE_PRODUCTS = 2**20
_DEPTHWISE_KERNELS, _DEPTHWISE_STRIDES = ((3, 3), (5, 5), (7, 7)), ((1, 1), (2, 2))


def is_small(rows: int, products_per_row: int) -> bool:
    return largest(rows) <= _FEW_ROWS or largest(rows * products_per_row) <= _FEW_PRODUCTS


def is_on_images(operation: Contraction) -> bool:
    """Whether it has constant weights and at most two spatial axes."""
    return operation.has_constant_filters and not (isinstance(operation, Conv) and len(operation.window.kernel) > 2)


def accepts(operation: Contraction) -> bool:
    if not _is_of_one_type(operation) or not is_on_images(operation) or not fits_output(operation):
        return False
    is_depthwise = 1 < operation.groups == operation.x.shape[1]
    # One sum of a few neighbours is bound by memory, and a kernel would write it out padded to eight.
    is_thin = operation.filters == 1 and operation.depth <= _FEW_TERMS
    return (
        not is_depthwise
        and not is_thin
        and not is_small(operation.output.count // operation.filters, operation.weights.count)
    )


def emit(operation: Contraction, scope: Scope) -> Tensor:
    return _add(operation, scope, pack(operation, scope))


def accepts_depthwise(operation: Conv) -> bool:
    """A loop takes in any elementwise layers, so the kernel is used only if it takes them all too."""
    window, x = operation.window, operation.x
    return (
        x.dtype in (FLOAT16, BFLOAT16)
        and operation.groups == x.shape[1] == operation.filters > 1
        and window.kernel in _DEPTHWISE_KERNELS
        and window.strides in _DEPTHWISE_STRIDES
        and window.dilations == (1, 1)
        and largest(operation.output.count) * prod(window.kernel) >= _FEW_DEPTHWISE_PRODUCTS
        and _is_of_one_type(operation)
        and operation.has_constant_filters
        and fits_output(operation)
        and not (operation.has_unfused_tail or operation.epilogue.residual)
    )


def emit_depthwise(operation: Conv, scope: Scope) -> Tensor:
    return _add(operation, scope, pack_depthwise(operation, scope))


def _is_of_one_type(operation: Contraction) -> bool:
    dtype, residual = operation.x.dtype, operation.epilogue.residual
    return dtype in FLOATS and operation.output.dtype == dtype and (residual is None or residual.dtype == dtype)


def _add(operation: Contraction, scope: Scope, packed: Packed) -> Tensor:
    dtype, epilogue = operation.x.dtype, operation.epilogue
    bias = grown(np.zeros(0) if epilogue.bias is None else epilogue.bias, (packed.geometry.filters,))
    call = packed.call(packed.weights.astype(dtype, copy=False), bias.astype(dtype), dtype)
    call = replace(call, activation=epilogue.activation)
    call = packed.with_residual(call, epilogue.residual, scope.builder) if epilogue.residual else call
    source = scope.builder.producers.get(call.residual) if call.residual and epilogue.residual_source else None
    if isinstance(source, Convolution) and call.can_take_in(source):
        # Adding it again moves it here.
        scope.builder.add(source)
        call = replace(call, shortcut=source)
    scope.builder.add(call)
    return packed.output_of(call)
