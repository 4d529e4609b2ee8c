"""The kernel table of the `c` target. An operation that no row accepts becomes loops."""

from functools import partial

from workbench.compiler.decompose.attention import reads_cache
from workbench.compiler.decompose.table import decompose
from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.expressions import BFLOAT16, FLOAT16, FLOAT32
from workbench.compiler.ir.operations import Attention, Conv, Feature, MatMul, Norm, Quantize, Recurrent, Sort
from workbench.compiler.ir.roi_align import RoiAlign
from workbench.compiler.ir.sequential import NonMaxSuppression, NonZero, Scatter
from workbench.compiler.ir.suppress import Suppress
from workbench.compiler.ir.tensor import Tensor
from workbench.compiler.kernels import Kernel, KernelTable
from workbench.targets.c.instructions import Cpu
from workbench.targets.c.kernels import attention, convolution, counting, norm, recurrent, roi_align, scatter, top_k

_RANGES: set[Feature] = {"symbols"}


def kernel_table(cpu: Cpu, max_count: int = 0) -> KernelTable:
    with_computed_weights = partial(convolution.emit_computed_weights, cpu)
    with_constant_weights = convolution.ConstantWeights().emit
    return KernelTable(
        [
            Kernel(Conv, convolution.accepts_constant_weights, with_constant_weights, _RANGES),
            Kernel(MatMul, convolution.accepts_constant_weights, with_constant_weights, _RANGES),
            Kernel(MatMul, convolution.accepts_computed_weights, with_computed_weights, _RANGES),
            Kernel(Norm, norm.accepts, partial(norm.emit, cpu), _RANGES),
            Kernel(Attention, attention.accepts, partial(attention.emit, cpu), _RANGES),
            Kernel(Attention, reads_cache, partial(attention.emit, cpu), _RANGES | {"grouped_heads"}),
            Kernel(Recurrent, partial(recurrent.accepts, cpu), partial(recurrent.emit, cpu), _RANGES),
            Kernel(Sort, lambda _: True, partial(top_k.emit, cpu), _RANGES),
            Kernel(Scatter, lambda _: True, scatter.emit, _RANGES),
            Kernel(NonZero, lambda _: True, counting.emit_non_zero),
            Kernel(NonMaxSuppression, lambda _: True, counting.emit_suppression),
            Kernel(Suppress, lambda _: True, counting.emit_best_boxes),
            Kernel(RoiAlign, roi_align.accepts, partial(roi_align.emit, cpu)),
            Kernel(Quantize, lambda _: True, _quantize_in_memory_order, _RANGES),
        ],
        held_as={FLOAT16: FLOAT32, BFLOAT16: FLOAT32},
        has_control_flow=True,
        max_count=max_count,
    )


def _quantize_in_memory_order(operation: Quantize, scope: Scope) -> Tensor:
    """The loop then uses whole vectors, which it would not as part of a transposition."""
    return scope.builder.stored(decompose(operation, scope)[0])
