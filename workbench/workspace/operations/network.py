"""Choosing the source, and keeping the recipe true to the files that it names.

The working network changes only through `adopt`, together with the evidence for each of its edits.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from workbench.base.errors import InputError
from workbench.base.files import real_path
from workbench.data.preprocessing import DECODING, preset_named
from workbench.jobs.scheduler import JobContext
from workbench.network.builtin import BUILTINS, builtin_at, is_builtin
from workbench.network.importers.table import check_has_parts, importer_for
from workbench.network.ranges import range_of
from workbench.network.source import Attachment, Source
from workbench.network.summary import NetworkSummary
from workbench.network.tensors import checked_dimension, shape_text
from workbench.project.recipe import Data, Recipe, WorkingNetwork
from workbench.project.results import EvidenceResult, Results, latest
from workbench.project.runs import data_at_stage
from workbench.project.stage_files import is_frameworks
from workbench.project.stages import CONVERT_AGAIN
from workbench.repair.edits import Edit, Replace, SetShape
from workbench.workspace.operations.conversion import converted
from workbench.workspace.requests import tasks
from workbench.workspace.state import State
from workbench.workspace.status import proved_edits

Shapes = Mapping[str, Sequence[int | str]]


def location_of(place: str | Path) -> str:
    return place if isinstance(place, str) and is_builtin(place) else str(path_of(place))


def path_of(place: str | Path) -> Path:
    return real_path(Path(place).expanduser())


def set_source(
    state: State, job: JobContext, location: str, part: str | None, shapes: Shapes, *, trust: bool = False
) -> NetworkSummary:
    """This is the only way to a framework's loader, so nothing that merely reads a project can run a file's code."""
    if is_builtin(location):
        builtin_at(location)
    elif (importer := importer_for(Path(location))) and importer.converter:
        check_has_parts(location, importer, part)
        shape_edits(shapes)
        with converted(state, job, Path(location), importer, shapes, trust=trust) as (source, recording):
            assert source.conversion is not None
            built_in = [name for name in source.conversion.shapes if not any(map(range_of, shapes.get(name, ())))]
            rest = {name: shape for name, shape in shapes.items() if name not in built_in}
            return _take_source(state, job, source, recording, rest)
    return _take_source(state, job, job.ask(tasks.network.read_source, location, part, may_download=True), None, shapes)


def _take_source(
    state: State, job: JobContext, source: Source, recording: Attachment | None, shapes: Shapes
) -> NetworkSummary:
    """`recording` has the outputs of its framework. Outputs that the user has recorded stay in their place."""
    old = state.current.recipe.network if state.current else WorkingNetwork(source=source)
    if old.stages and source.key != old.source.key:
        job.warn(f"{old.source.title} had been trained, and {source.title} is taken as it is. The runs stay on record.")
        old = old.before_stage(0).changed(edits=old.edits)
    if not old.stages and (old.recording is None or is_frameworks(old.recording, old)):
        old = old.changed(recording=recording)
    network = with_shapes(_with_files_on_disk(old, job).changed(source=source), shapes)
    check_ranges_agree(job, network, shapes)
    if state.current is not None:
        is_undone = len(network.stages) < len(state.recipe.network.stages)
        data = data_at_stage(state.project, 0) if is_undone else None
        adopt(state, job, "Change source", network, data=data)
        if not network.stages:
            _fit_data_to_source(state, job)
        return job.ask(tasks.network.describe, network)
    evidence, summary = (
        gather_evidence(job, network, Results(), made_before=()),
        job.ask(tasks.network.describe, network),
    )
    state.begin(Recipe(network=network, data=_own_data(job, network)), *evidence)
    return summary


def set_shapes(state: State, job: JobContext, shapes: Shapes) -> NetworkSummary:
    network = with_shapes(current_network(state, job), shapes)
    check_ranges_agree(job, network, shapes)
    adopt(state, job, "Set shape", network)
    return job.ask(tasks.network.describe, network)


def check_ranges_agree(job: JobContext, network: WorkingNetwork, shapes: Shapes) -> None:
    """Axes of one name share a range, so of two that are given together the later would replace the earlier."""
    asked = {(name, axis): own for name in shapes for axis, own in enumerate(map(range_of, shapes[name])) if own}
    if len({(own.low, own.high) for own in asked.values()}) < 2 or len(shapes) < 2:
        return
    inputs = {each.name: each.shape or () for each in job.ask(tasks.network.describe, network).inputs}
    for (name, axis), own in asked.items():
        if name in inputs and (now := range_of(inputs[name][axis])) and (now.low, now.high) != (own.low, own.high):
            raise InputError(
                f"Axis {axis} of '{name}' is given {own.low}:{own.high}, but has the same size as an axis of {now}.",
                "Give both the same range. If their sizes are independent, give each range its own name.",
            )


def shape_edits(shapes: Shapes) -> list[Edit]:
    new: list[Edit] = []
    for name, shape in shapes.items():
        try:
            new.append(
                SetShape(input=name, shape=tuple(checked_dimension(n) if isinstance(n, str) else n for n in shape))
            )
        except ValidationError as error:
            raise InputError(f"{shape_text(shape)} is not a shape.", "Each size must be 1 or more.") from error
    return new


def with_shapes(network: WorkingNetwork, shapes: Shapes) -> WorkingNetwork:
    """A shape goes ahead of the replacements before it, whose proofs need it, and supersedes one for the same input."""
    new = shape_edits(shapes)
    # A cut or a new name may be what made the input, so a shape goes no further back than the last of those.
    start = max((n for n, edit in enumerate(network.edits, 1) if not isinstance(edit, Replace | SetShape)), default=0)
    start = max(start, network.trained_edits)
    kept = (edit for edit in network.edits[start:] if not (isinstance(edit, SetShape) and edit.input in shapes))
    later = sorted(kept, key=lambda edit: isinstance(edit, Replace)) if new else list(kept)
    at = sum(isinstance(edit, SetShape) for edit in later)
    return network.changed(edits=(*network.edits[:start], *later[:at], *new, *later[at:]))


def current_network(state: State, job: JobContext) -> WorkingNetwork:
    """The working network. Where a file has changed on disk, its new content is taken and the edits replayed."""
    network = network_on_disk(state.recipe.network, job)
    if network != state.recipe.network:
        adopt(state, job, None, network)
    return network


def network_on_disk(network: WorkingNetwork, job: JobContext) -> WorkingNetwork:
    """A trained or converted network does not follow the files that it was made from."""
    source = network.source
    if not network.stages and source.conversion and source.origin.has_changed():
        job.warn(
            f"{source.title} has changed on disk, and the project still has the network from before. "
            f"To use the new one, open it again, {CONVERT_AGAIN}."
        )
    if not network.stages and not source.conversion and source.has_changed():
        job.warn(f"{source.title} has changed on disk. The project now uses it, and its engines are stale.")
        revision = None if source.revision else 0
        network = network.changed(
            source=job.ask(tasks.network.read_source, source.location, source.part, False, revision)
        )
    return _with_files_on_disk(network, job)


def _with_files_on_disk(network: WorkingNetwork, job: JobContext) -> WorkingNetwork:
    later = network.replayed.with_attachments(partial(file_on_disk, job))
    return network.changed(edits=(*network.edits[: network.trained_edits], *later.edits), recording=later.recording)


def file_on_disk(job: JobContext, file: Attachment) -> Attachment:
    if not file.has_changed():
        return file
    job.warn(f"{file.title} has changed on disk. The project now uses it as it is.")
    return Attachment.of(file.location)


def _fit_data_to_source(state: State, job: JobContext) -> None:
    """What came from the earlier network, which is its preprocessing and its classes' order, now comes from this."""
    network, data = state.recipe.network, state.recipe.data
    try:
        if data.preprocessing_origin == "network" or not (data.knows_preprocessing or data.datasets):
            own, decoding = _own_data(job, network), {name: getattr(data.preprocessing, name) for name in DECODING}
            steps = own.preprocessing.changed(**decoding) if own.knows_preprocessing else data.preprocessing
            data = data.changed(preprocessing=steps, preprocessing_origin=own.preprocessing_origin)
        if any(dataset.labelled or dataset.ignores_labels for dataset in data.datasets.values()):
            data = job.ask(tasks.data.match_labels, network, data)
        for purpose, dataset in data.datasets.items():
            job.ask(tasks.data.preview, network, data, purpose)
            if dataset.ignores_labels:
                job.warn(*dataset.notes)
    except InputError as error:
        job.warn(f"The project's data does not suit this network. {error.problem}")
    state.edit(None, lambda recipe: recipe.changed(data=data))


