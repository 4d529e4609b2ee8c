"""From a picture or an array to the network's answer: its class, its boxes, or the class of each pixel."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from .pictures import Placement

Array = NDArray[Any]
_CLASSES_LISTED = 5


@dataclass(frozen=True)
class Class:
    index: int
    name: str  # Its number as text, where the classes have no names.
    score: float


@dataclass(frozen=True)
class Box(Class):
    """In the pixels of the picture that was given, from its top left corner."""

    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True)
class Prediction:
    """One sample's answer. What a network does not give is empty."""

    outputs: dict[str, Array]
    # The five likeliest, the best first. Their scores are probabilities.
    classes: tuple[Class, ...] = ()
    boxes: tuple[Box, ...] = ()
    # The class of each pixel of the picture that was given, and -1 where preprocessing cropped it.
    mask: Array | None = None

    @property
    def output(self) -> Array:
        """The first output, such as a policy's action."""
        return next(iter(self.outputs.values()))

    @property
    def label(self) -> str | None:
        """The name of the best class."""
        return self.classes[0].name if self.classes else None

    def __repr__(self) -> str:
        answer = f"classes={self.classes}" if self.classes else f"boxes={self.boxes}" if self.boxes else ""
        return f"Prediction({answer or f'outputs={self.outputs}'})"


class Reader:
    """The reading of one sample's outputs. `answers` is that part of a manifest."""

    def __init__(self, answers: Mapping[str, Any], anchors: Array | None, class_names: tuple[str, ...]) -> None:
        self._answers, self._anchors, self.class_names = answers, anchors, class_names

    def read(self, outputs: dict[str, Array], placement: Placement | None) -> Prediction:
        kind = self._answers["kind"]
        if kind == "classes":
            return Prediction(outputs, classes=self._classes(outputs[self._answers["output"]].ravel()))
        if kind == "boxes":
            return Prediction(outputs, boxes=self._boxes(outputs, placement))
        if kind == "pixels":
            return Prediction(outputs, mask=self._mask(outputs[self._answers["output"]], placement))
        return Prediction(outputs)

    def _name(self, index: int) -> str:
        return self.class_names[index] if 0 <= index < len(self.class_names) else str(index)

    def _classes(self, scores: Array) -> tuple[Class, ...]:
        if len(scores) == 1 and scores.dtype.kind != "f":  # The class itself.
            return (Class(int(scores[0]), self._name(int(scores[0])), 1.0),)
        scores = scores.astype(np.float64)
        if np.isnan(scores).any():
            return ()
        if len(scores) == 1:  # The probability of the second of two.
            scores = np.array([1 - scores[0], scores[0]])
        elif self._answers["are_logits"]:
            powers = np.exp(scores - scores.max())
            scores = powers / powers.sum()
        best = np.argsort(-scores, kind="stable")[:_CLASSES_LISTED].tolist()
        return tuple(Class(index, self._name(index), float(scores[index])) for index in best)

    def _boxes(self, outputs: dict[str, Array], placement: Placement | None) -> tuple[Box, ...]:
        from .boxes import Layout, suppressed  # Only for: boxes

        layout, size = Layout(**self._answers["layout"]), self._answers["input_size"]
        size = size or (placement.input if placement else None)
        boxes = layout.decode(outputs, self._answers["min_score"], self._anchors)
        boxes = boxes if layout.is_suppressed else suppressed(boxes, self._answers["overlap"])
        corners = boxes.as_shares(*size) * (size * 2) if size else boxes.corners
        corners = placement.in_picture(corners) if placement else corners
        return tuple(
            Box(int(index), self._name(int(index)), float(score), *map(float, sides))
            for index, score, sides in zip(boxes.classes, boxes.scores, corners, strict=True)
        )

    def _mask(self, scores: Array, placement: Placement | None) -> Array:
        scores = np.squeeze(scores)
        if scores.dtype.kind == "f" and scores.ndim > 2:
            classes = scores.argmax(axis=self._answers["class_axis"])
        else:
            classes = scores > (0.0 if self._answers["are_logits"] else 0.5) if scores.dtype.kind == "f" else scores
        classes = classes.astype(np.int32)
        return placement.over_picture(classes) if placement and classes.ndim == 2 else classes


