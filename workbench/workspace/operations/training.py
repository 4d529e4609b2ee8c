"""Training the working network, and resuming a run that was stopped."""

import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from workbench.base.errors import Cancelled, InputError, WorkbenchError
from workbench.base.records import key_of, parse_settings
from workbench.jobs.devices import kind_of, split_device
from workbench.jobs.scheduler import JobContext
from workbench.network.builtin import path_of
from workbench.project.links import moved
from workbench.project.recipe import Recipe, WorkingNetwork
from workbench.project.results import TrainingResult, latest
from workbench.project.runs import runs_of
from workbench.project.stopped_runs import RunFolder, RunState, delete_old_runs, stopped_runs
from workbench.training.data.records import TrainingData
from workbench.training.devices.choice import choose_places
from workbench.training.devices.launch import run_group
from workbench.training.devices.placement import parse_devices
from workbench.training.devices.precisions import policy_of
from workbench.training.plan import Plan
from workbench.training.requests import TrainingRequest
from workbench.training.results import Checkpointed, Diverged, TrainingProgress, TrainingRun
from workbench.training.settings import TrainingSettings
from workbench.workspace.operations.network import current_network, location_of
from workbench.workspace.operations.runs import put_in_force
from workbench.workspace.operations.ties import without_ties
from workbench.workspace.requests import tasks
from workbench.workspace.state import State

Place = str | Path | Mapping[str, object] | TrainingData | None
_HOW_TO_RESUME = "It can go on from its last checkpoint: press Resume, or run `workbench train PROJECT --resume`."


def training_data(place: Place) -> TrainingData | None:
    if place is None:
        return None
    if isinstance(place, str | Path):
        return TrainingData(location=location_of(place))
    if not isinstance(place, TrainingData):
        fields = {name: str(value) if isinstance(value, Path) else value for name, value in place.items()}
        if isinstance(fields.get("masks"), str):
            fields["masks"] = {"location": fields["masks"]}
        for name in {"ignore", "columns", "targets", "class_names"} & fields.keys():
            given = fields[name]
            fields[name] = tuple(map(str, given if isinstance(given, list | tuple) else str(given).split(",")))
        place = parse_settings(TrainingData, fields, "the training data")
    return moved(place, location_of)


def training_settings(given: Mapping[str, object] | TrainingSettings | None) -> TrainingSettings:
    if isinstance(given, TrainingSettings):
        given = given.model_dump(exclude_defaults=True)
    fields = {name: value for name, value in (given or {}).items() if value is not None}
    if isinstance(devices := fields.get("devices"), str | list | tuple):
        fields["devices"] = parse_devices(devices if isinstance(devices, str) else list(map(str, devices)))
    if fields.get("precision", "auto") != "auto":
        policy_of(str(fields["precision"]))
    return parse_settings(TrainingSettings, fields, "training")


def resumable(state: State) -> list[RunFolder]:
    """The stopped runs that began with the project's network as it is now, the likeliest to be wanted first."""
    if state.current is None or not state.may_have_stages:
        return []
    key = state.recipe.network.key
    return [run for run in stopped_runs(state.stages) if run.state.began_with == key]


def discard_stopped(state: State, job: JobContext) -> None:
    for run in resumable(state):
        run.delete()
    state.record()  # Listeners show what can be resumed.


