"""Finding blockers, and trying edits."""

from contextlib import suppress
from dataclasses import asdict

from pydantic import JsonValue

from workbench.base.errors import InputError
from workbench.data.arrays import read_arrays
from workbench.jobs.reporter import Reporter
from workbench.measure.accuracy import run_each
from workbench.measure.detectors import decoder_for, layout_of
from workbench.network.findings import Finding
from workbench.network.graph import signature_of
from workbench.network.passes.simplify import simplify
from workbench.network.reference.interpreter import NodeInterpreter
from workbench.network.signature import Signature
from workbench.network.tensors import shape_text
from workbench.precision.weights import Weights
from workbench.project.recipe import Data, WorkingNetwork
from workbench.repair.catalogue import layer_named, offers_for
from workbench.repair.comparison import unverified
from workbench.repair.edits import Evidence, KeepState, Offer, SetShape, state_in
from workbench.repair.evidence import evidence_for
from workbench.repair.recording import Recording, check_recording, read_recording
from workbench.repair.state.evidence import compare_sequences, with_limit
from workbench.repair.state.rewrite import with_state
from workbench.targets.blockers import find_blockers, find_slow_layers
from workbench.targets.registry import target_named
from workbench.workspace.tasks.data import evaluation_of
from workbench.workspace.tasks.network import edited, model_of


def check(reporter: Reporter, network: WorkingNetwork, target: str, with_fused: bool = False) -> tuple[Finding, ...]:
    model = model_of(network, reporter)
    reporter.progress(f"Checking the layers for {target}")
    return find_blockers(model, target_named(target), with_fused=with_fused)


def slow_layers(reporter: Reporter, network: WorkingNetwork, target: str) -> tuple[Finding, ...]:
    return find_slow_layers(model_of(network, reporter), target_named(target))


def comes_quantized(reporter: Reporter, network: WorkingNetwork) -> bool:
    """Whether it has quantized layers, and no float one that int8 could be written into."""
    model = model_of(network, reporter)
    if not any("Quantize" in node.op_type or "QLinear" in node.op_type for node in model.graph):
        return False
    return not any(map(Weights.of, simplify(model, check=False).graph))


def list_offers(reporter: Reporter, network: WorkingNetwork, layer: str) -> tuple[Offer, ...]:
    model = edited(network, reporter)
    return offers_for(layer_named(model, layer), model)


def try_last_edit(reporter: Reporter, network: WorkingNetwork) -> Evidence | None:
    *earlier, edit = network.edits
    before = edited(network.first(len(earlier)), reporter)
    after = edited(network, reporter)
    reporter.progress(f"Comparing before and after: {edit}")
    state = state_in(network.edits)
    if state and isinstance(edit, KeepState):
        return compare_sequences(after, state)
    if state:
        try:
            compare_sequences(after, state) if isinstance(edit, SetShape) else with_state(after, state)
        except InputError as error:
            fix = "Untie it first, on the Network page or with `workbench state PROJECT --remove`."
            raise InputError(f"The edit '{edit}' does not fit the network's state. {error.problem}", fix) from error
    return evidence_for(before, after, edit, reporter)


def state_with_limit(reporter: Reporter, network: WorkingNetwork, edit: KeepState) -> KeepState:
    reporter.progress("Checking the state")
    whole = state_in([*network.edits, edit])
    assert whole is not None
    return edit.changed(limit=with_limit(edited(network, reporter), whole).limit)


def detector_layout(reporter: Reporter, network: WorkingNetwork, data: Data) -> dict[str, JsonValue]:
    """Where the network keeps its boxes, from its outputs for the first sample, as validation finds it."""
    model = model_of(network, reporter)
    reporter.progress("Finding the boxes in the outputs")
    signature = signature_of(model)
    evaluation = evaluation_of(data, signature)
    first = evaluation.samples.read(0, 1)
    (example,) = run_each(signature, NodeInterpreter(model).run, first, signature.fixed_batch or 1)
    file = data.judging.anchors
    anchors = next(iter(read_arrays(file.checked_path(), "").values())) if file else None
    found = layout_of(example, anchors)
    if found is not None and found.is_suppressed:
        raise InputError("The network already gives a list of the boxes that it found.", "It needs no suppression.")
    if (decoder := decoder_for(example, anchors, model, data.judging.box_format)) is None:
        outputs = ", ".join(f"'{tensor.name}' ({shape_text(tensor.shape)})" for tensor in signature.outputs)
        raise InputError(
            f"The outputs are not an SSD's boxes and scores, nor YOLO's table of both. They are {outputs}.",
            "Export the detector with its heads joined into such tables, or cut it to them.",
        )
    if decoder.warning:
        raise InputError(
            "The boxes are offsets from anchors that the network does not hold.",
            "Give the anchors on the Data page, or with `workbench suppress PROJECT --anchors FILE.npy`.",
        )
    return asdict(decoder.layout)


def check_recorded(reporter: Reporter, network: WorkingNetwork, must_fit: bool) -> Evidence:
    """Arrays that do not fit the network are an error if they `must_fit`, and otherwise leave it unverified."""
    model = model_of(network, reporter)
    reporter.progress("Comparing with the recorded outputs")
    if state_in(network.edits):
        with suppress(InputError):  # It may have the state of each step too, as a framework's own outputs do.
            untied = edited(network, reporter)
            return check_recording(untied, recording_of(network, signature_of(untied)))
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
