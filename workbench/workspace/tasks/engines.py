"""Running and validating built engines."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from workbench.base.errors import InputError
from workbench.jobs.reporter import Reporter
from workbench.measure.accuracy import Candidate, measure_accuracy
from workbench.measure.results import Accuracy
from workbench.network.graph import signature_of
from workbench.network.tensors import Arrays
from workbench.project.recipe import Data, WorkingNetwork
from workbench.targets.backend import Runner, load_backend
from workbench.targets.registry import TARGETS, target_named
from workbench.targets.spec import Availability
from workbench.workspace.requests import BuiltEngine
from workbench.workspace.tasks.classes import with_class_names
from workbench.workspace.tasks.data import evaluation_of, range_warnings
from workbench.workspace.tasks.network import model_of


def probe(reporter: Reporter, target: str) -> Availability:
    reporter.progress(f"Looking for what {target} needs")
    return load_backend(target_named(target)).probe()


def probe_all(reporter: Reporter) -> dict[str, Availability]:
    return {name: probe(reporter, name) for name in TARGETS}


def run(reporter: Reporter, engine: BuiltEngine, inputs: Arrays) -> Arrays:
    with open_engine(engine, reporter) as runner:
        reporter.progress(f"Running {engine.spec.name}")
        if not engine.signature.is_batched:
            return runner.run(inputs)
        if engine.signature.state and len(next(iter(inputs.values()))) % (batch := engine.spec.batch):
            raise InputError(
                f"The engine keeps the state of {batch} streams, so each step takes {batch} rows.",
                f"Give a multiple of {batch} rows: one for each stream, a step after another.",
            )
        return engine.signature.run_samples(runner.run, inputs, engine.spec.batch)


def validate(
    reporter: Reporter, network: WorkingNetwork, engines: Sequence[BuiltEngine], data: Data, expects_classes: bool
) -> list[Accuracy]:
    dataset, _ = data.for_measuring
    if len({engine.spec.byte_input for engine in engines}) > 1 and not (dataset and dataset.kind == "images"):
        # Arrays are rounded to whole pixels for an engine that takes bytes, which must not change another's figures.
        return [validate(reporter, network, [engine], data, expects_classes)[0] for engine in engines]
    model = model_of(network, reporter)
    evaluation = evaluation_of(data, signature_of(model), *(engine.spec for engine in engines))
    evaluation = replace(evaluation, expects_classes=evaluation.expects_classes or expects_classes)
    warnings = range_warnings(data, signature_of(model))
    with ExitStack() as stack:
        candidates = [
            Candidate(stack.enter_context(open_engine(engine, reporter)), engine.spec.batch) for engine in engines
        ]
        accuracies = measure_accuracy(model, candidates, evaluation, reporter)
    named = (with_class_names(each, network, model, data, evaluation.samples) for each in accuracies)
    return [accuracy.changed(warnings=(*warnings, *accuracy.warnings)) for accuracy in named]


def open_engine(engine: BuiltEngine, reporter: Reporter, threads: int | None = None) -> Runner:
    reporter.progress(f"Loading {engine.spec.name}")
    return load_backend(target_named(engine.spec.target)).open(engine.folder, engine.spec, threads)
