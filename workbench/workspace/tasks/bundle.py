"""Exporting and verifying bundles."""

from dataclasses import replace
from pathlib import Path

from workbench.base.errors import InputError
from workbench.base.files import unwritable
from workbench.bundle.export import write_archive, write_folder
from workbench.bundle.manifest import EngineFacts, Manifest, Verification
from workbench.bundle.postprocessing import Postprocessing
from workbench.bundle.vectors import VectorSources
from workbench.bundle.verify import verify_bundle
from workbench.data.byte_input import ByteSamples
from workbench.data.samples import RandomSamples
from workbench.jobs.devices import CPU
from workbench.jobs.reporter import Reporter
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.reference.synthetic_inputs import mark_settings
from workbench.project.recipe import Data, WorkingNetwork
from workbench.targets.backend import MODEL_FILE
from workbench.targets.byte_input import read_byte_input
from workbench.workspace.requests import BuiltEngine
from workbench.workspace.tasks.data import evaluation_of
from workbench.workspace.tasks.data_inference import own_class_names
from workbench.workspace.tasks.network import model_of
from workbench.workspace.tasks.repair import recording_of


def export(
    reporter: Reporter,
    engine: BuiltEngine,
    facts: EngineFacts,
    network: WorkingNetwork,
    data: Data,
    destination: Path,
    as_zip: bool,
    with_samples: bool,
) -> Manifest:
    evaluation, byte_input = evaluation_of(data, engine.signature, engine.spec), read_byte_input(engine.folder)
    samples = evaluation.samples
    if byte_input:
        has_data, signature = evaluation.data != "random", byte_input.engine_signature(engine.signature)
        samples = ByteSamples(samples, byte_input) if has_data else RandomSamples(signature, samples.count)
    try:
        model = model_of(network, reporter)
    except InputError:  # The source has gone, and a built engine does not need it.
        mark_settings(model := read_onnx(engine.folder / MODEL_FILE))
        evaluation = replace(evaluation, samples=samples)
    guesses = *own_class_names(network, model), evaluation.samples.class_names
    has_recorded = facts.recorded is not None and facts.recorded.verdict == "same" and not byte_input
    recording = recording_of(network, engine.signature) if has_recorded and not engine.signature.state else None
    write = write_archive if as_zip else write_folder
    try:
        return write(
            facts,
            engine.folder,
            engine.spec,
            VectorSources(samples, recording, with_samples),
            destination,
            reporter,
            Postprocessing(model, evaluation, data.class_names, *guesses),
        )
    except OSError as error:
        raise unwritable(destination.parent, error) from error


def verify(reporter: Reporter, path: Path, device: str = CPU) -> Verification:
    return verify_bundle(path, reporter, device)
