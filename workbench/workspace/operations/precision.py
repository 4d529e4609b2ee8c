"""Calibrating, calibration files, pins, and each layer's effect."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from workbench.base.errors import InputError, unknown_name
from workbench.data.preprocessing import Preprocessing
from workbench.jobs.scheduler import JobContext
from workbench.network.source import Attachment
from workbench.network.tensors import Array
from workbench.precision.calibration.file import CalibrationFile, KeptLayers
from workbench.precision.formats import (
    DEFAULT_LOWER,
    LOWER_PRECISIONS,
    PINS,
    QUANTIZED,
    Precision,
    unknown_precision,
)
from workbench.precision.settings import METHODS, Effects, Kept
from workbench.project.recipe import Data, Recipe
from workbench.project.results import CalibrationResult, EffectsResult, latest
from workbench.targets.registry import TARGETS, target_named
from workbench.targets.revision import generator_revision
from workbench.targets.spec import Target
from workbench.workspace.operations.data import current_recipe, require
from workbench.workspace.operations.guard import guard_each, pins_on
from workbench.workspace.operations.network import current_network
from workbench.workspace.outputs import CALIBRATION, check_output, check_suffix
from workbench.workspace.requests import StoredCalibration, tasks
from workbench.workspace.state import State

_WAS_PINNED = "it was pinned when the calibration file was saved"


def calibrate(state: State, job: JobContext, method: str | None) -> CalibrationFile:
    if method is not None and method not in METHODS:
        raise unknown_name("calibration method", method, METHODS)
    recipe = current_recipe(state, job)
    stored = calibration_for(state, job, recipe.changed(calibration_method=method or recipe.calibration_method))
    calibration = job.ask(tasks.precision.read_file, stored)
    if method and calibration.samples is None:
        job.warn("The calibration file has one range for each tensor, so every method gives the same.")
    state.edit("Set calibration method", lambda recipe: recipe.changed(calibration_method=stored.method))
    return calibration


def known_calibration(state: State, job: JobContext) -> CalibrationFile | None:
    recipe = state.recipe
    path = _cached(state, recipe.calibration_key)
    return job.ask(tasks.precision.read_file, StoredCalibration(path, recipe.calibration_method)) if path else None


def calibration_for(
    state: State, job: JobContext, recipe: Recipe, precision: Precision = DEFAULT_LOWER
) -> StoredCalibration:
    """The ranges in the cache, or new ones. `precision` is what they are wanted for."""
    data, key = recipe.data, recipe.calibration_key
    if key is None:
        wanted = precision if precision in QUANTIZED else DEFAULT_LOWER
        raise InputError(
            f"{wanted} needs calibration data, and the project has none. Random inputs would give wrong ranges.",
            "Add it on the Data page, or with `workbench data PROJECT --calibration PATH`. Or load a calibration "
            "result file.",
        )
    if _cached(state, key) is None or _is_outdated(state, recipe):
        if data.calibration_file is not None:
            state.record(_imported(state, job, recipe)[0])
        elif data.calibration is not None:
            require(data, "calibration")
            found = job.run(tasks.precision.find_ranges, recipe.network, data.calibration, data.preprocessing)
            state.record(_kept(state, key, *found))
    return StoredCalibration(state.cache.calibration(key), recipe.calibration_method)


def load(state: State, job: JobContext, location: str | None) -> None:
    if location is None:
        state.edit("Unload calibration", lambda now: now.changed(data=now.data.changed(calibration_file=None)))
        return
    file, recipe = Attachment.of(location), current_recipe(state, job)
    result, calibration = _imported(state, job, recipe.changed(data=recipe.data.changed(calibration_file=file)))
    settled = _preprocessing_from(calibration.preprocessing, recipe.data, file)
    state.edit(
        "Load calibration",
        lambda now: now.changed(
            data=now.data.changed(calibration_file=file, **settled), calibration_method=calibration.method
        ),
        result,
    )


def _preprocessing_from(theirs: Preprocessing | None, data: Data, file: Attachment) -> dict[str, object]:
    """The fields of `data` that a file settles. Its ranges hold only for pictures that are scaled as its were."""
    if theirs is None:
        return {}
    if not data.knows_preprocessing:
        return {"preprocessing": theirs, "preprocessing_origin": "user"}
    ours = data.preprocessing
    is_scaled_alike = np.allclose(_black_and_white(theirs), _black_and_white(ours), rtol=0.01, atol=1e-6)
    if theirs.order != ours.order or not is_scaled_alike:
        raise InputError(
            f"{file.title} was made for pictures that are preprocessed otherwise, so its ranges do not hold here.\n"
            f"  The file: {theirs.in_words()}\n  The project: {ours.in_words()}",
            "If the file is right, set its preprocessing on the Data page or with `workbench data PROJECT`. If the "
            "project is, calibrate on data.",
        )
    return {}


def _black_and_white(steps: Preprocessing) -> Array:
    """What the network gets for them, in each channel."""
    return np.asarray((np.array([[0] * 3, [255] * 3]) / steps.divisor - steps.mean) / steps.deviation)


def save(state: State, job: JobContext, destination: Path) -> Path:
    check_suffix(destination, "calibration result file", (".json", ".mat"))
    recipe = current_recipe(state, job)
    check_output(destination, CALIBRATION, recipe)
    calibration = calibration_for(state, job, recipe)
    kept = _kept_layers(state, job, recipe, calibration)
    check_output(destination, CALIBRATION)  # A file may have come there meanwhile.
    job.run(tasks.precision.save_file, calibration, destination, kept)
    return destination


def _kept_layers(
    state: State, job: JobContext, recipe: Recipe, calibration: StoredCalibration
) -> tuple[KeptLayers, ...]:
    """For every target, since the file may go to a project that has no data. They rest on the pins, which go along."""
    wanted = [(target, each) for each in LOWER_PRECISIONS for target in TARGETS.values() if each in target.precisions]
    targets: dict[tuple[Precision, tuple[Kept, ...]], list[str]] = {}
    for (target, precision), report in zip(wanted, guard_each(state, job, recipe, wanted, calibration), strict=True):
        pins = {layer: to for layer, to in pins_on(target, recipe.pins).items() if to not in (*QUANTIZED, precision)}
        pinned = (Kept(layer=layer, precision=each, reason=_WAS_PINNED) for layer, each in pins.items())
        if report.samples or report.is_from_file:
            targets.setdefault((precision, (*report.raised, *pinned)), []).append(target.name)
    return tuple(KeptLayers(precision=each, targets=names, layers=layers) for (each, layers), names in targets.items())


def pin(state: State, job: JobContext, patterns: Sequence[str], precision: str | None) -> dict[str, Precision]:
    if precision is not None and precision not in PINS:
        raise unknown_precision(precision, PINS, "precision to pin to")
    names = [layer.name for layer in job.ask(tasks.network.describe, current_network(state, job)).layers]
    known = dict.fromkeys([*names, *state.recipe.pins] if precision is None else names)
    chosen: list[str] = []
    for pattern in patterns:
        matches = [pattern] if pattern in known else [name for name in known if fnmatchcase(name, pattern)]
        if not matches:
            raise unknown_name("layer", pattern, known)
        chosen += matches

    def change(recipe: Recipe) -> Recipe:
        pins = {**recipe.pins, **dict.fromkeys(chosen, precision)}
        return recipe.changed(pins={layer: pinned for layer, pinned in pins.items() if pinned is not None})

    state.edit(f"{'Pin' if precision else 'Unpin'} {', '.join(patterns)}", change)
    return state.recipe.pins


def effects(state: State, job: JobContext, precision: str, target_name: str | None) -> Effects:
    lower = next((known for known in LOWER_PRECISIONS if known == precision), None)
    if lower is None:
        raise unknown_precision(precision, LOWER_PRECISIONS, "lower precision")
    target = target_named(target_name) if target_name else target_for(lower)
    if lower not in target.precisions:
        raise InputError(f"{target.name} has no precision '{lower}'.", f"Choose from {', '.join(target.precisions)}.")
    recipe = current_recipe(state, job)
    key = recipe.effects_key(lower, target.scheme)
    if (known := latest(state.project.results.effects, key)) is not None:
        return known.effects
    calibration = calibration_for(state, job, recipe, lower) if lower in QUANTIZED or recipe.calibration_key else None
    require_ranking_data(job, recipe)
    found = job.run(tasks.precision.layer_effects, recipe.network, recipe.data, lower, target.scheme, calibration)
    state.record(EffectsResult(key=key, effects=found))
    return found


def target_for(precision: Precision) -> Target:
    """Whose way of writing a precision is measured when the user names no target."""
    return next(target for target in TARGETS.values() if precision in target.precisions)


def require_ranking_data(job: JobContext, recipe: Recipe) -> None:
    if not recipe.data.datasets:
        raise InputError(
            "Layers are ranked on real inputs, and the project has no data.",
            "Add some on the Data page, or with `workbench data PROJECT --calibration PATH`.",
        )
    require(recipe.data, next(iter(recipe.data.datasets)))
    if recipe.data.calibration is None:
        job.warn("The project has no calibration data, so layers are ranked on the validation data.")


def _cached(state: State, key: str | None) -> Path | None:
    if (known := latest(state.project.results.calibrations, key)) is None:
        return None
    path = state.cache.calibration(known.key)
    return path if path.is_file() and path.stat().st_size == known.size else None


def _is_outdated(state: State, recipe: Recipe) -> bool:
    """Whether another release has made the cached ranges, and what they came from is at hand."""
    known, data = latest(state.project.results.calibrations, recipe.calibration_key), recipe.data
    if known is None or known.revision == generator_revision():
        return False
    if data.calibration_file is not None:
        return Path(data.calibration_file.location).is_file()
    return data.calibration is not None and not data.calibration.is_missing


def _imported(state: State, job: JobContext, recipe: Recipe) -> tuple[CalibrationResult, CalibrationFile]:
    file, key = recipe.data.calibration_file, recipe.calibration_key
    assert file is not None and key is not None
    if not Path(file.location).is_file():
        raise InputError(
            f"The project's calibration file is no longer at {file.location}.",
            "If it has moved, use Relink files in the menu, or `workbench relink PROJECT`. Load another on the "
            "Precision page, or with `workbench calibrate PROJECT --load FILE`. `--unload` does without it.",
        )
    content, calibration, warnings = job.run(tasks.precision.import_file, recipe.network, recipe.data, file)
    job.warn(*warnings)
    return _kept(state, key, content, calibration), calibration


def _kept(state: State, key: str, content: bytes, calibration: CalibrationFile) -> CalibrationResult:
    state.cache.keep_calibration(key, content)
    return CalibrationResult(key=key, samples=calibration.samples, size=len(content), revision=generator_revision())
