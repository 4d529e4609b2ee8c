"""An engine's error by the step of its sequence. State carries each step's error on, so it can grow."""

from collections import defaultdict

import numpy as np

from workbench.data.samples import Samples
from workbench.measure.results import Drift
from workbench.network.tensors import Array, Arrays

_MOST_STRETCHES = 50


class DriftCollector:
    def __init__(self, samples: Samples) -> None:
        self._samples = samples
        self._longest = int(np.diff([*samples.starts, samples.count]).max())
        self._stretches = min(self._longest, _MOST_STRETCHES)
        # By output and stretch: the sum of the steps' mean errors, their number, and the largest error.
        self._errors: dict[str, Array] = defaultdict(lambda: np.zeros((3, self._stretches)))
        self._peaks: dict[str, float] = defaultdict(float)

    def add(self, index: int, expected: Arrays, actual: Arrays) -> None:
        stretch = self._samples.step_of(index) * self._stretches // self._longest
        for name, array in expected.items():
            if array.dtype.kind in "biuf" and array.shape == actual[name].shape:
                with np.errstate(all="ignore"):
                    errors = np.abs(actual[name].astype(float) - array)
                if (finite := np.isfinite(errors)).any():
                    sums, errors = self._errors[name][:, stretch], errors[finite]
                    sums[:] = sums[0] + errors.mean(), sums[1] + 1, max(sums[2], errors.max())
                    self._peaks[name] = max(self._peaks[name], float(np.abs(array[finite].astype(float)).max()))

    def result(self) -> Drift | None:
        if not self._errors:
            return None
        name = max(self._errors, key=lambda name: self._errors[name][2].max() / (self._peaks[name] or 1))
        totals, counts, largest = self._errors[name]
        ran = np.flatnonzero(counts)
        return Drift(
            sequences=len(self._samples.starts),
            longest=self._longest,
            output=name,
            steps=(-(-(ran + 1) * self._longest // self._stretches)).tolist(),
            mean=[float(f"{error:.4g}") for error in totals[ran] / counts[ran]],
            largest=[float(f"{error:.4g}") for error in largest[ran]],
        )
