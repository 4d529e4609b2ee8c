"""From one sample's outputs to its answer, by the code that goes into a bundle, with a threshold that can be moved."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from workbench.base.errors import InputError
from workbench.bundle.manifest import Reading
from workbench.network.tensors import Array, Arrays
from workbench.predict.results import Prediction
from workbench_resources.bundle.answers import Reader

if TYPE_CHECKING:
    from workbench_resources.bundle.pictures import Placement


@dataclass(frozen=True, eq=False)
class OutputReader:
    reading: Reading
    anchors: Array | None
    class_names: tuple[str, ...]
    is_batched: bool
    # What the user should know of the reading.
    notes: tuple[str, ...] = ()

    def usual_threshold(self, outputs: Arrays) -> float | None:
        """That of validation and of bundles. None for answers that have none."""
        if self.reading.kind != "pixels":
            return self.reading.min_score if self.reading.kind == "boxes" else None
        scores = outputs[self.reading.output]
        return None if scores.dtype.kind != "f" else 0.0 if np.squeeze(scores).ndim > 2 else 0.5

    def read(self, name: str, outputs: Arrays, placement: "Placement | None", threshold: float | None) -> Prediction:
        """`outputs` are those of a run on this sample alone. A pixel whose class scores too little gets -1."""
        if self.is_batched and all(array.ndim and len(array) == 1 for array in outputs.values()):
            outputs = {key: array[0] for key, array in outputs.items()}
        kind, answers = self.reading.kind, dict(self.reading)
        answers |= {} if threshold is None else {"min_score": threshold}
        answers |= {"input_size": placement.input} if placement else {}
        found = Reader(answers, self.anchors, self.class_names).read(outputs, None if kind == "pixels" else placement)
        mask = found.mask
        if mask is not None and threshold not in (None, self.usual_threshold(outputs)):
            mask = self._from_score(mask, np.squeeze(outputs[self.reading.output]), threshold or 0)
        if mask is not None and placement and mask.ndim == 2:
            mask = placement.over_picture(mask)
        return Prediction(outputs, found.classes, found.boxes, mask, name, kind, self.class_names)

    def _from_score(self, mask: Array, scores: Array, threshold: float) -> Array:
        if scores.dtype.kind != "f":
            return mask
        scores, axis = scores.astype(np.float32), self.reading.class_axis
        with np.errstate(all="ignore"):
            if scores.ndim <= 2:
                shares = 1 / (1 + np.exp(-scores)) if self.reading.are_logits else scores
                return np.asarray(shares > threshold, np.int32)
            best = scores.max(axis=axis, keepdims=True)
            if self.reading.are_logits or best.max() > 1.01:
                best = 1 / np.exp(scores - best).sum(axis=axis, keepdims=True)
        return np.where(best.squeeze(axis) >= threshold, mask, -1)


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"The threshold is {threshold:g}.", "Give a score from 0 to 1, such as 0.5.")


def reduced(placement: "Placement", longest_side: int) -> "Placement":
    """The same for a smaller copy of the picture."""
    scale = min(longest_side / max(placement.picture), 1)
    width, height = (max(round(side * scale), 1) for side in placement.picture)
    return replace(placement, picture=(width, height))
