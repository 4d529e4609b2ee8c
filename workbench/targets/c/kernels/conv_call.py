"""The call of a convolution whose kernel is chosen and whose weights are packed."""

from dataclasses import replace
from math import inf

import numpy as np

from workbench.compiler.ir.expressions import UINT8, Buffer
from workbench.compiler.ir.geometry import Geometry
from workbench.compiler.ir.quantization import Quantization
from workbench.compiler.passes.plan_memory import round_up
from workbench.compiler.render.c import C
from workbench.compiler.render.cpu_expressions import render_vector_function
from workbench.network.shapes.extents import is_open, largest, lowest
from workbench.targets.c.functions import Functions, KernelCall
from workbench.targets.c.instructions import ALIGNMENT, LEAST_PARALLEL_PRODUCTS, Cpu, Instructions
from workbench.targets.c.kernels.candidates import Candidate, OperandType, ceil_div, fitted, runs_of
from workbench.targets.c.kernels.convolution import Convolution
from workbench.targets.c.kernels.packing import PackedWeights

# WB_MAX_ROWS, in kernels/gemm.h.
_MOST_TILE_ROWS = 6


class ConvCall(KernelCall):
    """That of a weighted layer. The operands are those of wb_operands, in kernels/conv.h."""


def conv_call(
    cpu: Cpu, conv: Convolution, candidate: Candidate, packed: PackedWeights, parts: int | None = None
) -> ConvCall:
    g, kernel, operand = conv.geometry, candidate.kernel, f"WB_{candidate.operand.name}"
    parts, sizes = (
        parts or cpu.parts(largest(g.products), LEAST_PARALLEL_PRODUCTS),
        _scratch_bytes(g, candidate := fitted(candidate, g), cpu.instructions),
    )
    is_float = candidate.operand == OperandType.FP32
    is_dense = kernel == "direct" and (g.batch, g.groups, g.kernel, g.input) == (1, 1, (1, 1), g.output)
    has_open_rows = is_dense and is_float and not g.is_padded and is_open(g.pixels)
    may_be_one_row = has_open_rows and lowest(g.pixels) == 1
    may_be_few_rows = has_open_rows and lowest(g.pixels) <= _MOST_TILE_ROWS

    def define(functions: Functions) -> str:
        functions.headers.update([f"{kernel}.h", *["one_row.h"] * may_be_one_row, *["few_rows.h"] * may_be_few_rows])
        limits, activate = conv.activation.limits if conv.activation else None, "NULL"
        if conv.activation and limits is None:
            lines, head = render_vector_function(C, conv.activation.expression), "static inline WB_TARGET wb_vector"
            activate = functions.define("activation", "function.c", head=head, parameters=["wb_vector x"], lines=lines)
        residual, output = _type(conv.residual, conv.residual_quantization), _type(conv.writes, conv.quantization)
        sums = "FLOAT" if is_float else "INTEGRAL_FLOAT" if kernel == "depthwise" else "INTEGER"
        epilogue = f"WB_{sums}_SUMS", residual[0], output[0], activate
        # These two are compiled once for all shapes, and the others for each.
        is_general, tile = kernel in ("direct", "winograd"), candidate.tile if kernel == "winograd" else ()
        return functions.define(
            kernel,
            "conv.c",
            conv.layers,
            g=g,
            input=_type(conv.x, conv.x_quantization),
            residual=residual,
            output=output,
            limits=limits or (-inf, inf),
            activate=activate,
            gemm_panel=functions.instance("gemm_panel", candidate.vectors, operand) if is_general else "NULL",
            epilogue="NULL" if kernel == "matvec" else functions.instance("epilogue", *epilogue),
            one_row=functions.instance("one_row", candidate.vectors) if may_be_one_row else "",
            few_rows=functions.instance("few_rows", candidate.vectors) if may_be_few_rows else "",
            candidate=candidate,
            parts=parts,
            image_weight_bytes=conv.weights.count * 4 // g.batch if isinstance(conv.weights, Buffer) else 0,
            scratch=sizes,
            kernel=functions.instance(kernel, operand, *tile) if is_general else f"wb_{kernel}",
            arguments="" if is_general else f", {operand}",
        )

    scratch = Buffer("scratch", UINT8, parts * sum(sizes)) if any(sizes) else None
    operands, precision = (conv.x, *packed, conv.residual, conv.writes, scratch), "fp32" if is_float else "int8"
    step = _title(g, candidate), conv.layers, conv.writes, operands, define, parts
    return ConvCall(*step, conv.flops, precision, conv.may_overwrite, scratch=scratch)


def _scratch_bytes(g: Geometry, candidate: Candidate, instructions: Instructions) -> list[int]:
    """Of one part: for the staged input, the widened weights and the sums."""
    panel = candidate.vectors * instructions.lanes
    if candidate.kernel == "matvec":
        sizes = [0 if candidate.operand == OperandType.FP32 else g.channels * candidate.operand + 3, 0, 0]
    elif candidate.kernel == "depthwise":
        sizes = [0, 0, candidate.band * round_up(g.channels, panel) * 4]
    elif candidate.kernel == "winograd":
        # An odd number of lines between the points spreads them over the sets of the cache.
        lines = ceil_div(candidate.band * g.channels * candidate.operand, ALIGNMENT) | 1
        sizes = [
            candidate.points * lines * ALIGNMENT,
            0,
            (16 + candidate.band * (candidate.points + 1)) * panel * 4,
        ]
    else:
        depth = largest(g.depth)
        _, runs, words, _ = runs_of(replace(g, filters=1), np.empty(depth, np.int8), candidate.operand).shape
        # A run that ends inside a word reads on to its end, where the weights are zero.
        is_whole = runs * words * 4 == depth * candidate.operand
        is_as_read = candidate.operand == OperandType.FP32 or (
            candidate.operand == OperandType.INT8 and instructions.family == "x86_64"
        )
        staged = g.reach(0, candidate.band) * g.reach(1, g.output[1]) * g.channels * candidate.operand + 3
        sizes = [
            0 if is_as_read and is_whole and not g.is_padded else staged,
            runs * words * panel * 4 if candidate.operand == OperandType.INT16 else 0,
            candidate.band * g.output[1] * panel * 4,
        ]
    return [round_up(largest(size), ALIGNMENT) for size in sizes]


def _title(g: Geometry, candidate: Candidate) -> str:
    if candidate.kernel == "winograd":
        return "Winograd, tiles of {}×{}".format(*candidate.tile)
    if candidate.kernel == "matvec":
        return "Matrix-vector"
    if candidate.kernel == "direct" and (g.kernel, g.stride, g.groups) == ((1, 1), (1, 1), 1):
        return "Matrix product"
    return "{} {}×{}".format(candidate.kernel.capitalize(), *g.kernel) + f", stride {max(g.stride)}" * (
        max(g.stride) > 1
    )


def _type(buffer: Buffer | None, quantization: Quantization | None) -> tuple[str, Quantization | None]:
    return "WB_QUANTIZED" if quantization else "WB_FLOAT" if buffer else "WB_NONE", quantization
