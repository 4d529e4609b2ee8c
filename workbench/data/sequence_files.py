"""A folder with a file of arrays for each sequence."""

from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

import numpy as np

from workbench.base import limits
from workbench.data.array_samples import ArraySamples
from workbench.data.arrays import read_numpy_or_mat
from workbench.data.labels import labels_of
from workbench.data.preprocessing import Preprocessing
from workbench.data.samples import Samples
from workbench.network.signature import Signature
from workbench.network.tensors import Arrays


class SequenceFiles(Samples):
    """A file's label goes to each of its steps."""

    def __init__(self, folder: Path, files: list[Path], signature: Signature, preprocessing: Preprocessing) -> None:
        self._folder, self._files = folder, files
        self._open = lru_cache(1)(lambda number: ArraySamples(files[number], signature, preprocessing))
        counts, inner = zip(*((each.count, each.starts) for each in map(self._open, range(len(files)))), strict=True)
        *self._firsts, self.count = accumulate(counts, initial=0)
        limits.SAMPLES.check(self.count, f"{folder} holds")
        labels, self.notes, self.label_words, self.labels_are_names = labels_of(folder, files)
        self.labels = None if labels is None else np.repeat(labels, counts)
        self.starts = [first + start for first, starts in zip(self._firsts, inner, strict=True) for start in starts]

    def name_of(self, index: int) -> str:
        number, row = self._place_of(index)
        return f"{self._files[number].relative_to(self._folder).as_posix()}, row {row}"

    def read(self, start: int, stop: int) -> Arrays:
        rows = [self._open(number).read(row, row + 1) for number, row in map(self._place_of, range(start, stop))]
        return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}

    def _place_of(self, index: int) -> tuple[int, int]:
        number = bisect_right(self._firsts, index) - 1
        return number, index - self._firsts[number]


def holds_one_step(file: Path, signature: Signature) -> bool:
    tensor = signature.inputs[0]
    stored = read_numpy_or_mat(file, tensor.name)
    array = stored.get(tensor.name, max(stored.values(), key=np.size, default=np.zeros(0)))
    return sum(size != 1 for size in array.shape) <= sum(size != 1 for size in signature.sample_sizes(tensor))
