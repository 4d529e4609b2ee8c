"""What was found and measured. A result has the key of its inputs, and is current while the recipe gives that key."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, TypeVar, get_args

from pydantic import ConfigDict, Field

from workbench.base.records import Record
from workbench.data.dataset import Dataset
from workbench.explain.results import Roofline
from workbench.measure.crossover import Crossover
from workbench.measure.results import Accuracy, BatchCurve, Environment, Latency, LayerProfile, Memory
from workbench.network.signature import Signature
from workbench.precision.settings import ConversionReport, Effects
from workbench.project.recipe import Data
from workbench.repair.edits import Evidence
from workbench.search.best import Recommendation
from workbench.search.report import BudgetReport, GuardReport
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.spec import BuildOutcome
from workbench.targets.usage import Usage
from workbench.training.requests import TrainingRequest
from workbench.training.results import TrainingRun

# Tells apart the builds of one key, which differ in tuning or in the libraries' versions. Files call it "edition".
BuildId = Annotated[str, Field(validation_alias="edition", serialization_alias="edition")]


class Result(Record):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    key: str
    time: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))


class EvidenceResult(Result):
    evidence: Evidence


class CalibrationResult(Result):
    """The ranges themselves are in the cache."""

    samples: int | None  # None for ranges that another tool found.
    size: int  # Of the file there.
    revision: str = ""  # Of the code that made it.


class EffectsResult(Result):
    effects: Effects


class BuildResult(Result):
    engine: str
    signature: Signature
    outcome: BuildOutcome
    written: ConversionReport
    search: BudgetReport | None = None
    files: dict[str, int]  # Those in the cache, with their sizes.
    machine: str = ""  # Of the cluster that it was built on. Empty for the user's own.
    build_id: BuildId = ""
    tuned_on: str = ""  # The GPU that it ran on while it was built. Later runs change only `outcome`.
    plan_sha256: str = ""  # Empty for an engine with no plan.
    revision: str = ""  # Of the generator. An engine of another is built again when it is next needed.
    guard: GuardReport | None = None  # For a lower precision with no budget, unless it is plain.

    def signature_at(self, batch: int) -> Signature:
        """What the engine takes and gives in one run."""
        sized = self.signature.at_batch(batch)
        return sized.changed(outputs=self.outcome.outputs or sized.outputs)

    def after_run(self, run_note: str = "", **learnt: object) -> "BuildResult":
        """With the fields of its outcome that a run has shown."""
        known = {field: value for field, value in learnt.items() if value}
        return self.changed(outcome=self.outcome.changed(run_note=run_note, **known))


class AccuracyResult(Result):
    engine: str
    accuracy: Accuracy
    build_id: BuildId = ""  # Of the build that was measured.


class LatencyResult(Result):
    engine: str
    latency: Latency
    build_id: BuildId = ""  # Of the build that was measured.
    other_plan: str = ""  # In place of that, the SHA-256 of a plan that the project does not hold.
    memory: Memory | None = None
    environment: Environment | None = None
    spec: EngineSpec | None = None  # The recipe may since have dropped or changed it.


class UsageResult(Result):
    """What an engine for a microcontroller has in place of a latency."""

    engine: str
    usage: Usage
    build_id: BuildId


class ProfileResult(Result):
    engine: str
    profile: LayerProfile
    build_id: BuildId
    environment: Environment


class BatchCurveResult(Result):
    engine: str
    curve: BatchCurve
    build_id: BuildId
    environment: Environment


class CrossoverResult(Result):
    """Its key is the network's."""

    crossover: Crossover
    # Of the project's engines in other precisions than fp32 that took part. It holds while they keep their ticks.
    engine_keys: tuple[str, ...] = ()


class RecommendationResult(Result):
    recommendation: Recommendation


class GuardResult(Result):
    """What the accuracy guard would keep in float of a poor engine. Its key is that of the engine's accuracy."""

    guard: GuardReport


class RooflineResult(Result):
    """Its key is of the engine and of the profile that it was made from."""

    engine: str
    roofline: Roofline


class TrainingResult(Result):
    """Its key names the run. The network that it made is in the project's folder of stages."""

    run: TrainingRun
    request: TrainingRequest
    began_with: str  # The key of that network.
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    # The project's data before and after it, by which undoing it and taking it up again set the classes right.
    data_before: Data
    data_after: Data
    # Its samples, unless they are stored in a way that only training reads.
    trained_on: Dataset | None = None
    held_out: Dataset | None = None


class ExportResult(Result):
    """An engine has been exported. Its key is the engine's."""

    build_id: BuildId
    has_passed: bool  # False if the bundle's self-test could not run here.


class Results(Record):
    evidence: tuple[EvidenceResult, ...] = ()
    calibrations: tuple[CalibrationResult, ...] = ()
    effects: tuple[EffectsResult, ...] = ()
    builds: tuple[BuildResult, ...] = ()
    accuracies: tuple[AccuracyResult, ...] = ()
    latencies: tuple[LatencyResult, ...] = ()
    profiles: tuple[ProfileResult, ...] = ()
    batch_curves: tuple[BatchCurveResult, ...] = ()
    rooflines: tuple[RooflineResult, ...] = ()
    recommendations: tuple[RecommendationResult, ...] = ()
    exports: tuple[ExportResult, ...] = ()
    guards: tuple[GuardResult, ...] = ()
    trainings: tuple[TrainingResult, ...] = ()
    crossovers: tuple[CrossoverResult, ...] = ()
    usages: tuple[UsageResult, ...] = Field(default=(), exclude_if=lambda usages: not usages)

    def since(self, earlier: "Results") -> list[Result]:
        """Those that have been added to `earlier`."""
        return [result for field, results in self for result in results[len(getattr(earlier, field)) :]]

    def adding(self, result: Result) -> "Results":
        (field,) = (name for name, info in Results.model_fields.items() if type(result) in get_args(info.annotation))
        return self.changed(**{field: (*getattr(self, field), result)})


Kind = TypeVar("Kind", bound=Result)


def latest(results: Sequence[Kind], key: str | None) -> Kind | None:
    return next((result for result in reversed(results) if result.key == key), None)
