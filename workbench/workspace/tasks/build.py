"""Building an engine."""

from workbench.files import unwritable
from workbench.jobs.reporter import Reporter
from workbench.network.graph import signature_of
from workbench.precision.mix import Mix
from workbench.precision.settings import Effects
from workbench.search.budget import BudgetSearch
from workbench.search.report import Made
from workbench.targets.prepare import build_mix
from workbench.targets.registry import target_named
from workbench.workspace.requests import Build
from workbench.workspace.tasks.data import examination_of
from workbench.workspace.tasks.engines import settings_of
from workbench.workspace.tasks.network import model_of
from workbench.workspace.tasks.precision import calibration_of, effects_on


def build(request: Build, reporter: Reporter) -> Made:
    model, spec, target = model_of(request.network, reporter), request.spec, target_named(request.spec.target)
    calibration = calibration_of(request.calibration) if request.calibration else None
    mix = Mix(spec.precision, request.pins, target.dialect, calibration)
    try:
        if (data := request.data) is None or spec.budget is None:
            return Made(*build_mix(model, target, settings_of(spec), mix, request.folder, reporter))

        def effects() -> Effects:
            return request.effects or effects_on(
                model, Mix(mix.precision, {}, mix.dialect, mix.calibration), data, reporter
            )

        search = BudgetSearch(model, target, settings_of(spec), mix, spec.budget, reporter)
        return search.run(examination_of(data, signature_of(model), spec), effects, request.folder)
    except OSError as error:
        raise unwritable(request.folder.parent, error) from error
