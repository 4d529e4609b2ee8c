"""The step for convolutions and dense layers, which the runtime's kernels compete for."""

from dataclasses import dataclass
from math import inf, prod
from typing import Literal

from workbench.compiler.ir.expressions import Buffer

Pair = tuple[int, int]
Activation = Literal["none", "relu", "relu6", "gelu", "gelu_tanh", "silu", "hard_swish"]


@dataclass(frozen=True)
class Geometry:
    """Pairs are a height and a width. Padding is the same on both sides, except in a depthwise layer."""

    batch: int
    channels: int
    filters: int
    groups: int = 1
    input: Pair = (1, 1)
    output: Pair = (1, 1)
    kernel: Pair = (1, 1)
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    dilation: Pair = (1, 1)

    @property
    def is_depthwise(self) -> bool:
        return self.groups == self.channels > 1

    @property
    def outputs(self) -> int:
        return self.batch * prod(self.output) * self.filters


@dataclass(frozen=True)
class Rescaling:
    """In int8, the result is `clip(sums * scales + bias + residual * residual_scale, lowest, highest)`."""

    scales: Buffer
    residual_scale: float = 1.0
    lowest: float = -inf
    highest: float = inf


@dataclass(frozen=True)
class Convolution:
    """`activation(x * weights + bias + residual)`, with tensors in NHWC and weights in KRSC, or if depthwise RSC."""

    layers: tuple[str, ...]
    geometry: Geometry
    x: Buffer
    weights: Buffer
    bias: Buffer
    writes: Buffer
    residual: Buffer | None = None
    activation: Activation = "none"
    # The step just before, if it is a 1×1 convolution whose only use is to be this one's residual.
    # Tuning may choose a kernel that does both.
    shortcut: "Convolution | None" = None
    rescaling: Rescaling | None = None

    @property
    def reads(self) -> tuple[Buffer, ...]:
        own = (self.x, self.weights, self.rescaling.scales if self.rescaling else None, self.bias, self.residual)
        return tuple(dict.fromkeys((*filter(None, own), *(self.shortcut.reads if self.shortcut else ()))))

    @property
    def may_overwrite(self) -> Buffer | None:
        """Adding onto the residual where it lies halves what the GPU's cache has to hold."""
        inputs = (self.x, self.shortcut.x) if self.shortcut else (self.x,)
        fits = self.residual is not None and self.residual.dtype == self.writes.dtype
        return self.residual if fits and self.residual not in inputs else None

    @property
    def operations(self) -> int:
        g = self.geometry
        return 2 * g.outputs * prod(g.kernel) * g.channels // g.groups

    @property
    def is_projection(self) -> bool:
        """Whether it can be another's shortcut."""
        return self.residual is None and (self.geometry.kernel, self.geometry.padding) == ((1, 1), (0, 0))

    @property
    def clamps(self) -> bool:
        """Whether an int8 result has limits beyond those that rounding to uint8 sets."""
        assert self.rescaling is not None
        low, high = (0, 255) if self.writes.dtype.itemsize == 1 else (-inf, inf)
        return self.rescaling.lowest > low or self.rescaling.highest < high
