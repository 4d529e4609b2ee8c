"""Whether one timing is faster than another, or the two are within the noise.

The noise combines both confidence intervals with a floor: 2% for engines that were timed in turns, and at least 10% for
those timed apart. So 1.00 ms against 1.05 ms can be a difference in the first case, and is a tie in the second.
"""

import math
from dataclasses import dataclass
from typing import Literal

from workbench.measure.results import Latency

# An interval covers the noise within its sitting. It knows nothing of where in memory an engine happened to be
# loaded, nor of how the machine's clocks and load differ at another time.
_LEAST_NOISE, _LEAST_NOISE_APART = 0.02, 0.1
_LEAST_NOISE_APART_IF_BUSY = 0.25


@dataclass(frozen=True)
class Comparison:
    verdict: Literal["faster", "tie", "slower"]
    ratio: float  # Of the first's p50 to the second's.
    noise: float  # It is a tie unless one takes longer than the other by more than this share.


def compare(latency: Latency, other: Latency) -> Comparison:
    """How `latency` stands against `other`. Whether their devices and batches are alike is the caller's to judge."""
    ratio = max(latency.p50_ms, 1e-9) / max(other.p50_ms, 1e-9)
    if latency.sitting and latency.sitting == other.sitting:
        least = _LEAST_NOISE
    else:
        least = _LEAST_NOISE_APART_IF_BUSY if latency.was_busy or other.was_busy else _LEAST_NOISE_APART
    noise = math.hypot(_margin(latency), _margin(other), least)
    if max(ratio, 1 / ratio) <= 1 + noise:
        return Comparison("tie", ratio, noise)
    return Comparison("faster" if ratio < 1 else "slower", ratio, noise)


def _margin(latency: Latency) -> float:
    """With no interval, half the range that the middle half of the runs lie in."""
    if latency.margin is not None:
        return latency.margin
    times = latency.quantiles_ms
    quarter = len(times) // 4
    return (times[-1 - quarter] - times[quarter]) / 2 / max(latency.p50_ms, 1e-9) if times else 0
