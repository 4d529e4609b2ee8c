"""Comparing the project's network with another: that of a project or a file, or its own before training.

Each of the two gets a scratch copy of the project, in which it is built as any engine is. So neither project changes,
and the figures are those of real engines.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from workbench.base.errors import Cancelled, InputError, WorkbenchError
from workbench.base.formatting import count, printable
from workbench.base.records import Record
from workbench.data.class_names import read_class_names
from workbench.data.dataset import Dataset
from workbench.data.preprocessing import DECODING, PRESETS
from workbench.data.questions import Question
from workbench.jobs.devices import LOCAL, on_machine
from workbench.jobs.scheduler import JobContext
from workbench.measure.two_networks.results import ComparedNetwork, NetworkComparison
from workbench.network.builtin import is_builtin
from workbench.network.importers.frameworks.requests import NeedsTrust
from workbench.network.signature import Signature
from workbench.project.file import SUFFIX, read_project
from workbench.project.recipe import Data, Recipe
from workbench.project.results import latest
from workbench.targets.registry import target_named
from workbench.workspace.operations import build, engine_specs, network, repair
from workbench.workspace.operations.data import current_recipe, require
from workbench.workspace.operations.measure import check_threads
from workbench.workspace.operations.placement import place_to_run
from workbench.workspace.requests import BuiltEngine, tasks
from workbench.workspace.state import State

SAME = "same"  # In place of a preset: the other network takes its pictures as the project's does.
_STEPS = 5


@dataclass(frozen=True)
class CompareRequest:
    """The arguments of `Workspace.compare`."""

    other: str | None
    part: str | None
    data: str | None
    preprocess: str | None
    class_names: Path | None
    target: str
    precision: str
    threads: int | None


class SampleSource(Record):
    """Where the samples of a comparison are, as the project's network takes them."""

    signature: Signature
    data: Data


class Comparison(NetworkComparison):
    source: SampleSource


@dataclass(frozen=True)
class _Side:
    title: str
    state: State

    def edit_data(self, **fields: object) -> None:
        self.state.edit(None, lambda recipe: recipe.changed(data=recipe.data.changed(**fields)))


def compare(state: State, job: JobContext, request: CompareRequest) -> Comparison:
    check_threads(request.threads)
    target_named(request.target)
    if request.preprocess not in (None, SAME):
        Data().preprocessing.with_preset(str(request.preprocess))
    recipe = current_recipe(state, job).changed(engines=())
    if request.other is None and not recipe.network.stages:
        raise InputError(
            "The project's network has not been trained here, so there is no network from before.",
            "Name another project or a network's file to compare it with.",
        )
    with (
        closing(state.copy(recipe, shares_cache=False)) as own,
        closing(state.copy(recipe, shares_cache=False)) as second,
    ):
        title = state.path.name if state.path else recipe.network.source.title
        project = _Side("the trained network" if request.other is None else title, own)
        job.begin_step(1, _STEPS)
        other = _open_other(second, job, request, title)
        described = _share_data(other, project, job, request)
        engines = [_built(side, job, request, step) for step, side in enumerate((other, project), 2)]
        return _measured(other, project, engines, job, request, described)


def _open_other(state: State, job: JobContext, request: CompareRequest, own_title: str) -> _Side:
    """`state` starts as a copy of the project."""
    recipe, location = state.recipe, request.other
    if location is None:
        run = latest(state.project.results.trainings, recipe.network.stages[-1].run)
        before = run.data_before if run else recipe.data.changed(class_names=(), validation=None)
        # Both are calibrated alike. How the labels are numbered is not the same for both.
        present = recipe.data.calibration and recipe.data.calibration.changed(class_order="auto", class_numbers={})
        data = before.changed(calibration=present, calibration_file=None)
        if not before.knows_preprocessing:  # Training has then found how the network takes its pictures.
            data = data.changed(preprocessing=recipe.data.preprocessing, preprocessing_origin="network")
        pins = recipe.pins if run and not run.run.replaced_head else {}
        state.edit(None, lambda _: Recipe(network=recipe.network.without_last_stage(), data=data, pins=pins))
        return _Side("the network before training", state)
    path = Path(location)
    title = (
        location if is_builtin(location) else path.name if path.name != own_title else f"{path.parent.name}/{path.name}"
    )
    if location.lower().endswith(SUFFIX):
        found = read_project(path)
        state.current = found.changed(recipe=found.recipe.changed(engines=()))
        with _about(title):
            current_recipe(state, job)
    else:
        state.current = None
        try:
            network.set_source(state, job, location, request.part, {})
        except NeedsTrust as error:
            fix = "If you trust it, make a project of it with `workbench new FILE --trust`, and compare with that."
            raise InputError(error.problem, fix) from error
        repair.repair(state, job, request.target)
    return _Side(title, state)


