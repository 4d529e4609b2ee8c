"""Profiling an engine: the time of each of its steps, checked against the time of a whole run."""

from statistics import fmean

from workbench.jobs.reporter import Reporter
from workbench.measure.latency import TimedEngine, warm_up
from workbench.measure.results import NEAR_ENOUGH, LayerProfile
from workbench.targets.backend import ProfiledTurn
from workbench.targets.spec import EngineLayer

_TURNS, _TURNS_IF_SLOW, _SLOW_MS = 12, 4, 200
_TURN_S, _MOST_RUNS_A_TURN = 0.03, 20


def measure_profile(engine: TimedEngine, reporter: Reporter) -> LayerProfile:
    """The steps and the whole take turns.

    Where the machine's speed changes within a turn, the two fall apart. So only the middle half of the turns count,
    ranked by the ratio of the two.
    """
    runner = engine.runner
    reporter.progress("Warming up")
    warm = warm_up(engine)
    reporter.progress("Timing each layer")
    runs = min(warm.runs_in(_TURN_S), _MOST_RUNS_A_TURN)
    turns = runner.profile_in_turns(engine.inputs, runs, _TURNS if warm.typical_ms < _SLOW_MS else _TURNS_IF_SLOW)
    kept = sorted(turns, key=_ratio)[len(turns) // 4 : len(turns) - len(turns) // 4]
    profile = LayerProfile(
        device=runner.device_name,
        layers=tuple(map(_mean_of, zip(*(turn.steps for turn in kept), strict=True))),
        engine_ms=float(f"{fmean(turn.whole_ms for turn in kept):.5g}"),
    ).explained(runner.why_steps_take_longer, runner.why_steps_take_less)
    wholes = [turn.whole_ms for turn in turns]
    if profile.why_apart and (spread := max(wholes) / max(min(wholes), 1e-9) - 1) > NEAR_ENOUGH:
        return profile.changed(why_apart=f"{profile.why_apart} The time of a run itself varied by {spread:.0%}.")
    return profile


def _ratio(turn: ProfiledTurn) -> float:
    return sum(step.ms or 0 for step in turn.steps) / max(turn.whole_ms, 1e-9)


def _mean_of(alike: tuple[EngineLayer, ...]) -> EngineLayer:
    times = [step.ms for step in alike if step.ms is not None]
    return alike[0].changed(ms=float(f"{fmean(times):.4g}") if times else None)
