"""Predicting the noise that int8 adds to a layer's result, from its weights and its channels' statistics.

Quantizing with a scale s adds an error of variance s² / 12 to each value, independent of the others. A layer's sums add
those variances, each times the square of its weight. The rounding of the weights adds a second term of the same form,
with the roles swapped. Nothing is run, so a saved calibration gives the same predictions as the data did.

For `y = 3 a + 4 b` and a scale of 0.1, the input's noise has the variance (9 + 16) × 0.01 / 12.
"""

import numpy as np

from workbench.network.tensors import Array
from workbench.precision.settings import ChannelRanges
from workbench.precision.weights import Weights

# The largest weight of a filter is quantized to this or, where pairs of weights are limited, one about a quarter lower.
_LARGEST_WEIGHT = 100
_MOST_FILTERS = 256


class LayerNoise:
    """For one layer and the statistics of its input. A share is the power of the noise over that of the signal."""

    def __init__(self, weights: Weights, source: ChannelRanges) -> None:
        self.variances = np.square(source.deviations)
        self.powers = weights.power_by_input()
        self.signal = float(self.powers @ self.variances)
        # Groups × filters × channels: the largest weight of each kernel, for a sample of the filters.
        grouped = weights.values.reshape(weights.groups, -1, *weights.values.shape[1:])
        self._peaks = np.abs(grouped[:, :: -(-grouped.shape[1] // _MOST_FILTERS)]).max(axis=-1)
        self._weights_a_peak = grouped.shape[-1] * grouped.shape[1] / self._peaks.shape[1]

    def of_input(self, scales: Array | float) -> float:
        """The share that quantizing each channel of the input with its scale adds."""
        return float(self.powers @ _rounding(scales, self.variances)) / (self.signal + 1e-300)

    def of_both(self, scales: Array) -> float:
        """With that of the weights too, which take over the differences between the channels' scales."""
        by_group = (scales / scales.max()).reshape(len(self._peaks), 1, -1)
        weight_scales = (self._peaks * by_group.astype(np.float32)).max(axis=-1).astype(np.float64) / _LARGEST_WEIGHT
        inputs = (self.variances.reshape(by_group.shape) / by_group**2).sum(axis=-1)
        of_weights = float((weight_scales**2 / 12 * inputs).sum()) * self._weights_a_peak
        return float(self.of_input(scales) + of_weights / (self.signal + 1e-300))


def depthwise_share(
    weights: Weights, source: ChannelRanges, scale: float, result: ChannelRanges, importance: Array
) -> float:
    """The share that rounding its input adds to a depthwise layer's result, whose channels count by `importance`.

    The signal is the measured one. A filter that finds edges cancels most of a smooth input, and none of its noise.
    """
    noise, signals = (
        weights.power_by_input() * _rounding(scale, np.square(source.deviations)),
        np.square(result.deviations),
    )
    return float(importance @ np.minimum(noise, signals) / (importance @ signals + 1e-300))


def rounding_share(channels: ChannelRanges, scales: Array | float) -> float:
    """The mean over a tensor's channels of the share that rounding it adds."""
    signals = np.square(channels.deviations)
    alive = signals > 0
    return float((_rounding(scales, signals)[alive] / signals[alive]).mean()) if alive.any() else 0.0


def _rounding(scales: Array | float, variances: Array) -> Array:
    """A channel that is smaller than its scale loses itself, and no more."""
    return np.asarray(np.minimum(np.square(scales, dtype=np.float64) / 12, variances))
