"""Building an engine."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import onnx_ir as ir

from workbench.base.files import unwritable
from workbench.jobs.reporter import Reporter
from workbench.network.batch_axis.row_mixing import mark_sizes_and_rows
from workbench.network.graph import pin_shape, signature_of
from workbench.network.passes.simplify import simplify
from workbench.network.reference.equivalence import checking_on
from workbench.precision.pipeline import Mix
from workbench.precision.settings import ConversionReport, Effects
from workbench.project.recipe import Data, WorkingNetwork
from workbench.repair.apply import apply_edit, tensor_named
from workbench.repair.edits import SetShape, state_in
from workbench.repair.state.rewrite import with_state
from workbench.search.report import SearchResult
from workbench.targets.backend import LayersRefused
from workbench.targets.blockers import with_replacements
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.fallback import build_no_slower_than_fp16
from workbench.targets.registry import target_of
from workbench.targets.spec import BuildOutcome, Target
from workbench.workspace.requests import BuildInputs
from workbench.workspace.tasks.classes import with_class_names
from workbench.workspace.tasks.data import evaluation_of
from workbench.workspace.tasks.network import edited, model_of
from workbench.workspace.tasks.precision import calibration_of, effects_on


def build(
    reporter: Reporter, spec: EngineSpec, inputs: BuildInputs, folder: Path
) -> tuple[BuildOutcome, ConversionReport]:
    with _building(reporter, spec, inputs, folder) as (model, target, mix):
        reporter.progress("Folding constants and batch normalization")
        return build_no_slower_than_fp16(
            simplify(model), target, spec, folder, reporter, mix.calibration, mix.pins, inputs.preprocessing
        )


def search(
    reporter: Reporter, spec: EngineSpec, inputs: BuildInputs, folder: Path, data: Data, effects: Effects | None
) -> SearchResult:
    """Build the fastest mix of precisions that meets the spec's budget. The layers' `effects` may be known already."""
    from workbench.search.budget import BudgetSearch  # It brings SciPy, which other builds can do without.

    assert spec.budget is not None
    with _building(reporter, spec, inputs, folder) as (model, target, mix):
        evaluation = evaluation_of(data, signature_of(model), spec)
        found = BudgetSearch(model, target, spec, mix, spec.budget, reporter, inputs.preprocessing).run(
            evaluation, lambda: effects or effects_on(model, replace(mix, pins={}), data, reporter), folder
        )
    named = found.accuracy and with_class_names(found.accuracy, inputs.network, model, data, evaluation.samples)
    return replace(found, accuracy=named)


@contextmanager
def _building(
    reporter: Reporter, spec: EngineSpec, inputs: BuildInputs, folder: Path
) -> Iterator[tuple[ir.Model, Target, Mix]]:
    """Within it, rewrites are checked on the project's samples, and a backend's errors get their fixes."""
    target = target_of(spec)
    with checking_on(inputs.samples):
        model = _network_to_build(inputs.network, target.open_inputs(spec.options_as(target.options)), reporter)
        calibration = calibration_of(inputs.calibration) if inputs.calibration else None
        try:
            yield model, target, Mix(spec.precision, inputs.pins, target.scheme, calibration)
        except LayersRefused as refusal:
            raise with_replacements(refusal, model) from refusal
        except OSError as error:
            raise unwritable(folder.parent, error) from error


def _network_to_build(network: WorkingNetwork, open_inputs: Collection[str], reporter: Reporter) -> ir.Model:
    """For an input that is to take a range of shapes, the shape that the user has set is only the usual one."""
    last = {edit.input: edit for edit in network.edits if isinstance(edit, SetShape) and edit.input in open_inputs}
    if not last:
        return model_of(network, reporter)
    model = edited(network.first(network.trained_edits), reporter)
    for edit in network.edits[: network.trained_edits]:
        if isinstance(edit, SetShape) and last.get(edit.input) is edit:  # It is built in, and has to be opened again.
            model = _reopened(model, edited(network.before_stage(0).first(0), reporter), edit)
    for edit in network.replayed.edits:
        if isinstance(edit, SetShape) and last.get(edit.input) is edit and _only_fills_in(model, edit):
            model = model.clone()
            pin_shape(tensor_named(model.graph, edit.input), edit.shape)
        else:
            model = apply_edit(model, edit)
    model = with_state(model, state) if (state := state_in(network.edits)) else model
    mark_sizes_and_rows(model)
    return model


def _reopened(trained: ir.Model, source: ir.Model, edit: SetShape) -> ir.Model:
    own = next((value.shape for value in source.graph.inputs if value.name == edit.input), None)
    if own is None or not _only_fills_in(source, edit):
        return trained
    sizes = (size if isinstance(size, int) else size.value or f"axis{axis}" for axis, size in enumerate(own))
    model = apply_edit(trained, edit.changed(shape=tuple(sizes)))
    pin_shape(tensor_named(model.graph, edit.input), edit.shape)
    return model


def _only_fills_in(model: ir.Model, edit: SetShape) -> bool:
    own = tensor_named(model.graph, edit.input).shape
    return own is not None and all(a == b for a, b in zip(own, edit.shape, strict=True) if isinstance(a, int))
