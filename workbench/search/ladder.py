"""The order in which layers leave a low precision, and how far up that order to go."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from workbench.precision.settings import LayerEffect

_NOISE_PER_RUNG = 0.7
_MOST_HALVINGS = 4


def ladder_by_work(effects: Sequence[LayerEffect], harms: Mapping[str, float]) -> list[list[str]]:
    """With no times to go by: no layer, then all but one in turn, the most harm for its work first."""
    # However little a layer multiplies, it has its values to move, and to convert once it is raised.
    overhead = sum(effect.work for effect in effects) / max(len(effects), 1) / 2 or 1
    order = sorted(effects, key=lambda effect: -harms[effect.layer] / (effect.work + overhead))
    return [[], *([effect.layer] for effect in order[:-1])]


def climb(left: Sequence[float], passes: Callable[[int], bool]) -> bool:
    """Look for the lowest rung that passes, given that the first fails. `left` is the harm that remains on each.

    Errors from different layers add up in power. So each stride takes away a like share of what is left, the strides
    grow while candidates fail, and the last one is then halved a few times.
    """
    failed, stride, last = 0, 1.0, len(left) - 1
    while failed < last:
        enough = np.flatnonzero(np.array(left[failed + 1 :]) <= left[failed] * _NOISE_PER_RUNG**stride)
        rung = failed + 1 + int(enough[0]) if len(enough) and left[failed] else last
        if passes(rung):
            for _ in range(_MOST_HALVINGS):
                if rung - failed > 1:
                    middle = (failed + rung) // 2
                    failed, rung = (failed, middle) if passes(middle) else (middle, rung)
            return True
        failed, stride = rung, stride * 1.3
    return False
