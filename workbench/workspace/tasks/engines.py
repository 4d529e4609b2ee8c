"""Running and measuring built engines."""

from contextlib import ExitStack

from workbench.jobs.reporter import Reporter
from workbench.measure.accuracy import Candidate, measure_accuracy
from workbench.measure.latency import Contender, measure_latency
from workbench.measure.results import Accuracy, Latency
from workbench.network.graph import signature_of
from workbench.network.tensors import Arrays
from workbench.project.recipe import EngineSpec
from workbench.records import Record, parse_settings
from workbench.targets.backend import EngineSettings, Runner, load_backend
from workbench.targets.registry import target_named
from workbench.targets.spec import Availability
from workbench.workspace.requests import Bench, BuiltEngine, Probe, Run, Validate
from workbench.workspace.tasks.data import examination_of, range_warnings, samples_for_measuring
from workbench.workspace.tasks.network import model_of


def settings_of(spec: EngineSpec) -> EngineSettings[Record]:
    options = parse_settings(target_named(spec.target).options, spec.options, spec.target)
    return EngineSettings(spec.precision, spec.batch, spec.device, options)


def probe(request: Probe, reporter: Reporter) -> Availability:
    reporter.progress(f"Looking for what {request.target} needs")
    return load_backend(target_named(request.target)).probe()


def run(request: Run, reporter: Reporter) -> Arrays:
    engine = request.engine
    with _open(engine, reporter) as runner:
        reporter.progress(f"Running {engine.spec.name}")
        if not engine.signature.is_batched:
            return runner.run(request.inputs)
        return engine.signature.run_samples(runner.run, request.inputs, engine.spec.batch)


def validate(request: Validate, reporter: Reporter) -> list[Accuracy]:
    model = model_of(request.network, reporter)
    examination = examination_of(request.data, signature_of(model), *(engine.spec for engine in request.engines))
    warnings = range_warnings(request.data, signature_of(model))
    with ExitStack() as stack:
        candidates = [
            Candidate(stack.enter_context(_open(engine, reporter)), engine.spec.batch) for engine in request.engines
        ]
        accuracies = measure_accuracy(model, candidates, examination, reporter)
    return [accuracy.changed(warnings=(*warnings, *accuracy.warnings)) for accuracy in accuracies]


def bench(request: Bench, reporter: Reporter) -> list[Latency]:
    contenders = []
    with ExitStack() as stack:
        for engine in request.engines:
            samples, batch = samples_for_measuring(request.data, engine.signature), engine.spec.batch
            inputs = engine.signature.one_batch(samples.read(0, min(batch, samples.count)), batch)
            threads = request.threads if engine.spec.device == "cpu" else None
            contenders.append(Contender(stack.enter_context(_open(engine, reporter, threads)), inputs, threads))
        return measure_latency(contenders, reporter)


def _open(engine: BuiltEngine, reporter: Reporter, threads: int | None = None) -> Runner:
    reporter.progress(f"Loading {engine.spec.name}")
    return load_backend(target_named(engine.spec.target)).open(engine.folder, settings_of(engine.spec), threads)
