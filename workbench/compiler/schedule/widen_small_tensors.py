"""Holding small tensors between loops in float32, in place of a 16-bit float.

    a: float16[64] = Loop exp(x[i]);  y = Loop a[i] * 2    ->    a: float32[64] = Loop exp(x[i]);  y = Loop a[i] * 2

Loops compute in float32 anyway, and one this small takes as long as its launch. So rounding its result would lose
accuracy and gain no time. A Cast still rounds, since it says so in its expression. It does not apply to a tensor that a
kernel reads or writes, or to an output.
"""

from dataclasses import replace

from workbench.compiler.ir.expressions import FLOAT32, ROUNDINGS, Expression, Load, rewritten
from workbench.compiler.ir.program import Loop, Operation, Program

_MOST_ELEMENTS = 2**14


def widen_small_tensors(program: Program) -> None:
    loops = [each for each in program.operations if isinstance(each, Loop)]
    kernels = [each for each in program.operations if not isinstance(each, Loop)]
    fixed = {*program.results, *program.kept, *(buffer for kernel in kernels for buffer in kernel.reads)}
    narrow = (loop.writes for loop in loops if loop.writes.dtype in ROUNDINGS and loop.writes not in fixed)
    wide = {buffer: replace(buffer, dtype=FLOAT32) for buffer in narrow if buffer.count <= _MOST_ELEMENTS}

    def moved(part: Expression) -> Expression:
        return replace(part, buffer=wide[part.buffer]) if isinstance(part, Load) and part.buffer in wide else part

    def widened(loop: Operation) -> Operation:
        if not isinstance(loop, Loop) or wide.keys().isdisjoint((loop.writes, *loop.reads)):
            return loop
        reduction = loop.reduction and replace(loop.reduction, term=rewritten(loop.reduction.term, moved))
        writes = wide.get(loop.writes, loop.writes)
        return replace(loop, writes=writes, element=rewritten(loop.element, moved), reduction=reduction)

    program.operations = list(map(widened, program.operations))
