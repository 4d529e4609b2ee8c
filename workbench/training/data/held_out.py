"""Holding samples out of training, so that its accuracy is measured on what it has never seen.

A copy of a training sample would flatter that accuracy. So samples are first put into groups of copies, and a group
stays on one side. Copies give the network the same input, or are pictures that look the same, as one does that was
resized or saved again as JPEG.
"""

import hashlib
import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Literal

import numpy as np

from workbench.network.tensors import Array

Part = Literal["training", "validation", "test"]

MOST_HELD_OUT = 10_000
_PARTS: dict[Part, str] = {
    "training": "train(ing)?|calib(ration)?",
    "validation": "val(id(ation)?)?|dev|eval(uation)?",
    "test": "test(ing)?",
}
# Between the sketches of two copies: the most grey levels, and the largest share of the usual distance.
_LEVELS_APART, _SHARE_APART = 2.0, 0.04
_SEARCHED_AXES, _NEIGHBOURS = 8, 6


def part_named(folder: str) -> Part | None:
    word = re.sub(r"[ _-]?(set|data|images|\d+)$", "", folder.lower())
    return next((part for part, words in _PARTS.items() if re.fullmatch(words, word)), None)


def parts_by_folder(names: Sequence[str]) -> list[Part] | None:
    """Each file's part, if they all lie in folders such as `train` and `test`."""
    parts: list[Part] = []
    for name in names:
        if (part := next(filter(None, map(part_named, PurePosixPath(name).parts[:-1])), None)) is None:
            return None
        parts.append(part)
    return parts if "training" in parts else None


def groups_of_copies(digests: Array, sketches: Array | None, classes: Array | None) -> Array:
    """A number for each sample, which copies share. Pictures of different classes only count if they are the same."""
    _, firsts, groups = np.unique(digests, return_index=True, return_inverse=True)
    if sketches is None or len(firsts) < 3:
        return groups
    from scipy.sparse import coo_array, csgraph  # Slow to import.
    from scipy.spatial import KDTree

    generator, sketches = np.random.default_rng(0), sketches[firsts]

    def distances(one: Array, other: Array) -> Array:
        return np.asarray(np.linalg.norm(sketches[one].astype(np.int16) - sketches[other], axis=1))

    usual = np.median(distances(*generator.integers(len(firsts), size=(2, 1000))))
    reach = min(_LEVELS_APART * sketches.shape[1] ** 0.5, _SHARE_APART * float(usual))
    # A projection makes no distance longer, so the search in a few axes misses no pair.
    axes = np.linalg.qr(generator.standard_normal((sketches.shape[1], _SEARCHED_AXES)))[0]
    points = np.concatenate([part @ axes for part in np.array_split(sketches, len(firsts) // 4096 + 1)])
    found = KDTree(points).query(points, _NEIGHBOURS, distance_upper_bound=reach)[1]
    one, column = np.nonzero((found < len(firsts)) & (found != np.arange(len(firsts))[:, None]))
    other = found[one, column]
    is_copy = distances(one, other) <= reach
    if classes is not None:
        is_copy &= classes[firsts[one]] == classes[firsts[other]]
    links = coo_array((np.ones(is_copy.sum()), (one[is_copy], other[is_copy])), shape=(len(firsts),) * 2)
    return np.asarray(csgraph.connected_components(links, directed=False)[1][groups])


def held_out_of(groups: Array, classes: Array | None, share: float, names: Sequence[str]) -> Array:
    """Whether each sample is held out. That is `share` of each class: at least one group, and never all of them.

    A sample's name seeds its lot. So every run on the same data holds out the same samples, and a second training is
    not judged on what the first has learned from.
    """
    distinct, firsts = np.unique(groups, return_index=True)
    strata = np.zeros(len(distinct), int) if classes is None else classes[firsts]
    share = min(share, MOST_HELD_OUT / len(distinct))
    lots = [hashlib.sha256(names[first].encode(errors="replace")).digest()[:7] for first in firsts.tolist()]
    order = np.lexsort((np.array(list(map(int.from_bytes, lots))), strata))
    members = np.split(distinct[order], np.flatnonzero(np.diff(strata[order])) + 1)
    held = [each[: min(max(round(share * len(each)), 1), len(each) - 1)] for each in members]
    return np.isin(groups, np.concatenate(held))
