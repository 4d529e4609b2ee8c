"""Index expressions. Every view of a tensor is an affine function of the coordinates of its elements.

Element (i, j) of a row-major [4, 6] tensor lies at `6*i + j`. Its transpose is `i + 6*j`, and its last two columns are
`6*i + j + 4`. So transposing, slicing and broadcasting only change an index, and move no data.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod

from workbench.compiler.ir.dimensions import Shape as Shape
from workbench.network.shapes.extents import always_at_most, exact_quotient, is_open, largest, maximum, minimum


class NotAffine(Exception):
    """A reshape merges axes that do not follow each other in memory."""


@dataclass(frozen=True)
class Index:
    """`offset + sum(stride * coordinate)`, with one stride for each axis."""

    strides: tuple[int, ...]
    offset: int = 0

    @staticmethod
    @lru_cache(maxsize=1024)
    def axis(rank: int, axis: int, stride: int = 1, offset: int = 0) -> "Index":
        return Index(tuple(stride if other == axis else 0 for other in range(rank)), offset)

    @staticmethod
    def packed(shape: Shape, order: Sequence[int] | None = None) -> "Index":
        """The position in a buffer with no gaps. `order` lists the axes from the slowest to the fastest."""
        return _packed(tuple(shape), tuple(range(len(shape)) if order is None else order))

    def __add__(self, other: "Index") -> "Index":
        strides = tuple(a + b for a, b in zip(self.strides, other.strides, strict=True))
        return Index(strides, self.offset + other.offset)

    def over(self, shape: Shape) -> "Index":
        """The same function with no stride along axes of one element, so that equal views compare equal."""
        if 1 not in shape:
            return self
        strides = tuple(0 if size == 1 else stride for stride, size in zip(self.strides, shape, strict=True))
        return Index(strides, self.offset)

    def substituted(self, coordinates: Sequence["Index"], rank: int) -> "Index":
        """This index, when each of its coordinates is itself an index of `rank` new axes."""
        strides, offset = [0] * rank, self.offset
        for stride, inner in zip(self.strides, coordinates, strict=True):
            if stride:
                strides = [total + stride * own for total, own in zip(strides, inner.strides, strict=True)]
                offset += stride * inner.offset
        return Index(tuple(strides), offset)

    def delinearized(self, sizes: Shape, shape: Shape, bounds: Sequence["Bound"] = ()) -> list["Index"]:
        """The coordinates that this index over `shape` has in a row-major tensor of `sizes`, wherever `bounds` hold.

        Raises NotAffine if one of them would wrap around.
        """
        rest, coordinates = self, []
        for size in reversed(sizes[1:]):
            low = tuple(_rest(by, size) if always_at_most(0, by) else -_rest(-by, size) for by in rest.strides)
            first, last = Index(low).extremes(shape)
            for bound in bounds:
                if bound.index.strides == low:
                    first = maximum(first, -bound.index.offset)
                    last = minimum(last, bound.limit - 1 - bound.index.offset)
            offset = _rest(rest.offset + first, size) - first
            if not (always_at_most(0, offset + first) and always_at_most(offset + last + 1, size)):
                raise NotAffine
            coordinates.append(Index(low, offset))
            high = tuple((stride - own) // size for stride, own in zip(rest.strides, low, strict=True))
            rest = Index(high, (rest.offset - offset) // size)
        return [rest, *reversed(coordinates)] if sizes else []

    def reshaped(self, old: Shape, new: Shape) -> "Index":
        """This index after a row-major reshape. Raises NotAffine if there is none."""
        runs: list[tuple[int, int]] = []  # The size and the stride of each evenly spaced run, slowest first.
        for size, stride in zip(old, self.strides, strict=True):
            if runs and runs[-1][1] == size * stride and is_many(size):
                runs[-1] = (runs[-1][0] * size, stride)
            elif is_many(size):
                runs.append((size, stride))
        strides = [0] * len(new)
        left, stride = 1, 0
        for axis in reversed(range(len(new))):
            if new[axis] == 1:
                continue
            if left == 1:
                left, stride = runs.pop()
            if (rest := exact_quotient(left, new[axis])) is None:
                raise NotAffine
            strides[axis] = stride
            left, stride = rest, stride * new[axis]
        return Index(tuple(strides), self.offset)

    def extremes(self, shape: Shape) -> tuple[int, int]:
        low = high = self.offset
        for stride, size in zip(self.strides, shape, strict=True):
            low, high = low + minimum(stride, 0) * (size - 1), high + maximum(stride, 0) * (size - 1)
        return low, high

    def moves_in_vectors(self, axis: int, width: int) -> bool:
        """Whether each `width` coordinates along `axis` give consecutive values, aligned to `width`."""
        others = (stride for other, stride in enumerate(self.strides) if other != axis)
        return self.strides[axis] == 1 and all(number % width == 0 for number in (self.offset, *others))


def is_many(size: int) -> bool:
    """Whether an axis can have more than one element."""
    return largest(size) > 1


def _rest(number: int, size: int) -> int:
    """`number % size`. For an extent it is the part that is no multiple of it, and the caller checks its bounds."""
    if not is_open(size):
        return number % size
    if exact_quotient(number, size) is not None:
        return 0
    return number if largest(number) <= largest(size) else number - size


@lru_cache(maxsize=1024)
def _packed(shape: Shape, order: tuple[int, ...]) -> Index:
    strides, stride = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = stride
        stride *= shape[axis]
    return Index(tuple(strides)).over(shape)


@dataclass(frozen=True)
class Bound:
    """The condition `0 <= index < limit`."""

    index: Index
    limit: int

    def always_holds(self, shape: Shape) -> bool:
        low, high = self.index.extremes(shape)
        return always_at_most(0, low) and always_at_most(high + 1, self.limit)


def coordinates_of(shape: Shape) -> list[tuple[int, int | None]]:
    """For each axis, the divisor and the modulus (None if needless) that take it out of a row-major count."""
    return [(prod(shape[axis + 1 :]), size if axis else None) for axis, size in enumerate(shape)]
