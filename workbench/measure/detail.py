"""What a validation keeps of single samples, for a confusion matrix, a gallery and a plot of values.

Long tables are kept as parallel columns, which take one line each in a project's file. None of this goes into a bundle
or a baseline, since it tells of the user's samples.
"""

import base64
import io
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import FiniteFloat, NonNegativeInt, model_validator

from workbench.base.records import Record
from workbench.network.tensors import Array

# Left, top, right and bottom, as shares of the picture's width and height.
Corners = tuple[float, float, float, float]
NO_CLASS = -1  # The answer where a score is NaN, and the class of a pixel that is left bare.
MASK_SIDE = 96
_BARE, _DIFFERS, _MASK_CLASSES = 0, 1, 240


class _Columns(Record):
    @model_validator(mode="after")
    def _are_of_one_length(self) -> Self:
        if len({len(column) for _, column in self if column}) > 1:
            raise ValueError("its columns differ in length")
        return self


class Confusion(_Columns):
    """The cells of a confusion matrix that are not empty."""

    rows: tuple[int, ...]
    columns: tuple[int, ...]
    counts: tuple[NonNegativeInt, ...]

    @property
    def by_pair(self) -> dict[tuple[int, int], int]:
        return {(row, column): count for row, column, count in zip(self.rows, self.columns, self.counts, strict=False)}


class ClassAnswers(_Columns):
    """Some samples of each cell of the confusion matrices."""

    indices: tuple[NonNegativeInt, ...]
    labels: tuple[int, ...]  # Empty for data that has none.
    network: tuple[int, ...]
    engine: tuple[int, ...]


class ClassNames(_Columns):
    numbers: tuple[NonNegativeInt, ...] = ()
    names: tuple[str, ...] = ()


class SampleMarks(Record):
    """What is drawn over a changed sample's picture, besides the boxes that it lost and gained."""

    index: NonNegativeInt
    kept_boxes: tuple[Corners, ...] = ()
    mask: str = ""  # See `encoded_mask`.


class ValuePoints(_Columns):
    """Values of the network beside the engine's."""

    indices: tuple[NonNegativeInt, ...]
    channels: tuple[NonNegativeInt, ...]
    network: tuple[FiniteFloat, ...]
    engine: tuple[FiniteFloat, ...]


class WorstSample(Record):
    index: NonNegativeInt
    name: str
    channel: NonNegativeInt = 0
    change: str  # Of its worst value, such as "action[0]: 28.1 → 12.3".


class ValueDetail(Record):
    """Of the output with the largest error."""

    output: str
    channel_count: int
    points: ValuePoints
    worst: tuple[WorstSample, ...]  # The worst first.


class Detail(Record):
    # Of the network's class against the engine's, and of the label against the engine's. For pixels it counts those.
    confusion: Confusion | None = None
    label_confusion: Confusion | None = None
    answers: ClassAnswers | None = None
    class_count: int = 0  # 0 where the outputs do not show it.
    class_names: ClassNames = ClassNames()  # Of the classes that occur.
    marks: tuple[SampleMarks, ...] = ()
    values: ValueDetail | None = None

    @property
    def classes(self) -> list[int]:
        """Those that occur."""
        matrices = filter(None, (self.confusion, self.label_confusion))
        return sorted({each for matrix in matrices for each in (*matrix.rows, *matrix.columns) if each >= 0})

    def named(self, names: dict[int, str]) -> "Detail":
        known = [number for number in self.classes if number in names]
        return self.changed(class_names=ClassNames(numbers=known, names=[names[number] for number in known]))


@dataclass(frozen=True)
class ShownSample:
    """One sample of a gallery."""

    index: int
    name: str  # Empty where only the data knows it.
    change: str  # With the classes by name.
    label: str = ""
    kept_boxes: tuple[Corners, ...] = ()
    lost_boxes: tuple[Corners, ...] = ()
    added_boxes: tuple[Corners, ...] = ()
    mask: str = ""


def encoded_mask(classes: Array, differs: Array) -> str:
    """A small map as a PNG in Base64. Each pixel is bare, differs, or has a class."""
    from PIL import Image  # Slow to import, and a project can be opened without it.

    cells = np.where(differs, _DIFFERS, np.where(classes < 0, _BARE, classes % _MASK_CLASSES + 2)).astype(np.uint8)
    Image.fromarray(cells).save(content := io.BytesIO(), "PNG", optimize=True)
    return base64.b64encode(content.getvalue()).decode()


def decoded_mask(text: str) -> tuple[Array, Array] | None:
    """The classes, and where they differ. None for no mask, or a damaged one."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"]) as image:
            if max(image.size) > MASK_SIDE:
                return None
            cells = np.asarray(image.convert("L"), int)
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
    return np.maximum(cells - 2, NO_CLASS), cells == _DIFFERS
