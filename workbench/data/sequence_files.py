"""A file of arrays for each sequence, or one file with an array for each."""

import re
from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Self

import numpy as np

from workbench.base import limits
from workbench.data.array_samples import ArraySamples
from workbench.data.arrays import read_numpy_or_mat
from workbench.data.labels import labels_of
from workbench.data.preprocessing import Preprocessing
from workbench.data.samples import Samples
from workbench.network.signature import Signature
from workbench.network.tensors import Arrays


class Sequences(Samples):
    """Sets of steps, one after another. Each has a name, and starts a sequence."""

    def __init__(self, place: Path, names: list[str], open_one: Callable[[int], Samples], signature: Signature) -> None:
        self.have_own_sizes = signature.has_varying_sizes
        self._names, self._open = names, lru_cache(1)(open_one)
        counts, inner = zip(*((each.count, each.starts) for each in map(self._open, range(len(names)))), strict=True)
        *self._firsts, self.count = accumulate(counts, initial=0)
        limits.SAMPLES.check(self.count, f"{place} holds")
        self.starts = [first + start for first, starts in zip(self._firsts, inner, strict=True) for start in starts]

    @classmethod
    def of_files(cls, folder: Path, files: list[Path], signature: Signature, steps: Preprocessing) -> Self:
        """A file's label goes to each of its steps."""
        names = [file.relative_to(folder).as_posix() for file in files]
        found = cls(folder, names, lambda number: ArraySamples(files[number], signature, steps), signature)
        labels, found.notes, found.label_words, found.labels_are_names = labels_of(folder, files)
        found.labels = None if labels is None else np.repeat(labels, np.diff([*found._firsts, found.count]))
        return found

    @classmethod
    def of_arrays(cls, path: Path, stored: Arrays, signature: Signature, steps: Preprocessing) -> Self:
        """As `numpy.savez(path, *sequences)` writes them, for a network with one input."""
        arrays, name = list(stored.values()), signature.inputs[0].name
        return cls(
            path, list(stored), lambda number: ArraySamples(path, signature, steps, {name: arrays[number]}), signature
        )

    def name_of(self, index: int) -> str:
        number, row = self._place_of(index)
        return f"{self._names[number]}, row {row}"

    def read(self, start: int, stop: int) -> Arrays:
        rows = [self._open(number).read(row, row + 1) for number, row in map(self._place_of, range(start, stop))]
        return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}

    def _place_of(self, index: int) -> tuple[int, int]:
        number = bisect_right(self._firsts, index) - 1
        return number, index - self._firsts[number]


def lists_sequences(stored: Arrays, signature: Signature) -> bool:
    is_listed = len(stored) > 1 and all(re.fullmatch(r"(arr_)?\d+", name) for name in stored)
    return is_listed and signature.state is not None and len(signature.inputs) == 1


def holds_one_step(file: Path, signature: Signature) -> bool:
    tensor = signature.inputs[0]
    stored = read_numpy_or_mat(file, tensor.name)
    array = stored.get(tensor.name, max(stored.values(), key=np.size, default=np.zeros(0)))
    return sum(size != 1 for size in array.shape) <= sum(size != 1 for size in signature.sample_sizes(tensor))
