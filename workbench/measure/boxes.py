"""Suppressing a detector's overlapping boxes, and matching two sets of boxes."""

from dataclasses import dataclass

import numpy as np

from workbench.network.tensors import Array

_SAME_BOX = 0.5  # The share of their union that two boxes of a class need.
_MOST_CANDIDATES, _MOST_BOXES = 3000, 300


@dataclass(frozen=True)
class Boxes:
    corners: Array  # Left, top, right, bottom.
    scores: Array
    classes: Array

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, indices: Array | list[int]) -> "Boxes":
        return Boxes(self.corners[indices], self.scores[indices], self.classes[indices])


def suppressed(boxes: Boxes, overlap: float) -> Boxes:
    """The best first, without those that overlap a better one of their class."""
    waiting = np.argsort(-boxes.scores, kind="stable")[:_MOST_CANDIDATES]
    kept: list[int] = []
    while len(waiting) and len(kept) < _MOST_BOXES:
        kept.append(best := int(waiting[0]))
        waiting = waiting[1:][_overlaps(boxes, best, boxes.take(waiting[1:])) <= overlap]
    return boxes.take(kept)


def unmatched(expected: Boxes, actual: Boxes) -> tuple[Boxes, Boxes]:
    """The expected boxes that are lost, and the actual ones that are new. Each box matches at most one."""
    is_free, lost = np.ones(len(actual), bool), []
    for index in range(len(expected)):
        shares = _overlaps(expected, index, actual) * is_free
        if shares.max(initial=0) >= _SAME_BOX:
            is_free[shares.argmax()] = False
        else:
            lost.append(index)
    return expected.take(lost), actual.take(np.flatnonzero(is_free))


def _overlaps(boxes: Boxes, index: int, others: Boxes) -> Array:
    """Intersection over union, and 0 for another class."""
    one, rest = boxes.corners[index], others.corners
    shared = (np.minimum(one[2:], rest[:, 2:]) - np.maximum(one[:2], rest[:, :2])).clip(0).prod(axis=1)
    union = (one[2:] - one[:2]).clip(0).prod() + (rest[:, 2:] - rest[:, :2]).clip(0).prod(axis=1) - shared
    shares = np.where((rest == one).all(axis=1), 1, shared / np.maximum(union, 1e-30))
    return np.asarray(shares * (others.classes == boxes.classes[index]))
