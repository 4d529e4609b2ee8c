"""How far an engine may be from a bundle's expected outputs, channel by channel.

Two limits come from the noise that rounding causes in this very network:

- The error that each value may have is several times the largest deviation in its channel. So a score is not judged by
  the size of the boxes beside it. Any axis may be the channels', so each is tried, and the tightest counts.
- The mean error of a channel, as a share of what its values are allowed, may be `TOLERANCE` times the typical one.
  A mean varies far less than a single error. So it finds changed weights even in int8, or where a few ties in a
  MaxPool's indices make single values useless.
"""

from dataclasses import dataclass

import numpy as np

from workbench.bundle.rounding_noise import Deviations
from workbench.network.tensors import Array, channel_axis

TOLERANCE = 1.25
# Where the typical noise is hardly more than a real engine's, a GPU's own ways of rounding need more room.
_ROOM_IF_TIGHT = 1.6
_OVER_WIDEST = 4.0
# Any float may be off by this share of its channel's magnitude. For a channel that lies far from zero, that magnitude
# counts only up to so many times its range.
_LEAST_SHARE, _MOST_RANGES = 1e-4, 10
_VANISHING = 1e-30
# With fewer values in each channel, one mean is taken over the whole output.
_VALUES_FOR_A_MEAN = 64
_STANDARD_DEVIATIONS, _STRAY_VALUES = 4, 1.5


@dataclass(frozen=True)
class Tolerances:
    # For each case and value. It is 0 where a value must be exact, and inf where it is not compared.
    allowed: Array
    # The mean share of that which rounding explains. Its axes are those of `allowed`, and only the channels' is long.
    typical: Array

    @property
    def averaged_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis, size in enumerate(self.typical.shape) if size == 1)


def uncompared(expected: Array) -> Tolerances:
    return Tolerances(np.full(expected.shape, np.inf, np.float32), np.ones([1] * expected.ndim, np.float32))


def tolerances_of(expected: Array, found: Deviations, *, has_rows: bool) -> Tolerances:
    """`expected` has an axis of cases first. With `has_rows`, its second axis counts samples too."""
    if not expected.size:
        return uncompared(expected)
    is_stable, first = np.isfinite(found.widest), 1 + has_rows
    widest = np.where(is_stable, found.widest, 0)
    allowed, least = _OVER_WIDEST * _by_channel(widest, first), np.zeros((), np.float32)
    if expected.dtype.kind == "f":
        least = _least_error(expected, first)
    elif not found.is_coarse:  # The noise is far above a real engine's, so it has found every tie.
        allowed = _OVER_WIDEST * widest
    if found.is_coarse and expected.dtype.kind == "f" and allowed.any():
        # A channel that Relu has held at zero shows no noise, and can still come just above it in an engine.
        is_held = _by_channel((expected == 0) | (widest == 0), first)
        allowed = np.where(is_held, np.maximum(allowed, np.median(allowed[allowed > 0])), allowed)
    allowed = np.where(is_stable, np.maximum(allowed, least), np.inf).astype(np.float32)

    axis = channel_axis(expected.shape[1:]) if expected.ndim > first else None
    is_apart = axis is not None and axis + 1 >= first and expected.size >= _VALUES_FOR_A_MEAN * expected.shape[axis + 1]
    within = tuple(each for each in range(1, expected.ndim) if not (is_apart and each - 1 == axis))
    scale = np.divide(1, allowed, out=np.zeros_like(allowed), where=allowed > 0)
    means = np.stack(
        [((np.where(is_stable, pair, 0) + least / 4) * scale).mean(within, keepdims=True) for pair in found.typical]
    )
    spread = np.sqrt(means.var(axis=0, ddof=1).sum(axis=0, keepdims=True)) / len(expected)
    strays = _STRAY_VALUES / _OVER_WIDEST * spread.size / expected.size if found.is_tight else _VANISHING
    typical = means.mean(axis=0).mean(axis=0, keepdims=True) + _STANDARD_DEVIATIONS * spread + strays
    typical *= _ROOM_IF_TIGHT if found.is_tight else 1
    return Tolerances(allowed, typical.astype(np.float32))


def _least_error(expected: Array, first: int) -> Array:
    is_finite = np.isfinite(expected)
    values = np.where(is_finite, expected, 0).astype(float)
    magnitude = _by_channel(np.abs(values), first)
    span = _by_channel(values, first) + _by_channel(-values, first)
    # A channel with one value, or a constant one, has no range to go by.
    scale = np.where(span > 0, np.minimum(magnitude, _MOST_RANGES * span), magnitude)
    return np.asarray(np.maximum(_LEAST_SHARE * scale, _VANISHING).clip(max=np.finfo(np.float32).max), np.float32)


def _by_channel(values: Array, first: int) -> Array:
    """For each value the largest of its channel, along whichever axis from `first` on makes that the smallest."""
    largest = np.broadcast_to(values.max(), values.shape)
    for axis in range(first, values.ndim):
        others = tuple(each for each in range(values.ndim) if each != axis)
        largest = np.minimum(largest, values.max(others, keepdims=True))
    return largest