class Predictor(Reader):
    """Preprocessing, a bundle's `Network`, and the reading of its outputs."""

    def __init__(self, network: Any, folder: Path) -> None:
        self.network, self._manifest = network, network.manifest
        anchors = np.load(folder / "anchors.npy") if "anchors.npy" in self._manifest["files"] else None
        path = folder / "class_names.txt"
        names = tuple(path.read_text("utf-8").split("\n")[:-1]) if path.exists() else ()
        super().__init__(self._manifest["answers"], anchors, names)

    def predict(self, given: Any) -> Prediction | list[Prediction]:
        """One sample gives a Prediction. A list of pictures, or arrays with a first axis of samples, give a list.

        A picture is a path, a Pillow image, or RGB or grey bytes in an array, and is preprocessed. So is each picture
        in a batch of bytes. Any other array goes in as it is. Several inputs are given as a dict.
        """
        inputs = self._manifest["inputs"]
        if isinstance(given, Mapping) and len(inputs) == 1 and inputs[0]["name"] in given:
            given = given[inputs[0]["name"]]
        if pictures := self._pictures_in(given):
            found = self._of_pictures(pictures[0])
            return found[0] if pictures[1] else found
        if isinstance(given, list | tuple) and all(parts := [self._pictures_in(each) for each in given]):
            return self._of_pictures([picture for part in parts if part for picture in part[0]])
        if not isinstance(given, Mapping) and len(inputs) != 1:
            raise ValueError(f"Give a dict with an array for each of {', '.join(each['name'] for each in inputs)}.")
        named = given if isinstance(given, Mapping) else {inputs[0]["name"]: given}
        arrays = {name: np.asarray(array) for name, array in named.items()}
        if not self._manifest["batched"]:
            return self.read(self.network.predict(arrays), None)
        is_one = all(np.ndim(arrays.get(each["name"], ())) == len(each["shape"]) - 1 for each in inputs)
        arrays = {name: array[None] if is_one else array for name, array in arrays.items()}
        count = max(map(len, (array for array in arrays.values() if array.ndim)), default=1)
        found = [self.read(outputs, None) for outputs in self._each_sample(arrays, count)]
        return found[0] if is_one else found

    def reset(self, stream: int | None = None) -> None:
        """For a network with state: start a new sequence, in every stream or in one."""
        self.network.reset(stream)

    def _pictures_in(self, given: Any) -> tuple[list[Any], bool] | None:
        """With whether it is a single one. None for what is not pictures."""
        if isinstance(given, str | os.PathLike) or hasattr(given, "getbands"):
            return [given], True
        found: tuple[list[Any], bool] | None = self.network.pictures_in(given)
        return found

    def _of_pictures(self, pictures: list[Any]) -> list[Prediction]:
        name, found = self._manifest["inputs"][0]["name"], list[Prediction]()
        batch = self._manifest["batch"] if self._manifest["batched"] else 1
        if not all(isinstance(size, int) for size in self._manifest["inputs"][0]["shape"][1:]):
            batch = 1  # Each picture keeps a size of its own.
        for start in range(0, len(pictures), batch):
            samples, placements = zip(*map(self.network.prepared, pictures[start : start + batch]), strict=True)
            if self._manifest["batched"]:
                outputs = self._each_sample({name: np.stack(samples)}, len(samples))
            else:
                outputs = [self.network.predict({name: samples[0]})]
            found += map(self.read, outputs, placements)
        return found

    def _each_sample(self, inputs: dict[str, Array], count: int) -> list[dict[str, Array]]:
        outputs = self.network.predict(inputs)
        if all(array.ndim and len(array) == count for array in outputs.values()):
            return [{name: array[row] for name, array in outputs.items()} for row in range(count)]
        if self._manifest.get("state") and count > 1:  # Running a step again would change the state.
            parts = {name: np.array_split(np.atleast_1d(array), count) for name, array in outputs.items()}
            return [{name: pieces[row] for name, pieces in parts.items()} for row in range(count)]
        # An output has a row for each thing found, and not for each sample.
        rows = ({name: array[row : row + 1] for name, array in inputs.items()} for row in range(count))
        return [outputs] if count == 1 else list(map(self.network.predict, rows))