def _share_data(other: _Side, project: _Side, job: JobContext, request: CompareRequest) -> str:
    """Give both the same samples, each with its own preprocessing and numbers for the labels. Returns their kind."""
    ours, theirs = project.state.recipe.data, other.state.recipe.data
    is_file = request.other is not None and not request.other.lower().endswith(SUFFIX)
    if request.class_names is not None:
        names = read_class_names(
            request.class_names, lambda: job.ask(tasks.network.signature, other.state.recipe.network)
        )
        other.edit_data(class_names=names)
    if is_file:
        other.edit_data(judging=ours.judging.changed(anchors=None, box_format="auto"))
    if request.preprocess is not None:
        steps = ours.preprocessing.changed(layout="auto")
        steps = steps if request.preprocess == SAME else steps.with_preset(request.preprocess)
        other.edit_data(preprocessing=steps, preprocessing_origin="user")

    owner = None if request.data else next((side for side in (project, other) if side.state.recipe.data.datasets), None)
    if request.data is not None:
        dataset, kind = _scanned(project, job, request.data), "samples"
    elif owner is not None:
        found, used = owner.state.recipe.data.for_measuring
        with _about(owner.title):
            require(owner.state.recipe.data, used)
        assert found is not None
        dataset, kind = (
            found,
            f"{'made-up ' * found.is_made_up}{used} samples" + f" of {owner.title}" * (owner is other),
        )
    else:
        _check_random_inputs_suit(other, project, job)
        return "random inputs"
    decoding = {name: getattr((owner or project).state.recipe.data.preprocessing, name) for name in DECODING}
    for side in (side for side in (project, other) if side is not owner):
        if side is other and request.preprocess == SAME:  # The project's may only just have been worked out.
            other.edit_data(preprocessing=project.state.recipe.data.preprocessing.changed(layout="auto"))
        _fit(side, job, dataset, decoding, knows_levels=owner is not None, is_other=side is other)
    for side, lender in ((other, project), (project, other)):
        data = side.state.recipe.data
        if not data.calibration_file and (data.calibration is None or data.calibration.is_missing):
            lent = lender.state.recipe.data.calibration
            side.edit_data(calibration=lent and lent.changed(labelled=False))
    _check_prepared_arrays(dataset, ours, other.state.recipe.data if request.preprocess else theirs)
    return kind


def _scanned(project: _Side, job: JobContext, location: str) -> Dataset:
    recipe = project.state.recipe
    columns = next((each.columns for each in recipe.data.datasets.values() if _are_headings(each.columns)), ())
    dataset = job.ask(tasks.data.scan, recipe.network, location, recipe.data.preprocessing, columns)
    if dataset.skipped:
        first = dataset.skipped[0]
        raise InputError(
            f"{count(len(dataset.skipped), 'sample')} in {location} cannot be used: {first.name} {first.fault}.",
            "Correct them, or take them out.",
        )
    return dataset


def _are_headings(columns: tuple[str, ...]) -> bool:
    return bool(columns) and not any(name.replace("-", "").isdecimal() for name in columns)


def _fit(
    side: _Side, job: JobContext, dataset: Dataset, decoding: dict[str, object], *, knows_levels: bool, is_other: bool
) -> None:
    """The class order and columns of another network do not hold for this one. Those of its own project do."""
    recipe = side.state.recipe
    data, own_sets = recipe.data, recipe.data.datasets.values()
    same = next((each for each in own_sets if each.fingerprint == dataset.fingerprint), None)
    columns = same.columns if same else next((each.columns for each in own_sets if _are_headings(each.columns)), ())
    dataset = dataset.changed(
        held_out=False,
        class_numbers={},
        class_order=same.class_order if same else "ignore" if dataset.class_order == "ignore" else "auto",
        columns=(columns or dataset.columns) if dataset.kind == "arrays" else (),
    )
    alone = data.changed(calibration=None, validation=dataset, preprocessing=data.preprocessing.changed(**decoding))
    with _about(side.title):
        try:
            fitted = job.ask(tasks.compare.fit_data, recipe.network, alone, data.knows_preprocessing, knows_levels)
        except Question as question:
            if not any("preprocess" in choice.settings for choice in question.choices):
                raise InputError(question.problem, "Give a project of it this data, and answer there.") from question
            presets = ", ".join(PRESETS)
            fix = f"Name its preprocessing, with --preprocess: one of {presets}, or {SAME} for that of this project."
            raise InputError(
                "Neither the network nor the labels show how its pictures are to be prepared.",
                fix if is_other else "Give the project some pictures first, on the Data page or with `workbench data`.",
            ) from question
    side.edit_data(**dict(fitted.changed(calibration=data.calibration)))


