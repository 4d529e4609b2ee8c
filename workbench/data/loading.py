"""Opening a dataset of any kind for a network."""

from workbench.data.array_samples import LABELS, ArraySamples
from workbench.data.arrays import read_arrays
from workbench.data.dataset import (
    ARRAY_SUFFIXES,
    IMAGE_SUFFIXES,
    PLACES,
    TABLE_SUFFIXES,
    Dataset,
    Skipped,
    existing_path,
    fingerprint_of,
    sample_files,
)
from workbench.data.file_samples import FileSamples
from workbench.data.images import ImageSamples
from workbench.data.preprocessing import Preprocessing
from workbench.data.samples import BadSample, Samples, SomeSamples
from workbench.data.table_samples import TableSamples
from workbench.errors import InputError
from workbench.jobs.reporter import Reporter
from workbench.network.signature import Signature


def open_samples(location: str, signature: Signature, steps: Preprocessing) -> Samples:
    """All of them, the bad ones too."""
    path = existing_path(location)
    if not path.is_dir():
        if path.suffix.lower() not in TABLE_SUFFIXES | ARRAY_SUFFIXES:
            raise InputError(f"{path} is not a kind of file that holds samples.", f"Give {PLACES}.")
        return (TableSamples if path.suffix.lower() in TABLE_SUFFIXES else ArraySamples)(path, signature, steps)
    if not (files := sample_files(path)):
        raise InputError(f"There are no images or arrays in {path}.", f"Give {PLACES}.")
    if files[0].suffix.lower() in IMAGE_SUFFIXES:
        return ImageSamples(path, files, signature, steps)
    names = {tensor.name for tensor in signature.inputs}
    if {file.name for file in files} - {f"{LABELS}.npy"} == {f"{name}.npy" for name in names}:
        stored = {file.stem: read_arrays(file, "")[""] for file in files}
        return ArraySamples(path, signature, steps, stored)
    return FileSamples(path, files, signature)


def open_dataset(dataset: Dataset, signature: Signature, steps: Preprocessing) -> Samples:
    samples, skipped = open_samples(dataset.location, signature, steps), {item.index for item in dataset.skipped}
    return (
        SomeSamples(samples, [index for index in range(samples.count) if index not in skipped]) if skipped else samples
    )


def scan_dataset(location: str, signature: Signature, steps: Preprocessing, reporter: Reporter) -> Dataset:
    """Read every sample once, so that the bad ones are known now and not in the middle of a build."""
    samples, path = open_samples(location, signature, steps), existing_path(location)
    step, skipped = 1 if path.is_dir() else 256, []
    for start in range(0, samples.count, step):
        reporter.progress(f"Reading {path.name}", start, samples.count)
        stop = min(start + step, samples.count)
        if _fault_in(samples, start, stop):
            faults = ((index, _fault_in(samples, index, index + 1)) for index in range(start, stop))
            skipped += [Skipped(index=i, name=samples.name_of(i), fault=fault) for i, fault in faults if fault]
    return Dataset(
        location=location,
        fingerprint=fingerprint_of(path),
        kind="images" if isinstance(samples, ImageSamples) else "arrays",
        count=samples.count - len(skipped),
        labelled=samples.labels is not None,
        skipped=skipped,
        notes=samples.notes,
    )


def _fault_in(samples: Samples, start: int, stop: int) -> str:
    try:
        samples.read(start, stop)
    except BadSample as error:
        return error.fault
    return ""
