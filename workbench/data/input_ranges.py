"""Noticing when the calibration and the validation data were prepared differently, from the ranges of their values.

If one runs from 0 to 255 and the other from 0 to 1, then one of them was not scaled, and its results mean nothing.
"""

from collections.abc import Mapping

import numpy as np

from workbench.data.samples import Samples

Ranges = Mapping[str, tuple[float, float]]

_MOST_SAMPLES, _MOST_VALUES = 2048, 2**22
# Two draws from one source seldom differ by this much; 0 to 255 and 0 to 1 do by far more.
_SUSPECT_RATIO = 4


def ranges_of(samples: Samples) -> Ranges:
    """The lowest and highest value of each float input, on samples from all through the set."""
    values = sum(array.size for array in samples.read(0, 1).values())
    count = min(samples.count, _MOST_SAMPLES, max(8, _MOST_VALUES // max(values, 1)))
    ranges: dict[str, tuple[float, float]] = {}
    for index in np.linspace(0, samples.count - 1, count).astype(int):
        for name, array in samples.read(index, index + 1).items():
            if array.dtype.kind == "f":
                low, high = ranges.get(name, (np.inf, -np.inf))
                ranges[name] = (min(low, float(array.min())), max(high, float(array.max())))
    return ranges


def disagreements(calibrated: Ranges, validated: Ranges) -> tuple[str, ...]:
    warnings = []
    for name in (name for name in calibrated if name in validated):
        one, other = calibrated[name], validated[name]
        whole = max(one[1], other[1]) - min(one[0], other[0])
        shared = min(one[1], other[1]) - max(one[0], other[0])
        # Pixels from -1 to 1 and from 0 to 1 share half of their span, and differ in that one has no sign.
        one_lacks_sign = (one[0] >= 0) != (other[0] >= 0) and -min(one[0], other[0]) > whole / 3
        if whole > _SUSPECT_RATIO * shared or one_lacks_sign:
            warnings.append(
                f"The ranges disagree: '{name}' runs from {one[0]:.3g} to {one[1]:.3g} in calibration, but from "
                f"{other[0]:.3g} to {other[1]:.3g} in validation. Give both sets the same preprocessing."
            )
    return tuple(warnings)
