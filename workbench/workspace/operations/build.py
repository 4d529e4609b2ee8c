"""Building engines, and finding those that are built."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from uuid import uuid4

from workbench.base.errors import Cancelled, InputError, WorkbenchError
from workbench.base.files import sha256_of, state_warning
from workbench.base.records import parse_settings
from workbench.jobs.devices import ANY, CPU, split_device
from workbench.jobs.scheduler import JobContext
from workbench.precision.settings import LOWER_PRECISIONS, PRECISIONS, unknown_precision
from workbench.project.recipe import Recipe
from workbench.project.results import BuildResult, Result, latest
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.registry import TARGETS, target_named
from workbench.targets.revision import generator_revision
from workbench.workspace.operations.budget import budget_of
from workbench.workspace.operations.data import current_recipe
from workbench.workspace.operations.devices import (
    checked_device,
    is_left_to_bundle,
    placed_at,
    places_to_build,
    places_to_rebuild,
)
from workbench.workspace.operations.guard import has_unseen_data
from workbench.workspace.operations.making import Making
from workbench.workspace.requests import BuiltEngine, Sign
from workbench.workspace.state import State
from workbench.workspace.status import Engine, as_built, engine_of
from workbench_resources.tensorrt.plan import PLAN_FILE

LARGEST_BATCH = 65536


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
    plain: bool = False


def default_name(target: str, precision: str, batch: int, device: str = "", *, has_budget: bool = False) -> str:
    local, _, machine = device.partition("@")
    gpu = local.replace(":", "") if local not in (ANY, CPU, "cuda:0") else ""
    return "-".join(
        filter(None, [target, "mixed" if has_budget else precision, f"b{batch}" * (batch > 1), gpu, machine])
    )


def build(state: State, job: JobContext, order: Order, *, force: bool) -> Engine:
    """The engine joins the recipe only once it is built."""
    spec = spec_of(order, is_on_cluster=job.cluster is not None)
    recipe = current_recipe(state, job)
    batch = int(order.batch or job.ask(Sign(recipe.network)).fixed_batch or 1)
    name = spec.name or default_name(spec.target, spec.precision, batch, spec.device, has_budget=bool(spec.budget))
    spec = spec.changed(batch=batch, name=name)
    if not force:
        _check_name_is_free(recipe, spec)
    results: list[Result] = []
    if not force and (cached := _cached_as_asked(state, job, recipe, spec)):
        spec = cached
    else:
        places = places_to_build(job, spec)
        if len(places) == 1:  # Its key is then known, and with it what an earlier search has found.
            spec = placed_at(spec, next(iter(places)))
        spec, results = _made(state, job, Making(state, job, recipe, spec, places, force), force)
    state.edit(f"Build {spec.name}", lambda now: now.with_engine(spec), *results)
    return engine_of(state.project.changed(recipe=recipe), spec)


def rebuild(state: State, job: JobContext, name: str | None, *, force: bool) -> tuple[Engine, ...]:
    """Build the engines that are stale, outdated or gone from the cache. One that fails leaves the others."""
    recipe = current_recipe(state, job)
    chosen = recipe.engines if name is None else (recipe.engine(name),)
    specs = [spec for spec in chosen if force or not _cached(state, recipe, spec)]
    failures = list(build_each(state, job, recipe, specs, force=force).values())
    for failure in failures[1:]:
        job.warn(f"Also not rebuilt: {failure.problem}")
    if failures:
        raise failures[0]
    return tuple(engine_of(state.project.changed(recipe=recipe), spec) for spec in specs)


def build_each(
    state: State, job: JobContext, recipe: Recipe, specs: Sequence[EngineSpec], *, force: bool = False
) -> dict[str, WorkbenchError]:
    """Build those that the cache does not hold. Returns the error of each that failed, by its name."""

    def make(making: Making, part: JobContext) -> None:
        state.record(*_made(state, part, making, force)[1])

    makings, failures = {}, {}
    for spec in (spec for spec in specs if force or not _cached(state, recipe, spec)):
        try:
            makings[spec.name] = _remaking(state, job, recipe, spec, force)
        except Cancelled:
            raise
        except WorkbenchError as error:
            failures[spec.name] = error
    labels = {name: f"{name} ({number} of {len(makings)})" for number, name in enumerate(makings, 1)}
    # Those for different devices are built side by side, but a search times its candidates and so runs alone.
    turns = [[each for each in makings if not makings[each].searches]]
    for names in turns + [[each] for each in makings if makings[each].searches]:
        outcomes = job.together({labels[each]: partial(make, makings[each]) for each in names})
        failures |= {name: failure for name in names if (failure := outcomes[labels[name]])}
    return failures


def built_engine(state: State, job: JobContext, recipe: Recipe, spec: EngineSpec) -> BuiltEngine:
    """An engine that is ready to load.

    It is built again if the cache lacks it or holds it from elsewhere, or if an earlier release has built it. So is
    one in fp16 or bf16 whose ranges new data has not guarded yet. In int8 new data only grades it, until it is rebuilt.
    """
    key = recipe.engine_key(spec)
    result = latest(state.project.results.builds, key)
    if result is None:
        raise stale_error(spec)
    if not _cached(state, recipe, spec, on_any_data=spec.precision == "int8"):
        if result.revision != generator_revision(spec.target):
            job.progress(f"Building {spec.name} again, since another release has built it")
        elif state.cache.is_foreign(key):
            job.warn(f"The cache's '{spec.name}' is not one that you built on this machine, so it is built again.")
        state.record(*_made(state, job, _remaking(state, job, recipe, spec, force=False), force=False)[1])
        result = latest(state.project.results.builds, key) or result
    return BuiltEngine(as_built(spec, result), result.signature, state.cache.engine(key))


def stale_error(spec: EngineSpec) -> WorkbenchError:
    return WorkbenchError(
        f"The engine '{spec.name}' is stale: its network, data, calibration or pins have changed since it was built.",
        "Rebuild it on the Build page, or with `workbench build PROJECT`.",
    )


def check_batch(batch: int | None) -> None:
    if batch is not None and not (isinstance(batch, Integral) and 1 <= batch <= LARGEST_BATCH):
        raise InputError(f"A batch of {batch!r} cannot be used.", f"Give a number from 1 to {LARGEST_BATCH}.")


def spec_of(order: Order, *, is_on_cluster: bool) -> EngineSpec:
    target = target_named(order.target)
    if order.precision is not None and order.precision not in PRECISIONS:
        raise unknown_precision(order.precision, target.precisions)
    if order.precision not in (None, *target.precisions):
        others = [other.name for other in TARGETS.values() if order.precision in other.precisions]
        hint = f", or build {order.precision} for {', '.join(others)}" if others else ""
        why = "".join(f" {reason}" for precision, reason in target.lacks.items() if precision == order.precision)
        raise InputError(
            f"{target.name} has no precision '{order.precision}'.{why}",
            f"Choose from {', '.join(target.precisions)}{hint}.",
        )
    check_batch(order.batch)
    if order.name is not None and not (order.name.strip() and order.name.isprintable()):
        raise InputError(f"{order.name!r} cannot name an engine.", "Use one line of text.")
    budget = budget_of(target, order.precision, order.min_agreement, order.max_error)
    if budget and order.plain:
        raise InputError("A budget keeps layers in float, and a plain build keeps none.", "Ask for one or the other.")
    return EngineSpec(
        name=order.name or "",
        target=target.name,
        precision=budget.lowest if budget else order.precision or "fp32",
        budget=budget,
        plain=order.plain and order.precision in LOWER_PRECISIONS,
        batch=1,
        device=checked_device(target, order.device or (ANY if is_on_cluster else target.default_device)),
        options=parse_settings(target.options, order.options, target.name).model_dump(mode="json"),
    )


def _check_name_is_free(recipe: Recipe, spec: EngineSpec) -> None:
    """Other options or another budget make the same engine anew. Another target, precision or batch is another."""
    for other in (other for other in recipe.engines if other.name == spec.name):
        if (other.target, other.precision, other.batch) != (spec.target, spec.precision, spec.batch):
            raise InputError(
                f"The project already has an engine named '{spec.name}': {other.target} in {other.precision}, "
                f"at batch {other.batch}.",
                "Choose another name, or remove that engine. To replace it, add --force, or force=True in Python.",
            )


def _remaking(state: State, job: JobContext, recipe: Recipe, spec: EngineSpec, force: bool) -> Making:
    return Making(state, job, recipe, spec, places_to_rebuild(job, spec, state.project.results.builds), force)


def _made(state: State, job: JobContext, making: Making, force: bool) -> tuple[EngineSpec, list[Result]]:
    """Each build is a new edition, unless it only puts back into the cache what comes out the same each time."""
    spec, (built, *measured) = making.run(job)
    assert isinstance(built, BuildResult)
    before, plan = latest(state.project.results.builds, built.key), state.cache.engine(built.key) / PLAN_FILE
    built = built.changed(
        edition=uuid4().hex,
        revision=generator_revision(spec.target),
        tuned_on="" if split_device(spec.device)[0] == CPU else built.outcome.ran_on,
        plan_sha256=sha256_of(plan) if plan.is_file() else "",
    )
    if before and not force and not built.tuned_on and _contents(before) == _contents(built):
        built = built.changed(edition=before.edition)
    state.cache.name_edition(built.key, built.edition)
    if warning := state_warning():
        job.warn(warning)
    return spec, [built, *(each.changed(edition=built.edition) for each in measured)]


def _contents(build: BuildResult) -> tuple[object, ...]:
    return build.revision, build.machine, build.tuned_on, build.plan_sha256, build.files, build.written.kept


def _cached(state: State, recipe: Recipe, spec: EngineSpec, *, on_any_data: bool = False) -> BuildResult | None:
    key = recipe.engine_key(spec)
    known = latest(state.project.results.builds, key)
    if known is None or known.revision != generator_revision(spec.target):
        return None
    is_checked = on_any_data or not has_unseen_data(recipe, spec, known)
    return known if is_checked and state.cache.holds(key, known.edition) else None


def _cached_as_asked(state: State, job: JobContext, recipe: Recipe, spec: EngineSpec) -> EngineSpec | None:
    """One that was built on this machine does not answer an order that goes to a cluster, nor the other way round."""
    is_some_gpu_of_cluster = job.cluster is not None and spec.device != CPU and "@" not in spec.device
    is_open = split_device(spec.device)[0] == ANY or is_some_gpu_of_cluster
    for each in [placed_at(spec, place) for place in (places_to_build(job, spec) if is_open else [spec.device])]:
        known = _cached(state, recipe, each)
        if known and ("@" in spec.device or is_left_to_bundle(spec) or bool(known.machine) == bool(job.cluster)):
            return each
    return None
