"""Has a loop read through a copy that only moves whole rows, by a table of where each row comes from.

    a = Loop x[rows of windows, in the order of the image]
    b = Loop skip + a[rows rolled by 3]    ->    b = Loop skip + x[i1 + 96 * table[i0]]

Inlining does this where the two indices make an affine one. Swin's shifted windows do not, and neither does an
upsampling that is read as a matrix. The table is worked out here, and saves a pass over memory.
"""

from dataclasses import replace
from math import gcd

import numpy as np

from workbench.compiler.ir.dataflow import Dataflow
from workbench.compiler.ir.evaluate import evaluate
from workbench.compiler.ir.expressions import (
    INT64,
    Buffer,
    Expression,
    Load,
    Number,
    Position,
    Select,
    call,
    indices_in,
    loads_in,
    rewritten,
    walk,
)
from workbench.compiler.ir.index import Index, NotAffine
from workbench.compiler.ir.program import Loop, Program
from workbench.compiler.ir.tensor import Tensor, constant_tensor
from workbench.compiler.passes.remove_dead_code import remove_dead_code
from workbench.network.tensors import Array

# With shorter rows, the table would be a good part of what is read.
_SHORTEST_ROW = 32


def compose_gathers(program: Program) -> None:
    dataflow, copies = Dataflow(program), dict[Buffer, Loop]()
    for at, loop in enumerate(program.operations):
        if not isinstance(loop, Loop) or loop.reduction or loop.has_symbols or loop.writes in program.kept:
            continue
        for buffer in loop.reads:
            if buffer in copies and dataflow.sole_reader(buffer):
                loop = _reading_through(loop, copies[buffer]) or loop
        program.operations[at] = loop
        if isinstance(loop.element, Load | Select) and loop.writes not in program.parts:
            copies[loop.writes] = loop
    remove_dead_code(program)


def in_rows(x: Tensor, length: int) -> Tensor | None:
    """The same elements with a last axis of `length`, if that takes no copy."""
    splits = x.shape[-1] % length == 0
    try:
        shape = (*x.shape[:-1], x.shape[-1] // length, length) if splits else (x.count // length, length)
        return x.reshaped(shape) if x.count % length == 0 else None
    except NotAffine:
        return None


def source_rows(x: Tensor) -> tuple[Buffer, Array] | None:
    """If each row of `x` is a whole row of one tensor in memory: its buffer, and those rows, with -1 for padding."""
    loads = _copied(x.element)
    if not loads or len({load.buffer for load in loads}) > 1 or any(load.index.strides[-1] != 1 for load in loads):
        return None
    if any(index.strides[-1] for load in loads if load.shift for index in indices_in(load.shift)):
        return None

    def place(part: Expression) -> Expression:
        if not isinstance(part, Load) or part.buffer is not loads[0].buffer:
            return part
        position = Position(part.index) if part.shift is None else call("add", Position(part.index), part.shift)
        return Select(part.bounds, position, Number(-1, INT64))

    length, places = x.shape[-1], replace(x, element=rewritten(x.element, place))
    ends = places.sliced(x.rank - 1, range(0, length, max(1, length - 1)))
    found = evaluate(ends.element, ends.shape, constant_memory)
    first, last = found[..., 0], found[..., -1]
    are_whole = np.where(first < 0, last < 0, (first % length == 0) & (last == first + length - 1))
    return (loads[0].buffer, first.ravel() // length) if are_whole.all() and _bounds_take_whole_rows(x) else None


def constant_memory(buffer: Buffer) -> Array:
    assert buffer.data is not None
    return buffer.data.ravel()


def _copied(element: Expression) -> list[Load]:
    """The loads of computed tensors that it chooses among. Empty if it does anything else."""
    if isinstance(element, Select):
        inside, outside = _copied(element.inside), _copied(element.outside)
        return inside + outside if inside and outside else []
    if not isinstance(element, Load) or element.buffer.data is not None:
        return []
    by_table = element.shift is None or all(load.buffer.data is not None for load in loads_in(element.shift))
    return [element] if by_table else []


def _bounds_take_whole_rows(x: Tensor) -> bool:
    bounds = (bound for part in walk(x.element) if isinstance(part, Load | Select) for bound in part.bounds)
    length, across = x.shape[-1], [bound for bound in bounds if bound.index.strides[-1]]
    return all(bound.index.moves_in_vectors(x.rank - 1, length) and bound.limit % length == 0 for bound in across)


def _reading_through(loop: Loop, copy: Loop) -> Loop | None:
    length = gcd(loop.shape[-1], copy.shape[-1])
    reader, copied = (in_rows(each.tensor, length) for each in (loop, copy))
    found = source_rows(copied) if length >= _SHORTEST_ROW and copied else None
    if not reader or not found or found[0].dtype != copy.writes.dtype or found[1].min() < 0:
        return None
    (source, rows), column, loads = found, Index.axis(reader.rank, reader.rank - 1), {}
    for load in (load for load in loads_in(reader.element) if load.buffer is copy.writes):
        if (read := source_rows(replace(reader, element=load))) is None:
            return None
        table = constant_tensor("rows", rows[read[1]].astype(np.int32).reshape(*reader.shape[:-1], 1))
        loads[load] = Load(source, column, load.bounds, call("mul", table.broadcast(reader.shape).element, length))
    element = rewritten(reader.element, lambda part: loads.get(part, part) if isinstance(part, Load) else part)
    return Loop(tuple(dict.fromkeys(copy.layers + loop.layers)), reader.shape, loop.writes, element)
