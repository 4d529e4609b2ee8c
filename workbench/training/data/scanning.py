"""Checking training data, and dividing it into the samples to learn from and those to judge by."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from workbench.base.errors import InputError, nearest
from workbench.base.formatting import count
from workbench.base.records import key_of
from workbench.data.dataset import label_file
from workbench.data.images import ImageInput
from workbench.data.pixel_range import pixel_statistics, transparency_choices, with_levels
from workbench.data.preprocessing import Preprocessing
from workbench.data.questions import Question
from workbench.jobs.reporter import Reporter
from workbench.network.builtin import path_of
from workbench.network.signature import Signature
from workbench.network.tensors import Array, channel_axis
from workbench.training.data.classes import Answers, Classes, classes_of, networks_classes
from workbench.training.data.examples import Examples, gives_a_map, output_sizes
from workbench.training.data.held_out import groups_of_copies, held_out_of, part_named, parts_by_folder
from workbench.training.data.mask_coding import MaskCoding, MaskSurvey
from workbench.training.data.mask_files import masks_beside
from workbench.training.data.reading import read_examples
from workbench.training.data.records import DataSummary, Masks, TrainingData
from workbench.training.data.split import Side, Split
from workbench.training.data.survey import survey_of

_FEWEST_SAMPLES = 4
_GIVE_TARGETS = (
    "For classes, use a folder for each, a labels.csv, or a column or array named labels. For values, name the "
    "columns or arrays to learn (--targets)."
)


@dataclass(frozen=True)
class _Source:
    data: TrainingData
    examples: Examples


def scan(
    data: TrainingData,
    validation: TrainingData | None,
    signature: Signature,
    preprocessing: Preprocessing,
    class_names: Sequence[str],
    reporter: Reporter,
    *,
    held_out: float = 0.2,
    keep_classes: bool = False,
    answers: Answers | None = None,
) -> Split:
    """`class_names` are the network's own, and `answers` runs it.

    With `keep_classes`, the network's outputs stay as they are. Targets that do not fit them are then not used.
    """
    places, notes = _places(data, validation, signature)
    try:
        sources = _sources(places, signature, preprocessing)
    except InputError:
        if not (keep_classes and data.task == "auto" and gives_a_map(signature)):
            raise
        sources = _sources([_unlabelled(each) for each in places], signature, preprocessing)
    if (settled := _settled(preprocessing, sources, reporter)) != preprocessing:
        preprocessing, sources = settled, _sources([each.data for each in sources], signature, settled)
    examples, classes = sources[0].examples, None
    scores = output_sizes(signature)[0]
    class_names = class_names if examples.masks is not None or len(class_names) == max(scores, 2) else ()
    if examples.labels is not None and keep_classes:
        classes = networks_classes(examples, class_names, scores, answers, trusts_numbers=True)
    elif examples.labels is not None:
        classes = classes_of(examples, class_names, scores, data.class_names, answers)
    if keep_classes and not (classes or examples.masks or _fits_values(examples, signature)):
        sources = _sources([_unlabelled(each.data) for each in sources], signature, preprocessing)
    elif examples.task == "unlabelled" and data.task != "unlabelled":
        doubt = " ".join(examples.samples.notes)
        raise InputError(f"{examples.place} has no labels, or anything else to learn. {doubt}".strip(), _GIVE_TARGETS)

    image = ImageInput.of(signature, preprocessing)
    surveys = [survey_of(each.examples, image, reporter) for each in sources]
    numbers = [None if classes is None else _numbers(classes, each.examples, keep_classes) for each in sources]
    all_numbers = None if classes is None else np.concatenate([each for each in numbers if each is not None])
    sketches = [each.sketches for each in surveys if each.sketches is not None]
    groups = groups_of_copies(
        np.concatenate([each.digests for each in surveys]),
        np.concatenate(sketches) if len(sketches) == len(surveys) else None,
        all_numbers,
    )
    is_training, is_held = _given_parts(sources, notes)
    if classes is not None and not keep_classes:
        assert all_numbers is not None
        _check_classes(examples, classes, all_numbers, groups, is_training)
    if len(np.unique(groups[is_training])) < _FEWEST_SAMPLES:
        raise InputError(
            f"{examples.place} has only {count(len(np.unique(groups[is_training])), 'different sample')}.",
            f"Training needs at least {_FEWEST_SAMPLES}, and does far better with some dozens.",
        )
    if is_held.any():
        is_held = _without_copies(sources[-1].examples, groups, is_training, is_held, notes)
    else:
        # Classes that a training could learn are divided as it would, so a run that follows it holds out the same.
        can_stratify = all_numbers is not None and _groups_by_class(all_numbers, groups, is_training)[1].min() > 1
        strata = all_numbers[is_training] if all_numbers is not None and can_stratify else None
        names = [examples.samples.name_of(index) for index in np.flatnonzero(is_training).tolist()]
        is_held[is_training] = held_out_of(groups[is_training], strata, held_out, names)
        is_training &= ~is_held

    first, last = sources[0], sources[-1]
    training = Side(first.data, examples.samples.count, np.flatnonzero(is_training), numbers[0], surveys[0].digests)
    held = np.flatnonzero(is_held[-last.examples.samples.count :])
    summary = DataSummary(
        task=first.examples.task,
        fingerprint=key_of(
            [(seen.content, _digest(each.examples)) for seen, each in zip(surveys, sources, strict=True)]
        ),
        training_count=len(training.used),
        validation_count=len(held),
        keeps_classes=True,
        columns=first.examples.columns,
        notes=(*dict.fromkeys(note for each in sources for note in each.examples.samples.notes), *notes),
    )
    coding = None
    if classes is not None and training.classes is not None:
        counts = np.bincount(training.classes[training.used], minlength=len(classes.names)).tolist()
        summary = summary.changed(
            classes=classes.names, keeps_classes=classes.are_the_networks, class_counts=tuple(counts)
        )
    elif first.examples.values is not None:
        summary = _with_values(summary, first.examples, training.used, signature)
    elif first.examples.masks is not None:
        masks = MaskSurvey()
        for each in surveys:
            masks.add(each.masks)
        coding = masks.coding(data.ignore)
        summary = _with_masks(summary, surveys[0].masks, coding, data.class_names, class_names, signature)
    judged = Side(last.data, last.examples.samples.count, held, numbers[-1], surveys[-1].digests)
    return Split(summary, signature, preprocessing, training, judged, coding)


def _places(
    data: TrainingData, validation: TrainingData | None, signature: Signature
) -> tuple[list[TrainingData], list[str]]:
    """A folder that holds `train` and `val` stands for those two. A folder `test` is never looked at."""
    path, notes = path_of(data.location), []
    if path.is_dir() and data.masks is None and label_file(path) is None:
        parts = {each: part_named(each.name) for each in _subfolders(path)}
        named = [[each for each in parts if parts[each] == part] for part in ("training", "validation", "test")]
        if None not in parts.values() and len(named[0]) == 1 and len(named[1]) < 2:
            data = data.changed(location=str(named[0][0]))
            if validation is None and named[1]:
                validation = data.changed(location=str(named[1][0]))
            notes += [f"The folder {each.name} is not used." for each in named[2]]
    places = [data]
    if validation is not None and path_of(validation.location) != path_of(data.location):
        places.append(validation)
    if data.task == "masks" or (data.task == "auto" and gives_a_map(signature)):
        places = [each.changed(masks=each.masks or _masks_outside(path_of(each.location))) for each in places]
    return places, notes


def _subfolders(folder: Path) -> list[Path]:
    return [each for each in sorted(folder.iterdir()) if each.is_dir() and not each.name.startswith((".", "__MACOSX"))]


def _masks_outside(folder: Path) -> Masks | None:
    return masks_beside(folder) if folder.is_dir() else None


def _unlabelled(data: TrainingData) -> TrainingData:
    return data.changed(task="unlabelled", masks=None)


def _sources(places: Sequence[TrainingData], signature: Signature, preprocessing: Preprocessing) -> list[_Source]:
    """The validation data is read in the way that the training data was."""
    first = read_examples(places[0], signature, preprocessing)
    sources = [_Source(places[0], first)]
    for place in places[1:]:
        data = place.changed(
            task=first.task,
            columns=place.columns or first.columns,
            targets=place.targets or first.targets or places[0].targets,
        )
        examples = read_examples(data, signature, preprocessing)
        if examples.task != first.task:
            raise InputError(f"The validation data {examples.place} has no {first.task}.", _GIVE_TARGETS)
        if len(examples.value_names) != len(first.value_names):
            raise InputError(
                f"{examples.place} has {count(len(examples.value_names), 'value')} for each sample, and "
                f"{first.place} has {len(first.value_names):,}.",
                "Give both the same targets.",
            )
        sources.append(_Source(data, examples))
    return sources


def _settled(preprocessing: Preprocessing, sources: Sequence[_Source], reporter: Reporter) -> Preprocessing:
    """With the value of white in 16-bit and float pictures."""
    pixels = pixel_statistics(
        (each.examples.samples for each in sources if each.examples.samples.has_pictures), reporter
    )
    if pixels.transparent and preprocessing.transparency == "auto":
        raise Question.of(
            "What is behind the pictures?",
            f"The transparency of {pixels.transparent} is part of the picture, and the network takes none.",
            transparency_choices(pixels),
        )
    return with_levels(preprocessing, pixels, is_told=preprocessing.white_level not in (None, 1, 255, 65535))


def _fits_values(examples: Examples, signature: Signature) -> bool:
    sizes = output_sizes(signature)
    return examples.values is not None and examples.values.shape[1] in (sizes[0], sum(sizes))


def _numbers(classes: Classes, examples: Examples, keep_classes: bool) -> Array:
    if keep_classes:  # The validation data may hold classes of the network that the training data lacks.
        found = networks_classes(examples, classes.names, len(classes.names), None, trusts_numbers=True)
        classes = replace(classes, numbers=(found.numbers if found else {}) | classes.numbers)
    return classes.of(examples)


def _given_parts(sources: Sequence[_Source], notes: list[str]) -> tuple[Array, Array]:
    """Whether the user has given each sample for training, and whether for validation."""
    samples = sources[0].examples.samples
    names = [samples.name_of(index) for index in range(samples.count if sources[0].examples.place.is_dir() else 0)]
    parts = np.array(parts_by_folder(names) or ["training"] * samples.count)
    if tests := int((parts == "test").sum()):
        notes.append(f"The {count(tests, 'sample')} in the test folder are not used.")
    if len(sources) == 1:
        return parts == "training", parts == "validation"
    is_second = np.arange(samples.count + sources[1].examples.samples.count) >= samples.count
    return np.resize(parts == "training", len(is_second)) & ~is_second, is_second


def _groups_by_class(numbers: Array, groups: Array, is_training: Array) -> tuple[Array, Array]:
    """The classes that are present, and how many different samples each has."""
    pairs = np.unique(np.stack([numbers[is_training], groups[is_training]]), axis=1)
    return np.unique(pairs[0], return_counts=True)


def _check_classes(examples: Examples, classes: Classes, numbers: Array, groups: Array, is_training: Array) -> None:
    present, distinct = _groups_by_class(numbers, groups, is_training)
    if len(present) < 2:
        raise InputError(
            f"All the samples in {examples.place} are of one class, '{classes.names[present[0]]}'.",
            "A network learns to tell classes apart, so give it samples of two or more.",
        )
    if len(lone := present[distinct < 2]):
        name, members = classes.names[lone[0]], np.flatnonzero(is_training & (numbers == lone[0]))
        close = nearest(name, {other: other for other in classes.names if other != name and not name.isdecimal()})
        raise InputError(
            f"In {examples.place}, the class '{name}' has only one sample, {examples.samples.name_of(members[0])}"
            + (", and copies of it." if len(members) > 1 else ".")
            + (f" So have {count(len(lone) - 1, 'other class', 'other classes')}." if len(lone) > 2 else ""),
            (f"Did you mean '{close}'? " if close else "")
            + "A class needs two samples or more: one to learn from, and one to judge by. Add some, or take it out.",
        )


def _without_copies(examples: Examples, groups: Array, is_training: Array, is_held: Array, notes: list[str]) -> Array:
    is_copy = is_held & np.isin(groups, groups[is_training])
    if is_copy.sum() == is_held.sum():
        raise InputError(
            f"Every validation sample in {examples.place} is also a training sample.",
            "Give other samples. Without any, a part of the training data is held out.",
        )
    if is_copy.any():
        notes.append(f"Validation leaves out {count(int(is_copy.sum()), 'sample')} that the training data also holds.")
    return np.asarray(is_held & ~is_copy)


def _digest(examples: Examples) -> str:
    if examples.values is not None:
        return hashlib.sha256(np.ascontiguousarray(examples.values, np.float64)).hexdigest()
    return key_of(examples.labels)


def _with_values(summary: DataSummary, examples: Examples, used: Array, signature: Signature) -> DataSummary:
    assert examples.values is not None
    values = examples.values[used]
    return summary.changed(
        keeps_classes=_fits_values(examples, signature),
        targets=examples.value_names,
        target_mean=tuple(values.mean(axis=0, dtype=np.float64).tolist()),
        target_deviation=tuple(values.std(axis=0, dtype=np.float64).tolist()),
    )


def _with_masks(
    summary: DataSummary,
    masks: MaskSurvey,
    coding: MaskCoding,
    given_names: Sequence[str],
    own_names: Sequence[str],
    signature: Signature,
) -> DataSummary:
    if given_names and len(given_names) != len(coding.names):
        raise InputError(
            f"{count(len(given_names), 'class name')} were given, but the masks hold {len(coding.names)} classes: "
            f"{', '.join(coding.names[:20])}.",
            "Give a name for each, in that order.",
        )
    shape = [size if isinstance(size, int) else 2**16 for size in signature.outputs[0].shape or ()]
    names = tuple(given_names) or coding.names
    fits = bool(shape) and shape[channel_axis([1, *shape[1:]]) or 0] == len(names)
    notes = [
        f"No mask holds the class {name}." for name, n in zip(names, masks.class_pixels(coding), strict=True) if not n
    ]
    return summary.changed(
        classes=names,
        keeps_classes=fits and (not own_names or not given_names or names == tuple(own_names)),
        class_counts=masks.class_pixels(coding),
        notes=(*summary.notes, *notes[:3]),
    )
