"""Computes attention's queries, keys and values in one matrix product, where they come from the same input.

    q = MatMul(x, Wq)
    k = MatMul(x, Wk)    ->    y = MatMul(x, [Wq; Wk; Wv]), and q, k and v are views of its columns
    v = MatMul(x, Wv)

One wide product takes one launch, reads `x` once and fills a GPU better. It applies only to products that nothing but
the attention reads, since that takes its operands with any strides, and that end with no more than a scale and a bias.
"""

from dataclasses import replace

import numpy as np

from workbench.compiler.ir.dataflow import Dataflow, alias_of
from workbench.compiler.ir.epilogue import Epilogue
from workbench.compiler.ir.expressions import Buffer
from workbench.compiler.ir.operations import Attention, MatMul
from workbench.compiler.ir.program import Operation, Program
from workbench.compiler.ir.tensor import constant_tensor, view_of
from workbench.compiler.kernels import KernelTable
from workbench.network.tensors import Array


def merge_projections(program: Program, table: KernelTable) -> None:
    dataflow = Dataflow(program)
    groups: dict[object, list[MatMul]] = {}
    for each in program.operations:
        reader = dataflow.sole_reader(each.writes)
        if (
            isinstance(each, MatMul)
            and isinstance(reader, Attention)
            and each.is_projection
            and each.has_constant_filters
        ):
            key = reader, each.x, each.quantization, each.writes.dtype, each.output.shape[:-1]
            groups.setdefault(key, []).append(each)
    replacements: dict[Operation, list[Operation]] = {}
    for group in (group for group in groups.values() if len(group) > 1):
        merged, start = _merged(group), 0
        if table.accepts(merged):
            for each in group:
                columns = merged.output.sliced(merged.axis, range(start, start := start + each.filters))
                replacements[each] = [alias_of(each.writes, columns)]
            replacements[group[0]].insert(0, merged)
    program.operations = [new for old in program.operations for new in replacements.get(old, [old])]


def _merged(group: list[MatMul]) -> MatMul:
    def joined(rows: list[Array | None], neutral: float) -> Array | None:
        if all(row is None for row in rows):
            return None
        pairs = zip(group, rows, strict=True)
        return np.concatenate([np.full(each.filters, neutral) if row is None else row for each, row in pairs])

    first, layers = group[0], tuple(dict.fromkeys(name for each in group for name in each.layers))
    weights = np.concatenate([np.asarray(each.weights.constant).reshape(each.filters, -1) for each in group])
    buffer = Buffer(layers[0], first.writes.dtype, sum(each.writes.count for each in group))
    output = replace(view_of(buffer, (*first.output.shape[:-1], len(weights))), dtype=first.output.dtype)
    scale, bias = joined([each.epilogue.scale for each in group], 1), joined([each.epilogue.bias for each in group], 0)
    return replace(
        first,
        layers=layers,
        outputs=(output,),
        weights=constant_tensor(f"{layers[0]}.weights", weights),
        weight_scales=joined([each.weight_scales for each in group], 1),
        epilogue=Epilogue(scale, bias),
    )
