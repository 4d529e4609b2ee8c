"""An engine's time and its error against the size of its input, where that varies from run to run."""

from collections.abc import Iterable, Sequence
from math import prod

import numpy as np

from workbench.jobs.reporter import Reporter
from workbench.measure.latency import TimedEngine, brief_median
from workbench.measure.results import AtSize
from workbench.network.signature import Signature
from workbench.network.tensors import Arrays

_MOST_POINTS = 50


def varying_sizes(signature: Signature, inputs: Arrays) -> tuple[int, ...]:
    """Those of the first input that has any, in a batch or in rows of samples."""
    for tensor in (each for each in signature.inputs if each.varying_axes and each.name in inputs):
        return tuple(inputs[tensor.name].shape[axis - len(tensor.shape or ())] for axis in tensor.varying_axes)
    return ()


def times_by_size(
    timed: TimedEngine, signature: Signature, batches: Iterable[Arrays], reporter: Reporter
) -> tuple[AtSize, ...]:
    """The median milliseconds of each batch."""
    points = []
    for inputs in batches:
        sizes = varying_sizes(signature, inputs)
        reporter.progress(f"Timing at a size of {' × '.join(map(str, sizes))}")
        own = TimedEngine(timed.runner, timed.runner.taken(inputs), timed.threads)
        points.append(AtSize(sizes=sizes, value=brief_median(own)))
    return tuple(sorted(points, key=lambda point: point.size))


class ErrorsBySize:
    """The largest error of any output, among the values that are finite on both sides."""

    def __init__(self, signature: Signature) -> None:
        self._signature, self._errors = signature, dict[tuple[int, ...], float]()

    def add(self, rows: Arrays, expected: Sequence[Arrays], actual: Sequence[Arrays]) -> None:
        """The samples in `rows` have one size."""
        if self._signature.state or not (sizes := varying_sizes(self._signature, rows)):
            return
        pairs = ((own[name], other[name]) for own, other in zip(expected, actual, strict=True) for name in own)
        with np.errstate(all="ignore"):
            errors = [np.abs(b.astype(float) - a) for a, b in pairs if a.shape == b.shape and a.dtype.kind in "biuf"]
        largest = max((float(each[np.isfinite(each)].max(initial=0)) for each in errors), default=0)
        self._errors[sizes] = max(self._errors.get(sizes, 0), largest)

    def result(self) -> tuple[AtSize, ...]:
        """Of very many sizes, the worst of each run of neighbours."""
        ordered = sorted(self._errors, key=prod)
        length = max(1, -(-len(ordered) // _MOST_POINTS))
        worst = (max(ordered[at : at + length], key=self._errors.__getitem__) for at in range(0, len(ordered), length))
        return tuple(AtSize(sizes=sizes, value=float(f"{self._errors[sizes]:.4g}")) for sizes in worst)
