"""Exporting and verifying bundles."""

from workbench.bundle.export import write_archive, write_folder
from workbench.bundle.manifest import Manifest, Verification
from workbench.bundle.vectors import VectorSources
from workbench.bundle.verify import verify_bundle
from workbench.files import unwritable
from workbench.jobs.reporter import Reporter
from workbench.workspace.requests import Export, Verify
from workbench.workspace.tasks.data import samples_for_measuring
from workbench.workspace.tasks.engines import settings_of
from workbench.workspace.tasks.repair import recording_of


def export(request: Export, reporter: Reporter) -> Manifest:
    engine = request.engine
    samples = samples_for_measuring(request.data, engine.signature)
    recording = recording_of(request.recorded, engine.signature) if request.recorded else None
    write = write_archive if request.as_zip else write_folder
    try:
        return write(
            request.facts,
            engine.folder,
            settings_of(engine.spec),
            VectorSources(samples, recording),
            request.destination,
            reporter,
        )
    except OSError as error:
        raise unwritable(request.destination.parent, error) from error


def verify(request: Verify, reporter: Reporter) -> Verification:
    return verify_bundle(request.path, reporter, request.device)
