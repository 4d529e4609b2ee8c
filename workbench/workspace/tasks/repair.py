"""Finding blockers, and trying edits."""

from workbench.base.errors import InputError
from workbench.jobs.reporter import Reporter
from workbench.network.findings import Finding
from workbench.network.graph import signature_of
from workbench.network.signature import Signature
from workbench.project.recipe import WorkingNetwork
from workbench.repair.catalogue import layer_named, offers_for
from workbench.repair.comparison import unverified
from workbench.repair.edits import Evidence, Offer
from workbench.repair.evidence import evidence_for
from workbench.repair.recording import Recording, check_recording, read_recording
from workbench.targets.blockers import find_blockers
from workbench.targets.registry import target_named
from workbench.workspace.requests import Check, CheckRecording, ListOffers, TryLastEdit
from workbench.workspace.tasks.network import edited, model_of


def check(request: Check, reporter: Reporter) -> tuple[Finding, ...]:
    model = model_of(request.network, reporter)
    reporter.progress(f"Checking the layers for {request.target}")
    return find_blockers(model, target_named(request.target))


def list_offers(request: ListOffers, reporter: Reporter) -> tuple[Offer, ...]:
    model = edited(request.network, reporter)
    return offers_for(layer_named(model, request.layer), model)


def try_last_edit(request: TryLastEdit, reporter: Reporter) -> Evidence | None:
    *earlier, edit = request.network.edits
    before = edited(request.network.first(len(earlier)), reporter)
    after = edited(request.network, reporter)
    reporter.progress(f"Comparing before and after: {edit}")
    return evidence_for(before, after, edit, reporter)


def check_recorded(request: CheckRecording, reporter: Reporter) -> Evidence:
    model = model_of(request.network, reporter)
    reporter.progress("Comparing with the recorded outputs")
    try:
        recording = recording_of(request.network, signature_of(model))
    except InputError as error:
        if request.must_fit:
            raise
        return unverified(error.problem)
    return check_recording(model, recording)


def recording_of(network: WorkingNetwork, signature: Signature) -> Recording:
    assert network.recording is not None
    return read_recording(network.recording.checked_path(), signature, network.edits)
