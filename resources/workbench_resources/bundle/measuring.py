"""Timing a bundle's engine, for `workbench import` to take into the project."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

import numpy as np

WARM_UP_S, TIMING_S, PROFILED_RUNS = 0.25, 1.5, 20


def measure(network: Any, vectors: Path, device_name: str, most_runs: int) -> dict[str, Any]:
    """`network` is that of `run.py`."""
    manifest, engine, inputs = network.manifest, network.engine, {}
    if getattr(engine, "is_emulated", False):
        raise ValueError("This engine runs under an emulator, whose time says nothing of a board's. Use --self-test.")
    for number, tensor in enumerate(manifest["inputs"]):
        array = np.asarray(np.load(vectors / f"input_{number}.npy")[0])
        # A sequence is timed at the length that the workbench times.
        is_open = bool(tensor["shape"]) and not isinstance(tensor["shape"][0], int) and "trials" not in tensor
        inputs[tensor["name"]] = array[: manifest["batch"]] if is_open else array
    warm_up, times = _timed(engine, inputs, WARM_UP_S, most_runs), _timed(engine, inputs, TIMING_S, most_runs)
    p50, p99 = np.percentile(times, [50, 99])
    print(f"One batch on {device_name}: p50 {p50:.3g} ms and p99 {p99:.3g} ms, over {len(times)} runs.")
    return {
        "engine": manifest["name"],
        "key": manifest["key"],
        "revision": manifest["revision"],
        "plan_sha256": getattr(engine, "plan_sha256", ""),
        "device": device_name,
        "versions": getattr(engine, "versions", {}),
        "not_checked": manifest["self_test"]["not_checked"],
        "ran_in": getattr(engine, "ran_in", ""),
        "size_bytes": getattr(engine, "size_bytes", 0),
        "layers": engine.layer_times(inputs, PROFILED_RUNS) if hasattr(engine, "layer_times") else [],
        "warm_up_runs": len(warm_up),
        "times_ms": [float(f"{ms:.5g}") for ms in times],
    }


def _timed(engine: Any, inputs: dict[str, Any], seconds: float, most_runs: int) -> list[float]:
    """The milliseconds of as many runs as fit, and of a few at least. An engine on a GPU has its own clock."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 10 or (time.perf_counter() < end and len(times) < most_runs):
        if (getattr(engine, "state", None) or {}).get("cache"):
            from .state import time_sequences  # type: ignore[import-not-found]  # Only for: state

            times += time_sequences(engine, inputs, 10)
        elif hasattr(engine, "time"):
            times += engine.time(inputs, 10)
        else:
            start = time.perf_counter()
            engine.run(inputs)
            times.append((time.perf_counter() - start) * 1000)
    return times
