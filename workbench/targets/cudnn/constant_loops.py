"""Computes, while building, the loops that read only weights. Swin's masks take some twenty of them in each block.

    a = Loop @table[i0] - @table[i1]
    b = Attention(q, k, v, mask=a)    ->    b = Attention(q, k, v, mask=@a)

Simplifying a network leaves such layers in it where their results are larger than their operands.
"""

from dataclasses import replace

import numpy as np

from workbench.compiler.ir.dataflow import Dataflow
from workbench.compiler.ir.evaluate import evaluate
from workbench.compiler.ir.expressions import Buffer, Expression, Load, rewritten
from workbench.compiler.ir.program import Loop, Operation, Program
from workbench.compiler.ir.tensor import weight_buffer
from workbench.compiler.passes.compose_gathers import constant_memory
from workbench.compiler.passes.remove_dead_code import remove_dead_code
from workbench.targets.cudnn.attention import Attention

# A larger result would swell the weights file by more than its launch is worth.
_MOST_ELEMENTS = 2**20


def fold_constant_loops(program: Program) -> None:
    known, readers = dict[Buffer, Buffer](), Dataflow(program).readers
    for at, operation in enumerate(program.operations):
        if not known.keys().isdisjoint(operation.reads):
            program.operations[at] = operation = _reading(operation, known)
        if not isinstance(operation, Loop) or operation.reduction or operation.has_symbols:
            continue
        result = operation.writes
        if readers[result] and result.count <= _MOST_ELEMENTS and all(x.data is not None for x in operation.reads):
            with np.errstate(all="ignore"):
                values = evaluate(operation.element, operation.shape, constant_memory).astype(result.dtype)
            known[result] = weight_buffer(result.name, values.ravel())
    remove_dead_code(program)


def _reading(operation: Operation, known: dict[Buffer, Buffer]) -> Operation:
    """Other operations go on reading the loop's result in the arena."""

    def change(part: Expression) -> Expression:
        return replace(part, buffer=known[part.buffer]) if isinstance(part, Load) and part.buffer in known else part

    if isinstance(operation, Loop):
        terms = operation.reduction and replace(operation.reduction, term=rewritten(operation.reduction.term, change))
        return replace(operation, element=rewritten(operation.element, change), reduction=terms)
    if isinstance(operation, Attention) and operation.mask and operation.mask.buffer in known:
        return replace(operation, mask=replace(operation.mask, buffer=known[operation.mask.buffer]))
    return operation
