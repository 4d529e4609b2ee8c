"""Opening a dataset of any kind for a network."""

import hashlib
from copy import copy
from itertools import pairwise
from pathlib import Path

import numpy as np

from workbench.base.errors import InputError
from workbench.base.records import key_of
from workbench.data.array_samples import LABELS, ArraySamples
from workbench.data.arrays import read_arrays, read_numpy_or_mat
from workbench.data.dataset import (
    ARRAY_SUFFIXES,
    IMAGE_SUFFIXES,
    MADE_UP,
    PLACES,
    TABLE_SUFFIXES,
    Dataset,
    Skipped,
    existing_path,
    fingerprint_at,
    sample_files,
)
from workbench.data.file_samples import FileSamples, ListedSamples
from workbench.data.images import ImageSamples
from workbench.data.made_up import MadeUpSamples
from workbench.data.preprocessing import Preprocessing
from workbench.data.samples import BadSample, Samples, SomeSamples
from workbench.data.sequence_files import Sequences, holds_one_step, lists_sequences
from workbench.data.table_samples import TableSamples
from workbench.jobs.reporter import Reporter
from workbench.network.signature import Signature
from workbench.network.tensors import Array

# The sets that were last looked through. Listing a large folder, or parsing a long table, takes seconds.
_stored: dict[str, Samples] = {}
_MOST_STORED = 2


def open_samples(
    location: str,
    signature: Signature,
    preprocessing: Preprocessing,
    columns: tuple[str, ...] = (),
    *,
    crop: bool = False,
) -> Samples:
    """All of them, the bad ones too."""
    signature = signature.for_steps
    if location.startswith(MADE_UP):
        return MadeUpSamples(location, signature)
    path = existing_path(location)
    if not path.is_dir():
        if path.suffix.lower() not in TABLE_SUFFIXES | ARRAY_SUFFIXES:
            raise InputError(f"{path} is not a kind of file that holds samples.", f"Give {PLACES}.")
        if path.suffix.lower() in TABLE_SUFFIXES:
            return TableSamples(path, signature, preprocessing, columns)
        stored = read_numpy_or_mat(path, signature.inputs[0].name if signature.inputs else "")
        if lists_sequences(stored, signature):
            return Sequences.of_arrays(path, stored, signature, preprocessing)
        if ListedSamples.fit(stored, signature):
            return ListedSamples(path, stored, signature)
        return ArraySamples(path, signature, preprocessing, stored)
    if not (files := sample_files(path)):
        raise InputError(f"There are no images or arrays in {path}.", f"Give {PLACES}.")
    if files[0].suffix.lower() in IMAGE_SUFFIXES:
        return _by_folder(ImageSamples(path, files, signature, preprocessing), files, signature)
    names = {tensor.name for tensor in signature.inputs}
    if {file.name for file in files} - {f"{LABELS}.npy"} == {f"{name}.npy" for name in names}:
        stored = {file.stem: read_arrays(file, "")[""] for file in files}
        return ArraySamples(path, signature, preprocessing, stored)
    if signature.state and not all(holds_one_step(file, signature) for file in files):
        return Sequences.of_files(path, files, signature, preprocessing)
    return _by_folder(FileSamples(path, files, signature, crop=crop), files, signature)


def _by_folder(samples: Samples, files: list[Path], signature: Signature) -> Samples:
    """For a network with state, the files of each folder are the steps of a sequence."""
    starts = (index for index, (before, file) in enumerate(pairwise(files), 1) if file.parent != before.parent)
    samples.set_sequences(signature, starts)
    return samples


def open_dataset(dataset: Dataset, signature: Signature, preprocessing: Preprocessing) -> Samples:
    """Those that are neither skipped nor left out, with their labels numbered as the network's classes are."""
    return in_use(dataset, open_samples(dataset.location, signature, preprocessing, dataset.columns, crop=dataset.crop))


def stored_samples(dataset: Dataset, signature: Signature, preprocessing: Preprocessing) -> Samples:
    """As `open_samples`, but kept open for the next call, so they must not be changed."""
    stamp = None if dataset.is_made_up else existing_path(dataset.location).stat().st_mtime_ns
    key = key_of(dataset.location, dataset.fingerprint, dataset.columns, dataset.crop, signature, preprocessing, stamp)
    samples = _stored.pop(key, None)
    samples = samples or open_samples(dataset.location, signature, preprocessing, dataset.columns, crop=dataset.crop)
    # An .npy file is mapped, and holding it would keep the user from writing it again on Windows.
    if not isinstance(samples, ArraySamples) or dataset.location.lower().endswith((".npz", ".mat", *TABLE_SUFFIXES)):
        _stored[key] = samples
    if len(_stored) > _MOST_STORED:
        del _stored[next(iter(_stored))]
    return samples


def in_use(dataset: Dataset, stored: Samples) -> Samples:
    samples = copy(stored)
    if not dataset.labelled:
        samples.labels, samples.label_words = None, {}
    elif dataset.class_numbers and samples.labels is not None:
        samples.renumber(dataset.class_numbers)
    indices = dataset.indices(samples.count)
    return samples if len(indices) == samples.count else SomeSamples(samples, indices.tolist())


def scan_dataset(
    location: str,
    signature: Signature,
    preprocessing: Preprocessing,
    reporter: Reporter,
    columns: tuple[str, ...] = (),
    *,
    crop: bool = False,
) -> tuple[Dataset, Array]:
    """Read every sample once, so that the bad ones are known now and not in the middle of a build.

    Also gives a digest of the inputs of each sample, by which the same one is known in another set. A bad one has 0.
    """
    samples = open_samples(location, signature, preprocessing, columns, crop=crop)
    title = "the made-up observations" if isinstance(samples, MadeUpSamples) else existing_path(location).name
    digests, skipped = np.zeros(samples.count, np.uint64), []
    chunk = 1 if isinstance(samples, FileSamples) or samples.has_pictures or samples.have_own_sizes else 256
    for start in range(0, samples.count, chunk):
        reporter.progress(f"Reading {title}", start, samples.count)
        stop = min(start + chunk, samples.count)
        if _fault_in(samples, start, stop, digests):
            faults = ((index, _fault_in(samples, index, index + 1, digests)) for index in range(start, stop))
            skipped += [Skipped(index=i, name=samples.name_of(i), fault=fault) for i, fault in faults if fault]
    dataset = Dataset(
        location=location,
        fingerprint=fingerprint_at(location),
        kind="images" if isinstance(samples, ImageSamples) else "arrays",
        count=samples.count - len(skipped),
        labelled=samples.labels is not None,
        skipped=skipped,
        notes=samples.notes,
        has_picture_arrays=samples.has_pictures and isinstance(samples, ArraySamples),
        columns=samples.chosen_columns if isinstance(samples, TableSamples) else (),
        crop=crop and isinstance(samples, FileSamples),
    )
    return dataset, digests


def _fault_in(samples: Samples, start: int, stop: int, digests: Array) -> str:
    try:
        arrays = samples.read(start, stop).values()
    except BadSample as error:
        return error.fault
    for row in range(stop - start):
        content = b"".join(array[row : row + 1].tobytes() for array in arrays)
        digests[start + row] = int.from_bytes(hashlib.sha256(content).digest()[:8])
    return ""