def train(state: State, job: JobContext, request: TrainingRequest) -> TrainingRun:
    if job.cluster is None:
        job.ask(tasks.training.require_torch)
    network, stages = without_ties(current_network(state, job)), state.stages
    recipe = state.recipe.changed(network=network)
    stopped = _run_to_resume(state, job, request) if request.resume else None
    request = _resumed(stopped, request) if stopped else with_data(state, recipe, request.changed(resume=False))
    places = choose_places(job, request.settings.devices)
    plan = job.run(tasks.training.plan, recipe, request)
    job.warn(*plan.split.summary.notes)
    request, plan = _with_precision(request, plan, places)
    key = _key_of(network, plan)
    if stopped and key != stopped.state.key:
        raise InputError(
            "The data, its preprocessing or the frozen layers have changed since the run was stopped.",
            "Put them back as they were, or train again without resuming.",
        )
    run = stopped or RunFolder.new(stages, RunState(request=request, began_with=network.key, key=key))
    state.expect_training()
    try:
        with run.claimed():
            result = _finish(state, job, recipe, request, plan, places, run)
    except WorkbenchError as error:
        if not run.checkpoint.exists() and isinstance(error, InputError | Diverged):
            run.delete()
        delete_old_runs(stages)
        with suppress(InputError):
            run.copy_to(state.stages)
        if run.checkpoint.exists() and not isinstance(error, InputError | Cancelled | Diverged):
            error.fix = f"{error.fix} {_HOW_TO_RESUME}".strip()
        raise
    finally:
        state.training_progress = None
    for folder in {stages, state.stages}:
        for same in (each for each in stopped_runs(folder) if each.state.key == key):
            same.delete()
    return runs_of(state.project)[state.project.results.trainings.index(result)]


def _finish(
    state: State,
    job: JobContext,
    recipe: Recipe,
    request: TrainingRequest,
    plan: Plan,
    places: Sequence[str],
    run: RunFolder,
) -> TrainingResult:
    def take(value: TrainingProgress | Checkpointed) -> None:
        if isinstance(value, Checkpointed):
            with suppress(InputError):  # The checkpoint is what counts, and it has been written.
                run.note(value.progress)
                run.copy_to(state.stages)
        elif isinstance(value, TrainingProgress):
            state.training_progress = value

    job.on_publish(take)
    written = run.folder / "trained.onnx"
    outcome = run_group(job, places, tasks.training.train, recipe.network, plan, run.checkpoint, written)
    assert outcome is not None
    job.warn(*outcome.notes)
    devices = tuple(split_device(place)[0] for place in places)
    outcome = outcome.changed(settings=outcome.settings.changed(devices=devices))
    file, name, before = state.stages.keep(written), uuid.uuid4().hex[:24], state.recipe.data
    trained = recipe.network.then_stage(file, name)
    after, datasets = job.run(tasks.training.data_after, trained, before, plan, outcome.replaced_head)
    result = TrainingResult(
        key=name,
        run=outcome.changed(notes=(*plan.split.summary.notes, *outcome.notes)),
        request=request.changed(resume=False),
        began_with=recipe.network.key,
        sha256=file.sha256,
        data_before=before,
        data_after=after,
        trained_on=datasets and datasets.trained_on,
        held_out=datasets and datasets.validation,
    )
    state.record(result)
    try:
        put_in_force(state, job, result)
    except InputError as error:
        raise WorkbenchError(
            f"The run has ended and is kept, but the project's network was changed meanwhile. {error.problem}",
            f"Undo that change, and then use the run: `workbench runs PROJECT --use {len(runs_of(state.project))}`.",
        ) from error
    is_changed = request.goal == "prune" or outcome.replaced_head or outcome.has_learned_ranges
    if outcome.best_epoch == 0 and not is_changed:
        job.warn("No epoch did better on the held-out data than the network as it was, so its weights are unchanged.")
    if before.calibration_file:
        job.warn(f"The ranges in {before.calibration_file.title} are those of the old weights, and are no longer used.")
    if recipe.network.recording:
        job.warn("The recorded outputs are those of the network before training, and no longer check it.")
    return result


def with_data(state: State, recipe: Recipe, request: TrainingRequest) -> TrainingRequest:
    """The last training's data is divided as it was then, so that nothing that it has seen is held out."""
    stages, data = recipe.network.stages, request.data
    last = latest(state.project.results.trainings, stages[-1].run) if stages else None
    earlier = last and moved(last.request, lambda location: _relinked(location, last, recipe))
    if earlier and earlier.data and (data is None or data.location == earlier.data.location):
        if "held_out" not in request.settings.model_fields_set:
            request = request.changed(settings=request.settings.changed(held_out=earlier.settings.held_out))
        if data is None:
            if not path_of(earlier.data.location).exists():
                raise InputError(
                    f"The data of the last training is no longer at {earlier.data.location}.",
                    "Give its new place with --data, or choose it on the Train page.",
                )
            return request.changed(data=earlier.data, validation=request.validation or earlier.validation)
    if data is not None:
        return request
    if (calibration := recipe.data.calibration) is None or calibration.is_made_up:
        raise InputError("There is no data to train on.", "Give it with --data PATH, or choose it on the Train page.")
    return request.changed(data=TrainingData(location=calibration.location, columns=calibration.columns))


