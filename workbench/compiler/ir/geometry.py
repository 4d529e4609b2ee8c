"""The sizes of a convolution as kernels take them: on images, with a dense layer as a convolution of one tap."""

from dataclasses import dataclass
from math import prod
from typing import Any

from workbench.compiler.ir.index import Shape
from workbench.compiler.ir.window import Window
from workbench.network.shapes.extents import always_at_most, largest, largest_shape

Pair = tuple[int, int]


@dataclass(frozen=True)
class Geometry:
    """Pairs are a height and a width. `padding` is that at the top and the left; `output` implies the rest."""

    batch: int
    channels: int
    filters: int
    input: Pair = (1, 1)
    output: Pair = (1, 1)
    groups: int = 1
    kernel: Pair = (1, 1)
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: Pair = (0, 0)

    @property
    def pixels(self) -> int:
        return self.batch * prod(self.output)

    @property
    def outputs(self) -> int:
        return self.pixels * self.filters

    @property
    def depth(self) -> int:
        """The products in one sum."""
        return prod(self.kernel) * self.channels // self.groups

    @property
    def products(self) -> int:
        return self.outputs * self.depth

    @property
    def is_depthwise(self) -> bool:
        return self.groups == self.channels > 1

    @property
    def is_padded(self) -> bool:
        """At any of its sizes."""
        fits = (always_at_most(self.reach(axis, self.output[axis]), self.input[axis]) for axis in (0, 1))
        return any(self.padding) or not all(fits)

    @property
    def at_largest(self) -> "Geometry":
        """With numbers in place of extents, for the choices that only concern speed."""
        fields: dict[str, Any] = {
            name: largest_shape(value) if isinstance(value, tuple) else largest(value)
            for name, value in vars(self).items()
        }
        return Geometry(**fields)

    def reach(self, axis: int, positions: int) -> int:
        """How much of the padded input that many outputs read."""
        return (positions - 1) * self.stride[axis] + (self.kernel[axis] - 1) * self.dilation[axis] + 1


def convolution_geometry(shape: Shape, filters: int, groups: int, window: Window, along: int = 1) -> Geometry:
    """For an input of `shape`. A convolution over one axis runs along the width of an image, or with 0 its height."""

    def pair(values: Shape, missing: int = 1) -> Pair:
        first, second = values if len(values) == 2 else (missing, *values) if along else (*values, missing)
        return first, second

    taps = pair(window.kernel), pair(window.strides), pair(window.dilations), pair(window.before, 0)
    return Geometry(shape[0], shape[1], filters, pair(shape[2:]), pair(window.positions), groups, *taps)
