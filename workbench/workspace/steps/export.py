"""Exporting an engine."""

from dataclasses import dataclass
from pathlib import Path

from workbench.bundle.destination import check_destination
from workbench.bundle.manifest import EngineFacts, Manifest, Verification
from workbench.errors import WorkbenchError
from workbench.files import staged
from workbench.jobs.devices import CPU, split_device
from workbench.jobs.scheduler import JobContext
from workbench.project.file import Project
from workbench.project.recipe import Data
from workbench.workspace.requests import BuiltEngine, Export, Verify
from workbench.workspace.state import State
from workbench.workspace.status import engine_of, export_warnings, proved_edits, recorded_evidence
from workbench.workspace.steps import measure
from workbench.workspace.steps.build import built_engine
from workbench.workspace.steps.data import current_recipe, require


@dataclass(frozen=True)
class ExportReport:
    path: Path
    manifest: Manifest
    self_test: Verification


def export(state: State, job: JobContext, name: str, destination: Path) -> ExportReport:
    """Measure what is not yet measured, write the bundle, and test it. One that fails its test is not kept."""
    check_destination(destination)
    recipe = current_recipe(state, job)
    spec = recipe.engine(name)
    require(recipe.data, recipe.data.for_measuring[1])
    engine = built_engine(state, job, recipe, spec)
    place = CPU
    if measure.why_it_cannot_run(state, job, recipe, spec) is None:
        place = measure.place_of(state, job, recipe, spec)
        known = engine_of(state.project, spec)
        if known.accuracy is None:
            measure.validate(state, job, name)
        if known.latency is None or known.latency.threads is not None:  # The bundle runs with its own threads.
            measure.bench(state, job, name, None)

    facts = _facts(state.project.changed(recipe=recipe), engine)
    recorded = recipe.network if facts.recorded and facts.recorded.verdict == "same" else None
    # Staged here and not in the worker, so that a worker that is killed leaves nothing behind either.
    with staged(destination) as partial:
        as_zip = destination.suffix.lower() == ".zip"
        manifest = job.run(Export(engine, facts, recipe.data, recorded, partial, as_zip))
        self_test = job.run(Verify(partial, split_device(place)[0]), place)
        if self_test.outcome == "failed":
            raise WorkbenchError(
                f"The bundle failed its self-test, and was not written.\n{self_test.report}",
                "Validate the engine to see how far it is from the network, or build it in a higher precision.",
            )
        check_destination(destination)
    for warning in facts.warnings:
        job.warn(warning)
    return ExportReport(destination, manifest, self_test)


def _facts(project: Project, built: BuiltEngine) -> EngineFacts:
    spec, source, data = built.spec, project.recipe.network.source, project.recipe.data
    engine, signature = engine_of(project, spec), built.signature.at_batch(spec.batch)
    assert engine.build is not None
    # The default preset is only a guess until the user's images or a built-in network bear it out.
    is_known = data.has_images or data.preprocessing != Data().preprocessing
    return EngineFacts(
        name=spec.name,
        key=engine.key,
        source=source.title,
        source_sha256=source.sha256,
        target=spec.target,
        precision=engine.spec.precision,
        batch=spec.batch,
        options=spec.options,
        ran_on=engine.ran_on,
        ran_in=engine.build.outcome.ran_in,
        inputs=signature.inputs,
        outputs=signature.outputs,
        batched=built.signature.is_batched,
        preprocessing=data.preprocessing if is_known else None,
        edits=proved_edits(project),
        recorded=recorded_evidence(project),
        accuracy=engine.accuracy,
        latency=engine.latency,
        warnings=export_warnings(project, engine),
    )
