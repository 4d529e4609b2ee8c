"""Building, validating and timing several engines together, so that one which fails takes no other with it."""

from collections.abc import Callable, Sequence
from functools import partial

from workbench.base.errors import WorkbenchError
from workbench.jobs.scheduler import JobContext, error_of
from workbench.targets.engine_spec import EngineSpec
from workbench.workspace.operations import measure
from workbench.workspace.operations.build import build_each
from workbench.workspace.operations.placement import why_it_cannot_run
from workbench.workspace.state import State

Failures = dict[str, WorkbenchError]


def unable_to_run(state: State, job: JobContext, specs: Sequence[EngineSpec]) -> Failures:
    refusals = {spec.name: why_it_cannot_run(state, job, state.recipe, spec) for spec in specs}
    return {name: error for name, error in refusals.items() if error}


def build_and_validate(state: State, job: JobContext, names: Sequence[str], *, expects_classes: bool) -> Failures:
    failures = build_each(state, job, state.recipe, [state.recipe.engine(name) for name in names])
    built = [name for name in names if name not in failures]
    return failures | validate_each(state, job, built, expects_classes=expects_classes)


def validate_each(state: State, job: JobContext, names: Sequence[str], *, expects_classes: bool) -> Failures:
    return _failures_of(names, partial(measure.validate, state, job, expects_classes=expects_classes))


def time_each(state: State, job: JobContext, names: Sequence[str], threads: int | None) -> Failures:
    def time(some: Sequence[str]) -> None:
        measure.bench(state, job, some, threads)

    failures = _failures_of(names, time)
    rest = [name for name in names if name not in failures]
    if failures and len(rest) > 1:  # They have been timed one by one, and can now take turns.
        error_of(partial(time, rest))
    return failures


def _failures_of(names: Sequence[str], work: Callable[[Sequence[str]], object]) -> Failures:
    """All at once, or if that fails each alone: one may crash its worker, or together they may not fit the memory."""
    if not names or (error := error_of(partial(work, names))) is None:
        return {}
    if len(names) == 1:
        return {names[0]: error}
    return {name: failure for name in names if (failure := error_of(partial(work, [name])))}
