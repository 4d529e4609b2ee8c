"""The operations that the runtime has kernels for. Everything else becomes generated loops."""

from typing import Any

import onnx_ir as ir

from workbench.compiler.decompose.attention import CACHED_ATTENTION
from workbench.compiler.ir.operations import Attention, Contraction, Conv, Feature, MatMul, Norm, Recurrent
from workbench.compiler.ir.squeeze_excite import SqueezeExcite
from workbench.compiler.kernels import Kernel, KernelTable
from workbench.compiler.lower.graph import Compilation
from workbench.compiler.passes.compose_gathers import compose_gathers
from workbench.compiler.pipeline import Dump, compile_network
from workbench.compiler.schedule.split_reductions import split_reductions
from workbench.targets.cudnn import (
    attention,
    float_convolution,
    norm,
    products,
    quantized_convolution,
    recurrence,
    selection,
    squeeze_excite,
)
from workbench.targets.cudnn.constant_loops import fold_constant_loops
from workbench.targets.cudnn.fuse_conversions import fuse_conversions
from workbench.targets.cudnn.ranges import over_ranges
from workbench.targets.cudnn.stem import fuse_stems

_OF_CONVOLUTIONS: set[Feature] = {"pitched_output", "late_residual"}
_OF_ANY_SIZE: tuple[Kernel[Any], ...] = (
    Kernel(Contraction, quantized_convolution.accepts, quantized_convolution.emit, _OF_CONVOLUTIONS),
    Kernel(Conv, quantized_convolution.accepts_depthwise, quantized_convolution.emit_depthwise),
    Kernel(Conv, quantized_convolution.accepts_grouped, quantized_convolution.emit_grouped),
    Kernel(Conv, float_convolution.accepts_depthwise, float_convolution.emit_depthwise, {"pitched_output"}),
    Kernel(Contraction, float_convolution.accepts, float_convolution.emit, _OF_CONVOLUTIONS),
    Kernel(MatMul, products.accepts, products.emit),
    Kernel(Attention, attention.accepts, attention.emit, {"periodic_mask"}),
    Kernel(Norm, norm.accepts, norm.emit),
    Kernel(Recurrent, recurrence.accepts, recurrence.emit),
    Kernel(SqueezeExcite, squeeze_excite.accepts, squeeze_excite.emit),
)
KERNELS = KernelTable((CACHED_ATTENTION, *map(over_ranges, _OF_ANY_SIZE), *selection.KERNELS), has_fp8=True)
# Gathers come first, so that a normalization meets one loop on each side of it.
_AFTER_SELECTION = (
    fold_constant_loops,
    compose_gathers,
    fuse_conversions,
    norm.fuse_norm_inputs,
    fuse_stems,
    split_reductions,
)


def compile_for_cudnn(model: ir.Model, dump: Dump | None = None) -> Compilation:
    compilation = compile_network(model, KERNELS, dump)
    selection.refuse_counted_outputs(compilation)
    for rewrite in _AFTER_SELECTION:
        rewrite(compilation.program)
        if dump:
            dump(rewrite.__name__, compilation.program)
    return compilation
