"""The decomposition of each kind of operation."""

from collections.abc import Callable
from functools import partial
from typing import Any

from workbench.compiler.decompose.contractions import convolution, matrix_product
from workbench.compiler.decompose.recurrent import unrolled
from workbench.compiler.decompose.roi_align import by_samples
from workbench.compiler.decompose.sort import by_rank
from workbench.compiler.decompose.suppress import by_steps
from workbench.compiler.ir.builder import Scope, Unsupported
from workbench.compiler.ir.expressions import call
from workbench.compiler.ir.operations import Conv, Dequantize, MatMul, Norm, Quantize, Recurrent, Sort, TensorOperation
from workbench.compiler.ir.roi_align import RoiAlign
from workbench.compiler.ir.suppress import Suppress
from workbench.compiler.ir.tensor import Tensor
from workbench.compiler.lower.operators.normalization import moments, normalized
from workbench.compiler.lower.operators.reductions import over


def _norm(operation: Norm, scope: Scope) -> list[Tensor]:
    x, axes = scope.builder.stored(operation.x), operation.axes
    if operation.function == "layer_norm":
        return [normalized(scope, x, *moments(scope, x, axes), operation.epsilon, operation.scale, operation.bias)]
    shifted = scope.combined(partial(call, "sub"), x, over(scope, "max", x, axes))
    powers = scope.builder.stored(scope.combined(partial(call, "exp"), shifted, dtype=scope.kind))
    return [scope.combined(partial(call, "div"), powers, over(scope, "add", powers, axes))]


def _quantize(operation: Quantize, scope: Scope) -> list[Tensor]:
    return [scope.combined(partial(operation.quantization.quantized, dtype=scope.dtype), operation.x)]


def _dequantize(operation: Dequantize, scope: Scope) -> list[Tensor]:
    return [scope.combined(operation.quantization.dequantized, operation.x)]


# Attention has none, since it is only formed for a target that has a kernel for it.
_DECOMPOSITIONS: dict[type[TensorOperation], Callable[[Any, Scope], list[Tensor]]] = {
    Conv: convolution,
    Dequantize: _dequantize,
    MatMul: matrix_product,
    Norm: _norm,
    Quantize: _quantize,
    Recurrent: unrolled,
    RoiAlign: by_samples,
    Sort: by_rank,
    Suppress: by_steps,
}


def decompose(operation: TensorOperation, scope: Scope) -> list[Tensor]:
    """The operation's outputs, as loops compute them."""
    if type(operation) not in _DECOMPOSITIONS:
        raise Unsupported(f"This target has no {type(operation).__name__} operation.")
    return _DECOMPOSITIONS[type(operation)](operation, scope)
