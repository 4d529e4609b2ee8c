"""Attention in 16 bits, by the runtime's fused kernel or by cuDNN's."""

from contextlib import suppress
from dataclasses import dataclass, replace

from workbench.compiler.ir import operations
from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.dataflow import read_through
from workbench.compiler.ir.expressions import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    Buffer,
    Expression,
    Load,
    indices_in,
    kind_of,
    number,
    rewritten,
)
from workbench.compiler.ir.index import Index, NotAffine
from workbench.compiler.ir.program import Loop, Operation
from workbench.compiler.ir.tensor import Tensor
from workbench.network.shapes.extents import is_open, largest
from workbench.targets.cudnn.products import View, aligned_view

_DEEPEST_HEAD = 128
_PACK = 8
KEY_BLOCK = 16


@dataclass(frozen=True)
class ByteResult:
    """What is stored is `result * gains + zero`, in uint8 or fp8. `buffer` has a gain for each column of each head."""

    buffer: Buffer
    zero: float
    is_fp8: bool


@dataclass(frozen=True)
class Attention(Operation):
    """`softmax(scale * q @ transpose(k) + mask) @ v`. The views are of [batch, head, row, column]."""

    layers: tuple[str, ...]
    batch: int
    heads: int
    queries: int
    keys: int
    depth: int
    scale: float
    q: View
    k: View
    v: View
    mask: View | None
    y: View
    zeroes_masked_rows: bool = False
    # If it is not 0, the mask repeats after this many of the batch.
    mask_period: int = 0
    as_bytes: ByteResult | None = None

    @property
    def writes(self) -> Buffer:
        return self.y.buffer

    @property
    def flops(self) -> int:
        return largest(4 * self.writes.count * self.keys)


def accepts(operation: operations.Attention) -> bool:
    depth = operation.q.shape[-1]
    fits = not is_open(depth) and depth == operation.v.shape[-1] <= _DEEPEST_HEAD and depth % _PACK == 0
    return operation.q.dtype in (FLOAT16, BFLOAT16) and fits


def emit(operation: operations.Attention, scope: Scope) -> Tensor:
    (batch, heads, queries, depth), keys = operation.output.shape, operation.k.shape[2]
    # With the heads of a query side by side, the Transpose and the Reshape that follow cost nothing.
    result = scope.builder.allocate(operation.layers, operation.output.shape, scope.dtype, (0, 2, 1, 3))
    mask = _mask(scope, operation.mask, keys) if operation.mask else None
    q, k, v, y = (_rows(scope, x) for x in (operation.q, operation.k, operation.v, result))
    sizes, zeroes = (batch, heads, queries, keys, depth), operation.zeroes_masked_rows
    period = operation.mask.shape[0] if operation.mask and "periodic_mask" in operation.features else 0
    scope.builder.add(Attention(operation.layers, *sizes, operation.scale, q, k, v, mask, y, zeroes, period))
    return result


def _rows(scope: Scope, x: Tensor) -> View:
    view = aligned_view(x)
    if view and view.strides[-1] == 1 and all(stride % _PACK == 0 for stride in view.strides[:-1]):
        return view
    return View(scope.builder.packed(scope.claimed(x)), 0, Index.packed(x.shape).strides)


def _as_computed(scope: Scope, mask: Tensor) -> Tensor:
    """A mask that several layers share has been stored. It is copied anyway, so that loop can do the work."""
    loop = scope.builder.producers.get(mask.buffer) if isinstance(mask.element, Load) and mask.is_view else None
    if isinstance(loop, Loop) and not loop.reduction and isinstance(mask.element, Load):
        with suppress(NotAffine):
            element = read_through(mask.element, mask.shape, loop.tensor)
            return replace(mask, element=element, layers=loop.layers + mask.layers)
    return mask


def _without_repeats(mask: Tensor) -> Tensor:
    """Exporters write a mask of the keys out for each query, by way of a constant that is true everywhere."""

    def as_number(part: Expression) -> Expression:
        if not isinstance(part, Load) or part.buffer.data is None or part.bounds:
            return part
        values = part.buffer.data.ravel()
        return number(values[0], kind_of(part)) if (values == values[0]).all() else part

    mask = replace(mask, element=rewritten(mask.element, as_number))
    for axis in range(3):
        if not any(index.strides[axis] for index in indices_in(mask.element)):
            mask = mask.sliced(axis, range(1))
    return mask


def _mask(scope: Scope, mask: Tensor, keys: int) -> View:
    """In float32, with each row once, and its keys in the order of the runtime's `place_of_key`."""
    mask = _without_repeats(_as_computed(scope, mask))
    rows, blocks = mask.shape[:3], -(-keys // KEY_BLOCK)
    mask = replace(mask.broadcast((*rows, keys)), dtype=FLOAT32).padded((0,) * 4, (*rows, blocks * KEY_BLOCK))
    ordered = mask.reshaped((*rows, blocks, 2, 4, 2)).moved(4, 5)
    return View(scope.builder.packed(scope.claimed(ordered)), 0, Index.packed(mask.shape).strides)
