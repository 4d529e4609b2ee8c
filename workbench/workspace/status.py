"""Where a project stands, derived from its recipe and results."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from workbench.base.records import key_of
from workbench.bundle.manifest import ProvedEdit
from workbench.explain.results import Roofline
from workbench.explain.speedup import causes
from workbench.measure.comparison import compare
from workbench.measure.crossover import Crossover
from workbench.measure.quality import Grade, unchecked
from workbench.measure.results import Accuracy, BatchCurve, Environment, Latency, LayerProfile, Memory
from workbench.precision.formats import LOWER_PRECISIONS
from workbench.project.file import Project
from workbench.project.results import (
    AccuracyResult,
    BatchCurveResult,
    BuildResult,
    LatencyResult,
    ProfileResult,
    Results,
    UsageResult,
    latest,
)
from workbench.project.stage_files import is_frameworks
from workbench.repair.edits import OTHERS_KEEP_THEIR_BATCH, Evidence, SetShape
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.usage import Usage

# For the ratio that a search for a budget has found, which comes with no interval.
_SURELY_SLOWER = 1.03

EngineState = Literal["built", "not run", "stale"]
Measurement = TypeVar("Measurement", AccuracyResult, LatencyResult, ProfileResult, BatchCurveResult, UsageResult)


@dataclass(frozen=True)
class Engine:
    """An engine with its current results. A stale one has none: its network, data or settings have changed."""

    spec: EngineSpec
    key: str
    build: BuildResult | None
    accuracy: Accuracy | None
    latency: Latency | None
    # Set if it was timed slower than an fp32 engine of the same target, device and batch: by how much, and why.
    slower: str = ""
    # Imported timings of plans that its bundles built for themselves. They say nothing of its own plan.
    other_plans: tuple[Latency, ...] = ()
    # These two are measured with its latency.
    memory: Memory | None = None
    environment: Environment | None = None
    profile: LayerProfile | None = None
    batch_curve: BatchCurve | None = None
    # An engine for a microcontroller has this in place of a latency. `fits` is None unless the project has limits too.
    usage: Usage | None = None
    fits: bool | None = None

    @property
    def has_cost(self) -> bool:
        """Whether `bench` has measured it."""
        return bool(self.latency or self.usage)

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def ran_on(self) -> str:
        """The device that it has run on, whether when it was built or since. Empty if it never has."""
        measured = self.latency or (self.accuracy if self.accuracy and not self.accuracy.is_emulated else None)
        return measured.device if measured else self.build.outcome.ran_on if self.build else ""

    @property
    def state(self) -> EngineState:
        return "stale" if self.build is None else "built" if self.ran_on else "not run"

    @property
    def grade(self) -> Grade:
        """Its `quality` is good, fair, poor or unchecked, and its `reason` says why."""
        if self.accuracy is not None:
            return self.accuracy.grade
        return unchecked("It is stale." if self.build is None else "It has not been validated on the project's data.")


def engine_of(project: Project, spec: EngineSpec) -> Engine:
    recipe, results = project.recipe, project.results
    key = recipe.engine_key(spec)
    build, latency = latest(results.builds, key), latency_of(results, key)
    accuracy = _measured(results, results.accuracies, key, recipe.accuracy_key(spec))
    profile, curve = _measured(results, results.profiles, key), _measured(results, results.batch_curves, key)
    others = {each.other_plan: each.latency for each in results.latencies if each.key == key and each.other_plan}
    spec, counted = as_built(spec, build), _measured(results, results.usages, key)
    return Engine(
        spec,
        key,
        build,
        accuracy.accuracy if accuracy else None,
        latency.latency if latency else None,
        _slower_than_fp32(project, spec, build, latency.latency) if build and latency else "",
        tuple(others.values()),
        latency.memory if latency else None,
        latency.environment if latency else None,
        profile.profile if profile else None,
        curve.curve if curve else None,
        counted.usage if counted else None,
        recipe.limits.fits(counted.usage) if counted else None,
    )


def crossover_of(project: Project, engines: Sequence[Engine]) -> Crossover | None:
    result = latest(project.results.crossovers, project.recipe.network.key)
    ticked = {engine.key for engine in engines if engine.grade.is_ticked}
    return result.crossover if result and ticked.issuperset(result.engine_keys) else None


def build_id_of(results: Results, key: str) -> str:
    """That of an engine's last build. Only what was measured on it counts."""
    build = latest(results.builds, key)
    return build.build_id if build else ""


