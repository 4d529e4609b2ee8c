"""Training data that has been checked and divided. It can be sent to another process, which opens it."""

from dataclasses import dataclass

from workbench.base.errors import InputError
from workbench.data.images import ImageInput
from workbench.data.preprocessing import Preprocessing
from workbench.network.signature import Signature
from workbench.network.tensors import Array
from workbench.training.data.examples import Examples
from workbench.training.data.mask_coding import MaskCoding
from workbench.training.data.reading import read_examples
from workbench.training.data.records import DataSummary, TrainingData
from workbench.training.data.training_set import TrainingSet


@dataclass(frozen=True)
class Side:
    data: TrainingData
    stored: int  # How many samples it held.
    used: Array
    classes: Array | None  # Of all the stored samples.
    digests: Array  # Likewise, of what the network gets.


@dataclass(frozen=True)
class Split:
    summary: DataSummary
    signature: Signature
    preprocessing: Preprocessing
    training: Side
    validation: Side
    coding: MaskCoding | None = None

    def open(self) -> tuple[TrainingSet, TrainingSet]:
        """The training samples, and the held-out ones."""
        first = second = read_examples(self.training.data, self.signature, self.preprocessing)
        if self.validation.data != self.training.data:
            second = read_examples(self.validation.data, self.signature, self.preprocessing)
        return self._set(first, self.training), self._set(second, self.validation)

    def _set(self, examples: Examples, side: Side) -> TrainingSet:
        if examples.samples.count != side.stored:
            raise InputError(f"The samples in {examples.place} have changed since they were checked.", "Train again.")
        image = ImageInput.of(self.signature, self.preprocessing) if examples.samples.has_pictures else None
        targets = examples.values if side.classes is None else side.classes
        return TrainingSet(
            examples.place, examples.samples, side.used, image, targets, examples.masks or (), self.coding
        )
