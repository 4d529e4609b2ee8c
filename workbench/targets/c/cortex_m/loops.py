"""The function of a loop on a microcontroller: in 32-bit integers where its ranges allow that, and in place."""

from dataclasses import dataclass, replace

from workbench.compiler.ir.dataflow import is_in_order
from workbench.compiler.ir.expressions import FLOAT32, INT64, Apply, Buffer, DType, Load, kind_of, walk
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.program import Loop
from workbench.compiler.render.c import C
from workbench.compiler.render.cpu_loops import render_cpu_loop
from workbench.compiler.render.dialect import CpuDialect, literal
from workbench.compiler.schedule.cpu import CpuSchedule, VectorMapping, map_vectors
from workbench.compiler.schedule.partition import partition_loop
from workbench.compiler.schedule.vectorizable import TRANSCENDENTAL
from workbench.targets.c.cortex_m.arena import OverlappingCall
from workbench.targets.c.cortex_m.cores import Core
from workbench.targets.c.cortex_m.integer_ranges import MULTIPLY_HIGH, Ranges
from workbench.targets.c.cortex_m.lanes import render_in_lanes
from workbench.targets.c.functions import PRECISIONS, Functions

_LARGEST = 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class _Int32Dialect(CpuDialect):
    """For a loop that `Ranges` has shown to fit, so that nothing overflows and nothing is divided by zero."""

    def literal(self, value: float, kind: DType) -> str:
        return "INT32_MIN" if value < -_LARGEST else literal(min(value, _LARGEST), kind)


_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "shift_right": ">>"}
_FORMS = {name: f"{{0}} {operator} {{1}}" for name, operator in _OPERATORS.items()}
_FORMS |= {"neg": "-{0}", MULTIPLY_HIGH: "(int32_t)((int64_t){0} * {1} >> 32)"}
_INT32 = replace(_Int32Dialect(**vars(C)), types={**C.types, "int64": "int32_t"}, functions={INT64: _FORMS})
# The kernels' own functions take the place of the C library's.
_OWN = {name: f"wb_{name}(wb_splat({{0}})).f" for name in (*TRANSCENDENTAL, "round", "sqrt", "abs")}
_GENERAL = replace(C, functions={**C.functions, FLOAT32: {**C.functions[FLOAT32], **_OWN}})


def loop_call(loop: Loop, core: Core, ranges: Ranges) -> OverlappingCall:
    if is_narrow := ranges.fits(loop):
        schedule = CpuSchedule(loop, tuple(VectorMapping(x, "scalar", 1, None, 1) for x in partition_loop(loop)), 1)
    else:
        schedule = map_vectors(loop, lanes=1, threads=1)
    in_lanes = render_in_lanes(_INT32, loop, core, ranges) if is_narrow else None
    body = in_lanes or render_cpu_loop(_INT32 if is_narrow else _GENERAL, schedule)
    leads = dict.fromkeys(_overwritable(loop) if len(schedule.mappings) == 1 else (), 0)
    parameters = [f"const {C.type_name(x.dtype)} *{name}" for name, (x, _) in body.operands.items()]
    parameters = [f"{C.type_name(loop.writes.dtype)} *y", *parameters, "int part"]

    def define(functions: Functions) -> str:
        functions.headers.update(["lanes.h"] if in_lanes else [])
        lines, head = ["(void)part;", *body.lines], "WB_FUNCTION void"
        return functions.define("loop", "function.c", loop.layers, head=head, parameters=parameters, lines=lines)

    parts = [*walk(loop.element), *(walk(loop.reduction.term) if loop.reduction else ())]
    is_table = any(isinstance(part, Load) and part.shift is not None for part in parts) and is_narrow
    title = "Loop" if any(isinstance(part, Apply) for part in parts) else "Table" if is_table else "Rearrangement"
    operands: list[Buffer | Load] = [
        loop.writes,
        *(Load(buffer, Index((), start)) for buffer, start in body.operands.values()),
    ]
    precision = next(name for kind, name in PRECISIONS.items() if kind in map(kind_of, parts))
    title = "Reduction" if loop.reduction else title
    return OverlappingCall(title, loop.layers, loop.writes, operands, define, 1, loop.flops, precision, leads=leads)


def _overwritable(loop: Loop) -> list[Buffer]:
    """The operands whose every element is read just before the result's. C lets only a byte alias another type."""
    return [
        buffer
        for buffer in (() if loop.reduction else loop.reads)
        if (loop.writes.dtype == buffer.dtype or loop.writes.dtype.itemsize == 1)
        and all(is_in_order(load, loop.shape) for load in loop.loads if load.buffer is buffer)
    ]
