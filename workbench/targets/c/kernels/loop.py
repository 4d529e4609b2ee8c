"""The function of a loop, which is what every operation with no kernel of its own becomes."""

from workbench.compiler.ir.expressions import Apply, Load, kind_of, walk
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.program import Loop
from workbench.compiler.passes.keep_state import Renewal
from workbench.compiler.render.c import C
from workbench.compiler.render.cpu_loops import render_cpu_loop
from workbench.compiler.schedule.cpu import map_vectors
from workbench.targets.c.functions import PRECISIONS, Functions, KernelCall
from workbench.targets.c.instructions import Cpu


def loop_call(loop: Loop, cpu: Cpu) -> KernelCall:
    schedule = map_vectors(loop, cpu.lanes, cpu.threads)
    body = render_cpu_loop(C, schedule)
    restrict = "" if isinstance(loop, Renewal) else "WB_RESTRICT "
    parameters = [f"const {C.type_name(x.dtype)} *{restrict}{name}" for name, (x, _) in body.operands.items()]
    parameters = [f"{C.type_name(loop.writes.dtype)} *{restrict}y", *parameters, "int part"]
    lines = ["(void)part;"] * (schedule.parts == 1) + body.lines

    def define(functions: Functions) -> str:
        head = "WB_FUNCTION void"
        return functions.define("loop", "function.c", loop.layers, head=head, parameters=parameters, lines=lines)

    parts = [*walk(loop.element), *(walk(loop.reduction.term) if loop.reduction else ())]
    title = f"{'Vector' if schedule.uses_vectors else 'Scalar'} {'reduction' if loop.reduction else 'loop'}"
    title = title if loop.reduction or any(isinstance(part, Apply) for part in parts) else "Rearrangement"
    starts = [Load(buffer, Index((), start)) for buffer, start in body.operands.values()]
    precision = next(name for kind, name in PRECISIONS.items() if kind in map(kind_of, parts))
    return KernelCall(
        title, loop.layers, loop.writes, [loop.writes, *starts], define, schedule.parts, precision=precision
    )
