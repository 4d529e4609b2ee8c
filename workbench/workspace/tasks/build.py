"""Building an engine."""

from collections.abc import Collection

import onnx_ir as ir

from workbench.base.files import unwritable
from workbench.jobs.reporter import Reporter
from workbench.network.batching import mark_row_mixing
from workbench.network.graph import pin_shape, signature_of
from workbench.network.passes.simplify import simplify
from workbench.network.reference.equivalence import checking_on
from workbench.precision.mixed_precision import Mix
from workbench.precision.settings import Effects
from workbench.project.recipe import WorkingNetwork
from workbench.repair.apply import apply_edit, tensor_named
from workbench.repair.edits import SetShape
from workbench.search.report import Made
from workbench.targets.backend import LayersRefused
from workbench.targets.blockers import with_replacements
from workbench.targets.prepare import build_engine
from workbench.targets.registry import target_named
from workbench.workspace.requests import Build
from workbench.workspace.tasks.data import examination_of
from workbench.workspace.tasks.network import edited, model_of
from workbench.workspace.tasks.precision import calibration_of, effects_on


def build(request: Build, reporter: Reporter) -> Made:
    with checking_on(request.samples):
        return _build(request, reporter)


def _build(request: Build, reporter: Reporter) -> Made:
    spec, target = request.spec, target_named(request.spec.target)
    model = _network_to_build(request.network, target.open_inputs(spec.options_as(target.options)), reporter)
    calibration = calibration_of(request.calibration) if request.calibration else None
    mix = Mix(spec.precision, request.pins, target.scheme, calibration)
    try:
        if (data := request.data) is None or spec.budget is None:
            reporter.progress("Folding constants and batch normalization")
            simplified, pins = simplify(model), request.pins
            return Made(
                *build_engine(simplified, target, spec, request.folder, reporter, calibration, pins, plain=spec.plain)
            )

        def effects() -> Effects:
            return request.effects or effects_on(
                model, Mix(mix.precision, {}, mix.scheme, mix.calibration), data, reporter
            )

        from workbench.search.budget import BudgetSearch  # It brings SciPy, which a plain build can do without.

        search = BudgetSearch(model, target, spec, mix, spec.budget, reporter)
        return search.run(examination_of(data, signature_of(model), spec), effects, request.folder)
    except LayersRefused as refusal:
        raise with_replacements(refusal, model) from refusal
    except OSError as error:
        raise unwritable(request.folder.parent, error) from error


def _network_to_build(network: WorkingNetwork, open_inputs: Collection[str], reporter: Reporter) -> ir.Model:
    """For an input that is to take a range of shapes, the shape that the user has set is only the usual one."""
    last = {edit.input: edit for edit in network.edits if isinstance(edit, SetShape) and edit.input in open_inputs}
    if not last:
        return model_of(network, reporter)
    model = edited(network.first(0), reporter)
    for edit in network.edits:
        if isinstance(edit, SetShape) and last.get(edit.input) is edit and _only_fills_in(model, edit):
            model = model.clone()
            pin_shape(tensor_named(model.graph, edit.input), edit.shape)
        else:
            model = apply_edit(model, edit)
    mark_row_mixing(model)
    return model


def _only_fills_in(model: ir.Model, edit: SetShape) -> bool:
    own = tensor_named(model.graph, edit.input).shape
    return own is not None and all(a == b for a, b in zip(own, edit.shape, strict=True) if isinstance(a, int))
