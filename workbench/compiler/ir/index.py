"""Index expressions. Every view of a tensor is an affine function of the coordinates of its elements.

Element (i, j) of a row-major [4, 6] tensor lies at `6*i + j`. Its transpose is `i + 6*j`, and its last two columns are
`6*i + j + 4`. So transposing, slicing and broadcasting only change an index, and move no data.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod

from workbench.compiler.ir.dimensions import Shape as Shape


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
            low = tuple(stride % size if stride >= 0 else -(-stride % size) for stride in rest.strides)
            first, last = Index(low).extremes(shape)
            for bound in bounds:
                if bound.index.strides == low:
                    first, last = max(first, -bound.index.offset), min(last, bound.limit - 1 - bound.index.offset)
            offset = (rest.offset + first) % size - first
            if offset + last >= size:
                raise NotAffine
            coordinates.append(Index(low, offset))
            high = tuple((stride - own) // size for stride, own in zip(rest.strides, low, strict=True))
            rest = Index(high, (rest.offset - offset) // size)
        return [rest, *reversed(coordinates)] if sizes else []

    def reshaped(self, old: Shape, new: Shape) -> "Index":
        """This index after a row-major reshape. Raises NotAffine if there is none."""
        runs: list[tuple[int, int]] = []  # The size and the stride of each evenly spaced run, slowest first.
        for size, stride in zip(old, self.strides, strict=True):
            if runs and runs[-1][1] == size * stride and size > 1:
                runs[-1] = (runs[-1][0] * size, stride)
            elif size > 1:
                runs.append((size, stride))
        strides = [0] * len(new)
        left, stride = 1, 0
        for axis in reversed(range(len(new))):
            if new[axis] == 1:
                continue
            if left == 1:
                left, stride = runs.pop()
            if left % new[axis]:
                raise NotAffine
            strides[axis] = stride
            left, stride = left // new[axis], stride * new[axis]
        return Index(tuple(strides), self.offset)

    def extremes(self, shape: Shape) -> tuple[int, int]:
        spans = [stride * (size - 1) for stride, size in zip(self.strides, shape, strict=True)]
        return self.offset + sum(min(0, s) for s in spans), self.offset + sum(max(0, s) for s in spans)

    def moves_in_vectors(self, axis: int, width: int) -> bool:
        """Whether each `width` coordinates along `axis` give consecutive values, aligned to `width`."""
        others = (stride for other, stride in enumerate(self.strides) if other != axis)
        return self.strides[axis] == 1 and all(number % width == 0 for number in (self.offset, *others))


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
        return low >= 0 and high < self.limit


def coordinates_of(shape: Shape) -> list[tuple[int, int | None]]:
    """For each axis, the divisor and the modulus (None if needless) that take it out of a row-major count."""
    return [(prod(shape[axis + 1 :]), size if axis else None) for axis, size in enumerate(shape)]
