"""Layer normalization and softmax over rows that lie in one piece: one pass, and one generated kernel."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.dataflow import Dataflow
from workbench.compiler.ir.expressions import FLOAT64, Buffer
from workbench.compiler.ir.operations import Norm
from workbench.compiler.ir.program import Loop, Operation, Program
from workbench.compiler.ir.tensor import Tensor, weight_buffer
from workbench.compiler.render.cuda import CUDA
from workbench.compiler.render.dialect import literal
from workbench.compiler.render.gpu_loops import ThreadBody, render_gpu_loop
from workbench.compiler.schedule.gpu import ENOUGH_THREADS, RowMapping, ThreadMapping, map_rows, map_threads
from workbench.network.shapes.extents import is_open, largest

# A warp holds a row in its registers.
_LONGEST_ROW = 4096
# Fewer elements than this are left to loops, which share a kernel with their neighbours.
_FEWEST_ELEMENTS = 2**13


@dataclass(frozen=True)
class RowResult:
    buffer: Buffer
    # A normalization's scale and bias. Those of a quantized result hold its scale and zero point.
    affine: tuple[Buffer, ...] = ()
    is_fp8: bool = False


@dataclass(frozen=True)
class RowNorm(Operation):
    layers: tuple[str, ...]
    # The method of the runtime's wb::Row.
    function: Literal["normalize", "softmax"]
    length: int
    x: Buffer
    outputs: tuple[RowResult, ...]
    flops: int = 0
    epsilon: float = 0.0
    # The loop that gives `x` inside this kernel, and whether `x` is also stored for other readers.
    source: Loop | None = None
    stores_x: bool = False
    # For each row of `x`, the row of the outputs that it goes to.
    places: Buffer | None = None

    @property
    def reads(self) -> tuple[Buffer, ...]:
        tables = (self.places, *(buffer for output in self.outputs for buffer in output.affine))
        return tuple(dict.fromkeys((*(self.source.reads if self.source else (self.x,)), *filter(None, tables))))

    @property
    def writes(self) -> Buffer:
        return self.outputs[0].buffer

    @property
    def results(self) -> tuple[Buffer, ...]:
        return (*(output.buffer for output in self.outputs), *[self.x] * self.stores_x)

    def bytes_of(self, buffer: Buffer) -> int:
        return self.source.bytes_of(buffer) if self.source else buffer.size_bytes

    @cached_property
    def mapping(self) -> RowMapping:
        rows = self.x.count // self.length
        mapping = map_rows(rows, self.length, self.x.dtype.itemsize)
        # A row of 12, 24 or 48 vectors would leave a quarter of its threads idle, so fewer take three each.
        subgroup, rest = divmod(self.length // mapping.width, 3)
        if not rest and subgroup in (4, 8, 16) and largest(rows) * subgroup >= ENOUGH_THREADS // 2:
            return RowMapping(mapping.width, subgroup, rows * subgroup)
        return mapping

    @property
    def subgroup(self) -> int:
        return self.mapping.subgroup

    @property
    def threads(self) -> int:
        return self.mapping.threads


def accepts(operation: Norm) -> bool:
    x, length = operation.x, operation.x.shape[operation.axes[-1]]
    # A softmax over another axis is mostly one over channels, which lie last in memory.
    has_one_axis = operation.is_over_rows or (operation.function == "softmax" and len(operation.axes) == 1)
    affine = filter(None, (operation.scale, operation.bias))
    has_rows = all(each.constant is not None and each.shape[-1:] == (each.count,) == (length,) for each in affine)
    is_large = largest(x.count) >= _FEWEST_ELEMENTS and not is_open(length) and 8 <= length <= _LONGEST_ROW
    return has_one_axis and x.dtype != FLOAT64 and is_large and has_rows


def emit(operation: Norm, scope: Scope) -> Tensor:
    x, last, is_softmax = operation.x, operation.axes[0], operation.function == "softmax"
    length = x.shape[last]
    rows = [
        np.full(length, neutral) if each is None else each.constant
        for each, neutral in ((operation.scale, 1), (operation.bias, 0))
    ]
    parameters = tuple(
        weight_buffer(scope.names[-1], np.ravel(np.array(row, x.dtype))) for row in rows if not is_softmax
    )
    leading = operation.output if operation.is_over_rows else x
    order = [*(axis for axis in leading.natural_order() if axis != last), last]
    result = (
        operation.output
        if operation.is_over_rows
        else scope.builder.allocate(operation.layers, x.shape, x.dtype, order)
    )
    source = scope.builder.packed(scope.claimed(x).transposed(order))
    function: Literal["normalize", "softmax"] = "softmax" if is_softmax else "normalize"
    outputs = (RowResult(result.buffer, parameters),)
    scope.builder.add(RowNorm(operation.layers, function, length, source, outputs, operation.flops, operation.epsilon))
    return result


def fuse_norm_inputs(program: Program) -> None:
    """Has each normalization compute the loop that gives its input, such as a residual sum, in that loop's place."""
    dataflow, replacements = Dataflow(program), dict[Operation, Operation | None]()
    for norm in (each for each in program.operations if isinstance(each, RowNorm)):
        loop = dataflow.producers.get(norm.x)
        if not isinstance(loop, Loop) or loop.reduction or loop in replacements:
            continue
        # A transposition needs a mapping of its own to read whole sectors.
        if loop.shape[-1] % norm.mapping.width == 0 and map_threads(loop).transposed_axis is None:
            layers, is_shared = tuple(dict.fromkeys(loop.layers + norm.layers)), dataflow.sole_reader(norm.x) is None
            fused = replace(norm, layers=layers, flops=norm.flops + loop.flops, source=loop, stores_x=is_shared)
            replacements |= {loop: fused, norm: None}
    program.operations = list(filter(None, (replacements.get(each, each) for each in program.operations)))


def render(norm: RowNorm, addresses: Mapping[Buffer, str]) -> ThreadBody:
    """Every load comes before the first store, so that their latencies pass together."""
    width = norm.mapping.width
    lines = [f"wb::Row<{CUDA.type_name(norm.x.dtype)}, {norm.length}, {width}, {norm.subgroup}> row(thread);"]
    if norm.source:
        body = render_gpu_loop(CUDA, ThreadMapping(norm.source, width), {**addresses, norm.x: "registers"}).run
        lines += ["row.compute([&](unsigned thread, auto registers) {", *(f"  {line}" for line in body), "});"]
    else:
        lines.append(f"row.read({addresses[norm.x]});")
    stores = [f"row.write({addresses[norm.x]});"] if norm.stores_x else []
    stores.append(f"row.{norm.function}({literal(norm.epsilon) if norm.function == 'normalize' else ''});")
    if norm.places:
        lines.append(f"const int place = row.place_in({addresses[norm.places]});")
        stores.append("row.move_to(place);")
    for number, output in enumerate(norm.outputs):
        address, *tables = (addresses[buffer] for buffer in (output.buffer, *output.affine))
        address = f"reinterpret_cast<wb::Fp8*>({address})" if output.is_fp8 else address
        lines += [f"const auto affine{number} = row.affine({', '.join(tables)});"] * bool(tables)
        stores.append(f"row.write({address}{f', affine{number}' * bool(tables)});")
    return ThreadBody(lines + stores)
