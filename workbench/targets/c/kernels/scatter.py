"""A scatter as a copy of the data, and one pass over the updates."""

from dataclasses import replace

from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.expressions import INT64
from workbench.compiler.ir.sequential import Scatter
from workbench.compiler.ir.tensor import Tensor
from workbench.compiler.render.c import C
from workbench.network.shapes.extents import is_open
from workbench.targets.c.functions import PRECISIONS, Functions, KernelCall
from workbench.targets.c.kernels.convolution import packed_for


def emit(operation: Scatter, scope: Scope) -> Tensor:
    y, layers, (count, width) = operation.writes, operation.layers, operation.updates.shape
    data, updates = (packed_for(scope, replace(x, dtype=y.dtype)) for x in (operation.data, operation.updates))
    element = C.type_name(y.dtype)
    place = "places[n]" if operation.places.shape[1] == 1 else f"places[n * {width} + i]"
    new = C.applied(operation.reducer, y.dtype, "*slot", "update") if operation.reducer else "update"
    size = y.count * y.dtype.itemsize
    rows, length = (f"(size_t){each}" if is_open(each) else each for each in (count, width))
    lines = [
        "(void)part;",
        f"if (y != data) memcpy(y, data, {f'(size_t){size}' if is_open(size) else f'{size}u'});",
        f"for (size_t n = 0; n < {rows}; ++n)",
        f"  for (size_t i = 0; i < {length}; ++i)",
        f"    if ({place} >= 0) {{",
        f"      const {element} update = updates[n * {length} + i];",
        f"      {element} *const slot = y + (size_t){place} * {length} + i;",
        f"      *slot = {new};",
        "    }",
    ]
    parameters = f"{element} *y", f"const {element} *data", "const int64_t *places", f"const {element} *updates"

    def define(functions: Functions) -> str:
        source = {"head": "WB_FUNCTION void", "parameters": [*parameters, "int part"], "lines": lines}
        return functions.define("scatter", "function.c", layers, **source)

    places = packed_for(scope, replace(operation.places, dtype=INT64))
    host = None if data in (updates, places) else data
    operands, precision = (y, data, places, updates), PRECISIONS[y.dtype]
    scope.builder.add(KernelCall("Scatter", layers, y, operands, define, 1, operation.flops, precision, host))
    return operation.output
