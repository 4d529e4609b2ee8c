"""Measuring what the advice on which engine to ship still lacks, and applying its remedy."""

from workbench.jobs.scheduler import JobContext
from workbench.project.results import GuardResult
from workbench.targets.registry import target_named, target_of
from workbench.workspace.operations import build, measure
from workbench.workspace.operations.best import current_recommendation
from workbench.workspace.operations.bulk import unable_to_run
from workbench.workspace.operations.candidates import as_in_project, mix_from
from workbench.workspace.operations.data import recipe_for_measuring
from workbench.workspace.operations.engine_specs import default_name
from workbench.workspace.operations.guard import guard_of
from workbench.workspace.operations.precision import calibration_for
from workbench.workspace.report.advice import Advice, Remedy, advice_on, guard_can_help, sensitive_layers
from workbench.workspace.state import State
from workbench.workspace.status import Engine, engine_of


def current_advice(state: State) -> Advice:
    return advice_on(state.project, _engines(state), current_recommendation(state))


def advise(state: State, job: JobContext, threads: int | None, *, apply: bool) -> Advice:
    measure.check_threads(threads)
    if not recipe_for_measuring(state, job).engines:
        raise measure.no_engines_error()
    # A remedy takes its engine's timing away, so the number of threads is noted first.
    threads = threads or next((each.latency.threads for each in _engines(state) if each.latency), None)
    # The remedy that the user has been offered is the one to apply, though more measuring might bring another.
    if not (apply and _remedy_of(current_advice(state))):
        _measure_the_rest(state, job, threads)
    if apply and (remedy := _remedy_of(advice := current_advice(state))):
        _apply(state, job, remedy, advice)
        _measure_the_rest(state, job, threads)
    return current_advice(state)


def _remedy_of(advice: Advice) -> Remedy | None:
    return next((each for each in advice.remedies if each.is_automatic and each.kind != "measure"), None)


def _engines(state: State) -> list[Engine]:
    project = state.project
    return [engine_of(project, spec) for spec in project.recipe.engines]


def _measure_the_rest(state: State, job: JobContext, threads: int | None) -> None:
    built = [each for each in _engines(state) if each.state != "stale"]
    is_complete = all(each.accuracy and each.has_cost and _has_threads(each, threads) for each in built)
    absent = {} if is_complete else unable_to_run(state, job, [state.recipe.engine(each.name) for each in built])
    job.warn(*(f"Left out: {error.problem}" for error in absent.values()))
    able = [each for each in built if each.name not in absent]
    if unvalidated := [each.name for each in able if each.accuracy is None or each.accuracy.is_emulated]:
        measure.validate(state, job, unvalidated)
    if not all(each.has_cost and _has_threads(each, threads) for each in able):
        measure.bench(state, job, [each.name for each in able], threads)  # All of them, so that they take turns.
    for engine in _engines(state):
        if guard_can_help(state.project, engine) and sensitive_layers(state.project, engine) is None:
            _find_sensitive_layers(state, job, engine)


def _has_threads(engine: Engine, threads: int | None) -> bool:
    is_on_cpu = not target_named(engine.spec.target).device_kind.is_gpu
    return not (threads and is_on_cpu and engine.latency) or engine.latency.threads == threads


def _find_sensitive_layers(state: State, job: JobContext, engine: Engine) -> None:
    """The build that the remedy makes takes this report as it is."""
    job.progress(f"Finding the layers that make {engine.name} poor")
    recipe, spec = state.recipe, engine.spec
    calibration = calibration_for(state, job, recipe) if recipe.calibration_key_for(spec) else None
    guard = guard_of(state, job, recipe, spec, target_of(spec), calibration, force=False)
    state.record(GuardResult(key=recipe.accuracy_key(spec), guard=guard))


def _apply(state: State, job: JobContext, remedy: Remedy, advice: Advice) -> None:
    if remedy.kind == "rebuild":
        build.rebuild(state, job, None, force=False)
    if not remedy.engine:
        return
    spec = state.recipe.engine(remedy.engine)
    if remedy.kind == "keep layers":
        spec = spec.changed(plain=False)
    elif remedy.kind == "search":
        assert advice.budget is not None
        # It may end with every layer in float, which settles the question where an error would leave it open.
        spec = as_in_project(state.recipe, mix_from(spec, advice.budget.changed(may_leave_it=True)))
    else:
        name = default_name(spec.target, "fp32", spec.batch, spec.device, byte_input=spec.byte_input)
        spec = as_in_project(state.recipe, spec.changed(name=name, precision="fp32", budget=None, plain=False))
    build.build(state, job, spec, force=False)
