"""Samples in the form that a network takes them."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image

from workbench.base.errors import InputError
from workbench.data.dataset import Thumbnail
from workbench.network.signature import Signature
from workbench.network.tensors import Array, Arrays, random_inputs

# Of the sequences that are made up for a network with state.
MADE_UP_STEPS = 128


class BadSample(InputError):
    """One sample cannot be used, and the others may be."""

    def __init__(self, place: Path, name: str, fault: str) -> None:
        super().__init__(f"In {place}, {name} {fault}.", "Correct that sample, or take it out.")
        self.fault = fault


class Samples(ABC):
    """Read a few at a time, so that memory does not grow with their number."""

    count: int
    labels: Array | None = None
    # Where the labels were words, the word for each number.
    label_words: Mapping[int, str] = {}
    labels_are_names = True  # Unless their spelling is in doubt.
    # What the user should know of how they were read.
    notes: tuple[str, ...] = ()
    # Of a table's columns, in the order that they go to the inputs.
    headings: tuple[str, ...] = ()
    # Whether they go through the preprocessing.
    has_pictures = False
    # For a network with state, the samples are steps, and these are the indices at which a sequence starts.
    starts: Sequence[int] = ()
    # Whether each step comes with the state that the network has before it.
    has_state = False
    # Whether they may differ in size.
    have_own_sizes = False

    @abstractmethod
    def read(self, start: int, stop: int) -> Arrays:
        """An array for each input, with a row for each sample. Where their sizes are open, read one at a time."""

    def take(self, indices: Sequence[int]) -> Arrays:
        """As `read`, for samples that need not be neighbours."""
        rows = [self.read(index, index + 1) for index in indices]
        return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}

    @property
    def class_names(self) -> tuple[str, ...]:
        """The labels' words in the order of their numbers, if those have no gap."""
        names = tuple(self.label_words.get(number, "") for number in range(len(self.label_words)))
        return names if self.labels_are_names and all(names) else ()

    def renumber(self, numbers: Mapping[str, int]) -> None:
        """Give each label the number that its word, or its number as text, has here."""
        assert self.labels is not None
        present, places = np.unique(self.labels, return_inverse=True)
        new = [numbers.get(self.label_words.get(label, str(label)), label) for label in present.tolist()]
        self.labels = np.array(new)[places]
        self.label_words = {
            numbers[word]: word for word in reversed(list(self.label_words.values())) if word in numbers
        }

    def name_of(self, index: int) -> str:
        return f"row {index}"

    def stored_picture(self, index: int) -> AbstractContextManager[Image.Image]:
        """Of samples that have pictures: one as it was saved. Its pixels are not read until they are used."""
        raise NotImplementedError

    def thumbnail(self, index: int) -> Thumbnail:
        numbers = np.concatenate([array.ravel()[:12] for array in self.read(index, index + 1).values()])
        return Thumbnail(name=self.name_of(index), label=self.label_of(index), numbers=tuple(map(float, numbers)))

    def step_of(self, index: int) -> int:
        """How many steps of its sequence come before it."""
        return index - self.starts[bisect_right(self.starts, index) - 1] if self.starts else 0

    def set_sequences(self, signature: Signature, starts: Iterable[int]) -> None:
        """A sequence that is longer than the network's cache goes on as a new one."""
        if signature.state is not None:
            longest, ends = max(self.count, 1), sorted({0, *starts, self.count})
            if cache := signature.state.cache:
                sizes = {
                    each.name: (1,) * signature.is_batched + signature.sample_sizes(each) for each in signature.inputs
                }
                longest = max(
                    1, cache.limit // ((sizes[cache.input][cache.axis] or 1) if cache.input else cache.growth)
                )
            self.starts = [index for start, end in pairwise(ends) for index in range(start, end, longest)]

    def label_of(self, index: int) -> int | None:
        return None if self.labels is None else int(self.labels[index])

    def chunks(self, size: int) -> Iterator[tuple[int, Arrays]]:
        """Runs of up to `size` samples of one shape, each with the index of its first."""
        start = 0
        while start < self.count:
            yield start, (rows := self.alike(start, size))
            start += min(map(len, rows.values()), default=size)

    def alike(self, start: int, most: int) -> Arrays:
        """Up to so many samples from `start` on, as far as they have one shape."""
        stop = min(start + most, self.count)
        if not self.have_own_sizes:
            return self.read(start, stop)
        rows = [self.read(start, start + 1)]
        for row in (self.read(index, index + 1) for index in range(start + 1, stop)):
            if any(array.shape != rows[0][name].shape for name, array in row.items()):
                break
            rows.append(row)
        return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


class RandomSamples(Samples):
    """Seeded stand-ins for data. They serve for timing and comparing, never for calibration."""

    def __init__(self, signature: Signature, count: int) -> None:
        signature = signature.for_steps
        self.count, self._signature = count, signature
        self.set_sequences(signature, range(0, count, MADE_UP_STEPS))
        trials = list(map(signature.at_trial, range(1 if signature.state else signature.trial_count)))
        self._trials = [[x.changed(shape=each.sample_shape(x), trials=()) for x in each.inputs] for each in trials]
        self.have_own_sizes = len(trials) > 1

    def read(self, start: int, stop: int) -> Arrays:
        rows = [random_inputs(self._trials[index % len(self._trials)], 1, seed=index) for index in range(start, stop)]
        stacked = {tensor.name: np.stack([row[tensor.name] for row in rows]) for tensor in self._trials[0]}
        return self._signature.with_settings(stacked)


class SomeSamples(Samples):
    """Those of a set that have these indices, under the names that they have there."""

    def __init__(self, whole: Samples, indices: Sequence[int]) -> None:
        self._whole, self._indices = whole, indices
        self.count, self.notes, self.headings = len(indices), whole.notes, whole.headings
        self.label_words, self.labels_are_names = whole.label_words, whole.labels_are_names
        self.has_pictures, self.has_state = whole.has_pictures, whole.has_state
        self.have_own_sizes = whole.have_own_sizes
        if whole.starts:  # A gap ends a sequence.
            pairs = enumerate(pairwise((-2, *indices)))
            self.starts = [at for at, (before, index) in pairs if index != before + 1 or not whole.step_of(index)]
        self.labels = None if whole.labels is None else whole.labels[list(indices)]

    def read(self, start: int, stop: int) -> Arrays:
        return self._whole.take(self._indices[start:stop])

    def name_of(self, index: int) -> str:
        return self._whole.name_of(self._indices[index])

    def thumbnail(self, index: int) -> Thumbnail:
        return self._whole.thumbnail(self._indices[index])

    def stored_picture(self, index: int) -> AbstractContextManager[Image.Image]:
        return self._whole.stored_picture(self._indices[index])
