"""Exporting and verifying bundles."""

from workbench.base.errors import InputError
from workbench.base.files import unwritable
from workbench.bundle.answers import Interpreter
from workbench.bundle.export import write_archive, write_folder
from workbench.bundle.manifest import Manifest, Verification
from workbench.bundle.vectors import VectorSources
from workbench.bundle.verify import verify_bundle
from workbench.jobs.reporter import Reporter
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.reference.synthetic_inputs import mark_settings
from workbench.targets.backend import MODEL_FILE
from workbench.workspace.requests import Export, Verify
from workbench.workspace.tasks.data import examination_of
from workbench.workspace.tasks.data_evidence import own_class_names
from workbench.workspace.tasks.network import model_of
from workbench.workspace.tasks.repair import recording_of


def export(request: Export, reporter: Reporter) -> Manifest:
    engine, network = request.engine, request.network
    try:
        model = model_of(network, reporter)
    except InputError:  # The source has gone, and a built engine does not need it.
        mark_settings(model := read_onnx(engine.folder / MODEL_FILE))
    examination = examination_of(request.data, engine.signature, engine.spec)
    guesses = *own_class_names(network, model), examination.samples.class_names
    recording = recording_of(network, engine.signature) if request.has_recorded else None
    write = write_archive if request.as_zip else write_folder
    try:
        return write(
            request.facts,
            engine.folder,
            engine.spec,
            VectorSources(examination.samples, recording, request.with_samples),
            request.destination,
            reporter,
            Interpreter(model, examination, request.data.class_names, *guesses),
        )
    except OSError as error:
        raise unwritable(request.destination.parent, error) from error


def verify(request: Verify, reporter: Reporter) -> Verification:
    return verify_bundle(request.path, reporter, request.device)
