"""A convolution whose kernel is chosen and whose weights are packed, and the C function that computes it."""

from dataclasses import dataclass
from math import inf

from workbench.compiler.ir.expressions import Buffer
from workbench.compiler.ir.quantization import Quantization
from workbench.compiler.render.c import C
from workbench.compiler.render.cpu_expressions import render_vector_function
from workbench.targets.c.functions import Functions, KernelCall, Step
from workbench.targets.c.kernels.candidates import Candidate, OperandType
from workbench.targets.c.kernels.convolution import Convolution


@dataclass(frozen=True)
class ScratchLayout:
    """The bytes of one part's scratch memory."""

    staged: int = 0
    widened: int = 0
    sums: int = 0

    @property
    def total(self) -> int:
        return self.staged + self.widened + self.sums


@dataclass(frozen=True, eq=False)
class ConvCall(KernelCall):
    """The operands are those of wb_operands, in kernels/conv.h."""

    convolution: Convolution
    candidate: Candidate
    parts: int
    layout: ScratchLayout
    weights: Buffer
    start: Buffer | None = None
    scale: Buffer | None = None
    bias: Buffer | None = None
    scratch: Buffer | None = None

    @property
    def operands(self) -> tuple[Buffer | None, ...]:
        conv = self.convolution
        return conv.x, self.weights, self.start, self.scale, self.bias, conv.residual, conv.writes, self.scratch

    @property
    def layers(self) -> tuple[str, ...]:
        return self.convolution.layers

    @property
    def writes(self) -> Buffer:
        return self.convolution.writes

    @property
    def may_overwrite(self) -> Buffer | None:
        return self.convolution.may_overwrite

    @property
    def flops(self) -> int:
        return self.convolution.flops

    @property
    def precision(self) -> str:
        return "fp32" if self.candidate.operand == OperandType.FP32 else "int8"

    @property
    def image_weight_bytes(self) -> int:
        conv = self.convolution
        return conv.weights.size_bytes // conv.geometry.batch if isinstance(conv.weights, Buffer) else 0

    def render(self, functions: Functions) -> Step:
        arguments = (*map(functions.pointer, self.operands), "part")
        return Step(self._title(), self.define(functions), arguments, self.parts, self.precision)

    def define(self, functions: Functions) -> str:
        conv, kernel, operand = self.convolution, self.candidate.kernel, f"WB_{self.candidate.operand.name}"
        functions.headers.add(f"{kernel}.h")
        limits, activate = conv.activation.limits if conv.activation else (-inf, inf), "NULL"
        if conv.activation and limits is None:
            lines, head = render_vector_function(C, conv.activation.expression), "static inline WB_TARGET wb_vector"
            activate = functions.define("activation", "function.c", head=head, parameters=["wb_vector x"], lines=lines)
        residual, output = _type(conv.residual, conv.residual_quantization), _type(conv.writes, conv.quantization)
        sums = "FLOAT" if self.precision == "fp32" else "INTEGRAL_FLOAT" if kernel == "depthwise" else "INTEGER"
        epilogue = f"WB_{sums}_SUMS", residual[0], output[0], activate
        # These two are compiled once for all shapes, and the others for each.
        is_general, tile = kernel in ("direct", "winograd"), self.candidate.tile if kernel == "winograd" else ()
        return functions.define(
            kernel,
            "conv.c",
            self.layers,
            call=self,
            input=_type(conv.x, conv.x_quantization),
            residual=residual,
            output=output,
            limits=limits or (-inf, inf),
            activate=activate,
            gemm_panel=functions.instance("gemm_panel", self.candidate.vectors, operand) if is_general else "NULL",
            epilogue="NULL" if kernel == "matvec" else functions.instance("epilogue", *epilogue),
            kernel=functions.instance(kernel, operand, *tile) if is_general else f"wb_{kernel}",
            arguments="" if is_general else f", {operand}",
        )

    def _title(self) -> str:
        g, kernel = self.convolution.geometry, self.candidate.kernel
        if kernel == "winograd":
            return "Winograd, tiles of {}×{}".format(*self.candidate.tile)
        if kernel == "matvec":
            return "Matrix-vector"
        if kernel == "direct" and (g.kernel, g.stride, g.groups) == ((1, 1), (1, 1), 1):
            return "Matrix product"
        return "{} {}×{}".format(kernel.capitalize(), *g.kernel) + f", stride {max(g.stride)}" * (max(g.stride) > 1)


def _type(buffer: Buffer | None, quantization: Quantization | None) -> tuple[str, Quantization | None]:
    return "WB_QUANTIZED" if quantization else "WB_FLOAT" if buffer else "WB_NONE", quantization