def _own_data(job: JobContext, network: WorkingNetwork) -> Data:
    """The preprocessing that a network or its publisher gives, and the images that a sample brings."""
    location = network.source.location
    builtin = BUILTINS.get(location)
    if builtin is None or builtin.preprocess is None:
        return job.ask(tasks.data.infer_settings, network, Data())
    steps = preset_named(builtin.preprocess).edited(builtin.settings)
    if not builtin.has_data:
        return Data(preprocessing=steps, preprocessing_origin="network")
    calibration, validation = (
        job.ask(tasks.data.scan, network, f"{location}/{name}", steps) for name in ("calibration", "validation")
    )
    return Data(calibration=calibration, validation=validation, preprocessing=steps, preprocessing_origin="network")


def adopt(
    state: State,
    job: JobContext,
    undo_name: str | None,
    network: WorkingNetwork,
    found: Sequence[EvidenceResult] = (),
    *,
    data: Data | None = None,
) -> None:
    """Make `network` the project's, if all of its edits fit. `found` is evidence that the caller has already.

    With `data`, that changes in the same step.
    """
    known = state.project.results.changed(evidence=(*state.project.results.evidence, *found))
    evidence = gather_evidence(job, network, known, made_before=state.recipe.network.edits)
    before = proved_edits(state.project)
    recorded = latest((*known.evidence, *evidence), network.recording_key)
    is_users = network.source.key != state.recipe.network.source.key and not is_frameworks(network.recording, network)
    if is_users and recorded and recorded.evidence.verdict == "different":
        job.warn(
            f"{network.source.title} does not give the recorded outputs, so the gate will fail. If its new outputs are "
            "meant, record them again, or take the old ones out with `workbench record PROJECT --remove`."
        )
    state.edit(undo_name, lambda recipe: recipe.changed(network=network, data=data or recipe.data), *found, *evidence)
    layers = {str(item.edit): item.evidence.layers for item in before if item.evidence}
    for item in (item for item in proved_edits(state.project) if str(item.edit) in layers):
        if item.evidence and (more := [name for name in item.evidence.layers if name not in layers[str(item.edit)]]):
            job.warn(f"The edit '{item.edit}' now also replaces {', '.join(more)}. Check that it suits them.")


