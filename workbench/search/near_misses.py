"""Estimating how often an engine changes a classifier's answer, from fewer samples than counting takes.

An answer changes when the error in the gap between two scores is larger than the gap, and has the wrong sign. A near
miss is a sample whose error, of either sign, is over a third of its gap. Small gaps are spread about evenly, so there
are six near misses for each change. An engine that changes 3 answers in 100 has about 18 of them, which chance moves
far less. Nor can a candidate be lucky in the signs of its errors, as one of many is bound to be when changes are
counted.
"""

import math
from dataclasses import dataclass

import numpy as np

from workbench.network.tensors import Array

_REACH = 3
_RUNNERS_UP = 4
# Gaps often thin out as they widen, and near misses then tell a rate that is too low by about this factor.
_THINNING = 1.15
# Below this, a probability's logarithm holds only the rounding of a narrow type.
_LEAST_PROBABILITY = 1e-4


@dataclass
class NearMisses:
    samples: int = 0
    near: int = 0
    changed: int = 0
    largest_error: float = 0  # In any gap.

    def add(self, expected: Array, actual: Array, *, has_changed: bool) -> None:
        """One sample's scores, from the network and from the engine."""
        self.samples += 1
        self.changed += has_changed
        gaps = _gaps(expected, actual)
        if gaps is None:
            self.near, self.largest_error = self.near + has_changed, math.inf
            return
        errors = np.abs(gaps[1] - gaps[0])
        self.near += has_changed or bool((_REACH * errors > gaps[0]).any())
        self.largest_error = max(self.largest_error, float(errors.max()))

    def is_out_of_reach(self, expected: Array) -> bool:
        """Whether a sample's best class is so far ahead that no error seen yet would make it a near miss."""
        gaps = _gaps(expected, expected)
        return gaps is not None and bool(gaps[0, 0] > _REACH * self.largest_error)

    @property
    def rate(self) -> float:
        """The share of new samples whose answer would change.

        The count takes over where it is surely higher: for large errors, and for a network that gives no scores.
        """
        by_count = self.changed - math.sqrt(self.changed)
        return max(self.near / (2 * _REACH), by_count) / max(self.samples, 1)

    @property
    def standard_error(self) -> float:
        return math.sqrt(self.near + 1) / (2 * _REACH) / max(self.samples, 1)

    @property
    def highest_rate(self) -> float:
        """One that the true rate is very unlikely to exceed."""
        return self.near / (2 * _REACH) / max(self.samples, 1) * _THINNING + 2 * self.standard_error


def _gaps(expected: Array, actual: Array) -> Array | None:
    """For each of the two, how far the network's best class is ahead of the runners-up. None if these are no scores."""
    if expected.dtype.kind in "biu" or expected.shape != actual.shape:
        return None
    both = np.array([expected.ravel(), actual.ravel()], np.float64)
    if expected.size == 1:  # The probability of the second of two classes.
        both = np.hstack([1 - both, both])
    if both[0].min() >= 0 and abs(both[0].sum() - 1) < 0.01:
        both = np.log(np.maximum(both, _LEAST_PROBABILITY))
    leading = both[:, np.argsort(-both[0], kind="stable")[: 1 + _RUNNERS_UP]]
    leading = leading[:, np.isfinite(leading[0])]  # A score may be masked with an infinity.
    return leading[:, :1] - leading[:, 1:] if leading.shape[1] > 1 and np.isfinite(leading).all() else None
