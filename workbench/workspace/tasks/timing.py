"""Timing built engines, and measuring their memory."""

import platform
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import onnx_ir as ir
import psutil

from workbench.base.errors import WorkbenchError
from workbench.base.files import unwritable
from workbench.base.machine_label import machine_label
from workbench.base.version import __version__
from workbench.jobs.devices import kind_of
from workbench.jobs.reporter import Reporter
from workbench.measure.by_size import times_by_size
from workbench.measure.graph_memory import plan_from_graph
from workbench.measure.latency import TimedEngine, measure_latency, summarize_times
from workbench.measure.machine_load import LoadMonitor
from workbench.measure.memory import ColdStart, cold_start, memory_of
from workbench.measure.overlap import overlapped_ms
from workbench.measure.profile import measure_profile
from workbench.measure.results import Environment, Latency, LayerProfile, Timing
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.passes.fold_constants import fold_constants
from workbench.network.shapes.inference import fix_batch
from workbench.network.tensors import Arrays, stretched
from workbench.project.recipe import Data
from workbench.targets.backend import MODEL_FILE, GpuIdentity, MemoryPlan, load_backend
from workbench.targets.byte_input import BYTE_INPUT_FILE
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.host import cpu_name
from workbench.targets.registry import target_named
from workbench.targets.usage import Usage
from workbench.workspace.requests import BuiltEngine
from workbench.workspace.tasks.data import samples_for_measuring
from workbench.workspace.tasks.engines import open_engine

_NOT_STARTED = "Its memory and its start were not measured, since it failed in a new process. The log says why."


def bench(reporter: Reporter, engines: Sequence[BuiltEngine], data: Data, threads: int | None) -> list[Timing]:
    with ExitStack() as stack:
        fed = [(engine, first_batch(engine, data)) for engine in engines]
        contenders, latencies = time_in_turns(reporter, stack, fed, threads, with_calls=True)
        plans = [contender.runner.memory() for contender in contenders]
        latencies = [
            latency.changed(
                overlapped_ms=None if engine.signature.has_varying_sizes else overlapped_ms(contender, latency.p50_ms),
                by_size=times_by_size(contender, engine.signature, _at_each_size(engine, data), reporter),
            )
            for engine, contender, latency in zip(engines, contenders, latencies, strict=True)
        ]
    return [_with_memory(*each, reporter) for each in zip(engines, contenders, latencies, plans, strict=True)]


def count(reporter: Reporter, engines: Sequence[BuiltEngine], data: Data) -> list[Usage]:
    """For engines that run under an emulator."""
    usages = []
    for engine in engines:
        with open_engine(engine, reporter) as runner:
            reporter.progress(f"Counting the instructions of {engine.spec.name}")
            usages.append(runner.usage(runner.taken(first_batch(engine, data))))
    return usages


def latency(reporter: Reporter, engine: BuiltEngine, data: Data, threads: int | None) -> Latency:
    """As `bench`, without the memory and the start, which take a process of their own."""
    with ExitStack() as stack:
        return time_in_turns(reporter, stack, [(engine, first_batch(engine, data))], threads, with_calls=True)[1][0]


def time_in_turns(
    reporter: Reporter,
    stack: ExitStack,
    engines: Sequence[tuple[BuiltEngine, Arrays]],
    threads: int | None,
    *,
    with_calls: bool,
) -> tuple[list[TimedEngine], list[Latency]]:
    """Each engine comes with its inputs, and stays loaded until `stack` is closed."""
    gpus = [_gpu_of(engine) for engine, _ in engines]
    watch, contenders = LoadMonitor({gpu for gpu in gpus if gpu is not None}), []
    for engine, inputs in engines:
        own = None if kind_of(engine.spec.device).is_gpu else threads
        runner = stack.enter_context(open_engine(engine, reporter, own))
        contenders.append(TimedEngine(runner, runner.taken(inputs), own))
    watch.start()
    latencies = measure_latency(contenders, reporter, with_calls=with_calls)
    return contenders, [_noting(latency, watch.warning(gpu)) for latency, gpu in zip(latencies, gpus, strict=True)]


