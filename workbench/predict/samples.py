"""The ways to name one sample that is to be tried."""

from dataclasses import dataclass, field
from pathlib import Path

from workbench.data.dataset import MADE_UP, Dataset
from workbench.measure.results import DataUsed
from workbench.network.builtin import path_of
from workbench.network.tensors import Arrays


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

    @property
    def version(self) -> tuple[Path, int, int]:
        """Changes when the file is written."""
        try:
            status = self.path.stat()
        except OSError:
            return self.path, -1, -1
        return self.path, status.st_mtime_ns, status.st_size


@dataclass(frozen=True)
class StoredSample:
    """One of a dataset that is not the project's, such as a comparison's. `index` counts all that are stored there."""

    location: str
    index: int
    # As a `Dataset` has them.
    columns: tuple[str, ...] = ()
    crop: bool = False

    @classmethod
    def of(cls, dataset: Dataset, index: int) -> "StoredSample":
        """`index` counts those that the dataset uses."""
        used = dataset.indices(dataset.whole.count + len(dataset.skipped))
        return cls(dataset.location, int(used[index]), dataset.columns, dataset.crop)

    @property
    def title(self) -> str:
        return "Made-up observations" if self.location.startswith(MADE_UP) else path_of(self.location).name

    @property
    def version(self) -> object:
        return self.location if self.location.startswith(MADE_UP) else FileSample(path_of(self.location)).version


@dataclass(frozen=True)
class TypedSample:
    """The values of every input, one input after another."""

    values: tuple[float, ...]
    # For a network with state, those of each step before it.
    earlier: tuple[tuple[float, ...], ...] = ()


@dataclass(frozen=True)
class PastedPicture:
    """The content of a picture's file."""

    content: bytes = field(repr=False)


@dataclass(frozen=True, eq=False)
class GivenArrays:
    """From a program, by input: one sample, or a row for each. The key of a network's only input can be empty."""

    arrays: Arrays
    index: int = 0


Sample = DatasetSample | FileSample | StoredSample | TypedSample | PastedPicture | GivenArrays
