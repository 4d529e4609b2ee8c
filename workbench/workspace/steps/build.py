"""Building engines, and finding those that are built."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral

from workbench.errors import InputError, WorkbenchError
from workbench.files import remove
from workbench.jobs.scheduler import JobContext
from workbench.precision.settings import Precision
from workbench.project.recipe import EngineSpec, Recipe
from workbench.project.results import AccuracyResult, BuildResult, EffectsResult, Result, latest
from workbench.records import parse_settings
from workbench.targets.registry import TARGETS, target_named
from workbench.workspace.requests import Build, BuiltEngine, Check, Probe, Sign
from workbench.workspace.state import State
from workbench.workspace.status import Engine, as_built, engine_of
from workbench.workspace.steps.budget import BudgetMissed, budget_of, check_can_search
from workbench.workspace.steps.data import current_recipe
from workbench.workspace.steps.precision import calibration_for

LARGEST_BATCH = 65536
_BLOCKERS_SHOWN = 5


@dataclass(frozen=True)
class Order:
    """An engine as the user asks for it. What is None gets its default."""

    target: str
    precision: str | None
    name: str | None
    batch: int | None
    device: str | None
    options: Mapping[str, object]
    min_agreement: float | None = None
    max_error: float | None = None


def default_name(target: str, precision: str, batch: int, *, has_budget: bool = False) -> str:
    return f"{target}-{'mixed' if has_budget else precision}" + (f"-b{batch}" if batch > 1 else "")


def build(state: State, job: JobContext, order: Order, *, force: bool) -> Engine:
    """The engine joins the recipe only once it is built."""
    spec = _checked(order)
    recipe = current_recipe(state, job)
    batch = int(order.batch or job.ask(Sign(recipe.network)).fixed_batch or 1)
    name = spec.name or default_name(spec.target, spec.precision, batch, has_budget=spec.budget is not None)
    spec = spec.changed(batch=batch, name=name)
    results = _build(state, job, recipe, spec, force=force)
    state.edit(f"Build {spec.name}", lambda now: now.with_engine(spec), *results)
    return engine_of(state.project.changed(recipe=recipe), spec)


def rebuild(state: State, job: JobContext, *, force: bool) -> tuple[Engine, ...]:
    """Build the engines that are stale, or gone from the cache."""
    recipe, rebuilt = current_recipe(state, job), []
    for spec in recipe.engines:
        if results := _build(state, job, recipe, spec, force=force):
            state.record(*results)
            rebuilt.append(engine_of(state.project.changed(recipe=recipe), spec))
    return tuple(rebuilt)


def built_engine(state: State, job: JobContext, recipe: Recipe, spec: EngineSpec) -> BuiltEngine:
    """An engine that is ready to load. One that is only gone from the cache, or cut short there, is built again."""
    key = recipe.engine_key(spec)
    result = latest(state.project.results.builds, key)
    if result is None:
        raise stale_error(spec)
    if results := _build(state, job, recipe, spec, force=False):
        state.record(*results)
    return BuiltEngine(as_built(spec, result), result.signature, state.cache.engine(key))


def stale_error(spec: EngineSpec) -> WorkbenchError:
    return WorkbenchError(
        f"The engine '{spec.name}' is stale: its network, data, calibration or pins have changed since it was built.",
        "Rebuild it on the Build page, or with `workbench build PROJECT`.",
    )


def _checked(order: Order) -> EngineSpec:
    target = target_named(order.target)
    if order.precision not in (None, *target.precisions):
        others = [other.name for other in TARGETS.values() if order.precision in other.precisions]
        hint = f", or build {order.precision} for {', '.join(others)}" if others else ""
        raise InputError(
            f"{target.name} has no precision '{order.precision}'.", f"Choose from {', '.join(target.precisions)}{hint}."
        )
    if order.batch is not None and not (isinstance(order.batch, Integral) and 1 <= order.batch <= LARGEST_BATCH):
        raise InputError(f"A batch of {order.batch!r} cannot be built.", f"Give a number from 1 to {LARGEST_BATCH}.")
    if order.name is not None and not (order.name.strip() and order.name.isprintable()):
        raise InputError(f"{order.name!r} cannot name an engine.", "Use one line of text.")
    budget = budget_of(target, order.precision, order.min_agreement, order.max_error)
    return EngineSpec(
        name=order.name or "",
        target=target.name,
        precision=budget.lowest if budget else order.precision or "fp32",
        budget=budget,
        batch=1,
        device=order.device or target.default_device,
        options=parse_settings(target.options, order.options, target.name).model_dump(mode="json"),
    )


def _build(state: State, job: JobContext, recipe: Recipe, spec: EngineSpec, *, force: bool) -> list[Result]:
    """The results to record, or nothing if the cache holds this very engine."""
    key = recipe.engine_key(spec)
    known = latest(state.project.results.builds, key)
    if not force and known is not None and state.cache.file_sizes(key) == known.files:
        return []
    _refuse_blockers(job, recipe, spec.target)
    signature = job.ask(Sign(recipe.network))
    if signature.fixed_batch not in (None, spec.batch):
        raise InputError(
            f"The network's batch size is fixed at {signature.fixed_batch}, so it cannot be built for {spec.batch}."
            + ("" if signature.is_batched else " The first axis of its inputs and outputs does not count samples."),
            "Leave the batch size out, or free it with `workbench shape PROJECT INPUT=batch,...`.",
        )
    for tensor in (tensor for tensor in signature.inputs if tensor.has_open_batch and not signature.is_batched):
        job.warn(
            f"The first axis of '{tensor.name}' is open and is no batch, so the engine is measured and exported at a "
            f"length of 1. Set the real one with `workbench shape PROJECT {tensor.name}=SIZExSIZE...`."
        )
    availability = job.ask(Probe(spec.target))
    if not availability.can_build:
        raise WorkbenchError(f"{spec.target} cannot build on this machine. {availability.missing}", availability.fix)
    # What an earlier search found is built again as it is.
    found = known.search if known and not force else None
    if searches := spec.budget is not None and found is None:
        check_can_search(job, recipe, spec.target, availability)
    pins, target = _pins_for(job, recipe, spec), target_named(spec.target)
    is_calibrated = "int8" in (spec.precision, *pins.values()) or recipe.calibration_key_for(spec)
    calibration = calibration_for(state, job, recipe) if is_calibrated else None
    effects_key = recipe.effects_key(spec.precision, target.dialect)
    effects = latest(state.project.results.effects, effects_key)

    job.progress(f"Building {spec.name}")
    scratch = state.cache.scratch_for(key)
    request = Build(recipe.network, spec, calibration, pins, scratch)
    if searches:
        request = replace(request, data=recipe.data, effects=effects.effects if effects else None)
    elif found:
        raised = {item.layer: item.precision for item in found.raised}
        request = replace(request, spec=as_built(spec, known), pins=raised | pins)
    try:
        made = job.run(request)
        if made.effects and not effects:
            state.record(EffectsResult(key=effects_key, effects=made.effects))
        if made.report and not made.report.is_met:
            raise BudgetMissed(made.report)
        state.cache.keep(key, scratch)
    finally:
        remove(scratch)
    result = BuildResult(
        key=key,
        engine=spec.name,
        signature=signature,
        outcome=made.outcome,
        written=made.written,
        search=made.report or found,
        files=state.cache.file_sizes(key),
    )
    if (precision := as_built(spec, result).precision) not in made.outcome.ran_in:
        job.warn(f"'{spec.name}' runs in {made.outcome.ran_in}: none of its layers is in {precision}.")
    if made.accuracy is None:
        return [result]
    for warning in made.accuracy.warnings:
        job.warn(warning)
    return [result, AccuracyResult(key=recipe.accuracy_key(spec), engine=spec.name, accuracy=made.accuracy)]


def _pins_for(job: JobContext, recipe: Recipe, spec: EngineSpec) -> dict[str, Precision]:
    pins, offered = recipe.pins_for(spec), target_named(spec.target).precisions
    for precision in dict.fromkeys(pinned for pinned in pins.values() if pinned not in offered):
        job.warn(f"{spec.target} has no {precision}, so the layers that are pinned to it run in fp32.")
    return {layer: pinned if pinned in offered else "fp32" for layer, pinned in pins.items()}


def _refuse_blockers(job: JobContext, recipe: Recipe, target: str) -> None:
    if blockers := job.ask(Check(recipe.network, target)):
        lines = [f"  {finding.layer} ({finding.op}): {finding.reason}" for finding in blockers[:_BLOCKERS_SHOWN]]
        more = [f"  and {len(blockers) - len(lines)} more."] if len(blockers) > len(lines) else []
        raise WorkbenchError(
            "\n".join([f"The network cannot be built for {target}:", *lines, *more]),
            f"Mend it on the Repair page, or with `workbench repair PROJECT --target {target}`.",
        )
