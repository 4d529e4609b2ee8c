"""The dialect of CUDA, with the helpers of the `cudnn` target's runtime/kernels/loops.cuh."""

from workbench.compiler.ir.expressions import FLOAT32, INT64
from workbench.compiler.render.dialect import GpuDialect

CUDA = GpuDialect(
    types={"float32": "float", "float64": "double", "float16": "__half", "bfloat16": "__nv_bfloat16", "bool": "bool"},
    functions={
        FLOAT32: {
            "max": "wb::max({0}, {1})",
            "min": "wb::min({0}, {1})",
            "round_to_half": "wb::round_to<__half>({0})",
            "round_to_bfloat": "wb::round_to<__nv_bfloat16>({0})",
            "to_e4m3": "wb::to_e4m3({0})",
        },
        INT64: {"from_e4m3": "wb::from_e4m3({0})"},
    },
    unroll="#pragma unroll",
    unroll_by="#pragma unroll {count}",
    as_int="{0}",
    pointer="const auto* {name} = {address};",
    load="wb::element({pointer}, {operands})",
    load_vector="wb::load<{width}>({pointer}, {operands})",
    vector_type="wb::Vector<{type}, {width}>",
    define_vector="const auto {name} = {value};",
    define_vector_after=("const auto {name} = [&] {{", "{statements}", "  return {value};", "}}();"),
    store="wb::store({address}, {index}, {values});",
    fill="wb::fill({name}, {value});",
    fill_rows="wb::fill({name}, {value});",
    small_integer="int",
    combiner="wb::{reducer}<{type}>",
    reduce_lanes="wb::reduce_lanes<{combiner}>({values})",
    reduce_subgroup="wb::all_reduce<{size}, {combiner}, threads % 32 == 0>({values});",
    byte_to_float="wb::byte_as_float({0})",
    divide="wb::divide({0}, {divisor}, {reciprocal})",
    round_to_int="wb::nearest(fminf(fmaxf({0}, {low}), {high})) + {zero}",
    approximations={"sigmoid": "__fdividef(1.0f, 1.0f + __expf(-{0}))"},
)
