"""Matching two sets of a detector's boxes."""

import numpy as np

from workbench_resources.bundle.boxes import Boxes, overlaps

_SAME_BOX = 0.5  # The share of their union that two boxes of a class need.


def unmatched(expected: Boxes, actual: Boxes) -> tuple[Boxes, Boxes]:
    """The expected boxes that are lost, and the actual ones that are new. Each box matches at most one."""
    is_free, lost = np.ones(len(actual), bool), []
    for index in range(len(expected)):
        shares = overlaps(expected, index, actual) * is_free
        if shares.max(initial=0) >= _SAME_BOX:
            is_free[shares.argmax()] = False
        else:
            lost.append(index)
    return expected.take(lost), actual.take(np.flatnonzero(is_free))
