"""What the user gives as training data, and what it turned out to hold."""

from pathlib import PurePath
from typing import Literal

from workbench.base.records import Record

Task = Literal["classes", "masks", "values", "unlabelled"]
# auto shifts and zooms a little. photos also mirrors, crops more, and changes the light.
Augmentation = Literal["auto", "none", "photos"]
# The target of a pixel that counts neither in the loss nor in the IoU.
IGNORED = -1


class Masks(Record):
    """A folder of masks. It is a record with a location, so that its files travel to a cluster's workers."""

    location: str
    fingerprint: str = ""


class TrainingData(Record):
    location: str
    # Of the files, as a dataset has one, by which they are found after a move.
    fingerprint: str = ""
    task: Task | Literal["auto"] = "auto"
    # With none, they are looked for in the folder and beside it.
    masks: Masks | None = None
    # Of a table, by heading or by number from 1: those that go to the inputs, and those that the network should give.
    columns: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    # The masks' values or colours that mark ignored pixels, such as 255 or #e0e0c0. "none" ignores no pixel.
    ignore: tuple[str, ...] = ()
    # For labels or masks that are numbers, in the order of those.
    class_names: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        """Its name, with that of its folder where the name alone says nothing."""
        path = PurePath(self.location)
        is_usual = path.name.lower() in ("train", "training", "images", "data", "calibration")
        return f"{path.parent.name}/{path.name}" if is_usual and path.parent.name else path.name


class DataSummary(Record):
    task: Task
    # Of the content of the samples and of their targets. It stays the same when the files are moved.
    fingerprint: str
    training_count: int
    validation_count: int
    # In the order of the scores that the trained network gives.
    classes: tuple[str, ...] = ()
    # Whether the network already has these classes, or this many values, so that its last layer can stay.
    keeps_classes: bool = False
    # The training samples of each class, or for masks the pixels.
    class_counts: tuple[int, ...] = ()
    # Of a table: the columns that go to the inputs.
    columns: tuple[str, ...] = ()
    # The name of each value, and its statistics over the training samples.
    targets: tuple[str, ...] = ()
    target_mean: tuple[float, ...] = ()
    target_deviation: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()
