"""The function of a loop, which is what every operation with no kernel of its own becomes."""

from workbench.compiler.ir.expressions import FLOAT32, FLOAT64, INT64, Apply, kind_of, walk
from workbench.compiler.ir.program import Loop
from workbench.compiler.render.c import C
from workbench.compiler.render.cpu_loops import render_cpu_loop
from workbench.compiler.schedule.cpu import map_vectors
from workbench.targets.c.functions import Functions, Step

_PRECISIONS = {FLOAT64: "fp64", FLOAT32: "fp32", INT64: "integer"}


def render_loop(loop: Loop, functions: Functions) -> Step:
    schedule = map_vectors(loop, functions.cpu.lanes, functions.cpu.threads)
    body, is_parallel = render_cpu_loop(C, schedule), schedule.parts > 1
    parameters = [
        f"{C.type_name(loop.writes.dtype)} *WB_RESTRICT y",
        *(f"const {C.type_name(buffer.dtype)} *WB_RESTRICT {name}" for name, (buffer, _) in body.operands.items()),
        *["int part"] * is_parallel,
    ]
    function = functions.define(
        "loop", "function.c", loop.layers, head="WB_FUNCTION void", parameters=parameters, lines=body.lines
    )
    pointers = [functions.pointer(*operand) for operand in ((loop.writes, 0), *body.operands.values())]
    parts = [*walk(loop.element), *(walk(loop.reduction.term) if loop.reduction else ())]
    kernel = f"{'Vector' if schedule.uses_vectors else 'Scalar'} {'reduction' if loop.reduction else 'loop'}"
    computes = loop.reduction or any(isinstance(part, Apply) for part in parts)
    kinds = set(map(kind_of, parts))
    return Step(
        kernel if computes else "Rearrangement",
        function,
        (*pointers, *["part"] * is_parallel),
        schedule.parts,
        next(name for kind, name in _PRECISIONS.items() if kind in kinds),
    )
