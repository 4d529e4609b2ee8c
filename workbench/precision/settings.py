"""The records of a precision: a target's quantization scheme, calibrated ranges, and what a conversion did and cost."""

import math
from collections.abc import Iterable
from typing import Literal, Self, get_args

from pydantic import FiniteFloat, NonNegativeInt, model_validator

from workbench.base.formatting import scaled
from workbench.base.records import Record
from workbench.precision.formats import Precision

Method = Literal["minmax", "percentile", "entropy", "mse"]
METHODS: tuple[Method, ...] = get_args(Method)
DEFAULT_METHOD: Method = "mse"

_TINY_WORK, _LITTLE_WORK_PER_VALUE = 10**6, 100


class QuantizationScheme(Record):
    """The form of QuantizeLinear and DequantizeLinear pairs that a target runs fastest.

    Weights are always int8 with one scale for each output channel and no zero point.
    """

    # uint8 activations have any zero point, and biases are int32. int8 ones have none, and biases stay float.
    activations: Literal["uint8", "int8"] = "uint8"
    # Whether an int8 convolution can give floats. Its result is then rounded only for the int8 layers that read it,
    # and not on its way into a residual Add.
    gives_floats: bool = False
    # What the layers that are not in int8 run in.
    rest: Literal["fp32", "fp16"] = "fp32"
    # Kernels that multiply uint8 by int8 on AVX2 add pairs of products in 16 bits, which can saturate.
    sums_pairs_in_16_bits: bool = False
    # A microcontroller's: all between two int8 layers runs on bytes too, and no layer stays in float for speed's sake.
    is_integer_only: bool = False
    # With that, whether the network's inputs and outputs are quantized too.
    quantizes_ports: bool = False


class Kept(Record):
    """A layer that is in a wider type than the rest of its engine."""

    layer: str
    precision: Precision
    reason: str


def notes_on(kept: Iterable[Kept]) -> list[str]:
    """A sentence for each reason."""
    groups: dict[tuple[str, str], list[str]] = {}
    for item in kept:
        groups.setdefault((item.precision, item.reason), []).append(item.layer)
    return [f"Kept in {precision}, as {reason}: {', '.join(layers)}." for (precision, reason), layers in groups.items()]


class ConversionReport(Record):
    """What a precision did to a network."""

    int8_layers: tuple[str, ...] = ()
    kept: tuple[Kept, ...] = ()
    # For one sample: the multiplications of the layers that int8 could take, of those that it took, and the number
    # of values that are rounded.
    work: int = 0
    int8_work: int = 0
    rounded_values: int = 0

    @property
    def why_slower(self) -> str:
        """What most likely keeps this engine from beating fp32."""
        if not self.int8_layers:
            return "Its values are converted on the way in and out, and its layers gain nothing from fewer bits."
        if self.work < _TINY_WORK:
            return (
                f"The network is so small ({scaled(self.work)} multiplications) that converting to 8 bits and back "
                "takes longer than its layers do."
            )
        if self.int8_work < self.work / 2:
            share = self.int8_work / self.work
            return f"Only {share:.0%} of its arithmetic is in 8 bits, and each change of type costs time."
        if (per_value := self.int8_work // max(self.rounded_values, 1)) < _LITTLE_WORK_PER_VALUE:
            return (
                f"Its layers do only {per_value} multiplications for each value that is rounded, as depthwise and "
                "narrow ones do, so rounding costs more than 8 bits save."
            )
        return "This device's 8-bit kernels are no faster than its float ones for layers of these shapes."


class ChannelRanges(Record):
    """The values of each channel of a tensor."""

    axis: Literal[1, -1]
    lows: tuple[FiniteFloat, ...]
    highs: tuple[FiniteFloat, ...]
    # The largest magnitude in one sample, averaged over the samples.
    usual_peaks: tuple[FiniteFloat, ...]
    means: tuple[FiniteFloat, ...]
    deviations: tuple[FiniteFloat, ...]

    @model_validator(mode="after")
    def _same_lengths(self) -> Self:
        if not len(self.lows) == len(self.highs) == len(self.usual_peaks) == len(self.means) == len(self.deviations):
            raise ValueError("its lists differ in length")
        return self


class TensorRange(Record):
    """The values that one tensor took on the calibration data. A file from another tool gives only the limits."""

    tensor: str
    layer: str
    # The lowest and highest value that each method keeps. Those of "minmax" are the true extremes.
    limits: dict[Method, tuple[FiniteFloat, FiniteFloat]]
    # How many values other than 0 fell in each of some even bins between the extremes.
    histogram: tuple[NonNegativeInt, ...] = ()
    channels: ChannelRanges | None = None

    @model_validator(mode="after")
    def _has_every_method(self) -> Self:
        if set(self.limits) != set(METHODS) or any(low > high for low, high in self.limits.values()):
            raise ValueError(f"it needs a lowest and a highest value for each of {', '.join(METHODS)}")
        return self


class Calibration(Record):
    """The ranges of a network's tensors, and the method whose limits int8 uses."""

    ranges: tuple[TensorRange, ...]
    method: Method


class LayerEffect(Record):
    """What the outputs lose when one layer alone is in a lower precision."""

    layer: str
    # The error's power over the signal's, averaged over the outputs' channels: 0 is exact, and 1 is all lost.
    noise: float
    largest: float  # The largest error in any output.
    work: int  # Its multiplications for one sample.

    @property
    def snr_db(self) -> float | None:
        return 10 * math.log10(1 / self.noise) if self.noise else None


class Effects(Record):
    precision: Precision
    samples: int
    layers: tuple[LayerEffect, ...]  # The worst first.

    @property
    def shares(self) -> dict[str, float]:
        """Each layer's percentage of the noise of them all."""
        whole = sum(effect.noise for effect in self.layers) or 1
        return {effect.layer: 100 * effect.noise / whole for effect in self.layers}
