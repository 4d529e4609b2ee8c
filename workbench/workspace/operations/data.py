"""Choosing data, and how it is prepared and judged."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import get_args

from workbench.base import formatting
from workbench.base.errors import InputError, unknown_name
from workbench.base.records import parse_settings
from workbench.data.class_names import checked_names, read_class_names
from workbench.data.dataset import ClassOrder, Dataset, Preview, Purpose, is_table
from workbench.data.holdout import FEWEST_TO_DIVIDE, separation_in_words
from workbench.data.preprocessing import DECODING
from workbench.jobs.scheduler import JobContext
from workbench.measure.judging import Judging
from workbench.network.source import Attachment
from workbench.project.recipe import Data, Recipe
from workbench.targets.engine_spec import EngineSpec
from workbench.workspace.operations.network import current_network, file_on_disk, location_of, path_of
from workbench.workspace.requests import tasks
from workbench.workspace.state import State

_FAULTS_SHOWN = 5


class BadSamples(InputError):
    """Some samples cannot be used. Asked again with `skip_bad`, the others can."""


@dataclass(frozen=True)
class DataChange:
    """The arguments of `Workspace.set_data`."""

    locations: Mapping[Purpose, str]
    preset: str | None = None
    edits: Mapping[str, object] = field(default_factory=dict)
    skip_bad: bool = False
    columns: str | Sequence[str | int] | None = None
    class_order: str | None = None
    crop: bool | None = None
    box_format: str | None = None
    hold_out: float | None = None

    @property
    def column_names(self) -> tuple[str, ...]:
        names = self.columns.split(",") if isinstance(self.columns, str) else self.columns or ()
        return tuple(filter(None, (str(name).strip() for name in names)))


def require(data: Data, purpose: str) -> None:
    """Raise an error if the project's data for this purpose is no longer where it was."""
    dataset = next((dataset for name, dataset in data.datasets.items() if name == purpose), None)
    if dataset is not None and dataset.is_missing:
        purpose = "calibration" if dataset.held_out else purpose
        raise InputError(
            f"The project's {purpose} data is no longer at {dataset.location}.",
            "If it has moved, use Relink files in the menu, or `workbench relink PROJECT`. Choose other data on the "
            f"Data page, or with `workbench data PROJECT --{purpose} PATH`. `--remove {purpose}` does without it.",
        )


def choose_data(state: State, job: JobContext, change: DataChange) -> Data:
    network, before = current_network(state, job), state.recipe.data
    data = _with_settings(before, change)
    if change.hold_out is not None:
        data = _with_share(job, data, change)
    given = {purpose: dataset for purpose, dataset in data.datasets.items() if not dataset.held_out}
    locations = dict(change.locations)
    if not locations and (change.skip_bad or (change.columns, change.class_order, change.crop) != (None,) * 3):
        locations = {purpose: dataset.location for purpose, dataset in given.items()}
    if change.columns is not None and not any(map(is_table, locations.values())):
        raise InputError("There is no table to choose columns of.", "Give one as the calibration or validation data.")
    for purpose, dataset in given.items():
        # Columns that are chosen by their headings hold for both tables.
        if (
            purpose not in locations
            and change.column_names
            and is_table(dataset.location)
            and _are_headings(change.column_names)
        ):
            with suppress(InputError):
                if (
                    job.ask(tasks.data.scan, network, dataset.location, data.preprocessing, change.column_names).columns
                    != dataset.columns
                ):
                    locations[purpose] = dataset.location
    if locations:
        data = _with_datasets(state.recipe.changed(data=data), job, locations, change)
    elif change.hold_out is not None:
        require(data, "calibration")
        data = job.ask(tasks.data.split, network, data)
    ignores_labels = any(each.ignores_labels for each in data.datasets.values())
    if not locations and ignores_labels and data.preprocessing != before.preprocessing:
        data = job.ask(tasks.data.match_labels, network, data)  # The network's answers may bear the labels out now.
    if "calibration" in change.locations and data.calibration_file is not None:
        job.warn(f"The calibration data takes the place of {data.calibration_file.title}.")
        data = data.changed(calibration_file=None)
    if data != before or locations:
        # The data that stays has to suit other preprocessing too.
        present = (purpose for purpose, dataset in data.datasets.items() if not dataset.is_missing)
        warnings = [
            warning for purpose in present for warning in job.ask(tasks.data.preview, network, data, purpose).warnings
        ]
        job.warn(*warnings)
    name = "Set data" if locations else "Set preprocessing" if change.hold_out is None else "Split the data"
    return _adopt(state, name, before, data)


