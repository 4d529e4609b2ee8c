"""The order in which layers leave a low precision, and how far up that order to go."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from workbench.precision.settings import LayerEffect

_NOISE_PER_RUNG = 0.7
_MOST_BELOW = 10
_WITHIN_REACH = 3  # Times the harm of a rung that passes.


def ladder_by_work(effects: Sequence[LayerEffect], harms: Mapping[str, float]) -> list[list[str]]:
    """With no times to go by: no layer, then all but one in turn, the most harm for its work first."""
    # However little a layer multiplies, it has its values to move, and to convert once it is raised.
    overhead = sum(effect.work for effect in effects) / max(len(effects), 1) / 2 or 1
    order = sorted(effects, key=lambda effect: -harms[effect.layer] / (effect.work + overhead))
    return [[], *([effect.layer] for effect in order[:-1])]


def climb(left: Sequence[float], passes: Callable[[int], bool]) -> bool:
    """Look for the lowest rung that passes, given that the first fails. `left` is the harm that remains on each.

    Errors from different layers add up in power. So each stride takes away a like share of what is left, and the
    strides grow while candidates fail.
    """
    failed, stride, last = [0], 1.0, len(left) - 1
    while (top := failed[-1]) < last:
        enough = np.flatnonzero(np.array(left[top + 1 :]) <= left[top] * _NOISE_PER_RUNG**stride)
        rung = top + 1 + int(enough[0]) if len(enough) and left[top] else last
        if passes(rung):
            near = (low for low in range(rung) if low > top or left[low] <= _WITHIN_REACH * left[rung])
            _any_passes([low for low in near if low not in failed], passes)
            return True
        failed.append(rung)
        stride *= 1.3
    return _any_passes([rung for rung in range(last) if rung not in failed], passes)


def _any_passes(rungs: list[int], passes: Callable[[int], bool]) -> bool:
    """From the fastest up, since a candidate that fails costs little and one that passes ends the search.

    A few samples decide an agreement, so a rung can pass though the one above it has failed.
    """
    spread = np.linspace(0, len(rungs) - 1, min(len(rungs), _MOST_BELOW)).round().astype(int)
    return any(passes(rungs[index]) for index in dict.fromkeys(spread))
