"""Whether an engine takes more time or memory than its baseline, beyond the noise.

Time may grow by 25%, and by more where the engine is unchanged or the machine was busy. Memory may grow by 10%. A check
is skipped if the baseline was measured on another device or at another batch size.
"""

from workbench.base import formatting
from workbench.gate.baseline import Measured
from workbench.gate.report import Check, Kind
from workbench.jobs.devices import hardware_name
from workbench.measure.comparison import compare
from workbench.measure.results import Latency
from workbench.targets.registry import TARGETS

# In percent. A shared machine's speed drifts by this much with nothing else to be seen on it.
DEFAULT_LATENCY_TOLERANCE = 25.0
# An engine with the baseline's network, settings and libraries can be slower only through its machine.
_ALLOWED_IF_UNCHANGED = 0.7
# Programs that share a core's caches and arithmetic units slow even the runs that they do not interrupt.
_ALLOWED_IF_BUSY = 0.5
_FAST_SHARE = 0.05
_ALLOWED_MEMORY = 0.1
# A process's size moves by whole pages, and by what its allocator keeps.
_MEASURED_NOISE_BYTES = 2 * 2**20


def check_latency(before: Measured, now: Measured, tolerance: float) -> Check:
    """Other programs delay some runs and not all, so the fastest runs have to be slower too."""
    if refusal := _why_not_comparable(before, now, "latency"):
        return refusal
    old, new = before.latency, now.latency
    assert old is not None and new is not None
    is_unchanged = before.key == now.key and _versions(before) == _versions(now)
    allowed = max(tolerance / 100, _ALLOWED_IF_UNCHANGED * is_unchanged, _ALLOWED_IF_BUSY * new.was_busy)
    if old.was_busy or new.was_busy:
        # They delay every long run, and with it the median. The processor time leaves that out.
        by_thread = _is_on_processor(now) and old.thread_ms is not None and new.thread_ms is not None
        ratio = _undisturbed_ms(new, by_thread) / _undisturbed_ms(old, by_thread)
        finding = f"The machine was busy{' for the baseline' * (not new.was_busy)}. Without the waiting it takes"
    else:
        comparison, fast = compare(new, old), _undisturbed_ms(new, False) / _undisturbed_ms(old, False)
        allowed = max(allowed, comparison.noise)
        is_disturbed = comparison.ratio > 1 + allowed >= fast
        ratio, finding = (fast, "Its fastest runs take") if is_disturbed else (comparison.ratio, "It takes")
    detail = f"{finding} {ratio:.2f} times as long, where {1 + allowed:.2f} is allowed."
    if ratio > 1 + allowed and new.was_busy and is_unchanged:
        return _skipped(now, "latency", f"{detail} But the engine is the baseline's, so that is the machine's doing.")
    return Check(
        subject=now.name,
        kind="latency",
        outcome="failed" if ratio > 1 + allowed else "passed",
        baseline=formatting.duration(old.p50_ms),
        now=formatting.duration(new.p50_ms),
        detail=detail,
    )


def check_memory(before: Measured, now: Measured) -> Check:
    """The prediction has no noise and shows growth of any size. The measurement shows what the prediction misses."""
    if before.batch != now.batch or before.memory is None or now.memory is None:
        absent = "The baseline has none." if before.memory is None else "It could not be measured."
        return _skipped(now, "memory", _other_batch(before, now) or absent)
    pairs = [("predicted", before.memory.predicted_bytes, now.memory.predicted_bytes, 0)]
    old, new = before.memory.measured_bytes, now.memory.measured_bytes
    if old is not None and new is not None and not _why_not_comparable(before, now, "memory"):
        pairs.insert(0, ("measured", old, new, _MEASURED_NOISE_BYTES))
    checks = [
        Check(
            subject=now.name,
            kind="memory",
            outcome="failed" if new > (limit := old * (1 + _ALLOWED_MEMORY) + noise) else "passed",
            baseline=formatting.scaled(old, "B"),
            now=formatting.scaled(new, "B"),
            detail=f"As {how}, where {formatting.scaled(limit, 'B')} is allowed.",
        )
        for how, old, new, noise in pairs
    ]
    return next((check for check in checks if check.outcome == "failed"), checks[0])


def _why_not_comparable(before: Measured, now: Measured, kind: Kind) -> Check | None:
    if before.latency is None or now.latency is None:
        return _skipped(now, kind, "The baseline has none." if before.latency is None else "It was not timed.")
    if _device(before) != _device(now):
        return _skipped(now, kind, f"The baseline was timed on {_device(before)}, and this is {_device(now)}.")
    return _skipped(now, kind, why) if (why := _other_batch(before, now)) else None


def _device(engine: Measured) -> str:
    """Runners of one model count as one device, whatever their names. A share of a processor has fewer cores."""
    assert engine.latency is not None
    cores = engine.environment.cores if engine.environment and _is_on_processor(engine) else None
    model = hardware_name(engine.latency.device)
    return f"{model} with {formatting.count(cores, 'core')}" if cores else model


def _is_on_processor(engine: Measured) -> bool:
    return engine.target in TARGETS and not TARGETS[engine.target].device_kind.is_gpu


def _other_batch(before: Measured, now: Measured) -> str:
    return "" if before.batch == now.batch else f"Its batch was {before.batch} in the baseline, and is {now.batch}."


def _skipped(engine: Measured, kind: Kind, why: str) -> Check:
    return Check(subject=engine.name, kind=kind, outcome="skipped", detail=why)


def _versions(engine: Measured) -> dict[str, str]:
    return engine.environment.versions if engine.environment else {}


def _undisturbed_ms(latency: Latency, by_thread: bool) -> float:
    times = latency.quantiles_ms or (latency.p50_ms,)
    fastest = min(times[int(_FAST_SHARE * len(times))], latency.p50_ms)
    return max(min(fastest, latency.thread_ms or fastest) if by_thread else fastest, 1e-9)
