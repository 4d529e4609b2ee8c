"""Changing the working network only together with the evidence for each of its edits."""

from collections.abc import Sequence

from workbench.base.errors import InputError
from workbench.jobs.scheduler import JobContext
from workbench.project.recipe import WorkingNetwork
from workbench.project.results import EvidenceResult, Results, latest
from workbench.repair.edits import Edit
from workbench.workspace.requests import tasks
from workbench.workspace.state import State
from workbench.workspace.status import proved_edits


def adopt(
    state: State, job: JobContext, undo_name: str | None, network: WorkingNetwork, found: Sequence[EvidenceResult] = ()
) -> None:
    """Make `network` the project's, if all of its edits fit. `found` is evidence that the caller has already."""
    known = state.project.results.changed(evidence=(*state.project.results.evidence, *found))
    evidence = gather_evidence(job, network, known, made_before=state.recipe.network.edits)
    before = proved_edits(state.project)
    recorded = latest((*known.evidence, *evidence), network.recording_key)
    if network.source.key != state.recipe.network.source.key and recorded and recorded.evidence.verdict == "different":
        job.warn(
            f"{network.source.title} does not give the recorded outputs, so the gate will fail. If its new outputs are "
            "meant, record them again, or take the old ones out with `workbench record PROJECT --remove`."
        )
    state.edit(undo_name, lambda recipe: recipe.changed(network=network), *found, *evidence)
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
    found, misfits, fitted = [], [], network.first(0)
    for edit in network.edits:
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
