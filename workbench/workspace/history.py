"""The timings that a project keeps besides those of its engines as they are now."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from workbench.base.machine_label import names_of_this_machine
from workbench.measure.results import Accuracy, Environment, Latency, Memory
from workbench.project.file import Project
from workbench.project.results import LatencyResult
from workbench.targets.engine_spec import EngineSpec
from workbench.workspace.status import build_id_of, latency_of

Origin = Literal["other machine", "other plan", "earlier build", "earlier timing"]


@dataclass(frozen=True)
class PastResult:
    engine: str  # Its name at the time.
    origin: Origin
    time: datetime
    spec: EngineSpec | None
    latency: Latency
    # The last that was measured of the same build, which may have been on other data than the project has now.
    accuracy: Accuracy | None
    memory: Memory | None
    environment: Environment | None


def history_of(project: Project) -> tuple[PastResult, ...]:
    results = project.results
    keys = {project.recipe.engine_key(spec) for spec in project.recipe.engines}
    build_ids = {key: build_id_of(results, key) for key in keys}
    current = {key: latency_of(results, key) for key in keys}
    accuracies = {each.build_id: each.accuracy for each in results.accuracies if each.build_id}
    own_names = names_of_this_machine()

    def origin_of(result: LatencyResult) -> Origin:
        if result.other_plan:
            return "other plan"
        if build_ids.get(result.key) != result.build_id:
            return "earlier build"
        now = current[result.key]
        return "earlier timing" if now and _place(now, own_names) == _place(result, own_names) else "other machine"

    return tuple(
        PastResult(
            each.engine,
            origin_of(each),
            each.time,
            each.spec,
            each.latency,
            accuracies.get(each.build_id),
            each.memory,
            each.environment,
        )
        for each in reversed(results.latencies)
        if each is not current.get(each.key)
    )


def _place(result: LatencyResult, own_names: set[str]) -> tuple[str, str | None]:
    """Its device and its machine, which is None for this one under any of its names."""
    machine = result.environment.machine if result.environment else ""
    return result.latency.device, None if machine in own_names else machine
