"""Looking through a dataset of any size: how many samples each class has, and a few samples at a time."""

import math
from collections.abc import Sequence

import numpy as np

from workbench.base.errors import InputError, unknown_name
from workbench.base.limits import SAMPLES_LISTED
from workbench.data.dataset import ClassCount, Dataset, ListedSample, SampleList, Thumbnail
from workbench.data.samples import BadSample, Samples
from workbench.data.table_samples import TableSamples
from workbench.network.tensors import Array

# Of a table's columns, or of a sample's values.
MOST_COLUMNS = 200


class Browser:
    """`stored` has every sample, with its label as it is written. `names` are those of the network's classes."""

    def __init__(self, dataset: Dataset, stored: Samples, names: Sequence[str], value_labels: Sequence[str]) -> None:
        self._stored, self._value_labels = stored, value_labels
        self._used = dataset.indices(stored.count)
        self._labels = None if stored.labels is None else stored.labels[self._used]
        # By the label as it is written.
        self._classes: dict[int, ClassCount] = {}
        present, counts = np.unique([] if self._labels is None else self._labels, return_counts=True)
        for label, size in zip(present.tolist(), counts.tolist(), strict=True):
            word = stored.label_words.get(label, "")
            number = dataset.class_numbers.get(word or str(label), label) if dataset.labelled else None
            known = names[number] if number is not None and number < len(names) else ""
            name = word or known or f"class {label}"
            self._classes[label] = ClassCount(name=name, label=number, count=size)

    @property
    def classes(self) -> tuple[ClassCount, ...]:
        """In the network's order, where they are its classes."""
        return tuple(sorted(self._classes.values(), key=lambda each: each.label or 0))

    def listed(self, start: int, count: int, of_class: str | int | None) -> SampleList:
        if start < 0 or count < 0:
            raise InputError(f"{count} samples cannot be listed from {start}.", "Neither number can be negative.")
        SAMPLES_LISTED.check(count, "That would list")
        indices = np.arange(len(self._used)) if of_class is None else self._indices_of(of_class)
        stored, shown = self._stored, indices[start : start + count].tolist()
        headings: list[str] = []
        goes_to: list[str] = []
        if isinstance(stored, TableSamples):
            labels = dict(zip(stored.columns, self._value_labels, strict=False))
            headings = [text or f"column {number}" for number, text in enumerate(stored.table.headings, 1)]
            goes_to = [labels.get(index, "an input" * (index in stored.columns)) for index in range(len(headings))]
        elif not stored.has_pictures:
            headings = goes_to = list(self._value_labels)
        return SampleList(
            total=len(indices),
            start=start,
            samples=[self._sample(index) for index in shown],
            headings=headings[:MOST_COLUMNS],
            goes_to=goes_to[:MOST_COLUMNS],
            input_columns=[index + 1 for index in stored.columns] if isinstance(stored, TableSamples) else (),
            more_columns=max(len(headings) - MOST_COLUMNS, 0),
        )

    def _indices_of(self, wanted: str | int) -> Array:
        """A class is given by its name, or else by its number."""
        found = [label for label, each in self._classes.items() if each.name == wanted]
        found = found or [label for label, each in self._classes.items() if str(each.label) == str(wanted)]
        if self._labels is None:
            raise InputError("These samples have no labels, so they cannot be listed by class.", "List them all.")
        if not found:
            raise unknown_name("class", str(wanted), (each.name for each in self.classes))
        return np.flatnonzero(np.isin(self._labels, found))

    def _sample(self, index: int) -> ListedSample:
        stored, place = self._stored, int(self._used[index])
        shown, cells = Thumbnail(name=stored.name_of(place), label=None), list[str]()
        try:
            if stored.has_pictures:
                shown = stored.thumbnail(place)
            elif isinstance(stored, TableSamples):
                cells = stored.table.lines[place].cells[:MOST_COLUMNS]
            else:
                values = (array.ravel()[:MOST_COLUMNS] for array in stored.read(place, place + 1).values())
                cells = [_text(value) for some in values for value in some.tolist()][:MOST_COLUMNS]
        except BadSample as error:  # It has gone bad since the data was read.
            shown = shown.changed(remark=f"It {error.fault}.")
        own = None if self._labels is None else self._classes[int(self._labels[index])]
        fields = dict(shown) | {"label": own and own.label, "class_name": own.name if own else ""}
        return ListedSample(**fields, index=index, cells=cells)


def _text(value: float) -> str:
    return f"{value:.6g}" if isinstance(value, float) and math.isfinite(value) else str(value)
