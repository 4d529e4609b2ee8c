"""The calibration methods, which choose the range of a tensor's values that int8 keeps. Values outside it are clipped.

A wide range clips nothing and rounds coarsely. If nearly all values lie within ±1 and one is 50, `minmax` keeps the
50 and leaves a few integers for the rest. `percentile` clips a fixed share, `entropy` minimizes the Kullback-Leibler
divergence as TensorRT's calibrator did, and `mse` minimizes the squared error of rounding and clipping together.
"""

import numpy as np

from workbench.network.tensors import Array
from workbench.precision.calibration.histogram import Histogram
from workbench.precision.settings import METHODS, Method

Limits = tuple[float, float]

_INT8_VALUES = 256
_CLIPPED_SHARE = 1e-5  # Of all values, on each side: the 99.999th percentile.
# Rounding errors cancel in the next layer's sums. Clipping errs one way, on the strongest features, and so adds up.
_CLIPPING_WEIGHT = 16


def limits_by_method(histogram: Histogram) -> dict[Method, Limits]:
    whole = (histogram.low, histogram.high)
    if not histogram.counts.any():
        return dict.fromkeys(METHODS, whole)
    return {
        "minmax": whole,
        "percentile": _percentile(histogram),
        "entropy": _least_divergence(histogram),
        "mse": _least_squared_error(histogram),
    }


def _percentile(histogram: Histogram) -> Limits:
    allowed, counts, edges = _CLIPPED_SHARE * histogram.size, histogram.counts, histogram.edges
    if counts.sum() <= 2 * allowed:
        return histogram.low, histogram.high
    first = np.searchsorted(counts.cumsum(), allowed, "right")
    last = len(counts) - np.searchsorted(counts[::-1].cumsum(), allowed, "right")
    return max(histogram.low, min(float(edges[first]), 0)), min(histogram.high, max(float(edges[last]), 0))


def _least_divergence(histogram: Histogram) -> Limits:
    """Try clipping at each of a range of magnitudes, from the largest down."""
    centres, counts = _used_bins(histogram)
    largest = max(-histogram.low, histogram.high)
    candidates = [
        (max(histogram.low, -float(magnitude)), min(histogram.high, float(magnitude)))
        for magnitude in np.geomspace(largest, largest / 8, 48)
        if magnitude > max(histogram.low, -histogram.high)
    ]
    if not candidates:
        return histogram.low, histogram.high
    return min(candidates, key=lambda limits: _information_lost(centres, counts, min(limits[0], 0), max(limits[1], 0)))


def _least_squared_error(histogram: Histogram) -> Limits:
    """Over pairs of limits, so that a long tail on one side does not widen the other."""
    centres, counts = _used_bins(histogram)
    shares = np.geomspace(1, 1 / 64, 96)
    lows, highs = min(histogram.low, 0) * shares, max(histogram.high, 0) * shares
    below, above = (
        np.maximum(beyond, 0) ** 2 @ counts for beyond in (lows[:, None] - centres, centres - highs[:, None])
    )
    rounding = counts.sum() * ((highs - lows[:, None]) / (_INT8_VALUES - 1)) ** 2 / 12
    low, high = np.unravel_index((_CLIPPING_WEIGHT * (below[:, None] + above) + rounding).argmin(), rounding.shape)
    return (
        float(lows[low]) if histogram.low < 0 else min(histogram.low, float(highs[high])),
        float(highs[high]) if histogram.high > 0 else max(histogram.high, float(lows[low])),
    )


def _used_bins(histogram: Histogram) -> tuple[Array, Array]:
    edges, used = histogram.edges, histogram.counts > 0
    centres = ((edges[1:] + edges[:-1]) / 2).clip(histogram.low, histogram.high)
    return centres[used], histogram.counts[used].astype(np.float64)


def _information_lost(centres: Array, counts: Array, low: float, high: float) -> float:
    """The Kullback-Leibler divergence of the rounded distribution from the clipped one."""
    inside = (centres >= low) & (centres <= high)
    if inside.sum() < _INT8_VALUES:  # With fewer bins than int8 has values, rounding would seem to lose nothing.
        return np.inf
    kept = counts[inside]
    clipped = kept.copy()
    clipped[0] += counts[centres < low].sum()
    clipped[-1] += counts[centres > high].sum()
    quantized = np.rint((centres[inside] - low) / (high - low) * (_INT8_VALUES - 1)).astype(np.intp)
    rounded = np.bincount(quantized, kept)[quantized] / np.bincount(quantized)[quantized]
    p, q = clipped / clipped.sum(), rounded / rounded.sum()
    return float(p @ np.log(p / q))
