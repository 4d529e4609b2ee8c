"""Running a program with NumPy, in an arena as the planner lays it out, to test the lowering with no GPU."""

import math

import numpy as np

from workbench.compiler.ir.expressions import BFLOAT16, Apply, Load, Number, Position, Select, kind_of
from workbench.compiler.ir.program import Loop
from workbench.compiler.passes.plan_memory import plan_arena

FUNCTIONS = {
    "sub": np.subtract,
    "mul": np.multiply,
    "div": lambda a, b: (a - np.fmod(a, b)) // b if a.dtype.kind == "i" else a / b,
    "remainder": np.fmod,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
    "max": np.maximum,
    "min": np.minimum,
    "neg": np.negative,
    "pow": np.power,
    "erf": np.vectorize(math.erf),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(x, 0),
    "round_to_half": lambda x: x.astype(np.float16),
    "round_to_bfloat": lambda x: x.astype(BFLOAT16),
}


def evaluate(program, inputs, run_other=None):
    """`run_other(step, memory)` gives the result of a step that is not a loop."""
    placement = plan_arena(program, alignment=16)
    arena = np.full(placement.size_bytes, 0xFF, np.uint8)

    def memory(buffer):
        if buffer.data is not None:
            return buffer.data.ravel()
        return arena[placement.offsets[buffer] :][: buffer.size_bytes].view(buffer.dtype)

    for port in program.inputs:
        memory(port.buffer)[:] = inputs[port.name].ravel()
    with np.errstate(all="ignore"):
        for step in program.steps:
            # A step that read its own destination would see this.
            if placement.offsets.get(step.may_overwrite) != placement.offsets[step.writes]:
                memory(step.writes).view(np.uint8)[:] = 0xFF
            memory(step.writes)[:] = (_run_loop if isinstance(step, Loop) else run_other)(step, memory).ravel()
    return {port.name: memory(port.buffer).reshape(port.shape).copy() for port in program.outputs}


def _run_loop(loop, memory):
    total = None
    if loop.reduction:
        terms = _values(loop.reduction.term, loop.shape + loop.reduction.extents, memory, None)
        reduce = {"add": np.sum, "mul": np.prod, "max": np.max, "min": np.min}[loop.reduction.reducer]
        total = reduce(terms.reshape(*loop.shape, -1), axis=-1)
    return _values(loop.element, loop.shape, memory, total)


def _values(expression, shape, memory, total):
    grid = np.indices(shape, sparse=True)

    def at(index):
        return np.broadcast_to(sum(s * axis for s, axis in zip(index.steps, grid, strict=True)) + index.offset, shape)

    def inside(bounds):
        return np.all([np.ones(shape, bool), *((at(b.index) >= 0) & (at(b.index) < b.limit) for b in bounds)], axis=0)

    def value(part):
        if isinstance(part, Load):
            mask, result = inside(part.bounds), np.zeros(shape, kind_of(part))
            places = (at(part.index) + (0 if part.shift is None else value(part.shift)))[mask]
            assert places.min(initial=0) >= 0
            result[mask] = memory(part.buffer)[places]
        elif isinstance(part, Position):
            result = at(part.index)
        elif isinstance(part, Apply) and part.function.startswith(("to_", "wrap_")):
            result = value(part.arguments[0]).astype(part.function.partition("_")[2])
        elif isinstance(part, Apply):
            kinds = {kind_of(argument) for argument in part.arguments[part.function == "where" :]}
            assert len(kinds) == 1, part.function
            result = (FUNCTIONS.get(part.function) or getattr(np, part.function))(*map(value, part.arguments))
        elif isinstance(part, Select):
            result = np.where(inside(part.bounds), value(part.inside), value(part.outside))
        else:
            result = np.full(shape, part.value) if isinstance(part, Number) else total
        return np.asarray(result).astype(kind_of(part))

    return value(expression)
