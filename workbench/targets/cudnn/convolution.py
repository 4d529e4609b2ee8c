"""The runtime's operation for convolutions and dense layers, which its kernels compete for."""

from dataclasses import dataclass, field
from math import inf, prod

import numpy as np

from workbench.compiler.channels_last import Channels, PadsFilters
from workbench.compiler.ir.activations import Activation
from workbench.compiler.ir.evaluate import evaluate
from workbench.compiler.ir.expressions import UINT8, Buffer
from workbench.compiler.ir.geometry import Geometry
from workbench.network.shapes.extents import largest
from workbench.precision.formats import FORMATS


@dataclass(frozen=True)
class Requantization:
    """In int8 and fp8, the result is `clip(activation(sum) * y_scale + y_zero, lowest, highest)`.

    The sum is `sums * scales + bias + residual * residual_scale`. With no activation, the output's scale and zero point
    are folded into its parts.
    """

    scales: Buffer
    residual_scale: float = 1.0
    lowest: float = -inf
    highest: float = inf
    y_scale: float = 1.0
    y_zero: float = 0.0
    # In place of `y_scale`, one for each filter.
    gains: Buffer | None = None
    # The format of all the layer's bytes.
    is_fp8: bool = False


@dataclass(frozen=True)
class Convolution(PadsFilters):
    """`activation(x * weights + bias + residual)`, with tensors in NHWC and weights in KRSC, or if depthwise RSC.

    Padding is the same on both sides, except in a depthwise layer.
    """

    layers: tuple[str, ...]
    geometry: Geometry
    x: Buffer
    weights: Buffer
    bias: Buffer
    writes: Buffer
    # The geometry's filters, less those that were added for alignment.
    real_filters: int
    residual: Buffer | None = None
    activation: Activation | None = None
    # The operation just before, if it is a 1×1 convolution whose only use is to be this one's residual.
    # Tuning may choose a kernel that does both.
    shortcut: "Convolution | None" = None
    requantization: Requantization | None = None
    # Whether the residual is added after the activation. There is then no shortcut.
    adds_residual_last: bool = False
    x_channels: Channels = field(default_factory=Channels)
    residual_channels: Channels = field(default_factory=Channels)
    y_pitch: int = 0
    # How many of the layer's groups each of the geometry's holds, with zeros for the weights between them.
    merged_groups: int = 1

    @property
    def reads(self) -> tuple[Buffer, ...]:
        own = (
            self.x,
            self.weights,
            self.requantization.scales if self.requantization else None,
            self.requantization.gains if self.requantization else None,
            self.bias,
            self.residual,
        )
        return tuple(dict.fromkeys((*filter(None, own), *(self.shortcut.reads if self.shortcut else ()))))

    @property
    def may_overwrite(self) -> Buffer | None:
        """Adding onto the residual where it lies halves what the GPU's cache has to hold."""
        inputs = (self.x, self.shortcut.x) if self.shortcut else (self.x,)
        fits = self.residual is not None and self.residual.dtype == self.writes.dtype
        return self.residual if fits and not self.is_pitched and self.residual not in inputs else None

    @property
    def flops(self) -> int:
        return 2 * largest(self.geometry.products) // self.merged_groups

    @property
    def has_finite_padding(self) -> bool:
        """Whether the filters that were added for alignment, whose sums are 0, are sure to give finite numbers."""
        if self.activation is None or (self.writes.dtype == UINT8 and not self.is_fp8):
            return True
        at_zero = evaluate(self.activation.expression, (), total=np.zeros(()))
        return bool(abs(at_zero) < 2**15) and (self.residual is None or self.activation.limits is not None)

    def pads_finitely(self, filters: int, padded: int) -> bool:
        return (self.real_filters, self.geometry.filters) == (filters, padded) and self.has_finite_padding

    @property
    def is_fp8(self) -> bool:
        return self.requantization is not None and self.requantization.is_fp8

    @property
    def is_pitched(self) -> bool:
        return bool(self.x_channels.pitch or self.residual_channels.pitch or self.y_pitch)

    def bytes_of(self, buffer: Buffer) -> int:
        g = self.geometry
        used = g.batch * prod(g.input) * g.channels * (buffer is self.x)
        used += g.outputs * (buffer is self.residual or buffer is self.writes)
        return min(buffer.size_bytes, largest(used) * buffer.dtype.itemsize or buffer.size_bytes)

    @property
    def clamps(self) -> bool:
        """Whether a quantized layer's result has limits beyond those that rounding to a byte sets."""
        assert self.requantization is not None
        of_bytes = (-FORMATS["fp8"].largest, FORMATS["fp8"].largest) if self.requantization.is_fp8 else (0, 255)
        low, high = of_bytes if self.writes.dtype.itemsize == 1 else (-inf, inf)
        return self.requantization.lowest > low or self.requantization.highest < high

    def can_take_in(self, other: "Convolution") -> bool:
        """Whether `other` can be its shortcut: a kernel that does both walks their pixels together."""
        own, theirs = self.geometry, other.geometry
        is_projection = (theirs.kernel, theirs.padding) == ((1, 1), (0, 0)) and not (other.residual or other.activation)
        fits = (own.batch, own.output, own.filters) == (theirs.batch, theirs.output, theirs.filters)
        is_plain = not (self.is_pitched or other.is_pitched or self.adds_residual_last or self.merged_groups > 1)
        return is_projection and fits and is_plain and (other.x.dtype, other.is_fp8) == (self.x.dtype, self.is_fp8)
