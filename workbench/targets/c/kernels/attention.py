"""Fused attention in float32, by kernels/attention.h, which reads its operands where they lie."""

from typing import Any

from workbench.compiler.decompose.attention import reads_cache
from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.expressions import FLOAT32, Buffer, Load, kind_for
from workbench.compiler.ir.operations import Attention
from workbench.compiler.ir.tensor import Tensor, view_of
from workbench.compiler.passes.plan_memory import round_up
from workbench.network.shapes.extents import largest, lowest
from workbench.targets.c.functions import Functions, KernelCall
from workbench.targets.c.instructions import LEAST_PARALLEL_PRODUCTS, Cpu
from workbench.targets.c.kernels.convolution import LEAST_PACKED_PRODUCTS, packed_for

# WB_ATTENTION_BAND.
_BAND = 24
_PARAMETERS = "float *y", *(f"const float *{name}" for name in ("q", "k", "v", "mask")), "float *scratch"


def accepts(operation: Attention) -> bool:
    """With one query, packing the keys and the values would take longer than multiplying them."""
    is_large = operation.flops >= 4 * LEAST_PACKED_PRODUCTS and largest(operation.q.shape[2]) > 1
    is_large = is_large and lowest(operation.k.shape[2]) > 0
    return is_large and all(kind_for(x.dtype) == FLOAT32 for x in operation.operands.values())


def emit(cpu: Cpu, operation: Attention, scope: Scope) -> Tensor:
    is_cached = reads_cache(operation)
    shape, (keys, depth) = operation.output.shape, operation.k.shape[2:]
    batch, heads, queries, value_depth = shape

    def view(x: Tensor, rows: int, columns: int, needs_rows: bool = False) -> Load:
        x = x.broadcast((*(1,) * (4 - x.rank), *x.shape[:-1], columns) if x.rank else (1, 1, 1, columns))
        if not _is_readable(x, needs_rows):
            x = view_of(packed_for(scope, x), x.shape)
        load = x.broadcast((batch, x.shape[1], rows, columns)).element
        assert isinstance(load, Load)
        return load

    # With the heads of a query side by side, the Transpose and the Reshape that follow cost nothing.
    y = scope.builder.allocate(operation.layers, shape, operation.output.dtype, (0, 2, 1, 3))
    views = {
        "y": view(y, queries, value_depth),
        "q": view(operation.q, queries, depth, needs_rows=True),
        "k": view(operation.k, keys, depth, needs_rows=is_cached),
        "v": view(operation.v, keys, value_depth, needs_rows=is_cached),
        "mask": view(operation.mask, queries, keys, needs_rows=True) if operation.mask else None,
    }
    vectors = cpu.instructions.panel_vectors(largest(keys)), cpu.instructions.panel_vectors(largest(value_depth))
    scores, sums = (round_up(count, each * cpu.lanes) for count, each in zip((keys, value_depth), vectors, strict=True))
    parts, floats = (
        cpu.parts(operation.flops // 2, LEAST_PARALLEL_PRODUCTS),
        round_up(largest((depth + _BAND) * scores + (keys + _BAND) * sums + is_cached * heads * (scores + 1)), 16),
    )

    def define(functions: Functions) -> str:
        fields = {
            "sizes": f"{batch}, {heads}, {queries}, {keys}, {depth}, {value_depth}",
            **{name: load.index.strides if load else (0,) * 4 for name, load in views.items()},
            "scale": float(operation.scale),
            "has_mask": operation.mask is not None,
            "zeroes_masked_rows": operation.zeroes_masked_rows,
            "vectors": vectors,
            "gemm_panels": tuple(functions.instance("gemm_panel", each, "WB_FP32") for each in vectors),
            "parts": parts,
            "scratch_floats": floats,
        }
        if is_cached:
            return functions.kernel("cached_attention", operation.layers, _PARAMETERS, _by_sample(operation, fields))
        return functions.kernel("attention", operation.layers, _PARAMETERS, fields)

    scratch = Buffer("scratch", FLOAT32, parts * floats)
    operands = *views.values(), scratch
    scope.builder.add(
        KernelCall("Attention", operation.layers, y.buffer, operands, define, parts, operation.flops, scratch=scratch)
    )
    return y


def _by_sample(operation: Attention, fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of a wb_cached_attention_shape."""
    (batch, heads, *rest), group = operation.q.shape, operation.group
    sizes = heads // group, group, rest[0], operation.k.shape[2], rest[1], operation.v.shape[3]
    one, apart = fields | {"sizes": ", ".join(map(str, sizes))}, {}
    for name in ("y", "q", "k", "v", "mask"):
        apart[name], head, row, column = fields[name]
        one[name] = (head, 0, row, column) if name in ("k", "v") else (head * group, head, row, column)
    return {"one": tuple(one.values()), "samples": batch, **apart}


def _is_readable(x: Tensor, needs_rows: bool) -> bool:
    """Whether it is a view of float32, and if need be one whose rows are contiguous."""
    load = x.element
    if not isinstance(load, Load) or not x.is_view or load.buffer.dtype != FLOAT32:
        return False
    return not needs_rows or x.shape[-1] == 1 or load.index.strides[-1] == 1