def _with_share(job: JobContext, data: Data, change: DataChange) -> Data:
    """Ready to be split again."""
    assert change.hold_out is not None
    if not 0 < change.hold_out < 1:
        raise InputError(
            f"A share of {change.hold_out:g} cannot be held out.", "Give one between 0 and 1, such as 0.2 for a fifth."
        )
    if "validation" in change.locations:
        raise InputError(
            "The validation data can be given, or held out of the calibration data, but not both.", "Leave one out."
        )
    if data.calibration is None and "calibration" not in change.locations:
        raise InputError("There is no calibration data to split.", "Give the folder or the file as calibration data.")
    if data.validation is not None and not data.validation.held_out:
        job.warn(f"The held-out samples take the place of the validation data in {data.validation.location}.")
    calibration = data.calibration and data.calibration.whole.changed(share_held_out=change.hold_out)
    return data.changed(calibration=calibration, validation=None)


def made_up_warnings(recipe: Recipe, spec: EngineSpec) -> list[str]:
    """What of an engine rests on observations that were made up."""
    data, judged_on = recipe.data, recipe.data.for_measuring[0]
    is_calibrated = recipe.calibration_key_for(spec) is not None and data.calibration_file is None
    uses = ["calibrated"] if is_calibrated and data.calibration and data.calibration.is_made_up else []
    uses += ["graded"] if judged_on and judged_on.is_made_up else []
    risk = "It may do worse on real ones, above all outside those ranges."
    return [f"This engine was {' and '.join(uses)} on observations made up from ranges. {risk}"] if uses else []


def set_class_names(state: State, job: JobContext, names: str | Path | Sequence[str] | None) -> tuple[str, ...]:
    if isinstance(names, str | Path):
        names = read_class_names(path_of(names), lambda: job.ask(tasks.network.signature, current_network(state, job)))
    before = state.recipe.data
    data = before.changed(class_names=() if names is None else checked_names(list(names), "The list"))
    if data != before and any(each.labelled or each.ignores_labels for each in data.datasets.values()):
        with suppress(InputError):  # A built engine can have names without its network or its data.
            data = _with_labels_matched(state, job, data)
    return _adopt(state, "Set the class names", before, data).class_names


def _with_labels_matched(state: State, job: JobContext, data: Data) -> Data:
    """Names that fit take the place of an order that was chosen for want of them."""
    network = current_network(state, job)
    chosen = {purpose: each for purpose, each in data.datasets.items() if each.class_order in ("sorted", "answers")}
    unchosen = {str(purpose): each.changed(class_order="auto") for purpose, each in chosen.items()}
    matched = job.ask(tasks.data.match_labels, network, data.changed(**unchosen))
    if any(matched.datasets[purpose].ignores_labels for purpose in chosen):
        return job.ask(tasks.data.match_labels, network, data)
    job.warn(*(note for each in matched.datasets.values() if each.ignores_labels for note in each.notes))
    return matched


def _with_settings(data: Data, change: DataChange) -> Data:
    if change.class_order not in (None, *get_args(ClassOrder)):
        raise unknown_name("class order", str(change.class_order), get_args(ClassOrder))
    steps = data.preprocessing if change.preset is None else data.preprocessing.with_preset(change.preset)
    data = data.changed(preprocessing=steps.edited(change.edits))
    if change.preset is not None or set(change.edits) - {*DECODING, "layout"}:
        data = data.changed(preprocessing_origin="user")
    if change.box_format is not None:
        judging = parse_settings(Judging, dict(data.judging) | {"box_format": change.box_format}, "judging")
        data = data.changed(judging=judging)
    return data


def _with_datasets(recipe: Recipe, job: JobContext, locations: Mapping[Purpose, str], change: DataChange) -> Data:
    """The recipe's data with these sets read, and with all settled that follows from them."""
    before = data = recipe.data
    scans: dict[str, Dataset] = {}
    for purpose, location in locations.items():
        old = before.datasets.get(purpose)
        again = old if old is not None and old.location == location else None
        if location not in scans:
            scans[location] = _scanned(recipe, job, location, again, change)
            _check_skipped(job, scans[location], old, skip_bad=change.skip_bad)
        class_order = change.class_order or (again.class_order if again else "auto")
        share = (change.hold_out or (again and again.share_held_out)) if purpose == "calibration" else None
        data = data.changed(**{str(purpose): scans[location].changed(class_order=class_order, share_held_out=share)})
    if data.validation is not None and data.validation.held_out:
        data = data.changed(validation=None)
    # A level that was found or chosen for other pictures has to suit these too.
    are_others = bool(change.locations) and any(each.has_pictures for each in before.datasets.values())
    may_be_found = data.preprocessing.white_level in (1, 255, 65535)
    is_told = "white_level" in change.edits or not (are_others or may_be_found)
    # Engines that were calibrated on a part of the same samples stay current.
    old, new = before.calibration, data.calibration
    is_same = old is not None and new is not None and old.whole.key_parts == new.whole.key_parts
    is_same = is_same and change.hold_out is None
    if is_used := is_same and any(recipe.calibration_key_for(spec) for spec in recipe.engines):
        assert old is not None and new is not None
        data = data.changed(calibration=new.without(chain.from_iterable(old.left_out_ranges)))
    settled = job.ask(
        tasks.data.infer_settings, recipe.network, data, tuple(locations), before.knows_preprocessing, is_told, is_used
    )
    if data.validation is not None and settled.validation is None:
        job.warn(
            "The calibration data holds every validation sample, and they are too few to hold some out. "
            f"It takes {FEWEST_TO_DIVIDE} different ones."
        )
    elif data.validation is not None and (overlap := separation_in_words(settled.calibration, settled.validation)):
        job.warn(overlap)
    return settled


