"""Timing a training step in each precision."""

from workbench.base.errors import InputError
from workbench.base.records import parse_settings
from workbench.explain.estimates import TRAINING_BATCH
from workbench.jobs.devices import split_device
from workbench.jobs.scheduler import JobContext
from workbench.training.devices.choice import choose_places
from workbench.training.devices.results import PrecisionTimes
from workbench.training.settings import TrainingSettings
from workbench.workspace.operations.network import current_network
from workbench.workspace.operations.placement import device_label
from workbench.workspace.operations.ties import without_ties
from workbench.workspace.requests import tasks
from workbench.workspace.state import State


def time_precisions(
    state: State, job: JobContext, device: str | None, batch_size: int | None, layers: str
) -> PrecisionTimes:
    settings = parse_settings(TrainingSettings, {"batch_size": batch_size, "layers": layers}, "Training")
    place, *others = choose_places(job, device or ())
    if others:
        raise InputError("Precisions are timed on one device at a time.", f"Name one, such as {place}.")
    times = job.time_on(
        [place],
        tasks.training_speed.time_each_precision,
        without_ties(current_network(state, job)),
        split_device(place)[0],
        settings.batch_size or TRAINING_BATCH,
        settings.batch_size is not None,
        "all" if settings.layers == "auto" else settings.layers,
        state.recipe.frozen,
    )
    return times.changed(device=place, device_name=device_label(times.device_name, place))
