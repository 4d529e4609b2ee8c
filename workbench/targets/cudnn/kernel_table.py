"""The operations that the runtime has kernels for. Everything else becomes generated loops."""

import onnx_ir as ir

from workbench.compiler.ir.operations import Attention, Contraction, Conv, Feature, MatMul, Norm, Recurrent
from workbench.compiler.ir.squeeze_excite import SqueezeExcite
from workbench.compiler.kernels import Kernel, KernelTable
from workbench.compiler.lower.graph import Compilation
from workbench.compiler.pipeline import Dump, compile_network
from workbench.compiler.schedule.split_reductions import split_reductions
from workbench.targets.cudnn import (
    attention,
    float_convolution,
    int8_convolution,
    norm,
    products,
    recurrence,
    selection,
    squeeze_excite,
)

_OF_CONVOLUTIONS: set[Feature] = {"pitched_output", "late_residual"}
KERNELS = KernelTable(
    (
        Kernel(Contraction, int8_convolution.accepts, int8_convolution.emit, _OF_CONVOLUTIONS),
        Kernel(Conv, int8_convolution.accepts_depthwise, int8_convolution.emit_depthwise),
        Kernel(Conv, int8_convolution.accepts_grouped, int8_convolution.emit_grouped),
        Kernel(Conv, float_convolution.accepts_depthwise, float_convolution.emit_depthwise, {"pitched_output"}),
        Kernel(Contraction, float_convolution.accepts, float_convolution.emit, _OF_CONVOLUTIONS),
        Kernel(MatMul, products.accepts, products.emit),
        Kernel(Attention, attention.accepts, attention.emit, {"periodic_mask"}),
        Kernel(Norm, norm.accepts, norm.emit),
        Kernel(Recurrent, recurrence.accepts, recurrence.emit),
        Kernel(SqueezeExcite, squeeze_excite.accepts, squeeze_excite.emit),
        *selection.KERNELS,
    )
)


def compile_for_cudnn(model: ir.Model, dump: Dump | None = None) -> Compilation:
    compilation = compile_network(model, KERNELS, dump)
    selection.refuse_counted_outputs(compilation)
    split_reductions(compilation.program)
    return compilation