def _scanned(recipe: Recipe, job: JobContext, location: str, again: Dataset | None, change: DataChange) -> Dataset:
    """What was chosen for the same place holds. So do the project's columns, in a table that has their headings."""
    sets = recipe.data.datasets.values()
    crop = any(dataset.crop for dataset in sets) if change.crop is None else change.crop

    def scan(columns: tuple[str, ...] = ()) -> Dataset:
        return job.ask(tasks.data.scan, recipe.network, location, recipe.data.preprocessing, columns, crop)

    if change.columns is not None or (again is not None and again.columns):
        return scan(again.columns if again and change.columns is None else change.column_names)
    for columns in (dataset.columns for dataset in sets if dataset.columns and _are_headings(dataset.columns)):
        with suppress(InputError):
            return scan(columns)
    return scan()


def _are_headings(columns: Sequence[str]) -> bool:
    return not any(name.replace("-", "").isdecimal() for name in columns)


def _adopt(state: State, name: str, before: Data, after: Data) -> Data:
    """Only what differs, since another part of the data may have been edited meanwhile."""
    changes = {field: value for field, value in after if value != getattr(before, field)}
    state.edit(name, lambda recipe: recipe.changed(data=recipe.data.changed(**changes)))
    return state.recipe.data


def set_judging(state: State, settings: Mapping[str, object]) -> Judging:
    given = dict(settings)
    if anchors := given.get("anchors"):
        given["anchors"] = Attachment.of(location_of(str(anchors)))
    elif "anchors" in given:
        given["anchors"] = None
    judging = parse_settings(Judging, dict(state.recipe.data.judging) | given, "judging")
    state.edit("Set how answers are judged", lambda recipe: recipe.changed(data=recipe.data.changed(judging=judging)))
    return judging


def preview(state: State, job: JobContext, purpose: Purpose) -> Preview:
    recipe = state.recipe
    require(recipe.data, purpose)
    return (
        job.ask(tasks.data.preview, recipe.network, recipe.data, purpose)
        if purpose in recipe.data.datasets
        else Preview()
    )


def current_recipe(state: State, job: JobContext) -> Recipe:
    """The recipe, after taking in whatever has changed on disk in its source and its data."""
    network, data = current_network(state, job), state.recipe.data
    changed = {
        purpose: old.location for purpose, old in data.datasets.items() if not old.held_out and old.has_changed()
    }
    for purpose in changed:
        job.warn(f"The {purpose} data has changed on disk. The project now uses it as it is.")
    read = _with_datasets(state.recipe.changed(network=network), job, changed, DataChange({})) if changed else data
    if (new := read.with_attachments(partial(file_on_disk, job))) != data:
        state.edit(None, lambda recipe: recipe.changed(data=new) if recipe.data == data else recipe)
    return state.recipe


def recipe_for_measuring(state: State, job: JobContext) -> Recipe:
    """The current recipe, or an error if the data that engines are measured on has gone."""
    recipe = current_recipe(state, job)
    require(recipe.data, recipe.data.for_measuring[1])
    return recipe


def _check_skipped(job: JobContext, dataset: Dataset, before: Dataset | None, *, skip_bad: bool) -> None:
    """The user's word to skip a sample holds for that sample, and not for one that goes bad later."""
    agreed = {item.name for item in before.skipped} if before and before.location == dataset.location else set()
    new = [item for item in dataset.skipped if item.name not in agreed]
    lines = [f"  {item.name} {item.fault}." for item in (new or dataset.skipped)[:_FAULTS_SHOWN]]
    lines += [f"  and {len(new) - len(lines)} more."] if len(new) > len(lines) else []
    if not dataset.count:
        raise InputError(
            "\n".join([f"No sample in {dataset.location} can be used:", *lines]), "Correct them, or choose other data."
        )
    if new and not skip_bad:
        raise BadSamples(
            "\n".join([f"{formatting.count(len(new), 'sample')} in {dataset.location} cannot be used:", *lines]),
            "Correct them, or skip them: on the Data page, or by adding --skip-bad to `workbench data`.",
        )
    if new:
        job.warn("\n".join([f"Skipping {formatting.count(len(new), 'sample')} in {dataset.location}:", *lines]))