def _relinked(location: str, result: TrainingResult, recipe: Recipe) -> str:
    """Where the project's own data says that a run's samples are now."""
    now = {each.fingerprint: each.location for each in recipe.data.datasets.values()}
    then = {each.location: each.fingerprint for each in (result.trained_on, result.held_out) if each}
    return now.get(then.get(location, ""), location)


def _with_precision(request: TrainingRequest, plan: Plan, places: Sequence[str]) -> tuple[TrainingRequest, Plan]:
    """Half precision pays where a GPU learns from pictures. Values and a teacher's outputs need more digits."""
    settings, task = request.settings, plan.split.summary.task
    if settings.precision == "auto":
        is_half = kind_of(places[0]).is_gpu and request.goal == "train" and task in ("classes", "masks")
        settings = settings.changed(precision="fp16" if is_half else "fp32")
    request = request.changed(settings=settings)
    return request, plan.for_workers(request)


def _key_of(network: WorkingNetwork, plan: Plan) -> str:
    request, split = plan.request, plan.split
    settings, summary = request.settings.changed(devices=()), split.summary.changed(notes=())
    return key_of(network.key, summary, split.preprocessing, plan.frozen, request.goal, request.options, settings)


def _run_to_resume(state: State, job: JobContext, request: TrainingRequest) -> RunFolder | None:
    """None if the request is whole and no run of it has begun, so that a script can always say --resume."""
    runs = resumable(state)
    matching = [run for run in runs if not _differences(run.state.request, request)]
    if matching:
        place = request.data and request.data.location
        return max(matching, key=lambda run: bool(run.state.request.data and run.state.request.data.location == place))
    if runs:
        raise InputError(
            f"The stopped run has {_differences(runs[0].state.request, request)[0]}.",
            "Resume it with no other options, or train again without resuming. Only its devices can change.",
        )
    if request.data is None:
        is_other = state.may_have_stages and stopped_runs(state.stages)
        raise InputError(
            "The network has changed since the run was stopped." if is_other else "There is no stopped run to resume.",
            "Undo that change, or train again without resuming." if is_other else "Train without resuming.",
        )
    job.warn("There is no stopped run to resume, so this one starts from the beginning.")
    return None


def _differences(stopped: TrainingRequest, asked: TrainingRequest) -> list[str]:
    found = [
        f"{name} {'auto' if (own := getattr(stopped.settings, name)) is None else own}, and not {value}"
        for name, value in asked.settings
        if name in asked.settings.model_fields_set - {"devices"}
        and value not in (getattr(stopped.settings, name), "auto")
    ]
    if asked.goal != "train" and asked.goal != stopped.goal:
        found.insert(0, f"the goal {stopped.goal}, and not {asked.goal}")
    options = ((name, stopped.options.get(name), value) for name, value in asked.options.items())
    return found + [f"{name} {own}, and not {value}" for name, own, value in options if own != value]


def _resumed(run: RunFolder, asked: TrainingRequest) -> TrainingRequest:
    """The data may have moved, and the devices may be others."""
    request = run.state.request

    def at_place(own: TrainingData | None, given: TrainingData | None) -> TrainingData | None:
        return own.changed(location=given.location, masks=given.masks or own.masks) if own and given else own or given

    return request.changed(
        data=at_place(request.data, asked.data),
        validation=at_place(request.validation, asked.validation),
        settings=request.settings.changed(devices=asked.settings.devices or request.settings.devices),
        resume=True,
    )
