"""Products of two computed tensors, which cuBLASLt does."""

from dataclasses import dataclass
from math import prod

from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.expressions import FLOATS, Buffer, Load
from workbench.compiler.ir.index import Index, NotAffine
from workbench.compiler.ir.operations import MatMul
from workbench.compiler.ir.program import Operation
from workbench.compiler.ir.tensor import Tensor
from workbench.network.shapes.extents import always_at_most, largest, lowest
from workbench.targets.cudnn.float_convolution import is_small

# Kernels load this many bytes at a time.
PACK_BYTES = 16


@dataclass(frozen=True)
class View:
    """A tensor that a kernel reads or writes where it lies in the arena. `start` and `strides` are in elements."""

    buffer: Buffer
    start: int
    strides: tuple[int, ...]


def aligned_view(tensor: Tensor) -> View | None:
    load = tensor.element
    if not isinstance(load, Load) or not tensor.is_view or load.buffer.data is not None:
        return None
    is_aligned = load.index.offset * tensor.dtype.itemsize % PACK_BYTES == 0
    if load.buffer.dtype != tensor.dtype or min(map(lowest, load.index.strides)) < 0 or not is_aligned:
        return None
    return View(load.buffer, load.index.offset, load.index.strides)


@dataclass(frozen=True)
class Product(Operation):
    """`a` is [batch, rows, depth] and `b` is [batch, depth, columns]."""

    layers: tuple[str, ...]
    batch: int
    rows: int
    columns: int
    depth: int
    a: View
    b: View
    writes: Buffer

    @property
    def flops(self) -> int:
        return largest(2 * self.writes.count * self.depth)


def accepts(operation: MatMul) -> bool:
    (*leading, m, n), k, dtype = operation.output.shape, operation.depth, operation.x.dtype
    is_plain = dtype in FLOATS and dtype == operation.weights.dtype == operation.output.dtype
    return is_plain and operation.epilogue.is_empty and 1 not in (m, n, k) and not is_small(m, prod(leading) * n * k)


def emit(operation: MatMul, scope: Scope) -> Tensor:
    *leading, m, n = operation.output.shape
    batch, operands = prod(leading), (operation.x, operation.weights)
    a, b = (_matrices(scope, x.broadcast((*leading, *x.shape[-2:])), batch) for x in operands)
    b = View(b.buffer, b.start, (b.strides[0], b.strides[2], b.strides[1]))
    scope.builder.add(Product(operation.layers, batch, m, n, operation.depth, a, b, operation.writes))
    return operation.output


def _matrices(scope: Scope, x: Tensor, batch: int) -> View:
    """It is copied unless its matrices are evenly spaced, and their rows or their columns lie apart."""
    shape = (batch, *x.shape[-2:])
    try:
        view = aligned_view(x.reshaped(shape))
    except NotAffine:
        view = None
    if view and any(
        view.strides[3 - axis] == 1 and always_at_most(shape[3 - axis], view.strides[axis]) for axis in (1, 2)
    ):
        return view
    # The copy keeps the order of the last two axes in memory, so that it reads whole lines.
    order = x.natural_order()
    is_swapped = order.index(x.rank - 1) < order.index(x.rank - 2)
    buffer = scope.builder.packed(scope.claimed(x.moved(-1, -2) if is_swapped else x))
    return View(buffer, 0, Index.packed(shape, (0, 2, 1) if is_swapped else (0, 1, 2)).strides)