def _check_prepared_arrays(dataset: Dataset, ours: Data, theirs: Data) -> None:
    steps = [each.preprocessing.changed(layout="auto") for each in (ours, theirs) if each.knows_preprocessing]
    if not dataset.has_pictures and len(set(steps)) > 1:
        raise InputError(
            f"The two networks prepare their pictures differently, and {dataset.location} holds arrays that have been "
            "prepared for one of them.",
            "Compare them on a folder of pictures, or on arrays of uint8 pixels.",
        )


def _check_random_inputs_suit(other: _Side, project: _Side, job: JobContext) -> None:
    signatures = [job.ask(tasks.network.signature, side.state.recipe.network) for side in (other, project)]
    shapes = [[(each.sample_shape(tensor), tensor.dtype) for tensor in each.inputs] for each in signatures]
    known = [
        side.state.recipe.data.preprocessing for side in (other, project) if side.state.recipe.data.knows_preprocessing
    ]
    if shapes[0] != shapes[1] or len(set(known)) > 1:
        raise InputError(
            "There is no data to compare the networks on, and they take different inputs, so random ones will not do.",
            "Name some data, with --data, or add it to the project.",
        )


def _built(side: _Side, job: JobContext, request: CompareRequest, step: int) -> BuiltEngine:
    job.begin_step(step, _STEPS)
    state, target = side.state, target_named(request.target)
    device = on_machine(target.default_device, LOCAL) if job.cluster else None
    with _about(side.title):
        spec = engine_specs.new_spec(
            state,
            job,
            target.name,
            request.precision,
            printable(side.title),
            None,
            device,
            {},
            None,
            None,
            False,
            False,
        )
        name = build.build(state, job, spec, force=False).name
        return build.built_engine(state, job, state.recipe, state.recipe.engine(name))


def _measured(
    other: _Side, project: _Side, engines: list[BuiltEngine], job: JobContext, request: CompareRequest, kind: str
) -> Comparison:
    sides, stages = (other, project), project.state.recipe.network.stages
    first, second = (
        (side.title, side.state.recipe.network, side.state.recipe.data.measured_on, engine)
        for side, engine in zip(sides, engines, strict=True)
    )
    places = [place_to_run(project.state, job, project.state.recipe, engines[1].spec)]
    run = latest(project.state.project.results.trainings, stages[-1].run) if request.other is None else None
    job.begin_step(4, _STEPS)
    found, classes = job.run_on(places, tasks.compare.answers, first, second, bool(run and not run.run.replaced_head))
    job.begin_step(5, _STEPS)
    latencies = job.time_on(places, tasks.compare.time, first, second, request.threads)
    job.warn(*(warning for latency in latencies if latency.was_busy for warning in latency.warnings[:1]))

    def described(at: int) -> ComparedNetwork:
        state, spec = sides[at].state, engines[at].spec
        summary, built = job.ask(tasks.network.describe, state.recipe.network), state.engine(state.recipe, spec).build
        assert built is not None
        dataset = state.recipe.data.for_measuring[0]
        return ComparedNetwork(
            title=sides[at].title,
            preprocessing=state.recipe.data.preprocessing.in_words() if dataset and dataset.has_pictures else "",
            classes=classes[at] or None,
            top1=found.top1[at],
            parameters=summary.parameters,
            multiply_adds=summary.multiply_adds,
            ran_in=built.outcome.ran_in,
            size_bytes=built.outcome.size_bytes,
            batch=spec.batch,
            latency=latencies[at],
        )

    networks = described(0), described(1)
    notes = [*found.answers.notes]
    if networks[0].preprocessing != networks[1].preprocessing:
        notes.append("Each network got the pictures through its own preprocessing.")
    if kind == "random inputs":
        notes.append("There is no data, and random inputs cannot show how the networks answer real ones.")
    return Comparison(
        **dict(found.answers) | {"notes": notes},
        other=networks[0],
        project=networks[1],
        is_before_training=request.other is None,
        target=request.target,
        precision=engines[1].spec.precision,
        data=kind,
        source=SampleSource(signature=engines[1].signature, data=second[2]),
    )


@contextmanager
def _about(title: str) -> Iterator[None]:
    """An error says which of the two networks it is about."""
    try:
        yield
    except Cancelled:
        raise
    except WorkbenchError as error:
        kind = InputError if isinstance(error, InputError) else WorkbenchError
        raise kind(f"With {title}: {error.problem}", error.fix) from error
