"""Mixed-precision candidates: the order in which layers leave a low precision, and how many of them have to.

Candidates keep more and more layers in float, and each costs a build. So they are tested in growing strides until one
passes, and then those that were skipped are tried for a faster one: 0, 2 and 5 fail, 9 passes, and then 1, 3, 4 and 6
are tried. Bisection does not apply, since a candidate can pass though a more exact one has failed.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from workbench.precision.settings import LayerEffect

_ERROR_LEFT_PER_STRIDE = 0.7
_MOST_SKIPPED_TRIED = 20


def by_sensitivity_for_work(effects: Sequence[LayerEffect], sensitivities: Mapping[str, float]) -> list[str]:
    """First the layers that buy the most accuracy for their arithmetic."""
    # However little a layer multiplies, it has its values to move, and to convert once it is raised.
    overhead = sum(effect.work for effect in effects) / max(len(effects), 1) / 2 or 1
    order = sorted(effects, key=lambda effect: -sensitivities[effect.layer] / (effect.work + overhead))
    return [effect.layer for effect in order]


def first_passing(left: Sequence[float], passes: Callable[[int], bool]) -> int | None:
    """The fastest candidate that is found to pass, given that the first fails. `left` is the error that each keeps.

    Errors from different layers add up in power. So each stride takes away a like share of what is left, and the
    strides grow while candidates fail.
    """
    failed, stride, last = [0], 1.0, len(left) - 1
    while (top := failed[-1]) < last:
        enough = np.flatnonzero(np.array(left[top + 1 :]) <= left[top] * _ERROR_LEFT_PER_STRIDE**stride)
        index = top + 1 + int(enough[0]) if len(enough) and left[top] else last
        if passes(index):
            return _among_skipped([each for each in range(index) if each not in failed], passes) or index
        failed.append(index)
        stride *= 1.3
    return _among_skipped([each for each in range(last) if each not in failed], passes)


def _among_skipped(skipped: list[int], passes: Callable[[int], bool]) -> int | None:
    """From the fastest on, since a candidate that fails costs little and one that passes ends the search.

    A few samples decide an agreement, so a candidate can pass though more exact ones have failed. Of too many to try,
    the more exact are tried more densely, since they are the likelier to pass.
    """
    if len(skipped) > _MOST_SKIPPED_TRIED:
        from_the_end = np.linspace(np.sqrt(len(skipped) - 1), 0, _MOST_SKIPPED_TRIED) ** 2
        skipped = [skipped[-1 - back] for back in dict.fromkeys(from_the_end.round().astype(int))]
    return next(filter(passes, skipped), None)
