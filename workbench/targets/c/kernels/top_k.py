"""TopK by selection, in kernels/top_k.h. The kernel finds the positions, and a loop then fetches the values."""

from dataclasses import replace
from math import prod

from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.expressions import INT64, Buffer, kind_for
from workbench.compiler.ir.operations import Sort
from workbench.compiler.ir.tensor import Tensor, view_of
from workbench.compiler.lower.operators.selection import gather_along
from workbench.compiler.schedule.cpu import LEAST_PARALLEL_WORK
from workbench.network.shapes.extents import largest, maximum, minimum
from workbench.targets.c.functions import PRECISIONS, KernelCall
from workbench.targets.c.instructions import Cpu
from workbench.targets.c.kernels.convolution import packed_for

_PARAMETERS = "int64_t *places", "int64_t *scratch", "const void *x"
# With less room beyond k, a small k would start a selection every few elements.
_LEAST_SPARE_ROOM = 16


def emit(cpu: Cpu, operation: Sort, scope: Scope) -> list[Tensor]:
    x, places, kind = operation.x, operation.outputs[1], kind_for(operation.x.dtype)
    source, length, k = packed_for(scope, replace(x, dtype=kind)), x.shape[-1], places.shape[-1]
    rows, room = prod(x.shape[:-1]), minimum(length, k + maximum(k, _LEAST_SPARE_ROOM))
    parts = min(largest(rows), cpu.parts(largest(x.count), LEAST_PARALLEL_WORK))
    scratch = Buffer("scratch", INT64, parts * 4 * room)
    shape = {
        "type": f"WB_TOP_K_{kind.name.upper()}",
        "descending": operation.descending,
        "sizes": f"{rows}, {length}, {k}",
        "room": room,
        "parts": parts,
    }
    call = KernelCall(
        "Top-k selection",
        operation.layers,
        places.buffer,
        (places.buffer, scratch, source),
        lambda functions: functions.kernel("top_k", operation.layers, _PARAMETERS, shape),
        parts,
        largest(x.count + rows * k * largest(k).bit_length()),
        PRECISIONS[kind],
        scratch=scratch,
    )
    scope.builder.add(call)
    return [gather_along(scope, replace(view_of(source, x.shape), dtype=x.dtype), x.rank - 1, places), places]
