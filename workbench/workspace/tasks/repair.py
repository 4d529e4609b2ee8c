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
from workbench.workspace.tasks.network import edited, model_of


def check(reporter: Reporter, network: WorkingNetwork, target: str) -> tuple[Finding, ...]:
    model = model_of(network, reporter)
    reporter.progress(f"Checking the layers for {target}")
    return find_blockers(model, target_named(target))


def list_offers(reporter: Reporter, network: WorkingNetwork, layer: str) -> tuple[Offer, ...]:
    model = edited(network, reporter)
    return offers_for(layer_named(model, layer), model)


def try_last_edit(reporter: Reporter, network: WorkingNetwork) -> Evidence | None:
    *earlier, edit = network.edits
    before = edited(network.first(len(earlier)), reporter)
    after = edited(network, reporter)
    reporter.progress(f"Comparing before and after: {edit}")
    return evidence_for(before, after, edit, reporter)


def check_recorded(reporter: Reporter, network: WorkingNetwork, must_fit: bool) -> Evidence:
    """Arrays that do not fit the network are an error if they `must_fit`, and otherwise leave it unverified."""
    model = model_of(network, reporter)
    reporter.progress("Comparing with the recorded outputs")
    try:
        recording = recording_of(network, signature_of(model))
    except InputError as error:
        if must_fit:
            raise
        return unverified(error.problem)
    return check_recording(model, recording)


def recording_of(network: WorkingNetwork, signature: Signature) -> Recording:
    assert network.recording is not None
    return read_recording(network.recording.checked_path(), signature, network.edits)
