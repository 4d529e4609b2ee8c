"""Measuring a GPU's throughput from host memory to host memory, where it copies one batch while it computes another."""

from functools import partial

import numpy as np

from workbench.measure.latency import TimedEngine
from workbench.targets.backend import time_each

# A call holds as many batches as run in this time, within these bounds. Its first copy and its last overlap nothing.
_CALL_MS, _FEWEST_BATCHES, _MOST_BATCHES, _MOST_BYTES = 50, 8, 256, 2**29
_CALLS, _SLOW_MS = 5, 100


def overlapped_ms(timed: TimedEngine, run_ms: float) -> float | None:
    """A batch's share of the usual call with many. None for an engine that cannot overlap, or would take too much."""
    runner, inputs = timed.runner, timed.inputs
    if not hasattr(runner.engine, "run_batches") or getattr(runner.engine, "state", None) or run_ms > _SLOW_MS:
        return None
    fitting = _MOST_BYTES // max(1, sum(array.nbytes for array in (*inputs.values(), *runner.run(inputs).values())))
    if fitting < _FEWEST_BATCHES:
        return None
    batches = min(fitting, _MOST_BATCHES, max(_FEWEST_BATCHES, int(_CALL_MS / max(run_ms, 1e-3))))
    many = {name: np.repeat(array[None], batches, axis=0) for name, array in inputs.items()}
    with runner.user_errors():
        # The first call sets memory aside.
        _, *times = time_each(partial(runner.engine.run_batches, count=batches), many, 1 + _CALLS)
    return float(f"{np.median(times) / batches:.5g}")
