"""Holding working networks in a worker."""

import onnx_ir as ir

from workbench.base.errors import InputError
from workbench.jobs.reporter import Reporter
from workbench.network.batch_axis.row_mixing import mark_sizes_and_rows
from workbench.network.describe.summarize import summarize
from workbench.network.graph import STATE, signature_of
from workbench.network.importers.reading import read_network
from workbench.network.reference.synthetic_inputs import mark_settings
from workbench.network.signature import Signature
from workbench.network.source import Source
from workbench.network.state import Tie
from workbench.network.summary import NetworkSummary
from workbench.project.recipe import WorkingNetwork
from workbench.project.stages import check_converted, check_trained
from workbench.repair.apply import apply_edit
from workbench.repair.edits import state_in
from workbench.repair.state.axes import ends_of, growing_axis
from workbench.repair.state.rewrite import with_state
from workbench.repair.state.suggestions import suggested_ties
from workbench.training.seen_samples import set_aside

# By key, oldest first. Edits of one source share its weights, so holding several costs little.
_held: dict[str, ir.Model] = {}
_marked: set[str] = set()
_tied: dict[str, ir.Model] = {}
_MOST_HELD = 8


def model_of(network: WorkingNetwork, reporter: Reporter) -> ir.Model:
    """The working network, ready to be fed. Callers share it, and must clone it to change it."""
    model = edited(network, reporter)
    if state := state_in(network.edits):
        model = _tied[network.key] = _tied[network.key] if network.key in _tied else with_state(model, state)
    if network.key not in _marked:
        mark_sizes_and_rows(model)
        mark_settings(model)
        _marked.add(network.key)
    return model


def edited(network: WorkingNetwork, reporter: Reporter) -> ir.Model:
    """The source, or the last trained network, with its edits replayed."""
    is_trained, network = bool(network.stages), network.replayed
    made = next((n for n in range(len(network.edits), -1, -1) if network.first(n).key in _held), None)
    if made is None:
        if is_trained:
            check_trained(network.source)
        check_converted(network.source)
        source = read_source(reporter, network.source.location, network.source.part, False, network.source.revision)
        if source.key != network.source.key:
            raise InputError(
                f"{source.title} is not what the project was made from.",
                f"Run `workbench source PROJECT {source.title}` to take it as it is now.",
            )
    model = _held[network.first(made or 0).key]
    for count in range((made or 0) + 1, len(network.edits) + 1):
        model = apply_edit(model, network.edits[count - 1])
        _hold(network.first(count), model)
    return model


def read_source(
    reporter: Reporter, location: str, part: str | None, may_download: bool, revision: int | None = None
) -> Source:
    model, source = read_network(location, reporter, part=part, may_download=may_download, revision=revision)
    set_aside(model)
    model.metadata_props.pop(STATE, None)  # Only the recipe ties.
    _held.clear()
    _tied.clear()
    _hold(WorkingNetwork(source=source), model)
    return source


def describe(reporter: Reporter, network: WorkingNetwork) -> NetworkSummary:
    model = edited(network, reporter)
    if signature_of(model).has_varying_sizes and not state_in(network.edits):
        model_of(network, reporter)  # It notes the sizes that the layers take.
    reporter.progress("Laying out the graph")
    summary, conversion = summarize(model), network.source.conversion
    ties = state.ties if (state := state_in(network.edits)) else ()
    offered = offered_ties(reporter, network)
    # An importer says how to feed the state back by hand, which the engine now does.
    notes = tuple(note for note in summary.notes if offered or not ties or "_next" not in note)
    caches = tuple(tie.input for tie in (*ties, *offered) if growing_axis(*ends_of(model.graph, tie)) is not None)
    summary = summary.changed(ties=ties, suggested_ties=offered, caches=caches, notes=notes)
    return summary.changed(notes=(*conversion.notes, *summary.notes)) if conversion else summary


def offered_ties(reporter: Reporter, network: WorkingNetwork) -> tuple[Tie, ...]:
    tied = {tie.input for tie in state.ties} if (state := state_in(network.edits)) else set()
    return tuple(tie for tie in suggested_ties(edited(network, reporter).graph) if tie.input not in tied)


def signature(reporter: Reporter, network: WorkingNetwork) -> Signature:
    return signature_of(model_of(network, reporter))


def _hold(network: WorkingNetwork, model: ir.Model) -> None:
    _held[network.key] = model
    _marked.discard(network.key)
    _tied.pop(network.key, None)
    if len(_held) > _MOST_HELD:
        oldest = list(_held)[1]  # The first is the source itself, which is slow to read again.
        del _held[oldest]
        _tied.pop(oldest, None)
