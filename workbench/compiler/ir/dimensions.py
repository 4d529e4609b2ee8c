"""Dimensions: a fixed size, or an `Extent`, which depends on the sizes of a run's inputs.

A tensor is packed at the size that it has in each run, so its strides, its offsets and its count are extents too:

    [1, tokens, 64]    is read at `64*i1 + i2`, and its transpose [1, 64, tokens] is written at `tokens*i1 + i2`

There is no padding for a result to depend on. Only the arena is laid out for the largest size.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.network.shapes.extents import largest_shape, value_at
from workbench.network.shapes.size_space import SizeSpace

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Sizes:
    """The named sizes of a program, and the axes of its inputs that give them."""

    space: SizeSpace
    # For each input and axis, the number of its named size, or None where it is fixed.
    axes: tuple[tuple[int | None, ...], ...]
    # The length of a cache and that of a step, of which the usual ones are the smallest.
    start_low: frozenset[int] = frozenset()

    @property
    def usual(self) -> dict[int, int]:
        """The largest that are valid together, which an engine starts with."""
        ranges = enumerate(self.space.ranges)
        return self.space.nearest({n: each.low if n in self.start_low else each.high for n, each in ranges})

    def of(self, shapes: Sequence[Shape]) -> dict[int, int] | None:
        """Those that inputs of these shapes have. None if the program does not take them."""
        point: dict[int, int] = {}
        for axes, shape in zip(self.axes, shapes, strict=True):
            for number, size in zip(axes, shape, strict=True):
                if number is not None and point.setdefault(number, size) != size:
                    return None
        return point if self.space.holds(point) else None


def shape_at(shape: Shape, point: dict[int, int] | None) -> Shape:
    """For these sizes, or with none at its largest."""
    return largest_shape(shape) if point is None else tuple(int(value_at(size, point)) for size in shape)
