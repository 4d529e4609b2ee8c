"""The dialect of C99, with the macros and conversions of the `c` target's kernels/base.h and kernels/halves.h."""

from workbench.compiler.ir.expressions import FLOAT32
from workbench.compiler.render.dialect import CpuDialect

C = CpuDialect(
    types={"float32": "float", "float64": "double", "float16": "uint16_t", "bfloat16": "uint16_t", "bool": "uint8_t"},
    functions={
        FLOAT32: {
            "round_to_half": "wb_from_float16(wb_to_float16({0}))",
            "round_to_bfloat": "wb_from_bfloat16(wb_to_bfloat16({0}))",
        }
    },
    decode={"float16": "wb_from_float16({0})", "bfloat16": "wb_from_bfloat16({0})"},
    encode={"float16": "wb_to_float16({0})", "bfloat16": "wb_to_bfloat16({0})"},
    unroll="WB_UNROLL ",
    share="WB_PART_START({count}, {part}, {parts})",
)
