"""The one entry point for the window, the command line and Python."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Concatenate, Self, get_args

from numpy.typing import ArrayLike

from workbench.base.errors import InputError, unknown_name
from workbench.base.machine_label import machine_label, set_machine_label
from workbench.bundle.manifest import ProvedEdit, Verification
from workbench.data.dataset import Preview, Purpose, Thumbnail
from workbench.explain.estimates import Estimates
from workbench.explain.gpus import add_gpu, all_gpus, remove_gpu
from workbench.explain.results import Explanation
from workbench.gate.baseline import Baseline
from workbench.gate.costs import DEFAULT_LATENCY_TOLERANCE
from workbench.gate.report import GateReport
from workbench.jobs.cluster.cluster import Cluster
from workbench.jobs.job import Job
from workbench.jobs.request import Arguments, Result
from workbench.jobs.scheduler import JobContext, Scheduler
from workbench.measure.judging import Judging
from workbench.network.findings import Finding
from workbench.network.summary import NetworkSummary
from workbench.network.tensors import Arrays
from workbench.precision.calibration.file import CalibrationFile
from workbench.precision.formats import Precision
from workbench.precision.settings import Effects
from workbench.project.file import Project
from workbench.project.links import Link
from workbench.project.recipe import Data
from workbench.project.unsaved import UnsavedWork, unsaved_work
from workbench.repair.edits import Cut, Edit, Evidence, Offer, Rename
from workbench.search.best import Recommendation
from workbench.targets.spec import Availability
from workbench.workspace import status
from workbench.workspace.explanation import explanation_of
from workbench.workspace.history import PastResult, history_of
from workbench.workspace.input_files import input_files_of
from workbench.workspace.machines import Machine, joined
from workbench.workspace.operations import (
    best,
    build,
    bundle_results,
    data,
    engine_specs,
    explain,
    export,
    gate,
    maintenance,
    measure,
    network,
    placement,
    precision,
    repair,
    report,
)
from workbench.workspace.operations.batches import bench_batches
from workbench.workspace.operations.export import ExportReport
from workbench.workspace.operations.network import location_of, path_of
from workbench.workspace.operations.repair import RepairReport
from workbench.workspace.requests import COMMON_IMPORTS, tasks
from workbench.workspace.state import State

Operation = Callable[Concatenate[State, JobContext, Arguments], Result]


class Workspace:
    """One project, and the workers that serve it.

    Each slow operation returns a Job at once. A job that fails or is cancelled leaves the recipe as it was.
    Nothing is written to the project's file until `save`.
    """

    def __init__(self, path: str | Path | None = None, *, cluster: str | None = None, verbose: bool = False) -> None:
        """Open a `.wbproj` file, which runs nothing. With no path, start empty: `set_source` comes next.

        With `verbose`, the log of a job that generates code has the compiler's IR after each pass.
        """
        self._state = State(None if path is None else Path(path))
        self._engines: tuple[Project | None, tuple[status.Engine, ...]] = None, ()
        self._jobs = Scheduler(COMMON_IMPORTS, is_verbose=verbose)
        self.use_cluster(cluster)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self, *, discard: bool = False) -> None:
        """Cancel the jobs that have not ended, and stop the workers. Does not save.

        Work that was recovered, or whose save failed, stays among the `unsaved` unless `discard`.
        """
        self._jobs.close()
        self._state.close(discard=discard)

    unsaved = staticmethod(unsaved_work)

    @classmethod
    def recover(cls, work: UnsavedWork) -> Self:
        """Open one of the `unsaved`, with its engines. Its project's file is not written until `save`."""
        workspace = cls()
        try:
            workspace._state.recover(work)
        except BaseException:
            workspace.close()
            raise
        return workspace

    # The project

    @property
    def project(self) -> Project | None:
        """An immutable snapshot. Its `recipe` is all that the user entered; `engines` and `history` have results."""
        return self._state.current

    @property
    def path(self) -> Path | None:
        return self._state.path

    @property
    def is_modified(self) -> bool:
        return self._state.is_modified

    @property
    def engines(self) -> tuple[status.Engine, ...]:
        project, (known_for, engines) = self.project, self._engines
        if project is not known_for:  # Their keys are hashes, and the window asks at each change.
            engines = tuple(status.engine_of(project, spec) for spec in project.recipe.engines) if project else ()
            self._engines = project, engines
        return engines

    @property
    def history(self) -> tuple[PastResult, ...]:
        """The timings that `engines` no longer shows, newest first: of other machines, plans and earlier builds."""
        return history_of(self.project) if self.project else ()

    @property
    def edits(self) -> tuple[ProvedEdit, ...]:
        return status.proved_edits(self.project) if self.project else ()

    @property
    def recorded(self) -> Evidence | None:
        """How the network compares with the recorded outputs, if it has any."""
        return status.recorded_evidence(self.project) if self.project else None

    def save(self, path: str | Path | None = None, *, force: bool = False) -> Path:
        """Write the project's file, or with `path` a new one. Only with `force` does that replace another project."""
        return self._state.save(None if path is None else Path(path), force=force)

    def start_saving(self, path: str | Path | None = None, *, force: bool = False) -> Job[Path]:
        """As `save`, with progress and cancel: a new name on another disk copies every engine."""

        def work(job: JobContext) -> Path:
            def progress(done: int, total: int) -> None:
                job.progress("Copying the engines", done // 1024, total // 1024)
                job.stop_if_cancelled()

            return self._state.save(None if path is None else Path(path), progress, force=force)

        return self._jobs.submit_unqueued("Save", work)

    @property
    def has_changed_on_disk(self) -> bool:
        """Whether another program has written the project's file since it was last read here."""
        return self._state.has_changed_on_disk

    def reload(self, *, force: bool = False) -> Job[bool]:
        """Join what another program has saved to the changes made here, as `save` does. False if there was nothing.

        Where both have changed one part it fails, unless `force`, which takes the other's. One `undo` takes it back.
        """
        return self._jobs.submit("Read the project again", lambda _: self._state.reload(force=force))

    def relink(self, place: str | Path | None = None, *, preview: bool = False) -> Job[tuple[Link, ...]]:
        """Find the project's missing files by their content, near it and in `place`. Engines stay current.

        The result has every file that the project refers to. With `preview`, the project is not changed.
        """
        given = None if place is None else path_of(place)
        submit = self._jobs.submit_unqueued if preview else self._jobs.submit
        return submit("Relink files", lambda job: maintenance.relink(self._state, job, given, preview=preview))

    def clean(self, *, preview: bool = False) -> Job[int]:
        """Delete from the cache what no engine uses, and give its size in bytes. With `preview`, only give that."""
        return self._jobs.submit(
            "Clean the cache", lambda _: maintenance.clean(self._state, preview=preview), long=True
        )

    def subscribe(self, listener: Callable[[], None]) -> None:
        """Call `listener` after each change to the project, from the thread that made it."""
        self._state.listeners.append(listener)

    @property
    def undo_name(self) -> str | None:
        """What `undo` would take back, or None if there is nothing."""
        return next((name for name, _ in reversed(self._state.undoable)), None)

    @property
    def redo_name(self) -> str | None:
        return next((name for name, _ in reversed(self._state.redoable)), None)

    def undo(self) -> None:
        """Take back the last change to the recipe. Its results stay on record, so redoing it costs nothing."""
        self._state.restore(self._state.undoable, self._state.redoable)

    def redo(self) -> None:
        self._state.restore(self._state.redoable, self._state.undoable)

    # Network

    def set_source(
        self, source: str | Path, shapes: network.Shapes | None = None, *, part: str | None = None
    ) -> Job[NetworkSummary]:
        """Start from an `.onnx` or `.mat` file, `sample:NAME` or `pretrained:NAME`.

        In a project that has a network, this points it at another, such as retrained weights, and replays its edits.
        `part` chooses among the networks of a MAT-file, as the summary's `parts` names them.
        """
        return self._quick("Open the network", network.set_source, location_of(source), part, shapes or {})

    def set_shapes(self, shapes: network.Shapes) -> Job[NetworkSummary]:
        """Fix or free dimensions, by input name. A dimension given as a string is open."""
        return self._quick("Set shapes", network.set_shapes, shapes)

    def inspect(self) -> Job[NetworkSummary]:
        """Describe the network after its edits."""
        return self._jobs.submit(
            "Read the network", lambda job: job.ask(tasks.network.describe, network.current_network(self._state, job))
        )

    # Repair

    def check(self, target: str) -> Job[tuple[Finding, ...]]:
        """Every blocker for a target."""
        return self._quick(f"Check for {target}", repair.check, target)

    def repair(self, target: str) -> Job[RepairReport]:
        """Apply each replacement that needs no answer."""
        return self._quick(f"Repair for {target}", repair.repair, target)

    def replacements(self, layer: str) -> Job[tuple[Offer, ...]]:
        """The replacements that fit a layer."""
        return self._jobs.submit(
            f"Look at {layer}", lambda job: job.ask(tasks.repair.list_offers, self._state.recipe.network, layer)
        )

    def replace(
        self,
        layer: str,
        replacement: str,
        settings: Mapping[str, object] | None = None,
        *,
        all_of_kind: bool = False,
        preview: bool = False,
    ) -> Job[Evidence]:
        """Replace a layer, or all of its kind, and compare the outputs. With `preview`, only compare."""

        def work(job: JobContext) -> Evidence:
            edit = repair.replacing(layer, replacement, settings or {}, all_of_kind)
            return repair.make_edit(self._state, job, edit, preview=preview)

        return self._jobs.submit(f"{'Try replacing' if preview else 'Replace'} {layer}", work)

    def cut(self, *, inputs: Sequence[str] = (), outputs: Sequence[str] = ()) -> Job[Evidence]:
        """Make inner tensors the network's inputs, its outputs, or both. A layer's name stands for its output."""
        return self._quick("Cut the network", repair.make_edit, Cut(inputs=inputs, outputs=outputs))

    def rename(self, old: str, new: str) -> Job[Evidence]:
        """Rename an input or an output."""
        edit = Rename(old=old, new=new)
        return self._quick(str(edit), repair.make_edit, edit)

    def remove_edit(self, number: int | None = None) -> Job[Edit]:
        """Take out one of `edits`, counted from 1 and by default the last, and replay the others."""
        return self._quick("Take out an edit", repair.remove_edit, number)

    def set_recording(self, path: str | Path | None) -> Job[Evidence | None]:
        """Check the network, now and after each edit, against inputs and outputs in an `.npz` or `.mat` file."""
        location = None if path is None else str(path_of(path))
        return self._quick("Check the recorded outputs", repair.set_recording, location)

    # Data and precision

    def set_data(
        self,
        *,
        calibration: str | Path | None = None,
        validation: str | Path | None = None,
        preprocess: str | None = None,
        steps: Mapping[str, object] | None = None,
        skip_bad: bool = False,
        columns: str | Sequence[str | int] | None = None,
        class_order: str | None = None,
        crop: bool | None = None,
        box_format: str | None = None,
    ) -> Job[Data]:
        """Choose folders, arrays or tables, and how images are prepared. What is left out stays as it is.

        `steps` changes parts of the preprocessing, after the preset `preprocess` if one is named. A sample that cannot
        be read or is not finite is an error, unless `skip_bad`.

        Where the files leave a doubt it raises a Question, whose choices have the arguments that answer it. Those may
        be a table's `columns`, the `class_order` of labels, whether to `crop` arrays, or a detector's `box_format`.
        """
        given: dict[Purpose, str | Path | None] = {"calibration": calibration, "validation": validation}
        places = {purpose: location_of(place) for purpose, place in given.items() if place is not None}
        change = data.DataChange(
            places, preprocess, dict(steps or {}), skip_bad, columns, class_order, crop, box_format
        )
        return self._quick("Read the data", data.choose_data, change)

    def set_judging(self, settings: Mapping[str, object]) -> Job[Judging]:
        """Say what agreement counts. The keys are answers, and for detectors min_score, overlap and anchors."""
        return self._jobs.submit("Set the answers", lambda _: data.set_judging(self._state, settings))

    def remove_data(self, purpose: Purpose) -> None:
        """Do without the calibration or the validation data."""
        if purpose not in get_args(Purpose):
            raise unknown_name("dataset", purpose, get_args(Purpose))
        self._state.edit(f"Remove {purpose} data", lambda recipe: recipe.changed(data=recipe.data.without(purpose)))

    def preview_data(self, purpose: Purpose) -> Job[Preview]:
        """The first samples of the calibration or the validation data, and what is amiss with it."""
        return self._quick("Preview the data", data.preview, purpose)

    def calibrate(self, method: str | None = None) -> Job[CalibrationFile]:
        """Find each tensor's range, unless it is known. `method` is minmax, percentile, entropy or mse, and stays."""
        return self._long("Calibrate", precision.calibrate, method)

    def calibration(self) -> Job[CalibrationFile | None]:
        """The current ranges if they are at hand. Unlike `calibrate`, this never runs the network."""
        return self._quick("Read the calibration", precision.known_calibration)

    def save_calibration(self, path: str | Path) -> Job[Path]:
        """Write the calibration result file: `.json`, or `.mat` for a table with MATLAB's columns."""
        return self._long("Save the calibration", precision.save, path_of(path))

    def load_calibration(self, path: str | Path | None) -> Job[None]:
        """Take the ranges from a calibration result file or TensorRT's cache. With None, from the data again."""
        place = None if path is None else str(path_of(path))
        return self._quick("Load a calibration", precision.load, place)

    def pin(self, layers: str | Sequence[str], to: str | None) -> Job[dict[str, Precision]]:
        """Hold layers in a precision, in every engine below fp32. None frees them. A name may have `*` in it."""
        return self._quick("Pin layers", precision.pin, _listed(layers), to)

    def effects(self, of: str = "int8", *, target: str | None = None) -> Job[Effects]:
        """Rank the layers by what the outputs lose when each alone is in a lower precision."""
        return self._long(f"Rank the layers in {of}", precision.effects, of, target)

    # Devices

    @property
    def cluster(self) -> str | None:
        return self._jobs.cluster.address if self._jobs.cluster else None

    def use_cluster(self, address: str | None) -> None:
        """Send later builds and measurements to the workers of a Dask scheduler, or with None do them here.

        The first job that needs it connects. A scheduler and its clients run each other's code.
        """
        if address is not None and not (isinstance(address, str) and address.strip()):
            raise InputError(f"{address!r} is not the address of a cluster.", "Give one such as tcp://HOST:8786.")
        self._jobs.use(None if address is None else Cluster(address.strip(), input_files_of, COMMON_IMPORTS))

    # What timings call this machine is the user's choice, and the same for every project.
    machine_label = staticmethod(machine_label)
    set_machine_label = staticmethod(set_machine_label)

    def machines(self) -> Job[tuple[Machine, ...]]:
        """This machine and each worker of the cluster, with their devices and what each target can do on them."""
        return self._jobs.submit_unqueued("Look at the devices", placement.machines)

    def doctor(self) -> Job[dict[str, Availability]]:
        """What each target can do on this machine, with the devices of the cluster added to its own."""
        return self._jobs.submit_unqueued("Look at the devices", lambda job: joined(placement.machines(job)))

    # Build

    def build(
        self,
        target: str,
        precision: str | None = None,
        *,
        name: str | None = None,
        batch: int | None = None,
        device: str | None = None,
        options: Mapping[str, object] | None = None,
        min_agreement: float | None = None,
        max_error: float | None = None,
        plain: bool = False,
        force: bool = False,
    ) -> Job[status.Engine]:
        """Build an engine, calibrating first if needed. One that the cache holds is reused, unless `force`.

        The precision is fp32 unless one is named. A budget, `min_agreement` in percent or `max_error`, searches for
        the fastest mix that meets it: from the precision named upward, or else among all of the target's. With no
        budget, a lower precision keeps as many layers in float as save it from being poor, or with `plain` none.

        It takes `force` to replace an engine of that name which has another target, precision or batch size.

        `device` is such as "cuda:1", "cuda:1@NAME" or "any". Builds on different devices run side by side.
        """
        state, given = self._state, dict(options or {})

        def work(job: JobContext) -> status.Engine:
            spec = engine_specs.new_spec(
                state, job, target, precision, name, batch, device, given, min_agreement, max_error, plain
            )
            return build.build(state, job, spec, force=force)

        title = f"Build {name or ' '.join(filter(None, [target, precision]))}"
        # A search times its candidates, and so waits for the machine to be quiet.
        return self._jobs.submit(title, work, long=True, overlaps=min_agreement is None and max_error is None)

    def rebuild(self, engine: str | None = None, *, force: bool = False) -> Job[tuple[status.Engine, ...]]:
        """Build an engine again, or with no name all of them: if stale, or with `force` in any case."""
        return self._long("Rebuild", build.rebuild, engine, force=force)

    def remove_engine(self, name: str) -> None:
        self._state.edit(f"Remove {name}", lambda recipe: recipe.without_engine(name))

    # Measure and export

    def run(self, engine: str, inputs: Mapping[str, ArrayLike]) -> Job[Arrays]:
        """Run any number of samples. Arrays are keyed by the network's input and output names."""
        return self._long(f"Run {engine}", measure.run, engine, inputs)

    def validate(self, engine: str | None = None) -> Job[tuple[status.Engine, ...]]:
        """Compare an engine with the fp32 network. With no name, every engine that can run here."""
        return self._long("Validate", measure.validate, engine)

    def changed_samples(self, engine: str) -> Job[tuple[Thumbnail, ...]]:
        """The samples on which an engine's answer is not the fp32 network's. Validates it first if needed."""
        return self._long("Show the changed samples", measure.changed_samples, engine)

    def bench(
        self, engine: str | Sequence[str] | None = None, *, threads: int | None = None
    ) -> Job[tuple[status.Engine, ...]]:
        """Time engines in turns, and measure their memory. With no name, every engine that can run here."""
        return self._long("Time the engines", measure.bench, engine, threads)

    def bench_batches(
        self, engine: str, batches: Sequence[int] | None = None, *, threads: int | None = None
    ) -> Job[status.Engine]:
        """Build and time an engine at other batch sizes, by default from 1 to 64. They are in its `batch_curve`."""
        return self._long(f"Time {engine} by batch", bench_batches, engine, batches, threads)

    def profile(self, engine: str) -> Job[status.Engine]:
        """Time each layer of an engine, and read what it computes in. They are in its `profile`."""
        return self._long(f"Profile {engine}", measure.profile, engine)

    def best(
        self,
        *,
        min_agreement: float | None = None,
        max_error: float | None = None,
        batch: int | None = None,
        targets: str | Sequence[str] = (),
        threads: int | None = None,
    ) -> Job[Recommendation]:
        """Build, validate and time every target and precision that works, and choose the fastest within a budget.

        With no budget it is 99% agreement, or for outputs that have no answers the grade "good". If none meets it,
        `is_met` is false and the engine is the closest. One `undo` takes out the added engines.
        """
        return self._long(best.TITLE, best.find_best, min_agreement, max_error, batch, _listed(targets), threads)

    @property
    def recommendation(self) -> Recommendation | None:
        """What `best` last found. None once the network, data, calibration or pins change, or its engine is gone."""
        return best.current_recommendation(self._state)

    def save_baseline(self, path: str | Path, *, threads: int | None = None) -> Job[Baseline]:
        """Measure every engine afresh, rebuilding the stale ones, and write the file that `gate` compares with."""
        return self._long("Save a baseline", gate.save_baseline, path_of(path), threads)

    def gate(
        self,
        baseline: str | Path,
        *,
        junit: str | Path | None = None,
        markdown: str | Path | None = None,
        latency_tolerance: float = DEFAULT_LATENCY_TOLERANCE,
        strict: bool = False,
    ) -> Job[GateReport]:
        """Check the edits, and each engine's accuracy, latency and memory, against a baseline or a measured project.

        It changes nothing in the project. A regression is no error: see the report's `passed`. With `strict`, a check
        that cannot be made fails.
        """
        xml, text = (None if each is None else path_of(each) for each in (junit, markdown))
        return self._long(
            "Check against the baseline", gate.gate, path_of(baseline), xml, text, latency_tolerance, strict
        )

    def explain(self, engine: str) -> Job[Explanation]:
        """Say what limits an engine, with its roofline. Times and profiles it first, where that is missing."""
        return self._long(f"Explain {engine}", explain.explain, engine)

    def explanation(self, engine: str) -> Explanation:
        """What the results on record allow to be said. Unlike `explain`, this runs nothing."""
        return explanation_of(self._state.project, self._state.recipe.engine(engine))

    def estimate(self, batch: int | None = None, *, gpus: Sequence[str] = ()) -> Job[Estimates]:
        """Estimate the network's time on some GPUs of the table, or on all, in each precision. Needs no engine."""
        return self._quick("Estimate", explain.estimate, batch, _listed(gpus))

    # The table of GPUs is the user's, and the same for every project.
    gpus = staticmethod(all_gpus)
    add_gpu = staticmethod(add_gpu)
    remove_gpu = staticmethod(remove_gpu)

    def report(self, path: str | Path) -> Job[Path]:
        """Write one HTML file with the edits, accuracy, charts, explanations and environment. It measures nothing."""
        return self._quick("Write the report", report.write_report, path_of(path))

    def save_chart(
        self, chart: str, path: str | Path, *, engines: str | Sequence[str] = (), history: bool = False
    ) -> Job[Path]:
        """Write a chart as `.svg`, or its data as `.csv`. `history` adds other machines and earlier builds."""
        return self._quick("Save the chart", report.save_chart, chart, path_of(path), _listed(engines), history)

    def import_results(self, path: str | Path) -> Job[status.Engine]:
        """Add what `python run.py --measure FILE` found in an exported bundle, on whatever machine."""
        return self._long("Import results", bundle_results.import_results, path_of(path))

    def set_class_names(self, names: str | Path | Sequence[str] | None) -> Job[tuple[str, ...]]:
        """Name the classes, for labels and bundles: a list, or a text, CSV or JSON file. None means the network's."""
        return self._quick("Set the class names", data.set_class_names, names)

    def export(
        self,
        engine: str | None = None,
        destination: str | Path | None = None,
        *,
        form: str | None = None,
        name: str | None = None,
        allow_poor: bool = False,
        with_samples: bool = False,
    ) -> Job[ExportReport]:
        """Write a bundle to a new folder, or to a `.zip`, and run its self-test. What is left out is as last time.

        `form` is python, library, mex or triton. `name` is that of the package, the function or the served model.
        An engine of poor quality is refused, unless `allow_poor`. The test vectors are made up, unless `with_samples`
        adds some of your own. These two are not remembered.
        """
        location = None if destination is None else str(path_of(destination))

        def work(job: JobContext) -> ExportReport:
            choices = export.choices_of(self._state.recipe, engine, location, form, name)
            return export.export(self._state, job, choices, allow_poor=allow_poor, with_samples=with_samples)

        return self._jobs.submit(f"Export {engine or 'a bundle'}", work, long=True)

    def verify(self, bundle: str | Path) -> Job[Verification]:
        """Check a bundle's files and run its self-test. This runs the bundle's own code and engine."""
        path = path_of(bundle)
        return self._jobs.submit("Verify the bundle", lambda job: job.run(tasks.bundle.verify, path), long=True)

    def _quick(
        self, title: str, operation: Operation[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Job[Result]:
        return self._jobs.submit(title, lambda job: operation(self._state, job, *args, **kwargs))

    def _long(
        self, title: str, operation: Operation[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Job[Result]:
        return self._jobs.submit(title, lambda job: operation(self._state, job, *args, **kwargs), long=True)


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
