"""A run's samples as ordinary datasets, so that engines are calibrated on what it saw and judged on what it did not."""

import os
from collections.abc import Iterable

from workbench.base.errors import InputError
from workbench.data.array_samples import ArraySamples
from workbench.data.dataset import Dataset, existing_path, fingerprint_of
from workbench.data.holdout import spread_order
from workbench.data.images import ImageSamples
from workbench.data.loading import open_samples
from workbench.network.signature import Signature
from workbench.training.data.reading import read_examples
from workbench.training.data.split import Side, Split
from workbench.training.plan import RunDatasets

_MOST_FOR_CALIBRATION = 500


def datasets_of(split: Split, signature: Signature) -> RunDatasets | None:
    """`signature` is the trained network's. None if the samples are stored in a way that only training reads."""
    try:
        trained_on, held_out = (_dataset(side, split, signature) for side in (split.training, split.validation))
    except (InputError, KeyError):
        return None
    used = trained_on.indices(trained_on.whole.count)
    calibration = _only(trained_on, used[spread_order(len(used))[:_MOST_FOR_CALIBRATION]].tolist())
    return RunDatasets(trained_on, calibration, held_out.changed(held_out=held_out.location == trained_on.location))


def _dataset(side: Side, split: Split, signature: Signature) -> Dataset:
    examples = read_examples(side.data, split.signature, split.preprocessing)
    location, names = side.data.location, [examples.samples.name_of(index) for index in side.used.tolist()]
    if examples.masks is not None:  # The images may have a folder of their own, beside that of the masks.
        every = [examples.samples.name_of(index).rpartition("/")[0] for index in range(examples.samples.count)]
        if inner := os.path.commonpath(every):
            location, names = str(examples.place / inner), [name[len(inner) + 1 :] for name in names]
    samples = open_samples(location, signature, split.preprocessing, examples.columns)
    places = side.used.tolist()
    if samples.count != side.stored:
        by_name = {samples.name_of(index): index for index in range(samples.count)}
        places = [by_name[name] for name in names]
    numbers = {}
    if side.classes is not None and samples.labels is not None:
        pairs = zip(samples.labels[places].tolist(), side.classes[side.used].tolist(), strict=True)
        numbers = {samples.label_words.get(label, str(label)): number for label, number in pairs}
    whole = Dataset(
        location=location,
        fingerprint=fingerprint_of(existing_path(location)),
        kind="images" if isinstance(samples, ImageSamples) else "arrays",
        count=samples.count,
        labelled=bool(numbers),
        has_picture_arrays=samples.has_pictures and isinstance(samples, ArraySamples),
        columns=examples.columns,
        class_numbers=numbers,
        class_order="auto" if numbers or samples.labels is None else "ignore",
    )
    return _only(whole, places)


def _only(dataset: Dataset, indices: Iterable[int]) -> Dataset:
    return dataset.without(set(range(dataset.whole.count)) - set(indices))
