"""A project's training runs, and what going from one to another does to its data.

A training can change the project's class names, its preprocessing and its datasets. Going back takes back each of
those that the user has left as the training set it, and the class names in any case, since they belong to the network.
"""

from workbench.base.errors import InputError
from workbench.project.file import Project
from workbench.project.links import moved
from workbench.project.recipe import Data
from workbench.project.results import TrainingResult, latest
from workbench.training.results import TrainingRun

# The fields that only make sense together.
_PARTS = (("calibration", "validation", "calibration_file"), ("preprocessing", "preprocessing_origin"), ("judging",))


def runs_of(project: Project) -> tuple[TrainingRun, ...]:
    return tuple(each.run.changed(number=number) for number, each in enumerate(project.results.trainings, 1))


def runs_in_force(project: Project) -> tuple[TrainingRun, ...]:
    by_key = {result.key: run for result, run in zip(project.results.trainings, runs_of(project), strict=True)}
    return tuple(by_key[stage.run] for stage in project.recipe.network.stages if stage.run in by_key)


def run_numbered(project: Project, number: int) -> TrainingResult:
    if not 1 <= number <= len(results := project.results.trainings):
        raise InputError(
            f"There is no run number {number}.",
            f"The runs are numbered from 1 to {len(results)}." if results else "The project has not been trained.",
        )
    return results[number - 1]


def data_at_stage(project: Project, count: int) -> Data:
    """The project's data once only so many of its stages are left."""
    data = project.recipe.data
    for stage in reversed(project.recipe.network.stages[count:]):
        if (result := latest(project.results.trainings, stage.run)) is not None:
            data = following(data, result.data_after, result.data_before)
    return data


def following(data: Data, before: Data, after: Data) -> Data:
    """`data` with the change from `before` to `after` made to it. A place that was relinked since stays relinked."""
    own, old = (moved(each, lambda _: "") for each in (data, before))
    places = {each.fingerprint: each.location for each in data.datasets.values()}
    relinked = {each.location: places.get(each.fingerprint) for each in after.datasets.values()}
    after = moved(after, lambda location: relinked.get(location) or location)
    for names in _PARTS:
        if all(getattr(own, name) == getattr(old, name) for name in names):
            data = data.changed(**{name: getattr(after, name) for name in names})
    return data if before.class_names == after.class_names else data.changed(class_names=after.class_names)
