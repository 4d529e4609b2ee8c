"""Running, judging, timing and explaining engines."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from numpy.typing import ArrayLike

from workbench.data.dataset import Thumbnail
from workbench.explain.estimates import Estimates
from workbench.explain.gpus import add_gpu, all_gpus, remove_gpu
from workbench.explain.results import Explanation
from workbench.gate.baseline import Baseline
from workbench.gate.costs import DEFAULT_LATENCY_TOLERANCE
from workbench.gate.report import GateReport
from workbench.jobs.job import Job
from workbench.measure.crossover import Crossover
from workbench.network.tensors import Arrays
from workbench.search.best import Recommendation
from workbench.targets.usage import Limits
from workbench.workspace import status
from workbench.workspace.explanation import explanation_of
from workbench.workspace.methods.base import Methods, listed
from workbench.workspace.operations import (
    best,
    bundle_results,
    explain,
    gate,
    measure,
    report,
    usage,
)
from workbench.workspace.operations.advice import advise, current_advice
from workbench.workspace.operations.batches import bench_batches
from workbench.workspace.operations.best import SearchProgress
from workbench.workspace.operations.crossover import find_crossover
from workbench.workspace.operations.network import path_of
from workbench.workspace.report.advice import Advice


class MeasureMethods(Methods):
    _search: SearchProgress | None = None

    def run(self, engine: str, inputs: Mapping[str, ArrayLike]) -> Job[Arrays]:
        """Run any number of samples. Arrays are keyed by the network's input and output names."""
        return self._long(f"Run {engine}", measure.run, engine, inputs)

    def validate(self, engine: str | None = None) -> Job[tuple[status.Engine, ...]]:
        """Compare an engine with the fp32 network. With no name, every engine that can run here."""
        return self._long("Validate", measure.validate, engine)

    def changed_samples(self, engine: str) -> Job[tuple[Thumbnail, ...]]:
        """The samples whose answer an engine changes, or whose values it gets most wrong. Validates it if needed."""
        return self._long("Show the changed samples", measure.changed_samples, engine)

    def bench(
        self, engine: str | Sequence[str] | None = None, *, threads: int | None = None
    ) -> Job[tuple[status.Engine, ...]]:
        """Time engines in turns, and measure their memory. With no name, every engine that can run here.

        An engine for a microcontroller gets a `usage`, with its instructions and memory, and never a latency.
        """
        return self._long("Time the engines", measure.bench, engine, threads)

    def set_limits(self, **limits: int | str | None) -> Job[Limits]:
        """Say how much `flash`, `ram` and `stack`, and how many `instructions`, a microcontroller's engine may take.

        Each is a number, or a text such as "256 KiB". None takes one away, and those that are left out stay. An
        engine's `fits` then says whether it keeps to them.
        """
        return self._quick("Set the limits", usage.set_limits, limits)

    def bench_batches(
        self, engine: str, batches: Sequence[int] | None = None, *, threads: int | None = None
    ) -> Job[status.Engine]:
        """Build and time an engine at other batch sizes, by default from 1 to 64. They are in its `batch_curve`."""
        return self._long(f"Time {engine} by batch", bench_batches, engine, batches, threads)

    def find_crossover(
        self,
        batches: Sequence[int] | None = None,
        *,
        targets: str | Sequence[str] = (),
        devices: str | Sequence[str] = (),
        threads: int | None = None,
    ) -> Job[Crossover]:
        """Time the network on the CPU and on each GPU as the batch grows, and find where a GPU takes the lead.

        It builds what it needs, and adds no engine to the project. With no GPU it fails before building anything.
        """
        return self._long("Time the CPU and GPUs", find_crossover, batches, listed(targets), listed(devices), threads)

    @property
    def crossover(self) -> Crossover | None:
        """What `find_crossover` last found. None once the network changes, or an engine that it used loses its tick."""
        if (project := self._state.current) is None:
            return None
        return status.crossover_of(project, [status.engine_of(project, spec) for spec in project.recipe.engines])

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
        publish = partial(setattr, self, "_search")
        return self._long(
            best.TITLE, best.find_best, min_agreement, max_error, batch, listed(targets), threads, publish
        )

    @property
    def search_progress(self) -> SearchProgress | None:
        """The engines and the step of a `best` that is running. Read it whenever that job reports progress."""
        return self._search

    @property
    def advice(self) -> Advice:
        """Which engine to ship, in a `sentence`, from the results on record. Unlike `advise`, this runs nothing."""
        return current_advice(self._state)

    def advise(self, *, apply: bool = False, threads: int | None = None) -> Job[Advice]:
        """Say which engine to ship, after validating and timing those that have not been.

        With `apply`, it carries out the first of the advice's `remedies` if that `is_automatic`, and advises again.
        """
        return self._long("Apply the remedy" if apply else "Choose an engine", advise, threads, apply=apply)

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

    def estimate(self, batch: int | None = None, *, gpus: Sequence[str] = (), training: bool = False) -> Job[Estimates]:
        """Estimate a run, or a training step, on GPUs of the table, in each precision. Needs no engine."""
        return self._quick("Estimate", explain.estimate, batch, listed(gpus), training)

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
        return self._quick("Save the chart", report.save_chart, chart, path_of(path), listed(engines), history)

    def import_results(self, path: str | Path) -> Job[status.Engine]:
        """Add what `python run.py --measure FILE` found in an exported bundle, on whatever machine."""
        return self._long("Import results", bundle_results.import_results, path_of(path))
