"""Training data in arrays: one for each input, and one with the classes or the values that the network should give."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from workbench.base.errors import InputError, unknown_name
from workbench.data.array_samples import CLASS_ARRAY, TARGET_ARRAY, ArraySamples, is_one_hot, label_texts
from workbench.data.arrays import read_numpy_or_mat
from workbench.data.preprocessing import Preprocessing
from workbench.data.samples import BadSample, Samples
from workbench.network.signature import Signature
from workbench.network.tensors import Array, Arrays, shape_text
from workbench.training.data.examples import Examples, output_sizes
from workbench.training.data.records import TrainingData


def array_examples(
    place: Path, files: Sequence[Path], data: TrainingData, signature: Signature, preprocessing: Preprocessing
) -> Examples:
    inputs = [tensor.name for tensor in signature.inputs]
    stored: Arrays = {}
    for file in files:
        stored |= read_numpy_or_mat(file, file.stem if place.is_dir() else inputs[0])
    names = _target_names(place, [name for name in stored if name not in inputs], data, signature)
    given = {name: stored.pop(name) for name in names}
    # Labels beside chosen targets are not used.
    stored = {name: array for name, array in stored.items() if name in inputs or not CLASS_ARRAY.fullmatch(name)}
    samples = ArraySamples(place, signature, preprocessing, stored)
    if not given or data.task == "unlabelled":
        return Examples(place, samples)
    rows = {name: _rows(place, name, array, samples.count) for name, array in given.items()}
    first = rows[names[0]]
    if data.task == "classes" or (data.task == "auto" and len(rows) == 1 and _are_classes(names[0], first, signature)):
        return Examples(place, samples, labels=_labels(place, names[0], first, samples))
    for name, array in rows.items():
        if array.dtype.kind not in "biuf":
            raise InputError(f"The array '{name}' in {place} holds no numbers.", "Save the targets as floats.")
        if not (finite := np.isfinite(array).all(axis=1)).all():
            raise BadSample(place, samples.name_of(int(finite.argmin())), f"holds inf or NaN for '{name}'")
    titles = [
        f"{name}[{column}]" if array.shape[1] > 1 else name
        for name, array in rows.items()
        for column in range(array.shape[1])
    ]
    values = first if len(rows) == 1 else np.concatenate(list(rows.values()), axis=1)
    return Examples(place, samples, values=values, value_names=tuple(titles))


def _target_names(place: Path, others: list[str], data: TrainingData, signature: Signature) -> list[str]:
    if absent := [name for name in data.targets if name not in others]:
        raise unknown_name(f"array in {place.name}", absent[0], others)
    if data.targets:
        return list(data.targets)
    if outputs := [tensor.name for tensor in signature.outputs if tensor.name in others]:
        return outputs
    found = [name for name in others if CLASS_ARRAY.fullmatch(name) or TARGET_ARRAY.fullmatch(name)]
    if len(found) > 1 and data.task != "unlabelled":
        raise InputError(
            f"{place} holds {' and '.join(found)}, and either could be what the network should give.",
            "Name the right one as the targets (--targets NAME).",
        )
    return found


def _rows(place: Path, name: str, array: Array, count: int) -> Array:
    # MATLAB counts samples last, and saves a list as one row.
    may_be_last = place.suffix.lower() == ".mat" or array.size == count
    if array.ndim and len(array) != count and array.shape[-1] == count and may_be_last:
        array = np.moveaxis(array, -1, 0)
    if not array.ndim or len(array) != count or not array.size:
        raise InputError(
            f"The array '{name}' in {place} has shape {shape_text(array.shape)}, but there are {count:,} samples.",
            "Give it one row for each sample.",
        )
    return array.reshape(count, -1)


def _are_classes(name: str, rows: Array, signature: Signature) -> bool:
    if rows.dtype.kind in "SU" or is_one_hot(rows):
        return True
    if rows.shape[1] > 1 or not _are_class_numbers(rows).all():
        return False
    # A network with one output that is given many whole numbers is meant to estimate them.
    return bool(CLASS_ARRAY.fullmatch(name)) or output_sizes(signature)[0] > 1 or len(np.unique(rows)) <= 2


def _are_class_numbers(rows: Array) -> Array:
    numbers = rows.ravel().astype(np.float64)
    return np.asarray((np.abs(numbers) < 2**31) & (np.floor(numbers) == numbers))


def _labels(place: Path, name: str, rows: Array, samples: Samples) -> list[str]:
    if rows.dtype.kind in "biuf" and is_one_hot(rows):
        return list(map(str, rows.argmax(axis=1).tolist()))
    if rows.shape[1] > 1:
        raise InputError(
            f"The array '{name}' in {place} has {rows.shape[1]:,} entries for each sample.",
            "Give each sample one class, as a number, a word or a one-hot row.",
        )
    if rows.dtype.kind in "SU":
        words = label_texts(rows)
        if "" in words:
            raise BadSample(place, samples.name_of(words.index("")), "has no label")
        return words
    if not (are_whole := _are_class_numbers(rows)).all():
        raise BadSample(place, samples.name_of(int(are_whole.argmin())), "has a label that is not a whole number")
    return list(map(str, rows[:, 0].astype(np.int64).tolist()))
