"""Tensors that are not computed until something needs them in memory. Moving data only changes indices."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from math import prod

import numpy as np

from workbench.compiler.ir.expressions import (
    INT64,
    Buffer,
    Dimension,
    DType,
    Expression,
    Load,
    Number,
    Position,
    guarded,
    indices_in,
    kind_for,
    loads_in,
    number,
    reindexed,
)
from workbench.compiler.ir.index import Bound, Index, Shape
from workbench.network.shapes.extents import OpenSize, is_open, largest
from workbench.network.tensors import Array


@dataclass(frozen=True)
class Tensor:
    shape: Shape
    dtype: DType
    element: Expression
    # The user's layers whose work is still waiting in `element`.
    layers: tuple[str, ...] = field(default=(), compare=False)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def count(self) -> int:
        return prod(self.shape)

    @cached_property
    def has_symbols(self) -> bool:
        return is_open(*self.shape)

    @property
    def is_view(self) -> bool:
        """Whether reading it takes no arithmetic."""
        element = self.element
        if isinstance(element, Load):
            return not element.bounds and element.shift is None
        return isinstance(element, Number | Dimension | Position)

    @property
    def buffer(self) -> Buffer:
        """The one that it is a view of."""
        assert isinstance(self.element, Load)
        return self.element.buffer

    @cached_property
    def constant(self) -> Array | None:
        """Its numbers, if it is a view of a weight that is the same in every run."""
        element = self.element
        if self.has_symbols or (isinstance(element, Load) and is_open(element.index.offset, *element.index.strides)):
            return None
        if isinstance(element, Number):
            return np.broadcast_to(np.asarray(element.value, element.kind), self.shape)
        if not isinstance(element, Load) or not self.is_view or element.buffer.data is None:
            return None
        flat = np.ascontiguousarray(element.buffer.data).reshape(-1)
        strides = [stride * flat.itemsize for stride in element.index.strides]
        return np.lib.stride_tricks.as_strided(flat[element.index.offset :], self.shape, strides, writeable=False)

    @property
    def repeated_constant(self) -> Array | None:
        """As `constant`, with one element along each axis with a range, if it is only broadcast along those."""
        for axis in (axis for axis, size in enumerate(self.shape) if is_open(size)):
            if any(index.strides[axis] for index in indices_in(self.element)):
                return None
        return replace(self, shape=tuple(1 if is_open(size) else size for size in self.shape)).constant

    def viewed(self, shape: Shape, coordinates: Sequence[Index]) -> "Tensor":
        """The tensor of `shape` whose elements are this one's at `coordinates`."""
        element = reindexed(self.element, lambda i: i.substituted(coordinates, len(shape)).over(shape))
        return Tensor(shape, self.dtype, element, self.layers)

    def windowed(self, shape: Shape, coordinates: Sequence[Index], outside: Expression) -> "Tensor":
        """Like `viewed`, with `outside` wherever the coordinates leave this tensor."""
        bounds = tuple(Bound(index, size) for index, size in zip(coordinates, self.shape, strict=True))
        inside = self.viewed(shape, coordinates)
        return replace(inside, element=guarded(inside.element, bounds, outside, shape))

    def transposed(self, order: Sequence[int]) -> "Tensor":
        if tuple(order) == tuple(range(self.rank)):
            return self
        element = reindexed(self.element, lambda i: Index(tuple(i.strides[axis] for axis in order), i.offset))
        return Tensor(tuple(self.shape[axis] for axis in order), self.dtype, element, self.layers)

    def broadcast(self, shape: Shape) -> "Tensor":
        if shape == self.shape:
            return self
        if self.rank > len(shape) or any(
            own not in (1, size) for own, size in zip(self.shape[::-1], shape[::-1], strict=False)
        ):
            raise ValueError(f"the shape {list(self.shape)} cannot be broadcast to {list(shape)}.")
        added = (0,) * (len(shape) - self.rank)
        element = reindexed(self.element, lambda i: Index(added + i.over(self.shape).strides, i.offset))
        return Tensor(shape, self.dtype, element, self.layers)

    def sliced(self, axis: int, chosen: range) -> "Tensor":
        return self.cut(axis, chosen.start, len(chosen), chosen.step)

    def cut(self, axis: int, start: int, count: int, step: int = 1) -> "Tensor":
        """As `sliced`, for numbers that may be extents."""
        coordinates = [Index.axis(self.rank, other) for other in range(self.rank)]
        coordinates[axis] = Index.axis(self.rank, axis, step, start)
        return self.viewed((*self.shape[:axis], count, *self.shape[axis + 1 :]), coordinates)

    def padded(self, before: Sequence[int], shape: Shape, outside: Expression | None = None) -> "Tensor":
        """This tensor placed at `before` in one of `shape`, which is `outside` or 0 elsewhere."""
        coordinates = [Index.axis(self.rank, axis, offset=-amount) for axis, amount in enumerate(before)]
        return self.windowed(shape, coordinates, outside or Number(0.0))

    def moved(self, axis: int, place: int) -> "Tensor":
        order = list(range(self.rank))
        order.insert(place % self.rank, order.pop(axis))
        return self.transposed(order)

    def with_axis(self, place: int) -> "Tensor":
        """With a new axis of one element, which is number `place` of the result."""
        place %= self.rank + 1
        return self.reshaped((*self.shape[:place], 1, *self.shape[place:]))

    def reshaped(self, shape: Shape) -> "Tensor":
        """Raises NotAffine if it has to be copied first. Adding and splitting axes never needs that."""
        if shape == self.shape:
            return self
        if is_open(*shape, *self.shape) and prod(shape) != self.count:
            raise OpenSize
        return Tensor(shape, self.dtype, reindexed(self.element, lambda i: i.reshaped(self.shape, shape)), self.layers)

    def natural_order(self) -> tuple[int, ...]:
        """The order of axes in which to store it so that its largest operand is read front to back."""
        loads = [load for load in loads_in(self.element) if load.buffer.data is None]
        if not loads:
            return tuple(range(self.rank))
        return _order_of(
            max(loads, key=lambda load: (-load.index.strides.count(0), largest(load.buffer.count))).index.strides
        )


