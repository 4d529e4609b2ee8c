"""The timings that charts and tables compare: those of the engines, and any from the project's history."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.measure.comparison import compare
from workbench.measure.quality import Grade
from workbench.measure.results import Accuracy, Latency
from workbench.workspace.history import PastResult
from workbench.workspace.report.grades import NOT_VALIDATED, grade_of_past, with_quality
from workbench.workspace.status import Engine


@dataclass(frozen=True)
class Timing:
    name: str
    engine: str
    colour: int | None  # The engine's place in the project, if it still has one.
    batch: int
    latency: Latency
    accuracy: Accuracy | None
    is_past: bool = False
    grade: Grade = NOT_VALIDATED

    @property
    def title(self) -> str:
        return with_quality(self.name, self.grade)

    @property
    def per_second(self) -> float:
        return self.latency.per_second(self.batch)

    def against(self, other: "Timing") -> str:
        """Whether it takes a sample "faster" or "slower", or the two are a "tie"."""
        return compare(*(each.latency.for_a_sample(each.batch) for each in (self, other))).verdict


def timings_of(engines: Sequence[Engine], past: Sequence[PastResult] = ()) -> list[Timing]:
    now = [
        Timing(engine.name, engine.name, colour, engine.spec.batch, engine.latency, engine.accuracy, grade=engine.grade)
        for colour, engine in enumerate(engines)
        if engine.latency
    ]
    return now + [timing_of_past(each, engines) for each in past]


def timing_of_past(past: PastResult, engines: Sequence[Engine]) -> Timing:
    colour = next((index for index, engine in enumerate(engines) if engine.name == past.engine), None)
    is_elsewhere = past.origin in ("other machine", "other plan")
    name = f"{past.engine}, {past.latency.device if is_elsewhere else time_of(past)}"
    batch = past.spec.batch if past.spec else 1
    return Timing(name, past.engine, colour, batch, past.latency, past.accuracy, True, grade_of_past(past))


def time_of(past: PastResult) -> str:
    return past.time.astimezone().strftime("%Y-%m-%d %H:%M")


def newest_of_each(history: Sequence[PastResult]) -> list[PastResult]:
    """For each engine, its last timing on each other device, and that of its build before this one."""
    kept = {(each.engine, each.origin, each.latency.device): each for each in reversed(history)}
    return [each for each in history if each.origin != "earlier timing" and any(each is one for one in kept.values())]


def time_unit(times_ms: Sequence[float]) -> tuple[str, float]:
    """The unit that suits these times, and how many of it make a millisecond."""
    return ("µs", 1000.0) if max(times_ms, default=1) < 0.1 else ("ms", 1.0)
