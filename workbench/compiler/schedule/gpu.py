"""Thread mapping: how a loop maps to the threads, subgroups and workgroups of a GPU.

Loops are bound by memory, so the aim is that each thread moves a whole vector with one instruction, that neighbouring
threads touch neighbouring memory, and that there are enough threads. With `x` of 4096 by 256 in float32:

    y[i, j] = relu(x[i, j])    a thread for each 4 neighbouring outputs
    y[j] = sum of x[r, j]      the same, but so few threads would idle the GPU, so 32 share the terms of each vector
    y[i] = sum of x[i, r]      a subgroup of 32 threads for each output, and each thread loads 4 terms at a time

A subgroup here is a power of two of neighbouring threads, within one of the hardware's subgroups (CUDA's warps).
Over a range, the mapping is chosen for the largest size, and a width must divide its axis at every size.
"""

from dataclasses import dataclass, replace
from math import prod

from workbench.compiler.ir.builder import MOST_ELEMENTS
from workbench.compiler.ir.expressions import Apply, Expression, Load, Number, Position, Select, loads_in, walk
from workbench.compiler.ir.index import Bound, Index
from workbench.compiler.ir.program import Loop
from workbench.network.shapes.extents import is_open, largest

# Of NVIDIA's GPUs. A target that asks its device passes its own.
SUBGROUP_SIZE = 32
# In elements.
WIDEST_VECTOR = 8
# About as many threads as keep a large GPU busy.
ENOUGH_THREADS = 2**17
_WORKGROUP_SIZE = 256
# The least that memory is read or written in.
_SECTOR_BYTES = 32
_WIDEST_WINDOW = 7


