"""For the interpreter: what the operations compute that pick or place elements by their values."""

import math
from collections.abc import Callable
from itertools import product

import numpy as np

from workbench.compiler.ir.operations import TensorOperation
from workbench.compiler.ir.roi_align import RoiAlign
from workbench.compiler.ir.sequential import NonMaxSuppression, NonZero, Scatter
from workbench.compiler.ir.suppress import Suppress
from workbench.network.tensors import Array

_COMBINED: dict[str | None, Callable[[Array, Array], Array]] = {
    None: lambda _, new: new,
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


def _scatter(operation: Scatter, data: Array, places: Array, updates: Array) -> list[Array]:
    data, places = data.copy(), np.broadcast_to(places, updates.shape)
    for slots, row in zip(places, updates, strict=True):
        at = slots[slots >= 0], np.flatnonzero(slots >= 0)
        data[at] = _COMBINED[operation.reducer](data[at], row[slots >= 0])
    return [data]


def _listed(operation: TensorOperation, found: Array) -> list[Array]:
    room = np.zeros(operation.output.shape, np.int64)
    room[: len(found)] = found[: len(room)]
    return [room, np.array(len(found))]


def _suppress(
    operation: NonMaxSuppression,
    boxes: Array,
    scores: Array,
    used: Array,
    most: Array,
    overlap: Array,
    least_score: Array | None = None,
) -> list[Array]:
    if operation.is_centered:
        boxes = np.concatenate([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], -1)
    found = []
    for sample, kind in np.ndindex(scores.shape[:2]):
        own = scores[sample, kind, : int(used)]
        kept = _survivors(boxes[sample], own, np.zeros(len(own)), overlap)[: max(0, int(most))]
        found += [(sample, kind, box) for box in kept if least_score is None or own[box] > least_score]
    return _listed(operation, np.reshape(found, (-1, 3)))


def _best_boxes(operation: Suppress, corners: Array, scores: Array, classes: Array, overlap: Array) -> list[Array]:
    places = np.full(operation.output.shape, -1)
    for row, *sample in zip(places, corners, scores, classes, strict=True):
        kept = [box for box in _survivors(sample[0], sample[1], sample[2], overlap) if sample[1][box] > 0]
        row[: len(kept)] = kept[: len(row)]
    return [places]


def _survivors(corners: Array, scores: Array, classes: Array, overlap: Array) -> list[int]:
    low, high = np.minimum(corners[:, :2], corners[:, 2:]), np.maximum(corners[:, :2], corners[:, 2:])
    areas, kept = (high - low).prod(-1), list[int]()
    for box in np.argsort(-scores, kind="stable"):
        shared = (np.minimum(high[kept], high[box]) - np.maximum(low[kept], low[box])).clip(0).prod(-1)
        if not ((shared / (areas[kept] + areas[box] - shared) > overlap) & (classes[kept] == classes[box])).any():
            kept.append(box)
    return kept


def _roi_align(operation: RoiAlign, x: Array, boxes: Array, images: Array) -> list[Array]:
    def taps(first: float, last: float, bins: int, size: int) -> list[list[tuple[int, float]]]:
        """For each bin, two pixels for each sample, with their shares."""
        step = (last - first if operation.is_centered else max(last - first, 1)) / bins
        count, found = operation.samples or math.ceil(step), [list[tuple[int, float]]() for _ in range(bins)]
        for number, sample in product(range(bins), range(count)):
            at = first + step * (number + (sample + 0.5) / count)
            low, beyond = divmod(min(max(at, 0), size - 1), 1)
            is_near = -1 <= at <= size
            found[number] += [(int(low), is_near * (1 - beyond)), (min(int(low) + 1, size - 1), is_near * beyond)]
        return found

    y = np.zeros(operation.output.shape)
    for region, (left, top, right, bottom) in enumerate(boxes * operation.scale - operation.is_centered / 2):
        down, across = taps(top, bottom, y.shape[2], x.shape[2]), taps(left, right, y.shape[3], x.shape[3])
        for row, column in np.ndindex(y.shape[2:]):
            terms = [a * b * x[images[region], :, i, j] for (i, a), (j, b) in product(down[row], across[column])]
            if terms:
                y[region, :, row, column] = np.max(terms, 0) if operation.takes_largest else 4 * np.mean(terms, 0)
    return [y]


DEFINITIONS: dict[type[TensorOperation], Callable[..., list[Array]]] = {
    NonMaxSuppression: _suppress,
    NonZero: lambda operation, x: _listed(operation, np.flatnonzero(x)),
    RoiAlign: _roi_align,
    Scatter: _scatter,
    Suppress: _best_boxes,
}
