"""The order in which layers leave a low precision, and how many of them to try."""

from collections.abc import Callable, Sequence

import numpy as np

from workbench.precision.settings import LayerEffect

_NOISE_PER_RUNG = 0.7
_MOST_HALVINGS = 4


def raising_order(effects: Sequence[LayerEffect], *, by_largest_error: bool) -> list[tuple[LayerEffect, float]]:
    """Each layer with its harm: the most harm for the least time first."""
    # However little a layer multiplies, it has its values to move, and to convert once it is raised.
    overhead = sum(effect.work for effect in effects) / max(len(effects), 1) / 2 or 1
    harms = [(effect, effect.largest**2 if by_largest_error else effect.noise) for effect in effects]
    return sorted(harms, key=lambda item: -item[1] / (item[0].work + overhead))


def climb(harms: Sequence[float], passes: Callable[[int], bool]) -> None:
    """Look for the fewest layers to raise, from 1 to all but one, given that raising none fails.

    Errors from different layers add up in power. So each rung takes away a like share of what harm is left, the
    strides grow while candidates fail, and the last stride is then halved a few times.
    """
    left = np.cumsum(harms[::-1])[::-1]
    failed, stride, last = 0, 1.0, len(harms) - 1
    while failed < last:
        enough = np.flatnonzero(left[failed + 1 :] <= left[failed] * _NOISE_PER_RUNG**stride)
        count = failed + 1 + int(enough[0]) if len(enough) and left[failed] else last
        if passes(count):
            for _ in range(_MOST_HALVINGS):
                if count - failed > 1:
                    middle = (failed + count) // 2
                    failed, count = (failed, middle) if passes(middle) else (middle, count)
            return
        failed, stride = count, stride * 1.3
