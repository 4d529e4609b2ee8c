"""The part of a build that keeps a lower precision from being poor. It runs here, wherever the engine is built."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from workbench.base.records import key_of
from workbench.jobs.scheduler import JobContext
from workbench.measure.results import Accuracy
from workbench.precision.formats import LOWER_PRECISIONS, Precision, any_quantized
from workbench.precision.settings import QuantizationScheme
from workbench.project.recipe import Data, Recipe
from workbench.project.results import BuildResult, latest
from workbench.search.report import GuardReport
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.revision import generator_revision
from workbench.targets.spec import Target
from workbench.workspace.requests import StoredCalibration, tasks
from workbench.workspace.state import State


def is_guarded(spec: EngineSpec) -> bool:
    return spec.precision in LOWER_PRECISIONS and spec.budget is None and not spec.plain


def has_unseen_data(recipe: Recipe, spec: EngineSpec, build: BuildResult) -> bool:
    """Whether the project has data that this build was not checked on, so that building it again may change it."""
    if not is_guarded(spec) or not (present := _present(recipe.data)).datasets:
        return False
    return build.guard is None or build.guard.data_key not in (_key_of_data(recipe.data), _key_of_data(present))


def pins_on(target: Target, pins: Mapping[str, Precision]) -> dict[str, Precision]:
    """A pin to a precision that the target lacks holds the layer in fp32."""
    return {layer: pinned if pinned in target.precisions else "fp32" for layer, pinned in pins.items()}


def guard_of(
    state: State,
    job: JobContext,
    recipe: Recipe,
    spec: EngineSpec,
    target: Target,
    calibration: StoredCalibration | None,
    *,
    force: bool,
) -> GuardReport:
    earlier = latest(state.project.results.builds, recipe.engine_key(spec))
    if earlier and earlier.guard and not _present(recipe.data).datasets:
        return earlier.guard  # The data is gone, and what it showed still holds.
    return guard_each(state, job, recipe, [(target, spec.precision)], calibration, force=force)[0]


def guard_each(
    state: State,
    job: JobContext,
    recipe: Recipe,
    wanted: Sequence[tuple[Target, Precision]],
    calibration: StoredCalibration | None,
    *,
    force: bool = False,
) -> list[GuardReport]:
    """Targets that write a precision alike share one report, and so do an engine's batch sizes and devices."""
    data, results = _present(recipe.data), state.project.results
    earlier = () if force else (*(each.guard for each in results.builds), *(each.guard for each in results.guards))
    known = {(each.key, each.data_key): each for each in earlier if each}
    keys, found, missing = (
        [],
        dict[str, GuardReport](),
        dict[str, tuple[str, Precision, dict[str, Precision], QuantizationScheme | None]](),
    )
    for target, precision in wanted:
        pins = pins_on(target, recipe.pins)
        scheme = target.scheme if any_quantized([precision, *pins.values()]) else None
        ranges = recipe.calibration_key, recipe.calibration_method if scheme else None
        keys.append(key := key_of(recipe.network.key, ranges, precision, scheme, pins, generator_revision()))
        if report := known.get((key, _key_of_data(recipe.data))) or known.get((key, _key_of_data(data))):
            found[key] = report
        else:
            missing.setdefault(key, (target.name, precision, pins, target.scheme))
    if missing:
        for purpose in (purpose for purpose in recipe.data.datasets if purpose not in data.datasets):
            location = recipe.data.datasets[purpose].location
            job.warn(f"The {purpose} data is no longer at {location}, so the lower precision is not checked on it.")
        reports = job.run(tasks.guard.guard_mixes, recipe.network, data, calibration, tuple(missing.values()))
        for key, report in zip(missing, reports, strict=True):
            found[key] = report.changed(key=key, data_key=_key_of_data(data))
    return [found[key] for key in keys]


def emulated_accuracy(job: JobContext, recipe: Recipe, folder: Path) -> Accuracy | None:
    """Of the graph in the folder of an engine that cannot run here. None if nothing can show it."""
    dataset, _ = recipe.data.for_measuring
    if dataset is None or dataset.is_missing:
        return None
    return job.run(tasks.guard.emulate, recipe.network, recipe.data.measured_on, folder)


def _present(data: Data) -> Data:
    return data.changed(**{purpose: None for purpose, dataset in data.datasets.items() if dataset.is_missing})


def _key_of_data(data: Data) -> str:
    return key_of(data.key_of_set(data.calibration), data.measuring_key)
