"""Attention over a key-value cache as loops, which read the cache where it lies.

Two separate products would each have their operand copied for a kernel, or repeated for the heads that share it.
"""

from functools import partial

from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.expressions import FLOAT32, Expression, call, kind_for
from workbench.compiler.ir.operations import Attention, Norm
from workbench.compiler.ir.tensor import Tensor, view_of
from workbench.compiler.kernels import Kernel
from workbench.network.shapes.extents import is_open, lowest


def reads_cache(operation: Attention) -> bool:
    """Its keys change in number apart from its queries, of which there may be only one."""
    keys, queries = operation.k.shape[2], operation.q.shape[2]
    is_float = all(kind_for(x.dtype) == FLOAT32 for x in operation.operands.values())
    return is_float and is_open(keys) and keys != queries and lowest(keys) > 0 and lowest(queries) == 1


def by_loops(operation: Attention, scope: Scope) -> Tensor:
    builder, (batch, heads, queries, _), keys = scope.builder, operation.q.shape, operation.k.shape[2]
    grouped, shape = (batch, heads // operation.group, operation.group, queries), (batch, heads, queries, keys)

    def product(rows: Tensor, columns: Tensor) -> Tensor:
        """Of [batch, heads, queries, n] and [batch, shared heads, m, n]."""
        rows = builder.stored(rows).reshaped((*grouped, 1, rows.shape[-1]))
        terms = scope.combined(partial(call, "mul"), rows, columns.with_axis(2).with_axis(2), dtype=FLOAT32)
        return builder.reduced("add", terms, 1, FLOAT32, range(5)).reshaped((*shape[:3], columns.shape[2]))

    def scored(score: Expression, *mask: Expression) -> Expression:
        scaled = call("mul", score, operation.scale)
        return call("add", scaled, *mask) if mask else scaled

    masks = [operation.mask] if operation.mask else []
    scores = scope.combined(scored, product(operation.q, builder.stored(operation.k)), *masks, dtype=FLOAT32)
    scores, weights = view_of(builder.packed(scores), shape), builder.allocate(scope.names, shape, FLOAT32)
    (weights,) = builder.emit(Norm(scope.names, (weights,), "softmax", scores, (3,)))
    if operation.zeroes_masked_rows:
        weights = scope.combined(lambda x: call("where", call("equal", x, x), x, 0), weights, dtype=FLOAT32)
    result = product(weights, builder.stored(operation.v).moved(-1, -2))
    return scope.combined(lambda x: x, result)


CACHED_ATTENTION = Kernel(Attention, reads_cache, by_loops, {"symbols", "grouped_heads"})