def _measured(results: Results, among: Sequence[Measurement], engine_key: str, key: str = "") -> Measurement | None:
    build_id = build_id_of(results, engine_key)
    return latest([each for each in among if each.build_id == build_id], key or engine_key)


def latency_of(results: Results, key: str) -> LatencyResult | None:
    return _measured(results, [each for each in results.latencies if not each.other_plan], key)


def roofline_key(key: str, profile: LayerProfile) -> str:
    return key_of(key, profile)


def roofline_in(results: Results, key: str) -> Roofline | None:
    """That of an engine's current profile."""
    profile = _measured(results, results.profiles, key)
    found = latest(results.rooflines, roofline_key(key, profile.profile)) if profile and results.rooflines else None
    return found.roofline if found else None


def as_built(spec: EngineSpec, build: BuildResult | None) -> EngineSpec:
    """With the precision that the search for its budget ended in."""
    return spec.changed(precision=build.search.precision) if build and build.search else spec


def _slower_than_fp32(project: Project, spec: EngineSpec, build: BuildResult, latency: Latency) -> str:
    recipe, ratio = project.recipe, build.search.time_over_fp32 if build.search else None
    is_slower = ratio is not None and ratio >= _SURELY_SLOWER
    peer = None
    for other in recipe.engines:
        is_peer = other.precision == "fp32" and other.is_comparable_to(spec)
        timed = latency_of(project.results, recipe.engine_key(other)) if is_peer else None
        if timed and (timed.latency.device, timed.latency.threads) == (latency.device, latency.threads):
            found = compare(latency, timed.latency)
            ratio, is_slower = found.ratio, found.verdict == "slower"
            peer = timed.key
    if spec.precision not in LOWER_PRECISIONS or not is_slower:
        return ""
    own, theirs = roofline_in(project.results, build.key), roofline_in(project.results, peer) if peer else None
    measured = [reason.text for reason in causes(spec.precision, own, "fp32", theirs)] if own else []
    guess = build.written.why_slower + ("" if own else " That is a guess: explain the engine to measure the causes.")
    return f"It takes {ratio:.2f} times as long as fp32. {' '.join(measured) or guess}"


def recorded_evidence(project: Project) -> Evidence | None:
    """How the whole working network compares with the recorded outputs, if there are any.

    A framework's are those of the network as it was opened. They do not count against an edit that means to leave
    that network, such as a cut, which has evidence of its own.
    """
    network = project.recipe.network
    if (result := latest(project.results.evidence, network.recording_key)) is None:
        return None
    verdict = result.evidence.verdict
    is_left_behind = verdict == "unverified" or (verdict == "different" and network.edits)
    return None if is_left_behind and is_frameworks(network.recording, network) else result.evidence


def with_recording(evidence: Evidence, recorded: Evidence | None) -> Evidence:
    """Recorded outputs speak for a replacement that nothing else could check, if they pass through its layers."""
    if evidence.verdict != "unverified" or recorded is None or recorded.verdict == "unverified":
        return evidence
    if not evidence.layers or set(evidence.layers) & set(recorded.layers):
        return evidence
    return recorded.changed(was=evidence.was, becomes=evidence.becomes, layers=evidence.layers)


def proved_edits(project: Project) -> tuple[ProvedEdit, ...]:
    network = project.recipe.network
    # These are shown and exported, so they name a file without the path to it.
    edits = network.with_attachments(lambda file: file.changed(location=file.title)).edits
    proved: list[ProvedEdit] = []
    for number in range(len(edits), 0, -1):
        untrained = network.before_stage(sum(stage.edits < number for stage in network.stages))
        keys = untrained.first(number).key, untrained.recording_key
        result, recorded = (latest(project.results.evidence, key) for key in keys)
        evidence = with_recording(result.evidence, recorded.evidence if recorded else None) if result else None
        # Inputs get a new batch size one at a time, and the comparison after the last is that of them all.
        if evidence and evidence.remark == OTHERS_KEEP_THEIR_BATCH and proved and isinstance(proved[-1].edit, SetShape):
            evidence = proved[-1].evidence or evidence
        proved.append(ProvedEdit(edit=edits[number - 1], evidence=evidence))
    return tuple(reversed(proved))
