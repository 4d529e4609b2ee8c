"""Exporting an engine."""

from dataclasses import dataclass
from pathlib import Path

from workbench.base.errors import InputError, WorkbenchError
from workbench.bundle.destination import check_destination, claimed, is_archive
from workbench.bundle.forms import FORMS, check_name, form_named, name_from, why_not, why_not_on_microcontroller
from workbench.bundle.manifest import EngineFacts, Manifest, Verification
from workbench.jobs.devices import CPU, hardware_name, split_device
from workbench.jobs.scheduler import JobContext
from workbench.measure.quality import Grade
from workbench.precision.formats import LOWER_PRECISIONS
from workbench.project.file import Project
from workbench.project.recipe import ExportChoices, Recipe
from workbench.project.results import AccuracyResult, ExportResult
from workbench.workspace.operations import measure
from workbench.workspace.operations.build import built_engine
from workbench.workspace.operations.data import made_up_warnings, recipe_for_measuring
from workbench.workspace.operations.guard import emulated_accuracy
from workbench.workspace.operations.placement import place_to_run, why_it_cannot_run
from workbench.workspace.requests import BuiltEngine, tasks
from workbench.workspace.state import State
from workbench.workspace.status import Engine, engine_of, proved_edits, recorded_evidence


class PoorEngine(WorkbenchError):
    """The engine's quality is poor, and the export was not allowed to take such an engine."""

    grade: Grade


@dataclass(frozen=True)
class ExportReport:
    path: Path
    manifest: Manifest
    self_test: Verification


def export(
    state: State, job: JobContext, choices: ExportChoices, *, allow_poor: bool, with_samples: bool
) -> ExportReport:
    """Measure what is not yet measured, write the bundle, and test it. One that fails its test is not kept."""
    destination = Path(choices.location)
    check_destination(destination)
    recipe = recipe_for_measuring(state, job)
    spec = recipe.engine(choices.engine)
    engine = built_engine(state, job, recipe, spec)
    known = state.engine(recipe, spec)
    build, accuracy = known.build, known.accuracy
    assert build is not None
    sized = build.signature_at(spec.batch)
    if reason := why_not_on_microcontroller(choices.form, spec):
        problem = f"'{spec.name}' cannot be exported as a {FORMS[choices.form].title}. {reason}"
        raise InputError(problem, "Choose the form python or library.")
    if reason := why_not(choices.form, spec.target, sized):
        others = [form for form in FORMS.values() if not why_not(form.name, spec.target, sized)]
        raise InputError(
            f"'{spec.name}' cannot be exported as a {FORMS[choices.form].title}. {reason}",
            f"Choose the form {' or '.join(form.name for form in others)}. "
            "Or cut the network before that output, or build it for a target that generates code.",
        )
    is_lower = engine.spec.precision in LOWER_PRECISIONS
    place, can_run = CPU, why_it_cannot_run(state, job, recipe, spec) is None
    if can_run:
        place = place_to_run(state, job, recipe, spec)
        if accuracy is None or accuracy.is_emulated or not all(output.read_as for output in accuracy.outputs):
            measure.validate(state, job, spec.name)
    elif not accuracy and is_lower and (accuracy := emulated_accuracy(job, recipe, engine.folder)):
        key = recipe.accuracy_key(spec)  # It cannot run here, but the CPU can still show that it is poor.
        state.record(AccuracyResult(key=key, engine=spec.name, accuracy=accuracy, build_id=build.build_id))
    known = state.engine(recipe, spec)
    if known.grade.quality == "poor" and not allow_poor:
        raise _refusal_of(known)
    if can_run and (not known.has_cost or (known.latency and known.latency.threads)):  # It runs with its own threads.
        measure.bench(state, job, spec.name, None)

    facts = _facts(state.project.changed(recipe=recipe), engine, choices, with_samples=with_samples)
    # Staged here and not in the worker, so that a worker that is killed leaves nothing behind either.
    with claimed(destination) as partial:
        network, data, as_zip = recipe.network, recipe.data, is_archive(destination)
        manifest = job.run(tasks.bundle.export, engine, facts, network, data, partial, as_zip, with_samples)
        self_test = job.run_on([place], tasks.bundle.verify, partial, split_device(place)[0])
        if self_test.outcome == "failed":
            raise WorkbenchError(
                f"The bundle failed its self-test, and was not written.\n{self_test.report}",
                "Validate the engine to see how far it is from the network, or build it in a higher precision.",
            )
    exported = ExportResult(key=known.key, build_id=build.build_id, has_passed=self_test.outcome == "passed")
    state.edit("Choose what to export", lambda recipe: recipe.changed(export=choices), exported)
    job.warn(*manifest.warnings)
    return ExportReport(destination, manifest, self_test)


