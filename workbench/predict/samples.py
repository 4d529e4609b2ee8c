"""The ways to name one sample that is to be tried."""

from dataclasses import dataclass
from pathlib import Path

from workbench.measure.results import DataUsed


@dataclass(frozen=True)
class DatasetSample:
    """One of the project's samples. `index` counts those that are in use, as `ChangedSample.index` does."""

    data: DataUsed
    index: int


@dataclass(frozen=True)
class FileSample:
    """A picture, or one row of a table or of a file of arrays."""

    path: Path
    index: int = 0


@dataclass(frozen=True)
class TypedSample:
    """The values of every input, one input after another."""

    values: tuple[float, ...]


@dataclass(frozen=True)
class PastedPicture:
    """The content of a picture's file."""

    content: bytes


Sample = DatasetSample | FileSample | TypedSample | PastedPicture
