"""Split reductions: many terms are reduced to few results in two stages, so that the whole GPU shares the first.

At most one subgroup works on each result, so the mean of a whole image would leave nearly all threads idle:

    y = sum of x[r] for r below 65536

becomes `partial[p] = sum of x[512 * p + r] for r below 512`, and `y = sum of partial[p] for p below 128`. A reduction
whose first extent has no suitable divisor stays as it is.
"""

from dataclasses import replace
from math import prod

from workbench.compiler.ir.expressions import Buffer, Load, Total, kind_of
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.program import Loop, Operation, Program, Reduction
from workbench.compiler.ir.tensor import Tensor
from workbench.compiler.schedule.gpu import ENOUGH_THREADS, map_threads
from workbench.network.shapes.extents import largest

# A thread waits for memory once in every few passes. Up to this many, that costs less than a second launch.
_MOST_PASSES = 48


def split_reductions(program: Program) -> None:
    program.operations = [stage for loop in program.operations for stage in _stages(loop)]


def _stages(loop: Operation) -> list[Operation]:
    if not isinstance(loop, Loop) or (reduction := loop.reduction) is None:
        return [loop]
    mapping, (first, *rest) = map_threads(loop), reduction.extents
    passes = largest(mapping.iterations) // mapping.subgroup
    if passes <= _MOST_PASSES or largest(mapping.threads) > ENOUGH_THREADS // 4:
        return [loop]
    # Parts of whole vectors come first.
    divisors = [n for n in range(2, min(passes // 4, 1024) + 1) if first % n == 0]
    parts = max(
        divisors,
        key=lambda n: (not mapping.vectorizes_terms or bool(rest) or first // n % mapping.width == 0, n),
        default=1,
    )
    if parts == 1:
        return [loop]
    rank, kind, extents = len(loop.shape), kind_of(reduction.term), (first // parts, *rest)
    terms = Tensor(loop.shape + reduction.extents, kind, reduction.term).reshaped((*loop.shape, parts, *extents))
    partial = Buffer(f"{loop.writes.name}.parts", kind, parts * prod(loop.shape))
    early = Reduction(reduction.reducer, extents, terms.moved(rank, 0).element)
    late = Reduction(
        reduction.reducer, (parts,), Load(partial, Index.packed((*loop.shape, parts), (rank, *range(rank))))
    )
    return [
        Loop(loop.layers, (parts, *loop.shape), partial, Total(kind), early).coalesced(),
        replace(loop, reduction=late),
    ]
