"""The kernels that list what they find: NonZero, and suppression by kernels/suppress.h and kernels/best_boxes.h."""

from dataclasses import replace
from functools import partial

import numpy as np

from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.expressions import FLOAT32, INT64, Buffer, DType
from workbench.compiler.ir.sequential import NonMaxSuppression, NonZero
from workbench.compiler.ir.suppress import Suppress
from workbench.compiler.ir.tensor import Tensor, weight_buffer
from workbench.targets.c.functions import Functions, KernelCall
from workbench.targets.c.kernels.convolution import packed_for

_RESULTS = "int64_t *rows", "int64_t *found"
_OF_SUPPRESSION = (
    "int32_t *scratch",
    *("const float *boxes", "const float *scores", "const int64_t *used", "const int64_t *most"),
    *("const float *overlap", "const float *least"),
)
_OF_BEST_BOXES = ("int64_t *kept", *_OF_SUPPRESSION[:3], "const int64_t *classes", "const float *overlap")


def emit_non_zero(operation: NonZero, scope: Scope) -> list[Tensor]:
    (rows, found), layers = operation.results, operation.layers
    lines = [
        "size_t total = 0;",
        "(void)part;",
        f"for (int64_t at = 0; at < {operation.x.count}; ++at) {{",
        f"  if (total < {rows.count}) rows[total] = at;",
        "  total += x[at] != 0;",
        "}",
        f"if (total < {rows.count}) memset(rows + total, 0, ({rows.count} - total) * sizeof *rows);",
        "*found = (int64_t)total;",
    ]

    def define(functions: Functions) -> str:
        source = {"head": "WB_FUNCTION void", "parameters": [*_RESULTS, "const uint8_t *x", "int part"], "lines": lines}
        return functions.define("non_zero", "function.c", layers, **source)

    operands = rows, found, packed_for(scope, operation.x)
    scope.builder.add(
        KernelCall(
            "Non-zero search", layers, rows, operands, define, 1, operation.flops, "integer", also_writes=(found,)
        )
    )
    return list(operation.outputs)


def _buffer(scope: Scope, x: Tensor | None, dtype: DType) -> Buffer | None:
    if x and x.constant is not None:
        return weight_buffer(scope.names[0], x.constant.astype(dtype).ravel())
    return None if x is None else packed_for(scope, replace(x, dtype=dtype))


def emit_best_boxes(operation: Suppress, scope: Scope) -> Tensor:
    kept, layers, (samples, boxes) = operation.writes, operation.layers, operation.scores.shape
    heap = Buffer("scratch", np.dtype(np.int32), boxes)
    shape = {"sizes": f"{samples}, 1, {boxes}", "is_centered": False, "room": operation.output.shape[1]}
    given = operation.corners, operation.scores, operation.classes, operation.overlap
    operands = kept, heap, *map(partial(_buffer, scope), given, (FLOAT32, FLOAT32, INT64, FLOAT32))

    def define(functions: Functions) -> str:
        return functions.kernel("best_boxes", layers, _OF_BEST_BOXES, shape)

    title = "Non-maximum suppression"
    scope.builder.add(KernelCall(title, layers, kept, operands, define, 1, operation.flops, scratch=heap))
    return operation.output


def emit_suppression(operation: NonMaxSuppression, scope: Scope) -> list[Tensor]:
    (rows, found), layers, (samples, classes, boxes) = operation.results, operation.layers, operation.scores.shape
    scratch = Buffer("scratch", np.dtype(np.int32), 2 * boxes)
    shape = {"sizes": f"{samples}, {classes}, {boxes}", "is_centered": operation.is_centered, "room": rows.count // 3}
    operands = (
        *(_buffer(scope, x, FLOAT32) for x in (operation.boxes, operation.scores)),
        *(_buffer(scope, x, INT64) for x in (operation.used, operation.most)),
        *(_buffer(scope, x, FLOAT32) for x in (operation.overlap, operation.least_score)),
    )
    call = KernelCall(
        "Non-maximum suppression",
        layers,
        rows,
        (rows, found, scratch, *operands),
        lambda functions: functions.kernel("suppress", layers, (*_RESULTS, *_OF_SUPPRESSION), shape),
        1,
        operation.flops,
        also_writes=(found,),
        scratch=scratch,
    )
    scope.builder.add(call)
    return list(operation.outputs)
