"""Checking training data, and dividing it into the samples to learn from and those to judge by."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from workbench.base.errors import InputError, nearest
from workbench.base.formatting import count
from workbench.base.records import key_of
from workbench.data.images import ImageInput
from workbench.data.number_parsing import is_number
from workbench.data.preprocessing import Preprocessing
from workbench.jobs.reporter import Reporter
from workbench.network.signature import Signature
from workbench.network.tensors import Array
from workbench.training.data.classes import Answers, Classes, classes_of, networks_classes
from workbench.training.data.examples import Examples, gives_a_map, output_sizes
from workbench.training.data.held_out import groups_of_copies, held_out_of
from workbench.training.data.mask_coding import MaskSurvey
from workbench.training.data.records import DataSummary, TrainingData
from workbench.training.data.sources import (
    GIVE_TARGETS,
    given_parts,
    open_sources,
    places_of,
    unlabelled,
    with_levels_settled,
)
from workbench.training.data.split import Side, Split
from workbench.training.data.survey import survey_of
from workbench.training.data.target_summary import digest_of_targets, fits_values, with_masks, with_values

_FEWEST_SAMPLES = 4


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
    places, notes = places_of(data, validation, signature)
    try:
        sources = open_sources(places, signature, preprocessing)
    except InputError:
        if not (keep_classes and data.task == "auto" and gives_a_map(signature)):
            raise
        sources = open_sources([unlabelled(each) for each in places], signature, preprocessing)
    if (settled := with_levels_settled(preprocessing, sources, reporter)) != preprocessing:
        preprocessing, sources = settled, open_sources([each.data for each in sources], signature, settled)
    examples, classes = sources[0].examples, None
    scores = output_sizes(signature)[0]
    class_names = class_names if examples.masks is not None or len(class_names) == max(scores, 2) else ()
    if examples.labels is not None and keep_classes:
        classes = networks_classes(examples, class_names, scores, answers, trusts_numbers=True)
    elif examples.labels is not None:
        classes = classes_of(examples, class_names, scores, data.class_names, answers)
    if keep_classes and not (classes or examples.masks or fits_values(examples, signature)):
        sources = open_sources([unlabelled(each.data) for each in sources], signature, preprocessing)
    elif examples.task == "unlabelled" and data.task != "unlabelled":
        doubt = " ".join(examples.samples.notes)
        raise InputError(f"{examples.place} has no labels, or anything else to learn. {doubt}".strip(), GIVE_TARGETS)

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
    is_training, is_held = given_parts(sources, notes)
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
            [(seen.content, digest_of_targets(each.examples)) for seen, each in zip(surveys, sources, strict=True)]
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
        summary = with_values(summary, first.examples, training.used, signature)
    elif first.examples.masks is not None:
        masks = MaskSurvey()
        for each in surveys:
            masks.add(each.masks)
        coding = masks.coding(data.ignore)
        summary = with_masks(summary, surveys[0].masks, coding, data.class_names, class_names, signature)
    judged = Side(last.data, last.examples.samples.count, held, numbers[-1], surveys[-1].digests)
    return Split(summary, signature, preprocessing, training, judged, coding)


def _numbers(classes: Classes, examples: Examples, keep_classes: bool) -> Array:
    if keep_classes:  # The validation data may hold classes of the network that the training data lacks.
        found = networks_classes(examples, classes.names, len(classes.names), None, trusts_numbers=True)
        classes = replace(classes, numbers=(found.numbers if found else {}) | classes.numbers)
    return classes.of(examples)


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
        may_be_values = len(lone) > 2 and all(map(is_number, classes.names))
        raise InputError(
            f"In {examples.place}, the class '{name}' has only one sample, {examples.samples.name_of(members[0])}"
            + (", and copies of it." if len(members) > 1 else ".")
            + (f" So have {count(len(lone) - 1, 'other class', 'other classes')}." if len(lone) > 2 else ""),
            (f"Did you mean '{close}'? " if close else "")
            + "A class needs two samples or more: one to learn from, and one to judge by. Add some, or take it out."
            + " If these numbers are values to estimate, say so (--task values)." * may_be_values,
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
