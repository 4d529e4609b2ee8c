"""A folder with a file of arrays for each sample."""

import re
from pathlib import Path

import numpy as np

from workbench.base.errors import InputError
from workbench.data.array_samples import by_input
from workbench.data.arrays import read_numpy_or_mat
from workbench.data.labels import labels_of
from workbench.data.questions import Choice, Question
from workbench.data.samples import BadSample, Samples
from workbench.network.signature import Signature, as_type_of
from workbench.network.tensors import Array, Arrays, TensorInfo, shape_text


class FileSamples(Samples):
    """They may differ in size along axes that the network left open.

    An engine has one size. Once such an axis is given it, a sample of another size is refused, unless `crop`.
    """

    def __init__(self, folder: Path, files: list[Path], signature: Signature, *, crop: bool = False) -> None:
        self._folder, self._files, self._signature, self._crop = folder, files, signature, crop
        self.count, self.have_own_sizes = len(files), signature.has_varying_sizes
        self.labels, self.notes, self.label_words, self.labels_are_names = labels_of(folder, files)

    def name_of(self, index: int) -> str:
        return self._files[index].relative_to(self._folder).as_posix()

    def read(self, start: int, stop: int) -> Arrays:
        rows = [self._sample(index) for index in range(start, stop)]
        return {name: np.stack([row[name] for row in rows]) for name in rows[0]}

    def _sample(self, index: int) -> Arrays:
        names, path = [tensor.name for tensor in self._signature.inputs], self._files[index]
        try:
            stored = by_input(self._stored(index), names, path)
            arrays = {tensor: as_type_of(tensor, stored[tensor.name]) for tensor in self._signature.inputs}
        except InputError as error:
            fault = f"cannot be used: {error.problem.replace(str(path), 'it').rstrip('.')}"
            raise BadSample(self._folder, self.name_of(index), fault) from error
        for tensor, array in arrays.items():
            if not np.isfinite(array).all():
                raise BadSample(self._folder, self.name_of(index), f"holds inf or NaN for '{tensor.name}'")
        fitted = {tensor.name: self._fitted(tensor, array, index) for tensor, array in arrays.items()}
        if fault := self._signature.why_out_of_range({name: array.shape for name, array in fitted.items()}):
            raise BadSample(self._folder, self.name_of(index), fault)
        return fitted

    def _stored(self, index: int) -> Arrays:
        return read_numpy_or_mat(self._files[index], self._signature.inputs[0].name)

    def _fitted(self, tensor: TensorInfo, stored: Array, index: int) -> Array:
        wanted, array = self._signature.sample_sizes(tensor), stored
        while array.ndim > len(wanted) and len(array) == 1:
            array = array[0]
        array = array.reshape((1,) * (len(wanted) - array.ndim) + array.shape)
        flexible = [axis - self._signature.is_batched for axis in self._signature.once_open.get(tensor.name, ())]
        differing = [axis for axis, size in enumerate(wanted[: array.ndim]) if size not in (None, array.shape[axis])]
        if array.ndim != len(wanted) or not array.size or not set(differing) <= set(flexible):
            fault = f"has shape {shape_text(stored.shape)}, but '{tensor.name}' takes {shape_text(wanted)}"
            raise BadSample(self._folder, self.name_of(index), fault)
        if differing and not self._crop:
            raise Question.of(
                "Crop the samples?",
                f"In {self._folder}, {self.name_of(index)} has shape {shape_text(stored.shape)}, but '{tensor.name}' "
                f"has been given the shape {shape_text(wanted)}. A part of a sample may get another answer.",
                [Choice(title="Keep the centre of longer samples, and repeat shorter ones", settings={"crop": True})],
                "Give the input the samples' shape, or save samples of the input's.",
            )
        for axis in differing:
            size, given = wanted[axis] or 0, array.shape[axis]
            array = array.take(np.arange(size) + max(given - size, 0) // 2, axis, mode="wrap")
        return array


class ListedSamples(FileSamples):
    """One file with an array for each sample, as `numpy.savez(path, *sequences)` writes it."""

    def __init__(self, path: Path, stored: Arrays, signature: Signature) -> None:
        self._folder, self._files, self._signature, self._crop = path, [path] * len(stored), signature, False
        self.count, self.have_own_sizes, self._arrays = len(stored), True, list(stored.items())

    @staticmethod
    def fit(stored: Arrays, signature: Signature) -> bool:
        is_listed = len(stored) > 1 and all(re.fullmatch(r"(arr_)?\d+", name) for name in stored)
        return is_listed and len(signature.inputs) == 1 and signature.has_varying_sizes and not signature.state

    def name_of(self, index: int) -> str:
        return self._arrays[index][0]

    def _stored(self, index: int) -> Arrays:
        return dict([self._arrays[index]])
