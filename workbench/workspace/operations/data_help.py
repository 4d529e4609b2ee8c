"""Making up observations, and looking through the project's data."""

from collections.abc import Mapping
from typing import get_args

from workbench.base.errors import InputError, unknown_name
from workbench.data.dataset import ClassCount, ColumnChoices, Purpose, SampleList, is_table
from workbench.data.made_up import MadeUp, Range, ValueLimits, ranges_for
from workbench.jobs.scheduler import JobContext
from workbench.project.recipe import Data, Recipe
from workbench.workspace.operations.data import DataChange, choose_data, require
from workbench.workspace.operations.network import current_network
from workbench.workspace.requests import tasks
from workbench.workspace.state import State


def input_limits(state: State, job: JobContext) -> tuple[ValueLimits, ...]:
    return job.ask(tasks.data_browsing.input_limits, current_network(state, job))


def make_up(state: State, job: JobContext, ranges: Mapping[str, Range], default: Range | None, count: int) -> Data:
    made_up, old = MadeUp(count, ranges_for(input_limits(state, job), ranges, default)), state.recipe.data.calibration
    data = choose_data(state, job, DataChange({"calibration": made_up.location}))
    if old is not None and not old.is_made_up:
        job.warn(f"The made-up observations take the place of the calibration data in {old.location}.")
    return data


def count_classes(state: State, job: JobContext, purpose: Purpose) -> tuple[ClassCount, ...]:
    recipe = _recipe_with(state, purpose)
    return job.ask(tasks.data_browsing.count_classes, recipe.network, recipe.data, purpose)


def list_samples(
    state: State, job: JobContext, purpose: Purpose, start: int, count: int, of_class: str | int | None
) -> SampleList:
    recipe = _recipe_with(state, purpose)
    return job.ask(tasks.data_browsing.list_samples, recipe.network, recipe.data, purpose, start, count, of_class)


def table_columns(state: State, job: JobContext, location: str) -> ColumnChoices:
    if not is_table(location):
        raise InputError(f"{location} is not a table.", "Give a .csv, .tsv or .txt file.")
    return job.ask(tasks.data_browsing.table_columns, current_network(state, job), location)


def _recipe_with(state: State, purpose: Purpose) -> Recipe:
    recipe = state.recipe
    if purpose not in get_args(Purpose):
        raise unknown_name("dataset", purpose, get_args(Purpose))
    if purpose not in recipe.data.datasets:
        raise InputError(
            f"The project has no {purpose} data.",
            f"Add some on the Data page, or with `workbench data PROJECT --{purpose} PATH`.",
        )
    require(recipe.data, purpose)
    return recipe
