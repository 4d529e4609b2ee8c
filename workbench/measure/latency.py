"""Measuring latency: warm-up, interleaved timing, and a confidence interval for the median.

A machine's speed drifts, so engines that are to be compared take short turns: A, B, A, B, and not all of A before B.
Rounds are added until each p50 is known to within 2%, or the time is used up. Timings that were made together share a
`sitting`, and `comparison.py` trusts smaller differences between those.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import SupportsFloat
from uuid import uuid4

import numpy as np

from workbench.jobs.reporter import Reporter
from workbench.jobs.watchdog import cap_from
from workbench.measure.results import Latency
from workbench.network.tensors import Arrays
from workbench.targets.backend import SPINNING_S, Runner

# Runs that follow each other are alike, so the interval comes from the medians of long blocks of them. The third
# lowest and the third highest of twelve enclose the true median 96% of the time, whatever their distribution.
_BLOCKS, _OUTSIDE = 12, 2
_WANTED_MARGIN, _WARNED_MARGIN = 0.02, 0.05
_MOST_ROUNDS, _LONGEST_S_AN_ENGINE = 4 * _BLOCKS, 4
_TURN_S, _FEWEST_RUNS_A_TURN, _MOST_RUNS_A_TURN = 0.08, 2, 1000
_WARM_UP_TURN_S, _LONGEST_WARM_UP_S, _STILL_FALLING = 0.04, 3, 0.98
# The processor time of a shorter run would be mostly that of the loop which times it.
_SHORTEST_FOR_THREAD_MS = 0.1
# Beside so long a run, cold caches and Python's share are too small to measure.
_SLOW_MS = 250
_QUANTILES, _TRACED_RUNS = 201, 240


@dataclass(frozen=True)
class TimedEngine:
    runner: Runner
    inputs: Arrays
    threads: int | None


@dataclass(frozen=True)
class WarmUp:
    runs: int
    typical_ms: float
    is_steady: bool

    def runs_in(self, seconds: float) -> int:
        return _runs_in(seconds, self.typical_ms)


@dataclass
class _Turns:
    engine: TimedEngine
    warm: WarmUp
    times: list[float] = field(default_factory=list)
    thread_s: float = 0
    thread_runs: int = 0
    # The medians of the turns that also timed calls: of a run, of one with its copies, and of a call from Python.
    parts: list[tuple[float, float | None, float]] = field(default_factory=list)

    def take(self, with_calls: bool) -> None:
        runner, inputs, is_slow = self.engine.runner, self.engine.inputs, self.warm.typical_ms >= _SLOW_MS
        # The first run of a turn finds the caches filled by another engine, and is not counted.
        uncounted, runs = (0, 1) if is_slow else (1, self.warm.runs_in(_shortened(_TURN_S)))
        start = time.thread_time()
        times = runner.time(inputs, uncounted + runs)[uncounted:]
        self.thread_s += time.thread_time() - start
        self.thread_runs += uncounted + runs
        self.times += times
        if with_calls and (runner.has_copies or not is_slow):
            calls = max(1, runs // 4)
            copying, whole = runner.time_with_copies(inputs, calls), runner.time_calls(inputs, calls)
            self.parts.append((_median(times), _median(copying) if copying else None, _median(whole)))

    def summary(self) -> Latency:
        engine = self.engine
        return summarize_times(self.times, self.warm.runs, engine.runner.device_name, engine.threads)


def _longest_s() -> float:
    return cap_from("WORKBENCH_MAX_TIMING_S", _LONGEST_S_AN_ENGINE)


def _shortened(seconds: float) -> float:
    """Under a lower limit than the usual one, the warm-up and the turns shrink in proportion."""
    return seconds * min(1, _longest_s() / _LONGEST_S_AN_ENGINE)


def measure_latency(engines: Sequence[TimedEngine], reporter: Reporter, *, with_calls: bool = False) -> list[Latency]:
    """`with_calls` also times what a caller in Python pays on top."""
    reporter.progress("Warming up")
    all_turns = [_Turns(engine, warm_up(engine)) for engine in engines]
    end = time.perf_counter() + _longest_s() * len(engines)
    for done in range(0, _MOST_ROUNDS, _BLOCKS):
        start = time.perf_counter()
        for number in range(done, done + _BLOCKS):
            reporter.progress("Timing", number, done + _BLOCKS)
            for turns in all_turns:
                time.sleep(SPINNING_S * (len(all_turns) > 1))
                turns.take(with_calls and not done)
        now = time.perf_counter()
        if now + (now - start) > end or all((turns.summary().margin or 0) <= _WANTED_MARGIN for turns in all_turns):
            break
    sitting = uuid4().hex[:12]
    return [_finished(turns).changed(sitting=sitting) for turns in all_turns]


def warm_up(engine: TimedEngine) -> WarmUp:
    """Run an engine until its last two short turns are no faster than the two before."""
    runner, inputs = engine.runner, engine.inputs
    # A plain run comes first, because it is the one that explains a failure.
    runner.run(inputs)
    medians, runs = runner.time(inputs, 1), 2
    end = time.perf_counter() + _shortened(_LONGEST_WARM_UP_S)
    while len(medians) < 5 or (_is_falling(medians) and time.perf_counter() < end):
        times = runner.time(inputs, _runs_in(_shortened(_WARM_UP_TURN_S), medians[-1], fewest=1))
        medians.append(_median(times))
        runs += len(times)
    return WarmUp(runs, medians[-1], not _is_falling(medians))


def brief_median(engine: TimedEngine) -> float:
    """The milliseconds of a run, from a warm-up and a few turns."""
    return _short(_median(engine.runner.time(engine.inputs, warm_up(engine).runs_in(_shortened(4 * _TURN_S)))))


def summarize_times(times_ms: Sequence[float], warm_up_runs: int, device: str, threads: int | None) -> Latency:
    """`times_ms` are in the order of their runs."""
    times = np.asarray(times_ms)
    p50, interval = _short(np.median(times)), None
    if len(times) >= _BLOCKS:
        low, high = _interval([_median(block) for block in np.array_split(times, _BLOCKS)])
        interval = min(_short(low), p50), max(_short(high), p50)
    traced = np.linspace(0, len(times) - 1, min(_TRACED_RUNS, len(times))).round().astype(int)
    latency = Latency(
        device=device,
        threads=threads,
        warm_up_runs=warm_up_runs,
        runs=len(times),
        p50_ms=p50,
        p99_ms=_short(np.percentile(times, 99)),
        mean_ms=_short(np.mean(times)),
        quantiles_ms=tuple(map(_short, np.quantile(times, np.linspace(0, 1, min(_QUANTILES, len(times)))))),
        interval_ms=interval,
        trace_ms=tuple(map(_short, times[traced])),
    )
    if latency.margin is not None and latency.margin > _WARNED_MARGIN:
        return latency.changed(warnings=(f"Its times drifted, so p50 is known only to within {latency.margin:.0%}.",))
    return latency


def _finished(turns: _Turns) -> Latency:
    latency = turns.summary()
    if latency.p50_ms >= _SHORTEST_FOR_THREAD_MS:
        latency = latency.changed(thread_ms=_short(1000 * turns.thread_s / turns.thread_runs) or None)
    if not turns.warm.is_steady:
        latency = latency.changed(warnings=("It was still speeding up when the warm-up ended.", *latency.warnings))
    if not turns.parts:
        return latency
    extra = [whole - run for run, _, whole in turns.parts]
    # Only the first turns timed calls, so what they add is put on the p50 of all.
    latency = latency.changed(call_ms=_short(latency.p50_ms + max(_median(extra), 0)))
    apart = [(copying - run, whole - copying) for run, copying, whole in turns.parts if copying is not None]
    if apart:
        copies, python = zip(*apart, strict=True)
        return latency.changed(copies_ms=_beyond_noise(copies), python_ms=_beyond_noise(python))
    return latency.changed(**{"copies_ms" if turns.engine.runner.has_copies else "python_ms": _beyond_noise(extra)})


def _beyond_noise(differences: Sequence[float]) -> float | None:
    return _short(_median(differences)) if _interval(differences)[0] > 0 else None


def _interval(medians: Sequence[float]) -> tuple[float, float]:
    ranked = sorted(medians)
    return ranked[_OUTSIDE], ranked[-1 - _OUTSIDE]


def _is_falling(medians: Sequence[float]) -> bool:
    return sum(medians[-2:]) < _STILL_FALLING * sum(medians[-4:-2])


def _runs_in(seconds: float, run_ms: float, fewest: int = _FEWEST_RUNS_A_TURN) -> int:
    return int(np.clip(1000 * seconds / max(run_ms, 1e-9), fewest, _MOST_RUNS_A_TURN))


def _median(times: Sequence[float] | np.ndarray) -> float:
    return float(np.median(times))


def _short(number: SupportsFloat) -> float:
    return float(f"{float(number):.5g}")
