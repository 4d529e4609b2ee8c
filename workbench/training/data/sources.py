"""The places that a run reads, opened alike, and the parts that the user has given their samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from workbench.base.errors import InputError
from workbench.base.formatting import count
from workbench.data.dataset import label_file
from workbench.data.pixel_range import pixel_statistics, transparency_choices, with_levels
from workbench.data.preprocessing import Preprocessing
from workbench.data.questions import Question
from workbench.jobs.reporter import Reporter
from workbench.network.builtin import path_of
from workbench.network.signature import Signature
from workbench.network.tensors import Array
from workbench.training.data.examples import Examples, gives_a_map
from workbench.training.data.held_out import part_named, parts_by_folder
from workbench.training.data.mask_files import masks_beside
from workbench.training.data.reading import read_examples
from workbench.training.data.records import Masks, TrainingData

GIVE_TARGETS = (
    "For classes, use a folder for each, a labels.csv, or a column or array named labels. For values, name the "
    "columns or arrays to learn (--targets)."
)


@dataclass(frozen=True)
class Source:
    data: TrainingData
    examples: Examples


def places_of(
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


def unlabelled(data: TrainingData) -> TrainingData:
    return data.changed(task="unlabelled", masks=None)


def open_sources(places: Sequence[TrainingData], signature: Signature, preprocessing: Preprocessing) -> list[Source]:
    """The validation data is read in the way that the training data was."""
    first = read_examples(places[0], signature, preprocessing)
    sources = [Source(places[0], first)]
    for place in places[1:]:
        data = place.changed(
            task=first.task,
            columns=place.columns or first.columns,
            targets=place.targets or first.targets or places[0].targets,
        )
        examples = read_examples(data, signature, preprocessing)
        if examples.task != first.task:
            raise InputError(f"The validation data {examples.place} has no {first.task}.", GIVE_TARGETS)
        if len(examples.value_names) != len(first.value_names):
            raise InputError(
                f"{examples.place} has {count(len(examples.value_names), 'value')} for each sample, and "
                f"{first.place} has {len(first.value_names):,}.",
                "Give both the same targets.",
            )
        sources.append(Source(data, examples))
    return sources


def with_levels_settled(preprocessing: Preprocessing, sources: Sequence[Source], reporter: Reporter) -> Preprocessing:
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


def given_parts(sources: Sequence[Source], notes: list[str]) -> tuple[Array, Array]:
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
