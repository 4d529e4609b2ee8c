"""The step for products of two computed tensors, which cuBLASLt does."""

from dataclasses import dataclass
from math import prod

import numpy as np

from workbench.compiler.ir.expressions import Buffer, Load
from workbench.compiler.ir.index import Index, NotAffine
from workbench.compiler.ir.tensor import Tensor
from workbench.compiler.lower.layer import FLOATS, Layer
from workbench.targets.cudnn.float_layers import is_small

# Kernels load this many bytes at a time.
PACK_BYTES = 16


@dataclass(frozen=True)
class View:
    """A tensor that a kernel reads or writes where it lies in the arena. `start` and `steps` are in elements."""

    buffer: Buffer
    start: int
    steps: tuple[int, ...]


def view_of(tensor: Tensor) -> View | None:
    load = tensor.element
    if not isinstance(load, Load) or not tensor.is_view or load.buffer.data is not None:
        return None
    is_aligned = load.index.offset * tensor.dtype.itemsize % PACK_BYTES == 0
    if load.buffer.dtype != tensor.dtype or min(load.index.steps) < 0 or not is_aligned:
        return None
    return View(load.buffer, load.index.offset, load.index.steps)


@dataclass(frozen=True)
class Product:
    """`a` is [batch, rows, depth] and `b` is [batch, depth, columns]."""

    layers: tuple[str, ...]
    batch: int
    rows: int
    columns: int
    depth: int
    a: View
    b: View
    writes: Buffer
    may_overwrite: None = None

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return tuple(dict.fromkeys((self.a.buffer, self.b.buffer)))

    @property
    def operations(self) -> int:
        return 2 * self.writes.count * self.depth


def batched_product(layer: Layer, rows: Tensor, columns: Tensor) -> Tensor | None:
    """[..., m, k] by [..., n, k], or None if a loop does it better."""
    leading = np.broadcast_shapes(rows.shape[:-2], columns.shape[:-2])
    (m, k), n, batch = rows.shape[-2:], columns.shape[-2], prod(leading)
    if rows.dtype not in FLOATS or columns.dtype != rows.dtype or min(m, n, k) < 2 or is_small(m, batch * n * k):
        return None
    a, b = (_matrices(layer, x.broadcast((*leading, *x.shape[-2:])), batch) for x in (rows, columns))
    b = View(b.buffer, b.start, (b.steps[0], b.steps[2], b.steps[1]))
    writes = Buffer(layer.names[-1], rows.dtype, batch * m * n)
    layer.program.steps.append(Product(layer.names, batch, m, n, k, a, b, writes))
    return Tensor((*leading, m, n), rows.dtype, Load(writes, Index.packed((*leading, m, n))))


def _matrices(layer: Layer, x: Tensor, batch: int) -> View:
    """It is copied unless its matrices are evenly spaced, and their rows or their columns lie apart."""
    shape = (batch, *x.shape[-2:])
    try:
        view = view_of(x.reshaped(shape))
    except NotAffine:
        view = None
    if view and any(view.steps[3 - axis] == 1 and view.steps[axis] >= shape[3 - axis] for axis in (1, 2)):
        return view
    # The copy keeps the order of the last two axes in memory, so that it reads whole lines.
    order = x.natural_order()
    is_swapped = order.index(x.rank - 1) < order.index(x.rank - 2)
    buffer = layer.program.packed(layer.claimed(x.moved(-1, -2) if is_swapped else x))
    return View(buffer, 0, Index.packed(shape, (0, 2, 1) if is_swapped else (0, 1, 2)).steps)
