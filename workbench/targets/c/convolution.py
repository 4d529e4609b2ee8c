"""The step that the kernels compute: a convolution, or a dense layer as a convolution of one tap."""

import math
from dataclasses import dataclass
from math import prod

from workbench.compiler.ir.expressions import Buffer, Expression
from workbench.network.tensors import Array

Pair = tuple[int, int]


@dataclass(frozen=True)
class Geometry:
    """Pairs are a height and a width. `before` is the padding at the top and the left."""

    batch: int
    channels: int
    filters: int
    input: Pair
    output: Pair
    groups: int = 1
    kernel: Pair = (1, 1)
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    before: Pair = (0, 0)

    @property
    def pixels(self) -> int:
        return self.batch * prod(self.output)

    @property
    def depth(self) -> int:
        """The products in one sum."""
        return prod(self.kernel) * self.channels // self.groups

    @property
    def products(self) -> int:
        return self.pixels * self.filters * self.depth

    def reach(self, axis: int, positions: int) -> int:
        """How much of the padded input that many outputs read."""
        return (positions - 1) * self.stride[axis] + (self.kernel[axis] - 1) * self.dilation[axis] + 1

    @property
    def is_padded(self) -> bool:
        return any(self.before[axis] or self.reach(axis, self.output[axis]) > self.input[axis] for axis in (0, 1))


@dataclass(frozen=True)
class Grid:
    """A byte stands for `(byte - zero) * scale`."""

    scale: float
    zero: int


@dataclass(frozen=True, eq=False)
class Convolution:
    """`activation(clamp(x * weights * scales + bias + residual))`, with the channels of each tensor last.

    A tensor that has a grid is in bytes. With one on `x`, the weights are int8 and `scales` holds both scales.
    """

    layers: tuple[str, ...]
    geometry: Geometry
    x: Buffer
    # Filters, kernel height, kernel width, channels. Or a result of the network that is already packed in panels.
    weights: Array | Buffer
    writes: Buffer
    x_grid: Grid | None = None
    scales: Array | None = None
    bias: Array | None = None
    residual: Buffer | None = None
    residual_grid: Grid | None = None
    low: float = -math.inf
    high: float = math.inf
    # A function of `Total`.
    activation: Expression | None = None
    grid: Grid | None = None

    @property
    def reads(self) -> tuple[Buffer, ...]:
        operands = (self.x, self.weights, self.residual)
        return tuple(dict.fromkeys(operand for operand in operands if isinstance(operand, Buffer)))

    @property
    def may_overwrite(self) -> Buffer | None:
        """Adding onto the residual where it lies halves what the cache has to hold."""
        residual = self.residual
        if residual is None or residual is self.x or residual is self.weights or residual.dtype != self.writes.dtype:
            return None
        return residual
