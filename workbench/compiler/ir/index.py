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
    """`offset + sum(step * coordinate)`, with one step for each axis."""

    steps: tuple[int, ...]
    offset: int = 0

    @staticmethod
    @lru_cache(maxsize=1024)
    def axis(rank: int, axis: int, step: int = 1, offset: int = 0) -> "Index":
        return Index(tuple(step if other == axis else 0 for other in range(rank)), offset)

    @staticmethod
    def packed(shape: Shape, order: Sequence[int] | None = None) -> "Index":
        """The position in a buffer with no gaps. `order` lists the axes from the slowest to the fastest."""
        return _packed(tuple(shape), tuple(range(len(shape)) if order is None else order))

    def __add__(self, other: "Index") -> "Index":
        steps = tuple(a + b for a, b in zip(self.steps, other.steps, strict=True))
        return Index(steps, self.offset + other.offset)

    def over(self, shape: Shape) -> "Index":
        """The same function with no step along axes of one element, so that equal views compare equal."""
        if 1 not in shape:
            return self
        steps = tuple(0 if size == 1 else step for step, size in zip(self.steps, shape, strict=True))
        return Index(steps, self.offset)

    def substituted(self, coordinates: Sequence["Index"], rank: int) -> "Index":
        """This index, when each of its coordinates is itself an index of `rank` new axes."""
        steps, offset = [0] * rank, self.offset
        for step, inner in zip(self.steps, coordinates, strict=True):
            if step:
                steps = [total + step * own for total, own in zip(steps, inner.steps, strict=True)]
                offset += step * inner.offset
        return Index(tuple(steps), offset)

    def delinearized(self, sizes: Shape, shape: Shape, bounds: Sequence["Bound"] = ()) -> list["Index"]:
        """The coordinates that this index over `shape` has in a row-major tensor of `sizes`, wherever `bounds` hold.

        Raises NotAffine if one of them would wrap around.
        """
        rest, coordinates = self, []
        for size in reversed(sizes[1:]):
            low = tuple(step % size if step >= 0 else -(-step % size) for step in rest.steps)
            first, last = Index(low).extremes(shape)
            for bound in bounds:
                if bound.index.steps == low:
                    first, last = max(first, -bound.index.offset), min(last, bound.limit - 1 - bound.index.offset)
            offset = (rest.offset + first) % size - first
            if offset + last >= size:
                raise NotAffine
            coordinates.append(Index(low, offset))
            high = tuple((step - own) // size for step, own in zip(rest.steps, low, strict=True))
            rest = Index(high, (rest.offset - offset) // size)
        return [rest, *reversed(coordinates)] if sizes else []

    def reshaped(self, old: Shape, new: Shape) -> "Index":
        """This index after a row-major reshape. Raises NotAffine if there is none."""
        runs: list[tuple[int, int]] = []  # The size and the step of each evenly spaced run, slowest first.
        for size, step in zip(old, self.steps, strict=True):
            if runs and runs[-1][1] == size * step and size > 1:
                runs[-1] = (runs[-1][0] * size, step)
            elif size > 1:
                runs.append((size, step))
        steps = [0] * len(new)
        left, step = 1, 0
        for axis in reversed(range(len(new))):
            if new[axis] == 1:
                continue
            if left == 1:
                left, step = runs.pop()
            if left % new[axis]:
                raise NotAffine
            steps[axis] = step
            left, step = left // new[axis], step * new[axis]
        return Index(tuple(steps), self.offset)

    def extremes(self, shape: Shape) -> tuple[int, int]:
        spans = [step * (size - 1) for step, size in zip(self.steps, shape, strict=True)]
        return self.offset + sum(min(0, s) for s in spans), self.offset + sum(max(0, s) for s in spans)

    def moves_in_packs(self, axis: int, width: int) -> bool:
        """Whether each `width` coordinates along `axis` give consecutive values, aligned to `width`."""
        others = (step for other, step in enumerate(self.steps) if other != axis)
        return self.steps[axis] == 1 and all(number % width == 0 for number in (self.offset, *others))


@lru_cache(maxsize=1024)
def _packed(shape: Shape, order: tuple[int, ...]) -> Index:
    steps, step = [0] * len(shape), 1
    for axis in reversed(order):
        steps[axis] = step
        step *= shape[axis]
    return Index(tuple(steps)).over(shape)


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