def usual_name(recipe: Recipe) -> str:
    """For the package, the function or the served model."""
    title = recipe.network.source.title
    return recipe.export.name if recipe.export else name_from(Path(title.rpartition(":")[2]).stem)


def warnings_for(project: Project, engine: Engine) -> tuple[str, ...]:
    """What someone who is about to export an engine should know."""
    if engine.state == "stale":
        return ("This engine is stale: its network, data, calibration or pins have changed since it was built.",)
    warnings = []
    if engine.state == "not run":
        warnings.append("This engine was built and has never run. Its self-test settles whether it works.")
    if engine.usage and engine.fits is False:
        warnings.append(f"This engine does not fit: {project.recipe.limits.excess_of(engine.usage)}.")
    warnings += made_up_warnings(project.recipe, engine.spec)
    for item in proved_edits(project):
        if item.evidence is not None and item.evidence.verdict != "same":
            state = "is unverified" if item.evidence.verdict == "unverified" else "changes the outputs"
            warnings.append(f"The edit '{item.edit}' {state}.")
    if (recorded := recorded_evidence(project)) is not None and recorded.verdict == "different":
        warnings.append(f"The network does not give the recorded outputs. {recorded}")
    return tuple(warnings)


def _refusal_of(engine: Engine) -> PoorEngine:
    error = PoorEngine(
        f"'{engine.name}' is poor, and was not exported. {engine.grade.reason}",
        "Build it in a higher precision, or with a budget that keeps its sensitive layers in float. "
        "To export it as it is, add --allow-poor, or allow_poor=True in Python.",
    )
    error.grade = engine.grade
    return error


def choices_of(
    recipe: Recipe, engine: str | None, location: str | None, form: str | None, name: str | None
) -> ExportChoices:
    """What is left out is as at the project's last export."""
    last, names = recipe.export, [spec.name for spec in recipe.engines]
    engine = engine or (last.engine if last else names[0] if len(names) == 1 else None)
    location = location or (last.location if last else None)
    if engine is None and not names:
        raise measure.no_engines_error()
    if engine is None or location is None:
        raise InputError(
            f"The project has not been exported yet, so it does not say {'where to' if engine else 'which engine'}.",
            f"Say so with `workbench export PROJECT --engine NAME -o DIR`. Its engines are: {', '.join(names)}.",
        )
    form = form or (last.form if last and last.engine == engine else "python")
    check_name(name := usual_name(recipe) if name is None else name)
    return ExportChoices(engine=engine, form=form_named(form).name, name=name, location=location)


def _facts(project: Project, built: BuiltEngine, choices: ExportChoices, *, with_samples: bool) -> EngineFacts:
    spec, source, data = built.spec, project.recipe.network.source, project.recipe.data
    engine = engine_of(project, spec)
    assert engine.build is not None
    signature = engine.build.signature_at(spec.batch)
    accuracy = engine.accuracy and engine.accuracy.changed(device=hardware_name(engine.accuracy.device))
    accuracy = accuracy and accuracy.for_others(with_samples=with_samples)
    facts = EngineFacts(
        name=spec.name,
        key=engine.key,
        revision=engine.build.revision,
        form=choices.form,
        package=choices.name,
        source=source.title + " (trained)" * bool(project.recipe.network.stages),
        source_sha256=project.recipe.network.replayed.source.origin.sha256,
        target=spec.target,
        precision=engine.spec.precision,
        batch=spec.batch,
        options=spec.options,
        ran_on=hardware_name(engine.ran_on),
        ran_in=engine.build.outcome.ran_in,
        inputs=signature.inputs,
        outputs=signature.outputs,
        batched=built.signature.is_batched,
        state=signature.state,
        preprocessing=data.preprocessing if data.knows_preprocessing else None,
        edits=proved_edits(project),
        recorded=recorded_evidence(project),
        quality=engine.grade.quality,
        quality_reason=engine.grade.reason,
        accuracy=accuracy,
        latency=engine.latency and engine.latency.changed(device=hardware_name(engine.latency.device)),
        usage=engine.usage,
        warnings=warnings_for(project, engine),
    )
    if spec.byte_input:
        from workbench.data.byte_input import ByteInput  # Slow to import, and seldom needed.

        byte_input = ByteInput.of(built.signature, data.preprocessing)
        facts = facts.changed(
            inputs=byte_input.engine_signature(signature).inputs,
            preprocessing=data.preprocessing.for_bytes,
            normalization=byte_input.normalization,
        )
    return facts.without_paths(project.recipe.locations)