@lru_cache(maxsize=1024)
def _order_of(strides: tuple[int, ...]) -> tuple[int, ...]:
    moving = iter(
        sorted((axis for axis, stride in enumerate(strides) if stride), key=lambda axis: -abs(largest(strides[axis])))
    )
    return tuple(next(moving) if stride else axis for axis, stride in enumerate(strides))


def view_of(buffer: Buffer, shape: Shape, order: Sequence[int] | None = None) -> Tensor:
    """The tensor that fills `buffer`, with its axes in `order` from the slowest to the fastest."""
    return Tensor(shape, buffer.dtype, Load(buffer, Index.packed(shape, order)))


def weight_buffer(name: str, array: Array) -> Buffer:
    return Buffer(name, array.dtype, array.size, array)


def constant_tensor(name: str, array: Array) -> Tensor:
    if array.size == 1:
        return filled(array.shape, array.dtype, array.item())
    return view_of(weight_buffer(name, array), array.shape)


def filled(shape: Shape, dtype: DType, value: float) -> Tensor:
    return Tensor(shape, dtype, number(value, kind_for(dtype)))


def positions(shape: Shape, axis: int | None = None) -> Tensor:
    """Each element's coordinate along `axis`, or else its place in row-major order."""
    index = Index.packed(shape) if axis is None else Index.axis(len(shape), axis % len(shape)).over(shape)
    return Tensor(shape, INT64, Position(index))


def layers_of(*tensors: Tensor) -> tuple[str, ...]:
    return tuple(dict.fromkeys(layer for tensor in tensors for layer in tensor.layers))