def profile(reporter: Reporter, engine: BuiltEngine, data: Data) -> tuple[LayerProfile, str, Environment, str]:
    """Also gives the arithmetic that the engine reports, the environment, and a warning if the machine was busy."""
    gpu = _gpu_of(engine)
    watch = LoadMonitor(set() if gpu is None else {gpu})
    with open_engine(engine, reporter) as runner:
        inputs = runner.taken(first_batch(engine, data))
        watch.start()
        found = measure_profile(TimedEngine(runner, inputs, None), reporter)
        if (busy := watch.warning(gpu)) and found.why_apart:
            found = found.changed(why_apart=f"{found.why_apart} {busy}")
        return found, runner.ran_in, environment_of(engine.spec.target), busy


def rebatch(reporter: Reporter, engine: BuiltEngine, batch: int, folder: Path) -> EngineSpec:
    """Build an engine for another batch size from its own network, so each layer keeps its precision and scales."""
    target = target_named(engine.spec.target)
    options = {name: value for name, value in engine.spec.options.items() if name not in target.range_options}
    spec = engine.spec.changed(batch=batch, options=options)
    try:
        for path in (*engine.folder.glob(f"{MODEL_FILE}*"), *engine.folder.glob(BYTE_INPUT_FILE)):
            shutil.copyfile(path, folder / path.name)
        fix_batch(model := read_onnx(engine.folder / MODEL_FILE), batch, keeps_ranges=True)
        fold_constants(model)
        load_backend(target).build(model, spec, folder, reporter)
    except OSError as error:
        raise unwritable(folder.parent, error) from error
    return spec


def summarize(reporter: Reporter, times_ms: tuple[float, ...], warm_up_runs: int, device: str) -> Latency:
    return summarize_times(times_ms, warm_up_runs, device, None)


def first_batch(engine: BuiltEngine, data: Data, trial: int = 0) -> Arrays:
    """Where sizes vary, at the usual one or another of the trials, so that times do not depend on the data."""
    samples, batch = samples_for_measuring(data, engine.signature, engine.spec), engine.spec.batch
    signature = engine.signature.for_steps.at_trial(trial)
    rows = samples.alike(0, batch)
    if signature.has_varying_sizes and all(tensor.trials for tensor in signature.inputs if tensor.varying_axes):
        rows = {
            x.name: stretched(rows[x.name], (len(rows[x.name]), *signature.sample_shape(x))) for x in signature.inputs
        }
    return signature.one_batch(rows, batch)


def _at_each_size(engine: BuiltEngine, data: Data) -> list[Arrays]:
    """Empty unless sizes vary. With a cache, the time of a step depends on the steps before it."""
    count = 0 if engine.signature.state else engine.signature.trial_count
    return [first_batch(engine, data, trial) for trial in range(count)] if count > 1 else []


def environment_of(target: str) -> Environment:
    return Environment(
        machine=machine_label(),
        system=f"{platform.system()} {platform.release()} {platform.machine()}",
        processor=cpu_name(),
        cores=psutil.cpu_count(),
        versions={
            "Network Workbench": __version__,
            "Python": platform.python_version(),
            **load_backend(target_named(target)).probe().versions,
        },
    )


def _with_memory(
    engine: BuiltEngine, contender: TimedEngine, latency: Latency, plan: MemoryPlan | None, reporter: Reporter
) -> Timing:
    reporter.progress(f"Measuring the memory of {engine.spec.name}")
    gpu, batch = _gpu_of(engine), engine.spec.batch
    try:
        start = cold_start(contender.runner.loader, contender.inputs, gpu)
    except WorkbenchError as error:
        reporter.log(error.problem)  # It can name paths, and a warning goes into bundles.
        start, latency = ColdStart(), latency.changed(warnings=(*latency.warnings, _NOT_STARTED))
    plan = plan or plan_from_graph(_at_batch(engine, batch))
    return Timing(
        latency=latency.changed(load_ms=start.load_ms, first_run_ms=start.first_run_ms),
        memory=memory_of(plan, start, gpu, None if engine.signature.fixed_batch else batch),
        environment=environment_of(engine.spec.target),
    )


def _noting(latency: Latency, busy: str) -> Latency:
    return latency.changed(was_busy=True, warnings=(busy, *latency.warnings)) if busy else latency


def _at_batch(engine: BuiltEngine, batch: int) -> ir.Model:
    model = read_onnx(engine.folder / MODEL_FILE)
    fix_batch(model, batch)
    return model


def _gpu_of(engine: BuiltEngine) -> GpuIdentity | None:
    return load_backend(target_named(engine.spec.target)).identify_gpu(engine.spec.local_device)
