"""Saving a baseline, and holding the project to one. Both work on a copy, with a cache of its own."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from workbench.base.errors import InputError
from workbench.gate.accuracy import check_accuracy
from workbench.gate.baseline import SAVE_ONE, Baseline, Measured, read_baseline, write_baseline
from workbench.gate.costs import check_latency, check_memory
from workbench.gate.edits import check_edits
from workbench.gate.formats import as_junit, as_markdown
from workbench.gate.report import Check, GateReport, Outcome
from workbench.gate.usage import check_usage
from workbench.jobs.devices import hardware_name
from workbench.jobs.scheduler import JobContext
from workbench.project.file import SUFFIX, Project
from workbench.project.stages import CONVERT_AGAIN
from workbench.targets.registry import target_of
from workbench.workspace.operations.bulk import Failures, build_and_validate, time_each, unable_to_run
from workbench.workspace.operations.data import recipe_for_measuring
from workbench.workspace.operations.measure import check_threads, no_engines_error
from workbench.workspace.outputs import BASELINE, GATE_TABLE, JUNIT, check_output, write_output
from workbench.workspace.requests import tasks
from workbench.workspace.state import State
from workbench.workspace.status import engine_of, proved_edits, recorded_evidence

# Before each further timing of an engine that seems to have regressed, so that a passing load can pass.
_PAUSES_S = (0.5, 2, 5)


def save_baseline(state: State, job: JobContext, path: Path, threads: int | None) -> Baseline:
    if path.suffix.lower() == SUFFIX:
        raise InputError(f"{path} is the name of a project.", "Give the baseline another, such as baseline.json.")
    check_output(path, BASELINE, state.recipe)
    check_threads(threads)
    with _copy_of(state, job) as copy:
        absent = unable_to_run(copy, job, copy.recipe.engines)
        names = [spec.name for spec in copy.recipe.engines if spec.name not in absent]
        if not names:
            raise next(iter(absent.values()), no_engines_error())
        for error in absent.values():
            job.warn(f"Not measured: {error.problem}")
        failures = build_and_validate(copy, job, names, expects_classes=False)
        if failures := failures or time_each(copy, job, names, threads):
            raise next(iter(failures.values()))
        baseline = baseline_of(copy.project)
        for each in baseline.engines:
            if each.accuracy and (grade := each.accuracy.grade).quality == "poor":
                job.warn(f"'{each.name}' is poor, and this baseline accepts that. {grade.reason}")
        for check in check_edits(proved_edits(copy.project), recorded_evidence(copy.project), baseline.changing_edits):
            if check.outcome == "failed":
                job.warn(f"The gate will fail on '{check.subject}'. {check}")
    check_output(path, BASELINE)
    write_baseline(path, baseline)
    return baseline


def gate(
    state: State, job: JobContext, path: Path, junit: Path | None, markdown: Path | None, tolerance: float, strict: bool
) -> GateReport:
    """`tolerance` is that of latency, in percent. With `strict`, a check that cannot be made fails."""
    if not (tolerance >= 0 and math.isfinite(tolerance)):
        raise InputError(f"{tolerance} is not a tolerance.", "Give a percentage, such as 25.")
    baseline = _baseline_at(path)
    if junit is not None and junit == markdown:
        raise InputError(f"Both reports would go to {junit}.", "Give each a file of its own.")
    asked = ((junit, JUNIT, as_junit), (markdown, GATE_TABLE, as_markdown))
    outputs = [(file, kind, written) for file, kind, written in asked if file is not None]
    for file, kind, _ in outputs:
        check_output(file, kind, state.recipe, path)
    with _copy_of(state, job) as copy:
        project = copy.project
        checks = check_edits(proved_edits(project), recorded_evidence(project), baseline.changing_edits)
        checks += _check_engines(copy, job, baseline, tolerance)
    if strict:
        checks = [check.changed(outcome="failed") if check.outcome == "skipped" else check for check in checks]
    report = GateReport(baseline=path.name, checks=tuple(checks))
    for file, kind, written in outputs:
        write_output(file, kind, written(report))
    return report


def baseline_of(project: Project) -> Baseline:
    changing = (item for item in proved_edits(project) if item.evidence and item.evidence.verdict == "different")
    return Baseline(
        data_key=project.recipe.data.measuring_key,
        changing_edits=tuple(str(item.edit) for item in changing),
        engines=tuple(_measured(project, spec.name) for spec in project.recipe.engines),
    )


def _baseline_at(path: Path) -> Baseline:
    found = read_baseline(path)
    baseline = baseline_of(found) if isinstance(found, Project) else found
    if not any(engine.accuracy or engine.latency or engine.usage for engine in baseline.engines):
        raise InputError(f"{path} holds no current measurement, so it cannot serve as a baseline.", SAVE_ONE)
    return baseline


def _measured(project: Project, name: str) -> Measured:
    """A baseline is committed, so it names no machine: the gate tells them apart by their hardware."""
    engine = engine_of(project, project.recipe.engine(name))
    accuracy, latency = engine.accuracy, engine.latency
    return Measured(
        name=name,
        key=engine.key,
        target=engine.spec.target,
        precision=engine.spec.precision,
        batch=engine.spec.batch,
        accuracy=accuracy and accuracy.for_others().changed(device=hardware_name(accuracy.device)),
        latency=latency and latency.changed(trace_ms=(), device=hardware_name(latency.device)),
        memory=engine.memory,
        environment=engine.environment and engine.environment.changed(machine=""),
        usage=engine.usage and engine.usage.changed(steps=()),
    )


@contextmanager
def _copy_of(state: State, job: JobContext) -> Iterator[State]:
    """With the files as they are on disk now, and with no measurement: each must be made again."""
    network = state.recipe.network
    if not network.stages and network.source.conversion and network.source.origin.has_changed():
        raise InputError(
            f"{network.source.title} has changed on disk, so the gate would judge the network from before.",
            f"Open it again first, {CONVERT_AGAIN}.",
        )
    with closing(state.copy(state.recipe, shares_cache=False)) as copy:
        recipe = recipe_for_measuring(copy, job)
        job.ask(
            tasks.network.signature, recipe.network
        )  # A source that cannot be read is bad input, and no fault of each engine.
        results = copy.project.results
        copy.current = copy.project.changed(results=results.changed(accuracies=(), latencies=(), usages=()))
        copy.cache.adopt(state.cache, recipe.cache_keys, lambda *_: job.stop_if_cancelled())
        yield copy


def _check_engines(state: State, job: JobContext, baseline: Baseline, tolerance: float) -> list[Check]:
    known, names = {each.name: each for each in baseline.engines}, [spec.name for spec in state.recipe.engines]
    gone = "The baseline has it, and the project does not. If that is meant, save the baseline again."
    checks = [_whole(name, "failed", gone) for name in known if name not in names]
    absent = unable_to_run(state, job, state.recipe.engines)
    checks += [_whole(name, "skipped", error.problem) for name, error in absent.items()]
    able = [name for name in names if name not in absent]
    had_classes = any(each.accuracy and each.accuracy.answers == "classes" for each in baseline.engines)
    failures = build_and_validate(state, job, able, expects_classes=had_classes)
    working = [name for name in able if name not in failures]
    counted = [name for name in working if target_of(state.recipe.engine(name)).is_emulated]
    costs = _check_costs(state, job, [known[x] for x in working if x in known and x not in counted], tolerance)
    failures |= time_each(state, job, counted, None)
    for name in counted:
        if usage := _measured(state.project, name).usage:
            costs[name] = check_usage(name, known.get(name), usage, state.recipe.limits)
    checks += [_whole(name, "failed", str(error)) for name, error in failures.items()]
    is_same_data = baseline.data_key == state.recipe.data.measuring_key
    for name in working:
        before, now = known[name].accuracy if name in known else None, _measured(state.project, name).accuracy
        if now and not before and now.grade.quality == "poor":
            checks.append(Check(subject=name, kind="accuracy", outcome="failed", detail=str(now.grade)))
        elif name not in known:
            checks.append(_whole(name, "skipped", "It builds and runs, but the baseline does not have it."))
        elif before and now:
            is_same_engine = known[name].key == state.recipe.engine_key(state.recipe.engine(name))
            checks.append(check_accuracy(name, before, now, is_same_data=is_same_data, is_same_engine=is_same_engine))
        else:
            checks.append(Check(subject=name, kind="accuracy", outcome="skipped", detail="The baseline has none."))
        checks += costs.get(name, [])
    if all(check.outcome == "skipped" for check in checks):
        checks.append(_whole("Any engine", "failed", "Nothing could be compared with the baseline."))
    return checks


def _check_costs(
    state: State, job: JobContext, engines: Sequence[Measured], tolerance: float
) -> dict[str, list[Check]]:
    """An engine fails only if it does in every timing. Each is timed on the threads that its baseline had."""
    checks: dict[str, list[Check]] = {}
    for pause in (0, *_PAUSES_S):
        _wait(job, pause)
        failures: Failures = {}
        for threads in dict.fromkeys(each.latency.threads for each in engines if each.latency):
            names = [each.name for each in engines if each.latency and each.latency.threads == threads]
            failures |= time_each(state, job, names, threads)
        for before in engines:
            now = _measured(state.project, before.name)
            found = [check_latency(before, now, tolerance), check_memory(before, now)]
            if error := failures.get(before.name):
                found = [each.changed(outcome="failed", baseline="", now="", detail=str(error)) for each in found]
            earlier = checks.get(before.name, found)
            checks[before.name] = [a if a.outcome == "passed" else b for a, b in zip(earlier, found, strict=True)]
        engines = [each for each in engines if any(check.outcome == "failed" for check in checks[each.name])]
        if not engines:
            break
    return checks


def _wait(job: JobContext, seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        job.progress("Waiting to time again what seems to have regressed")
        job.stop_if_cancelled()
        time.sleep(0.1)


def _whole(engine: str, outcome: Outcome, detail: str) -> Check:
    return Check(subject=engine, kind="engine", outcome=outcome, detail=detail)
