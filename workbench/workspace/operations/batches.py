"""An engine's latency, throughput and memory against its batch size."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral

from workbench.base.errors import Cancelled, InputError, WorkbenchError
from workbench.base.formatting import duration
from workbench.jobs.scheduler import JobContext
from workbench.measure.batches import largest_batch
from workbench.measure.results import BatchCurve, BatchPoint
from workbench.project.results import BatchCurveResult
from workbench.targets.registry import target_of
from workbench.targets.usage import not_timed
from workbench.workspace.operations.build import built_engine
from workbench.workspace.operations.data import recipe_for_measuring
from workbench.workspace.operations.engine_specs import LARGEST_BATCH
from workbench.workspace.operations.measure import check_threads
from workbench.workspace.operations.placement import device_label, place_to_run
from workbench.workspace.requests import BuiltEngine, tasks
from workbench.workspace.state import State
from workbench.workspace.status import Engine, build_id_of

_USUAL_SIZES = (1, 2, 4, 8, 16, 32, 64)
# Where the user names no sizes, they end before a run would take longer than this.
LONGEST_RUN_MS = 1000


def bench_batches(
    state: State, job: JobContext, name: str, batches: Sequence[int] | None, threads: int | None
) -> Engine:
    """A size that fails ends the curve, which keeps the sizes before it."""
    check_threads(threads)
    sizes = list(_USUAL_SIZES) if batches is None else checked_sizes(batches)
    recipe = recipe_for_measuring(state, job)
    spec = recipe.engine(name)
    if target_of(spec).is_emulated:
        raise not_timed(f"'{name}'")
    place, key = place_to_run(state, job, recipe, spec), recipe.engine_key(spec)
    engine = built_engine(state, job, recipe, spec)
    if fixed := engine.signature.fixed_batch:
        raise InputError(
            f"The network's batch size is fixed at {fixed}, so '{name}' cannot be measured at others.",
            "Free it on the Network page, or with `workbench shape PROJECT INPUT=batch,...`, and rebuild the engine."
            if engine.signature.is_batched
            else "The first axis of its inputs and outputs does not count samples.",
        )
    points: list[BatchPoint] = []
    notes: list[str] = []
    for size in sizes:
        if points and (reason := _why_not_try(size, points, is_asked=batches is not None)):
            notes.append(f"Batch {size} and above were left out: {reason}")
            break
        try:
            with at_batch(state, job, engine, size, place) as sized:
                (timing,) = job.time_on([place], tasks.timing.bench, (sized,), recipe.data.measured_on, threads)
        except WorkbenchError as error:
            if isinstance(error, Cancelled) or not points:
                raise
            notes.append(f"Batch {size} failed, and larger ones were not tried. {error.problem}")
            break
        latency = timing.latency.changed(device=device_label(timing.latency.device, place), trace_ms=())
        points.append(BatchPoint(batch=size, latency=latency, memory=timing.memory))
    job.warn(*(f"Batch {point.batch}: {each}" for point in points for each in point.latency.warnings), *notes)
    device = points[0].latency.device
    curve = BatchCurve(device=device, points=tuple(points), largest_batch=largest_batch(points), notes=tuple(notes))
    build_id = build_id_of(state.project.results, key)
    state.record(BatchCurveResult(key=key, engine=name, curve=curve, build_id=build_id, environment=timing.environment))
    return state.engine(recipe, spec)


def checked_sizes(batches: Sequence[int]) -> list[int]:
    sizes = [] if isinstance(batches, Integral | str) else list(batches)
    if not sizes or not all(isinstance(size, Integral) and 1 <= size <= LARGEST_BATCH for size in sizes):
        raise InputError(f"{batches!r} is not a list of batch sizes.", f"List numbers from 1 to {LARGEST_BATCH}.")
    return sorted({int(size) for size in sizes})


def _why_not_try(size: int, points: Sequence[BatchPoint], is_asked: bool) -> str:
    if (fits := largest_batch(points)) is not None and size > fits:
        return f"the device has memory for about {fits:,}."
    expected_ms = points[-1].latency.p50_ms * size / points[-1].batch
    if not is_asked and expected_ms > LONGEST_RUN_MS:
        return f"a run could take {duration(expected_ms)}. Name the sizes to measure them all the same."
    return ""


@contextmanager
def at_batch(state: State, job: JobContext, engine: BuiltEngine, size: int, place: str) -> Iterator[BuiltEngine]:
    """Another size than the engine's own is built beside it, and then thrown away."""
    if size == engine.spec.batch:
        yield engine
        return
    with state.cache.staging(engine.folder.name) as folder:
        job.progress(f"Building {engine.spec.name} for batch {size}")
        spec = job.run_on([place], tasks.timing.rebatch, engine, size, folder)
        yield replace(engine, spec=spec, folder=folder)
