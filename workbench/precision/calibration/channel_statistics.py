"""Each channel's extremes, mean and deviation over any number of samples, in fixed memory.

Equalization, smoothing and bias correction work from these. A tensor whose number of channels changes between samples,
or which holds an infinity, gets none.
"""

import numpy as np
import onnx_ir as ir

from workbench.network.graph import computed_operands
from workbench.network.tensors import Array
from workbench.precision.patterns import WEIGHTED, Axis, layer_axis, result_of
from workbench.precision.settings import ChannelRanges


def channel_axes(graph: ir.Graph) -> dict[ir.Value, Axis]:
    """The tensors whose channels matter to int8: what weighted layers read and give, and residual sums."""
    axes: dict[ir.Value, Axis] = {}
    for node in graph:
        operands = computed_operands(node)
        if node.op_type in WEIGHTED and len(operands) == 1:
            axes[operands[0]] = axes[result_of(node)] = layer_axis(node)
        elif node.op_type == "Add" and len(operands) == 2 and axes.get(operands[0]) == axes.get(operands[1]) == 1:
            axes[result_of(node)] = 1
    return axes


class ChannelSums:
    def __init__(self, axis: Axis) -> None:
        self._axis = axis
        self._count = self._runs = 0
        self._totals: Array | None = None  # Rows: lowest, highest, and the sums of peaks, values and squares.
        self._is_usable = True
        # Values are summed as distances from these, so that a pressure of 101,325 ± 5 keeps its deviation.
        self._origins: Array | None = None

    def add(self, values: Array) -> None:
        if values.ndim < 2 or not values.size:
            self._is_usable = False
            return
        channels = values.shape[self._axis]
        rows = values.reshape(len(values), channels, -1) if self._axis == 1 else values.reshape(-1, channels, 1)
        with np.errstate(all="ignore"):
            lows, highs = rows.min((0, 2)), rows.max((0, 2))
            if self._origins is None or len(self._origins) != channels:
                self._origins = np.where(_is_far_from_zero(lows, highs), lows, 0)
            rows = rows - self._origins[:, None] if self._origins.any() else rows
            sums = [np.maximum(-lows, highs), rows.sum((0, 2)), np.einsum("ijk,ijk->j", rows, rows)]
        totals, self._runs = np.array([lows, highs, *sums], np.float64), self._runs + 1
        if (old := self._totals) is not None and old.shape == totals.shape:
            totals = np.array([np.minimum(old[0], totals[0]), np.maximum(old[1], totals[1]), *(old[2:] + totals[2:])])
        elif old is not None:
            self._is_usable = False
        self._totals, self._count = totals, self._count + values.size // channels

    def result(self) -> ChannelRanges | None:
        if self._totals is None or self._origins is None:
            return None
        if not self._is_usable or not np.isfinite(self._totals).all():
            return None
        lows, highs, peaks, sums, squares = self._totals
        means = sums / self._count
        deviations = np.sqrt(np.maximum(squares / self._count - means**2, 0))
        digits = np.where(_is_far_from_zero(lows, highs), 9, 5)
        lows, highs, peaks, means, deviations = (
            [float(f"{x:.{count}g}") for x, count in zip(row, digits, strict=True)]
            for row in (lows, highs, peaks / self._runs, means + self._origins, deviations)
        )
        return ChannelRanges(
            axis=self._axis, lows=lows, highs=highs, usual_peaks=peaks, means=means, deviations=deviations
        )


def _is_far_from_zero(lows: Array, highs: Array) -> Array:
    return np.asarray(np.abs(lows) > 16 * (highs - lows))
