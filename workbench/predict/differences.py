"""Where an engine's boxes or mask differ from the network's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from workbench.network.tensors import Array
from workbench.predict.results import SideBySide
from workbench_resources.bundle.answers import Box
from workbench_resources.bundle.boxes import Boxes, overlaps

# The share of their union that two boxes of a class need to be the same, as in validation.
_SAME_BOX = 0.5


def with_differences(both: SideBySide, seen: Array | None) -> SideBySide:
    """`seen` is True for the pixels of a mask that the network sees. With None, it sees them all."""
    was, now = both.network, both.engine or both.network
    if was.mask is None or now.mask is None or was.mask.shape != now.mask.shape:
        lost, added = _unmatched(was.boxes, now.boxes) if both.engine else (frozenset[int](), frozenset[int]())
        return replace(both, lost=lost, added=added)
    differs, total = was.mask != now.mask, max(was.mask.size if seen is None else int(seen.sum()), 1)
    shares = [class_shares(mask, total) for mask in (was.mask, now.mask)]
    return replace(
        both,
        differs=differs if both.engine else None,
        share_differing=int(differs.sum()) / total,
        mask_shares={index: (shares[0].get(index, 0), shares[1].get(index, 0)) for index in shares[0] | shares[1]},
    )


def class_shares(mask: Array, total: int | None = None) -> dict[int, float]:
    """Of `total` pixels, or else of those that have a class. The largest comes first."""
    classes, counts = np.unique(mask[mask >= 0], return_counts=True)
    return {int(classes[at]): int(counts[at]) / (total or int(counts.sum())) for at in np.argsort(-counts)}


def _unmatched(expected: Sequence[Box], actual: Sequence[Box]) -> tuple[frozenset[int], frozenset[int]]:
    """Each box matches at most one."""
    was, now = _as_arrays(expected), _as_arrays(actual)
    is_free, lost = np.ones(len(now), bool), set()
    for index in range(len(was)):
        shares = overlaps(was, index, now) * is_free
        if shares.max(initial=0) >= _SAME_BOX:
            is_free[shares.argmax()] = False
        else:
            lost.add(index)
    return frozenset(lost), frozenset(np.flatnonzero(is_free).tolist())


def _as_arrays(boxes: Sequence[Box]) -> Boxes:
    corners = np.array([(box.left, box.top, box.right, box.bottom) for box in boxes]).reshape(-1, 4)
    return Boxes(corners, np.array([box.score for box in boxes]), np.array([box.index for box in boxes]))