def gather_evidence(
    job: JobContext, network: WorkingNetwork, known: Results, made_before: Sequence[Edit]
) -> list[EvidenceResult]:
    """Try each edit, and the recorded outputs, unless `known` has the answer.

    A new edit that does not fit raises its own error. Those made before are reported together.
    """
    found, misfits, fitted = [], [], network.first(network.trained_edits)
    for edit in network.edits[network.trained_edits :]:
        edited = fitted.then(edit)
        try:
            if latest(known.evidence, edited.key) is None and (evidence := job.ask(tasks.repair.try_last_edit, edited)):
                found.append(EvidenceResult(key=edited.key, evidence=evidence))
            fitted = edited
        except InputError as error:
            old = [n for n, other in enumerate(made_before, 1) if str(other) == str(edit)]
            if not old:
                raise
            misfits.append(f"The edit '{edit}' (number {old[0]}) does not fit {network.source.title}. {error.problem}")
    if misfits:
        raise InputError(
            "\n".join(misfits),
            "Nothing was changed. Take an edit out on the Repair page, or with `workbench undo PROJECT --edit NUMBER`.",
        )
    if (key := network.recording_key) is not None and latest(known.evidence, key) is None:
        found.append(EvidenceResult(key=key, evidence=job.ask(tasks.repair.check_recorded, network, must_fit=False)))
    return found