@dataclass(frozen=True)
class ThreadMapping:
    """Each thread handles `width` consecutive outputs or else terms, and `subgroup` threads share a reduction."""

    loop: Loop
    width: int
    vectorizes_terms: bool = False
    subgroup: int = 1
    # Where a window slides along the last axis but one, a thread takes this many positions, which share loads.
    positions: int = 1
    # In a transposition, the axis that neighbouring threads run along in place of the last.
    transposed_axis: int | None = None

    @property
    def layers(self) -> tuple[str, ...]:
        return self.loop.layers

    @property
    def outputs(self) -> int:
        """For each thread."""
        return 1 if self.vectorizes_terms else self.width

    @property
    def threads(self) -> int:
        return prod(self.loop.shape) // (self.outputs * self.positions) * self.subgroup

    @property
    def iterations(self) -> int:
        """Of the reduction, for the whole subgroup."""
        terms = prod(self.loop.reduction.extents) if self.loop.reduction else 1
        return terms // self.width if self.vectorizes_terms else terms

    @property
    def transposed_layout(self) -> list[tuple[int, int]]:
        """The digits of a thread's number, slowest first: the size of each, and its stride in the result."""
        assert self.transposed_axis is not None
        shape, vector_bytes = self.loop.shape, self.width * self.loop.writes.dtype.itemsize
        vectors = shape[-1] // self.outputs
        # Enough neighbours to fill a sector of the result stay together.
        together = next(n for n in (8, 4, 2, 1) if n == 1 or (vectors % n == 0 and n * vector_bytes <= _SECTOR_BYTES))
        axes = list(zip(shape[:-1], Index.packed(shape).strides, strict=False))
        transposed = axes.pop(self.transposed_axis)
        return [*axes, (vectors // together, together * self.width), transposed, (together, self.width)]


@dataclass(frozen=True)
class RowMapping:
    """For a normalization: `subgroup` threads hold a row in their registers, in vectors of `width`."""

    width: int
    subgroup: int
    threads: int


def map_rows(rows: int, length: int, element_bytes: int, subgroup_size: int = SUBGROUP_SIZE) -> RowMapping:
    width = next(n for n in (8, 4, 2, 1) if length % n == 0 and n * element_bytes <= 16)
    subgroup = min(subgroup_size, 1 << (length // width - 1).bit_length())
    return RowMapping(width, subgroup, rows * subgroup)


def workgroup_size(threads: int) -> int:
    """Few threads are dealt out in small workgroups, to reach more multiprocessors."""
    return _WORKGROUP_SIZE if largest(threads) >= ENOUGH_THREADS // 4 else _WORKGROUP_SIZE // 4


def map_threads(loop: Loop, subgroup_size: int = SUBGROUP_SIZE) -> ThreadMapping:
    widest = WIDEST_VECTOR if any(buffer.dtype.itemsize < 4 for buffer in (*loop.reads, loop.writes)) else 4

    def widths(size: int) -> list[int]:
        return [width for width in (8, 4, 2, 1) if width <= widest and size % width == 0]

    if (reduction := loop.reduction) is None:
        width = widths(loop.shape[-1])[0]
        return ThreadMapping(loop, width, transposed_axis=_transposed_axis(loop, width))

    def widest_along(axis: int, size: int) -> int:
        """0 if some operand is not consecutive along that axis."""
        moving = [load for load in loads_in(reduction.term) if load.index.strides[axis]]
        return next((w for w in widths(size) if moving and all(is_vector_load(x, axis, w) for x in moving)), 0)

    extents = reduction.extents
    term_width = widest_along(len(loop.shape) + len(extents) - 1, extents[-1]) if largest(extents[-1]) >= 4 else 0
    if term_width:
        mapping = ThreadMapping(loop, term_width, vectorizes_terms=True)
        # Neighbouring threads read neighbouring terms, so a small subgroup pays even with many outputs.
        iterations, threads = largest(mapping.iterations), largest(mapping.threads)
        most = min(iterations, max(4, ENOUGH_THREADS // threads), MOST_ELEMENTS // threads)
    else:
        mapping = ThreadMapping(loop, widest_along(len(loop.shape) - 1, loop.shape[-1]) or 1)
        # A subgroup reads scattered terms, so it is only for loops that would leave most of the GPU idle.
        iterations, threads = largest(mapping.iterations), largest(mapping.threads)
        most = min(iterations // 3, ENOUGH_THREADS // 4 // threads) if iterations > 9 else 1
    subgroup = 1 << (max(1, min(most, subgroup_size)).bit_length() - 1)
    return replace(mapping, subgroup=subgroup) if subgroup > 1 or term_width else _with_sliding_window(mapping)


def is_vector_load(load: Load, axis: int, width: int) -> bool:
    """Whether one instruction can load all lanes."""
    if load.shift is not None and not _shifts_whole_vectors(load.shift, axis, width):
        return False
    return load.index.moves_in_vectors(axis, width) and all(_is_uniform(bound, axis, width) for bound in load.bounds)


def window_stride(load: Load, rank: int) -> int | None:
    """How many taps of the reduction's last axis a step along the loop's last axis but one is worth, if any."""
    pairs = [(index.strides[rank - 2], index.strides[-1]) for index in (load.index, *(b.index for b in load.bounds))]
    strides = (stride for stride in (0, 1, 2) if all(along == stride * tap for along, tap in pairs))
    return next(strides, None) if load.shift is None else None


def _is_uniform(bound: Bound, axis: int, width: int) -> bool:
    """Whether a bound is the same for all lanes of a vector."""
    return bound.index.strides[axis] == 0 or (bound.index.moves_in_vectors(axis, width) and bound.limit % width == 0)


def _shifts_whole_vectors(shift: Expression, axis: int, width: int) -> bool:
    """True of a Gather of rows, whose shift is a multiple of their length and the same along each."""
    indices = [part.index for part in walk(shift) if isinstance(part, Load | Position)]
    indices += [bound.index for part in walk(shift) if isinstance(part, Load | Select) for bound in part.bounds]
    return _is_multiple(shift, width) and not any(index.strides[axis] for index in indices)


def _is_multiple(integer: Expression, of: int) -> bool:
    if isinstance(integer, Apply) and integer.function in ("add", "mul"):
        return (all if integer.function == "add" else any)(_is_multiple(part, of) for part in integer.arguments)
    return isinstance(integer, Number) and integer.value % of == 0


def _with_sliding_window(mapping: ThreadMapping) -> ThreadMapping:
    loop, rank = mapping.loop, len(mapping.loop.shape)
    assert loop.reduction is not None
    extents = loop.reduction.extents
    if rank < 2 or mapping.width == 1 or is_open(*extents) or extents[-1] > _WIDEST_WINDOW:
        return mapping
    loads = loads_in(loop.reduction.term)
    strides = {window_stride(load, rank) if is_vector_load(load, rank - 1, mapping.width) else None for load in loads}
    if not any(strides) or any(stride is None or stride >= extents[-1] for stride in strides):
        return mapping
    threads = largest(mapping.threads)
    fitting = (n for n in (4, 7, 5, 3, 2) if loop.shape[-2] % n == 0 and threads // n >= ENOUGH_THREADS // 4)
    return replace(mapping, positions=next(fitting, 1))


def _transposed_axis(loop: Loop, width: int) -> int | None:
    """The axis along which the largest operand is consecutive, if a sector of it holds few of the last axis."""
    loads = [load for load in loop.loads if load.buffer.data is None and load.shift is None]
    row_bytes = largest(loop.shape[-1]) * loop.writes.dtype.itemsize
    if not loads or largest(loop.writes.count) < ENOUGH_THREADS or row_bytes <= _SECTOR_BYTES:
        return None
    main = max(loads, key=lambda load: largest(load.buffer.count))
    *others, last = main.index.strides
    is_scattered = largest(abs(last)) * main.buffer.dtype.itemsize * width > 2 * _SECTOR_BYTES
    return others.index(1) if is_scattered and 1 in others else None
