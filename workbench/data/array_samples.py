"""A file of arrays as samples."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np
from PIL import Image

from workbench.base import limits
from workbench.base.errors import InputError
from workbench.data.arrays import read_numpy_or_mat
from workbench.data.dataset import Thumbnail
from workbench.data.images import ImageInput
from workbench.data.preprocessing import Preprocessing
from workbench.data.samples import BadSample, Samples
from workbench.data.sequences import as_steps
from workbench.network.signature import OUT_OF_RANGE, Signature, as_type_of
from workbench.network.tensors import Array, Arrays, TensorInfo, shape_text
from workbench_resources.bundle.pictures import image_of

LABELS = "labels"
# The names of arrays that say what the network should give: classes, and either classes or values.
CLASS_ARRAY = re.compile(r"(labels?|class(es)?)(_?train)?", re.IGNORECASE)
TARGET_ARRAY = re.compile(r"(targets?|y|outputs?|actions?|responses?)(_?train)?", re.IGNORECASE)


class ArraySamples(Samples):
    """An array for each input, with a row for each sample, and optionally their `labels`.

    Values go to the network as they are, except uint8 pictures, which are prepared like image files.
    """

    def __init__(
        self, path: Path, signature: Signature, preprocessing: Preprocessing, stored: Arrays | None = None
    ) -> None:
        self._path, self._signature = path, signature
        names = [tensor.name for tensor in signature.inputs]
        stored = dict(read_numpy_or_mat(path, names[0] if names else "") if stored is None else stored)
        stored, starts = as_steps(stored, signature) if signature.state else (stored, [])
        labels = None if LABELS in names else stored.pop(LABELS, None)
        if labels is not None and labels.dtype.kind in "biuf" and labels.ndim == 2 and is_one_hot(labels):
            labels = labels.argmax(axis=1) if len(labels) > 1 else labels  # MATLAB saves a list as one row.
        stored = by_input(_without_targets(stored, signature), names, path)
        self._image = ImageInput.of(signature, preprocessing)
        self._pictures = self._picture_rows(stored[names[0]])
        self.has_pictures = self._pictures is not None
        if self._pictures is not None:
            self._arrays = {names[0]: self._pictures}
        else:
            self._arrays = {tensor.name: self._rows(tensor, stored[tensor.name]) for tensor in signature.inputs}
            if fault := signature.why_out_of_range({name: array.shape[1:] for name, array in self._arrays.items()}):
                raise InputError(f"Each sample in {path} {fault}.", OUT_OF_RANGE)
        counts = {len(array) for array in self._arrays.values()} | (set() if labels is None else {labels.size})
        if len(counts) > 1:
            raise InputError(
                f"The arrays in {path} hold different numbers of samples: {sorted(counts)}.",
                "Give each input, and the labels, one row per sample.",
            )
        self.count = counts.pop()
        limits.SAMPLES.check(self.count, f"{path} holds")
        self.set_sequences(signature, (start for start in starts if start < self.count))
        if labels is not None and labels.dtype.kind in "SU":
            words, self.labels = np.unique(label_texts(labels), return_inverse=True)
            self.label_words = dict(enumerate(words.tolist()))
        elif labels is not None:
            numbers = labels.ravel() if labels.dtype.kind in "biuf" else np.full(labels.size, -1)
            if not (are_classes := (numbers >= 0) & (numbers < 2**31) & (np.floor(numbers) == numbers)).all():
                name = self.name_of(int(are_classes.argmin()))
                raise InputError(f"In {path}, the label of {name} is not a class number.", "Use whole numbers from 0.")
            self.labels = labels.ravel().astype(np.int64)

    def read(self, start: int, stop: int) -> Arrays:
        return self.take(range(start, stop))

    def take(self, indices: Sequence[int]) -> Arrays:
        if self._image is not None and self._pictures is not None:
            return {self._image.name: self._image.rows([self._image.fitted(self._pictures[i]) for i in indices])}
        arrays = {}
        for tensor in self._signature.inputs:
            rows = self._arrays[tensor.name][np.asarray(indices)]
            if rows.dtype.kind != "f" or np.dtype(tensor.dtype).kind == "f":
                rows = as_type_of(tensor, rows)
            if not (finite := np.isfinite(rows).reshape(len(rows), -1).all(axis=1)).all():
                name = self.name_of(indices[int(finite.argmin())])
                raise BadSample(self._path, name, f"holds inf or NaN for '{tensor.name}'")
            arrays[tensor.name] = as_type_of(tensor, rows)
        return arrays

    def thumbnail(self, index: int) -> Thumbnail:
        if self._image is None or self._pictures is None:
            return super().thumbnail(index)
        fitted = self._image.fitted(self._pictures[index])
        return self._image.thumbnail(fitted, self.name_of(index), self.label_of(index))

    def stored_picture(self, index: int) -> AbstractContextManager[Image.Image]:
        assert self._pictures is not None
        return nullcontext(image_of(self._pictures[index]))

    def _picture_rows(self, array: Array) -> Array | None:
        """Samples × height × width × channels, if the array holds uint8 pictures for a network that takes them."""
        if self._image is None:
            return None
        picture, views = self._image.picture, [array]
        if self._path.suffix.lower() == ".mat" and array.ndim in (3, 4):  # MATLAB counts samples last.
            views.insert(array.ndim == 4, np.moveaxis(array, -1, 0))
        batches = [batch for view in views if (batch := picture.batch_of(view)) is not None]
        if not batches or picture.takes_as_it_is(array):
            return None
        self._image.check_preprocessing()
        return min(
            batches, key=lambda batch: (batch.shape[1:3] != (picture.height, picture.width), batch.shape[3] == 4)
        )

    def _rows(self, tensor: TensorInfo, array: Array) -> Array:
        """Axes of size 1 may differ, since they cannot change the order of the values."""
        wanted = self._signature.sample_sizes(tensor)
        if None in wanted and array.ndim == len(wanted) + 1:
            wanted = tuple(size or given for size, given in zip(wanted, array.shape[1:], strict=True))
        views = [array]
        if self._path.suffix.lower() == ".mat" and array.ndim:  # MATLAB counts samples last, and channels before them.
            views.append(np.moveaxis(array, -1, 0))
            views += [array.transpose(3, 2, 0, 1)] if array.ndim == 4 else []
        for view in views:
            if view.ndim and len(view) and [n for n in view.shape[1:] if n != 1] == [n for n in wanted if n != 1]:
                return view.reshape(len(view), *(size or 1 for size in wanted))
        raise InputError(
            f"The array for '{tensor.name}' in {self._path} has shape {shape_text(array.shape)}, but the "
            f"network needs {shape_text(('samples', *wanted))}.",
            "Save it with one row per sample, and at least one row.",
        )


def is_one_hot(rows: Array) -> bool:
    return rows.shape[1] > 1 and bool(np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) == 1).all())


def label_texts(words: Array) -> list[str]:
    return [(word.decode(errors="replace") if isinstance(word, bytes) else word).strip() for word in words.ravel()]


def _without_targets(stored: Arrays, signature: Signature) -> Arrays:
    """A file for training also holds what the network should give. The one other array is then the only input's."""
    outputs = {tensor.name for tensor in signature.outputs}
    others = [
        name for name in stored if not (name in outputs or CLASS_ARRAY.fullmatch(name) or TARGET_ARRAY.fullmatch(name))
    ]
    is_clear = len(others) == len(signature.inputs) == 1 and signature.inputs[0].name not in stored
    return {others[0]: stored[others[0]]} if is_clear else stored


def by_input(stored: Arrays, names: list[str], path: Path) -> Arrays:
    """The only array goes to the only input, whatever its name."""
    if len(names) == len(stored) == 1:
        return {names[0]: next(iter(stored.values()))}
    if not names or set(names) - set(stored):
        raise InputError(
            f"{path} holds {', '.join(stored) or 'no arrays'}, but the network takes {', '.join(names)}.",
            "Name an array after each input.",
        )
    return stored
