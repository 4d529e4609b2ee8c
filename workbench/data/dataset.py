"""Where a set of samples is kept, and what that place held."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from workbench.base.errors import InputError
from workbench.base.files import sha256_of, unreadable
from workbench.base.formatting import count
from workbench.base.limits import FOLDER_NESTING, LINKED_WAYS, SAMPLE_FILES
from workbench.base.records import Record, key_of
from workbench.network.builtin import path_of
from workbench.network.tensors import Array

IMAGE_SUFFIXES = {".avif", ".bmp", ".gif", ".heic", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm"}
IMAGE_SUFFIXES |= {".tif", ".tiff", ".webp"}
ARRAY_SUFFIXES = {".npy", ".npz", ".mat"}
TABLE_SUFFIXES = {".csv", ".tsv", ".txt"}
PLACES = "a folder of images or of arrays, a .npy, .npz or .mat file, or a .csv or .tsv table"
# What the location of observations that are made up from ranges starts with.
MADE_UP = "made-up:"
_LABEL_FILE = re.compile(r"(?!\.)(.*(label|truth|annotation).*\.[ct]sv)", re.IGNORECASE)

Purpose = Literal["calibration", "validation"]
# How labels get their numbers: by name or evidence, in sorted order, as the network's answers suggest, or not at all.
ClassOrder = Literal["auto", "sorted", "answers", "ignore"]


class Skipped(Record):
    """A sample that cannot be used, and that the user has said to do without."""

    index: int
    name: str
    fault: str


class Dataset(Record):
    location: str  # A path, or a place among the samples such as `sample:digits/validation`, or ranges.
    fingerprint: str
    kind: Literal["images", "arrays"]
    count: int  # Without those that are skipped or left out.
    labelled: bool
    skipped: tuple[Skipped, ...] = ()
    notes: tuple[str, ...] = ()
    # Whether its arrays are uint8 pictures, which are preprocessed as images are.
    has_picture_arrays: bool = False
    # Of a table, by heading or by number from 1. With none, the headings leave no doubt.
    columns: tuple[str, ...] = ()
    # Whether arrays of other lengths than the input's are cropped or repeated.
    crop: bool = False
    class_order: ClassOrder = "auto"
    # Each label's place among the network's scores, where that is not its own number or its place in sorted order.
    class_numbers: dict[str, int] = {}
    # Whether it has labels that are not the network's classes.
    ignores_labels: bool = False
    # The samples that serve the other purpose, by their indices, such as "3,7-9".
    left_out: str = Field(default="", pattern=r"^([0-9]{1,8}(-[0-9]{1,8})?(,|$))*$")
    # Of validation data: the user gave none, and this is a part of the calibration data.
    held_out: bool = False
    # Of calibration data: the share of it to hold out, if the user has chosen one.
    share_held_out: float | None = Field(default=None, gt=0, lt=1)

    def __str__(self) -> str:
        noun = "image" if self.kind == "images" else "made-up sample" if self.is_made_up else "sample"
        samples = count(self.count, "labelled " * self.labelled + noun)
        return f"{samples} ({len(self.skipped)} skipped)" if self.skipped else samples

    @property
    def is_made_up(self) -> bool:
        return self.location.startswith(MADE_UP)

    @property
    def is_table(self) -> bool:
        return is_table(self.location)

    @property
    def has_pictures(self) -> bool:
        return self.kind == "images" or self.has_picture_arrays

    @property
    def key_parts(self) -> tuple[object, ...]:
        """What decides the inputs that it gives, besides the preprocessing."""
        return (self.fingerprint, *((self.columns, self.left_out) if self.columns or self.left_out else ()))

    @property
    def label_key_parts(self) -> tuple[object, ...]:
        return (self.class_numbers,) if self.class_numbers or self.ignores_labels else ()

    @property
    def left_out_ranges(self) -> list[range]:
        ends = (part.split("-") for part in self.left_out.split(",") if part)
        return [range(int(pair[0]), int(pair[-1]) + 1) for pair in ends]

    @property
    def left_out_count(self) -> int:
        return sum(map(len, self.left_out_ranges))

    @property
    def whole(self) -> "Dataset":
        return self.changed(count=self.count + self.left_out_count, left_out="", held_out=False)

    def indices(self, stored: int) -> Array:
        """Of the samples that it uses, among so many stored ones."""
        is_used = np.ones(stored, bool)
        for unused in (*self.left_out_ranges, *(range(item.index, item.index + 1) for item in self.skipped)):
            is_used[unused.start : unused.stop] = False
        return np.flatnonzero(is_used)

    def without(self, indices: Iterable[int]) -> "Dataset":
        """With these samples left out, in place of any that were."""
        ordered = sorted(indices)
        runs = ([index for _, index in run] for _, run in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0]))
        text = ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
        return self.changed(count=self.whole.count - len(ordered), left_out=text)

    @property
    def is_missing(self) -> bool:
        return not self.is_made_up and not path_of(self.location).exists()

    def files(self) -> list[Path]:
        """All that is read."""
        return [] if self.is_made_up else _files_at(path_of(self.location))

    def has_changed(self) -> bool:
        """Whether it now holds something else. If it is missing, that is for whoever reads it to report."""
        return not self.is_missing and fingerprint_at(self.location) != self.fingerprint


class Thumbnail(Record):
    """One sample for the eye: an image as it is fitted to the network, or the first numbers of an array."""

    name: str
    label: int | None
    class_name: str = ""  # Of the label, where that is a word.
    png: bytes = b""
    # For an image, the lowest and the highest value that the network gets.
    numbers: tuple[float, ...] = ()
    remark: str = ""


class Preview(Record):
    thumbnails: tuple[Thumbnail, ...] = ()
    warnings: tuple[str, ...] = ()
    headings: tuple[str, ...] = ()  # Of a table's columns, in the order that they go to the inputs.


class ClassCount(Record):
    name: str
    label: int | None  # Its place among the network's scores. None if the labels are not the network's classes.
    count: int


class ListedSample(Thumbnail):
    index: int  # Among the samples that its dataset uses.
    cells: tuple[str, ...] = ()  # A table's row as it is written, or the values of an array.


class SampleList(Record):
    """Some of `total` samples, from the one at `start`."""

    total: int
    start: int
    samples: tuple[ListedSample, ...]
    # For each of their cells: its heading, and the value of the network's inputs that it goes to, if any.
    headings: tuple[str, ...] = ()
    goes_to: tuple[str, ...] = ()
    input_columns: tuple[int, ...] = ()  # Of a table: their numbers from 1, in the order of the inputs.
    more_columns: int = 0  # That are not listed.


class TableColumn(Record):
    name: str  # As `Workspace.set_data` takes it among its `columns`.
    heading: str
    number: int  # From 1.
    first_cells: tuple[str, ...]


class ColumnChoices(Record):
    """A table's columns of numbers, and the values of the network's inputs, each of which needs one."""

    columns: tuple[TableColumn, ...]
    values: tuple[str, ...]


def is_table(location: str) -> bool:
    return Path(location).suffix.lower() in TABLE_SUFFIXES


def existing_path(location: str) -> Path:
    path = path_of(location)
    if not path.exists():
        raise InputError(f"There is no folder or file {path}.", f"Give {PLACES}.")
    return path


def sample_files(folder: Path) -> list[Path]:
    """The images, or if there are none the files of arrays: at any depth, and in the same order on every system."""
    ways: Counter[Path] = Counter()

    def walk(place: Path, above: tuple[Path, ...]) -> Iterator[Path]:
        if len(above) > FOLDER_NESTING.most:
            raise FOLDER_NESTING.passed(f"The folders in {folder} are nested")
        ways[real := place.resolve()] += 1
        if ways[real] > LINKED_WAYS.most:
            raise LINKED_WAYS.passed(f"Links in {folder} lead to {real} by")
        for path in (path for path in place.iterdir() if not path.name.startswith((".", "__MACOSX"))):
            if not path.is_dir():
                yield path
            elif path.resolve() not in (*above, real):  # A link may lead back up.
                yield from walk(path, (*above, real))

    try:
        files = sorted(islice(walk(folder, ()), SAMPLE_FILES.most + 1), key=Path.as_posix)
    except OSError as error:
        raise unreadable(Path(error.filename or folder), error) from error
    if len(files) > SAMPLE_FILES.most:
        raise SAMPLE_FILES.passed(f"{folder} holds")
    images = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES]
    return images or [path for path in files if path.suffix.lower() in ARRAY_SUFFIXES]


def label_file(folder: Path) -> Path | None:
    """`labels.csv` or `labels.tsv`, or else a table whose name says as much, such as `ground_truth.csv`."""
    found = [path for path in sorted(folder.iterdir()) if _LABEL_FILE.fullmatch(path.name) and path.is_file()]
    return min(found, key=lambda path: path.stem.lower() != "labels", default=None)


def _files_at(path: Path) -> list[Path]:
    return [*sample_files(path), *filter(None, [label_file(path)])] if path.is_dir() else [path]


def fingerprint_at(location: str) -> str:
    return key_of(location) if location.startswith(MADE_UP) else fingerprint_of(path_of(location))


def fingerprint_of(path: Path) -> str:
    """A key of the content, which stays the same when the folder or file is moved."""
    if not path.is_dir():
        return key_of(sha256_of(path))
    # A link to nowhere is a bad sample, which is for whoever reads it to report.
    return key_of(
        [(file.relative_to(path).as_posix(), sha256_of(file) if file.is_file() else "") for file in _files_at(path)]
    )
