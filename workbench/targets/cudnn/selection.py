"""TopK, suppression and NonZero, by the runtime's kernels/selection.cuh. Each gives a row to one block of threads."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.expressions import BOOL, FLOAT32, INT64, Buffer, DType, Expression, call, kind_for
from workbench.compiler.ir.operations import Sort, TensorOperation
from workbench.compiler.ir.program import Operation
from workbench.compiler.ir.sequential import NonMaxSuppression, NonZero
from workbench.compiler.ir.suppress import Suppress
from workbench.compiler.ir.tensor import Tensor, filled, positions, view_of, weight_buffer
from workbench.compiler.kernels import Kernel
from workbench.compiler.lower.graph import Compilation
from workbench.compiler.lower.operators.selection import gather_along
from workbench.network.findings import Finding

# Comparing all pairs of a short row keeps more threads busy than a block for each row does.
_LONGEST_SHORT_ROW, _MOST_SHORT_PAIRS = 256, 2**28
_SHARED_BYTES = 32 * 1024
_SUPPRESSION_THREADS = 512


@dataclass(frozen=True, eq=False)
class BlockKernel(Operation):
    """A call of wb::<function>, whose first template argument is the threads of a block."""

    layers: tuple[str, ...]
    function: str
    blocks: int
    block_threads: int
    settings: tuple[int, ...]
    inputs: tuple[Buffer | None, ...]
    outputs: tuple[Buffer | None, ...]
    flops: int = 0
    subgroup = 1

    @property
    def threads(self) -> int:
        return self.blocks * self.block_threads

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return tuple(dict.fromkeys(filter(None, self.inputs)))

    @property
    def results(self) -> tuple[Buffer, ...]:
        return tuple(filter(None, self.outputs))

    @property
    def writes(self) -> Buffer:
        return self.results[0]

    def statement(self, addresses: Mapping[Buffer, str]) -> str:
        settings = ", ".join(str(setting).lower() for setting in (self.block_threads, *self.settings))
        pointers = ", ".join(addresses[x] if x else "nullptr" for x in (*self.inputs, *self.outputs))
        return f"wb::{self.function}<{settings}>(thread / {self.block_threads}, {pointers});"


def refuse_counted_outputs(compilation: Compilation) -> None:
    """The engine's interface has no way to give a count."""
    reason = (
        "Its size depends on the data, and only the target c has such outputs. For a detector, cut the network "
        "before its NonMaxSuppression and add one of a fixed size with `workbench suppress PROJECT`."
    )
    counted = (port for port in compilation.program.outputs if port.elements)
    compilation.findings += [Finding(layer=port.name, op="Output", reason=reason) for port in counted]


def _threads_for(length: int) -> int:
    return 1024 if length > 4096 else 256


def _buffer(scope: Scope, x: Tensor | None, dtype: DType) -> Buffer | None:
    if x and x.constant is not None:
        return weight_buffer(scope.names[0], x.constant.astype(dtype).ravel())
    return None if x is None else scope.builder.packed(replace(scope.claimed(x), dtype=dtype))


def _accepts_sort(operation: Sort) -> bool:
    length = operation.x.shape[-1]
    return length > _LONGEST_SHORT_ROW or operation.x.count * length > _MOST_SHORT_PAIRS


