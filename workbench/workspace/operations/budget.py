"""The part of a build that has an accuracy budget."""

from pathlib import Path

from workbench.base.errors import InputError, WorkbenchError
from workbench.base.formatting import count
from workbench.base.records import parse_settings
from workbench.jobs.devices import split_device
from workbench.jobs.scheduler import JobContext
from workbench.precision.formats import LOWER_PRECISIONS, lowest_first
from workbench.project.recipe import Recipe
from workbench.project.results import EffectsResult, latest
from workbench.search.report import BudgetReport, SearchResult
from workbench.targets.engine_spec import Budget, EngineSpec
from workbench.targets.registry import target_of
from workbench.targets.spec import Availability, Target
from workbench.workspace.operations.data import require
from workbench.workspace.operations.precision import require_ranking_data
from workbench.workspace.requests import BuildInputs, tasks
from workbench.workspace.state import State


class BudgetMissed(WorkbenchError):
    """No candidate met the budget. `report` is that of the closest."""

    def __init__(self, report: BudgetReport) -> None:
        budget, closest = report.budget, report.closest
        kept = (
            f"{report.precision} with {count(len(report.raised), 'layer')} raised"
            if report.raised
            else report.precision
        )
        offers = ["Add validation data."] if report.doubts else []
        offers += [f"Build the closest with {' '.join(closest.flags)}."] if closest else []
        offers += [] if budget.may_leave_it else ["With no precision named, the search may also end in fp32."]
        super().__init__(
            f"No engine{'' if budget.may_leave_it else f' in {budget.lowest}'} meets the budget of {budget}. "
            f"The closest of {count(report.tried, 'candidate')}, {kept}, has {report.reached}."
            + "".join(f" {doubt}" for doubt in report.doubts),
            " ".join(offers) or "Check the data and the pins.",
        )
        self.report = report


def budget_of(
    target: Target, precision: str | None, min_agreement: float | None, max_error: float | None
) -> Budget | None:
    """With no precision named, the search starts from the target's lowest."""
    if min_agreement is None and max_error is None:
        return None
    lower = lowest_first(target.precisions)
    if (lowest := precision or next(iter(lower), "fp32")) not in LOWER_PRECISIONS:
        raise InputError(
            f"A budget searches from a lower precision upward, and {lowest} is none.",
            f"Leave the precision out, or give {' or '.join(lower)}." if lower else "Choose another target.",
        )
    settings = {"min_agreement": min_agreement, "max_error": max_error, "lowest": lowest, "may_leave_it": not precision}
    return parse_settings(Budget, settings, "A budget")


def check_can_search(job: JobContext, recipe: Recipe, target: str, availability: Availability, *, is_new: bool) -> None:
    """An engine that the project has had is searched for again on whatever data it was found on."""
    if not availability.devices:
        raise WorkbenchError(
            f"A budget is met by running engines, and {target} cannot run here. {availability.missing}",
            "Build without a budget, which still keeps the engine from being poor.",
        )
    used = recipe.data.for_measuring[1]
    if used == "random" or (used == "calibration" and is_new):
        raise InputError(
            "A budget is checked on validation data, and the project has none.",
            "Add it on the Data page, or with `workbench data PROJECT --validation PATH`.",
        )
    require(recipe.data, used)
    require_ranking_data(job, recipe)
    if used != "validation":
        job.warn(
            "The project has no validation data, so the budget is checked on the calibration data, which flatters it."
        )


def search(
    state: State, job: JobContext, recipe: Recipe, spec: EngineSpec, inputs: BuildInputs, folder: Path, place: str
) -> SearchResult:
    """Build into `folder` the fastest mix that meets the budget, or raise BudgetMissed."""
    key = recipe.effects_key(spec.precision, target_of(spec).scheme)
    known = latest(state.project.results.effects, key)
    # It times its candidates. On this machine it has the long queue to itself, and edits need not wait for it.
    run = job.time_on if split_device(place)[1] else job.run_on
    found = run([place], tasks.build.search, spec, inputs, folder, recipe.data, known.effects if known else None)
    if found.effects and not known:
        state.record(EffectsResult(key=key, effects=found.effects))
    if found.report and not found.report.is_met:
        raise BudgetMissed(found.report)
    return found