def _emit_sort(operation: Sort, scope: Scope) -> list[Tensor]:
    x, places, kind = operation.x, operation.outputs[1], kind_for(operation.x.dtype)
    source, length, k = scope.builder.packed(replace(scope.claimed(x), dtype=kind)), x.shape[-1], places.shape[-1]
    rows, room, rank_bytes = x.count // length, 1 << (k - 1).bit_length(), 2 * kind.itemsize
    is_shared = room * rank_bytes <= _SHARED_BYTES
    scratch = None if is_shared else Buffer("scratch", INT64, rows * room * rank_bytes // INT64.itemsize)
    settings, work = (length, k, operation.descending, room, is_shared), x.count + rows * k * k.bit_length()
    operands = (source,), (places.buffer, scratch)
    scope.builder.add(BlockKernel(operation.layers, "top_k", rows, _threads_for(length), settings, *operands, work))
    return [gather_along(scope, replace(view_of(source, x.shape), dtype=x.dtype), x.rank - 1, places), places]


def _emit_non_zero(operation: NonZero, scope: Scope) -> list[Tensor]:
    length, operands = operation.x.count, ((_buffer(scope, operation.x, BOOL),), operation.results)
    settings = length, operation.writes.count
    scope.builder.add(BlockKernel(operation.layers, "non_zero", 1, _threads_for(length), settings, *operands, length))
    return list(operation.outputs)


def _add_suppression(scope: Scope, operation: NonMaxSuppression, groups: Tensor | None, kept: Tensor) -> None:
    """`kept` gets a row of boxes for each class of each sample."""
    samples, classes, boxes = operation.scores.shape
    inputs = (
        *(_buffer(scope, x, FLOAT32) for x in (operation.boxes, operation.scores)),
        *(_buffer(scope, x, INT64) for x in (groups, operation.used, operation.most)),
        *(_buffer(scope, x, FLOAT32) for x in (operation.overlap, operation.least_score)),
    )
    settings, shape = (boxes, classes, kept.shape[-1], operation.is_centered), (samples * classes, _SUPPRESSION_THREADS)
    scope.builder.add(
        BlockKernel(operation.layers, "suppress", *shape, settings, inputs, (kept.buffer,), operation.flops)
    )


def _emit_suppress(operation: Suppress, scope: Scope) -> Tensor:
    used, most = (filled((), INT64, x.shape[1]) for x in (operation.scores, operation.output))
    settings = used, most, operation.overlap, filled((), FLOAT32, 0), False
    as_one_class = NonMaxSuppression(operation.layers, (), operation.corners, operation.scores.with_axis(1), *settings)
    _add_suppression(scope, as_one_class, operation.classes, operation.output)
    return operation.output


def _emit_non_max_suppression(operation: NonMaxSuppression, scope: Scope) -> list[Tensor]:
    """Each class of each sample is suppressed by itself, and then the gaps between their lists are closed."""
    builder, layers, (samples, classes, boxes) = scope.builder, operation.layers, operation.scores.shape
    most, (room, _) = operation.most.constant, operation.output.shape
    each = boxes if most is None else min(max(1, int(most)), boxes)
    lists = builder.allocate(layers, (samples * classes, each), INT64)
    _add_suppression(scope, operation, None, lists)
    kept = lists.reshaped((lists.count,))
    is_box = scope.combined(lambda box: call("less", -1, box), kept, dtype=BOOL)
    cells, found = builder.allocate(layers, (room,), INT64), operation.outputs[1]
    builder.emit(NonZero(layers, (cells, found), is_box))

    def number(row: Expression, column: Expression, cell: Expression, box: Expression, found: Expression) -> Expression:
        sample, kind = call("div", cell, classes * each), call("remainder", call("div", cell, each), classes)
        own = call("where", call("equal", column, 0), sample, call("where", call("equal", column, 1), kind, box))
        return call("where", call("less", row, found), own, 0)

    columns = cells.with_axis(1), gather_along(scope, kept, 0, cells).with_axis(1)
    operands = positions((room, 3), 0), positions((room, 3), 1), *columns, found
    return [scope.combined(number, *operands, dtype=INT64), found]


def _always(_: TensorOperation) -> bool:
    return True


KERNELS: tuple[Kernel[Any], ...] = (
    Kernel(Sort, _accepts_sort, _emit_sort),
    Kernel(NonZero, _always, _emit_non_zero),
    Kernel(Suppress, _always, _emit_suppress),
    Kernel(NonMaxSuppression, _always, _emit_non_max_suppression),
)
