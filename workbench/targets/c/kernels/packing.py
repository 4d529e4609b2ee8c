"""Weight packing: laying out a convolution's weights in the order in which its kernel reads them.

A kernel multiplies one input by a whole panel of filters at a time, so the weights are stored as
[panel][input][filter of the panel], and are read once from front to back. In int8, each lane takes a word of two or
four neighbouring inputs. Winograd's kernel has its weights transformed here, when the code is generated.
"""

from typing import NamedTuple

import numpy as np

from workbench.compiler.ir.expressions import Buffer
from workbench.compiler.ir.geometry import Geometry
from workbench.compiler.ir.tensor import weight_buffer
from workbench.compiler.passes.plan_memory import round_up
from workbench.network.tensors import Array
from workbench.targets.c.instructions import Instructions
from workbench.targets.c.kernels.candidates import Candidate, OperandType, runs_of
from workbench.targets.c.kernels.convolution import Convolution

# For tiles of 2 and 4: Winograd's transform of the weights in whole numbers, and the factor that made them so.
_TRANSFORMS = {
    2: ([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]], 2),
    4: ([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 6]], 24),
}


class PackedWeights(NamedTuple):
    """As wb_operands has them, in kernels/conv.h."""

    weights: Buffer
    start: Buffer | None = None
    scale: Buffer | None = None
    bias: Buffer | None = None


class Packer:
    def __init__(self, instructions: Instructions) -> None:
        self._instructions = instructions
        # The time steps of an unrolled layer share their weights. The array is kept so that its id stays its own.
        self._packed: dict[tuple[int, Candidate], tuple[Array, Buffer]] = {}

    def pack(self, conv: Convolution, candidate: Candidate) -> PackedWeights:
        g, name, weights, lanes = conv.geometry.at_largest, conv.layers[0], conv.weights, self._instructions.lanes
        if not isinstance(weights, Buffer):
            if (id(weights), candidate) not in self._packed:
                packed = np.ascontiguousarray(_arranged(g, weights, candidate, lanes))
                self._packed[id(weights), candidate] = weights, weight_buffer(f"{name}.weights", packed)
            weights = self._packed[id(weights), candidate][1]
        # A kernel reads whole vectors, and the direct one whole panels.
        padding = (
            -(g.filters // g.groups) % (candidate.vectors * lanes)
            if candidate.kernel == "direct"
            else -g.filters % lanes
        )

        def per_filter(part: str, numbers: Array | None, dtype: type = np.float32) -> Buffer | None:
            return (
                None
                if numbers is None
                else weight_buffer(f"{name}.{part}", np.pad(numbers.astype(dtype), (0, padding)))
            )

        if conv.x_quantization is None or isinstance(conv.weights, Buffer):
            return PackedWeights(weights, per_filter("bias", conv.bias))
        zero = conv.x_quantization.zero - 128 * (self._instructions.family == "aarch64")
        has_start = candidate.operand == OperandType.INT8 and candidate.kernel != "depthwise" and zero != 0
        start = -zero * conv.weights.reshape(g.filters, -1).sum(axis=1, dtype=np.int64) if has_start else None
        bias = per_filter("bias", np.zeros(g.filters) if conv.bias is None else conv.bias)
        return PackedWeights(weights, per_filter("start", start, np.int32), per_filter("scale", conv.scales), bias)


def _in_panels(words: Array, panel: int) -> Array:
    """From [..., filters, words, elements] to [..., panels, words, filters of the panel, elements]."""
    *leading, filters, count, elements = words.shape
    if filters % panel:
        words = np.pad(words, [*((0, 0) for _ in leading), (0, -filters % panel), (0, 0), (0, 0)])
    return words.reshape(*leading, -1, panel, count, elements).swapaxes(-2, -3)


def _arranged(g: Geometry, weights: Array, candidate: Candidate, lanes: int) -> Array:
    panel, elements = candidate.vectors * lanes, 4 // candidate.operand
    if candidate.kernel == "depthwise":
        return _in_panels(weights.reshape(g.filters, -1, 1).astype(np.float32), lanes)
    if candidate.kernel == "winograd":
        (down, scale_y), (across, scale_x) = (_TRANSFORMS[size] for size in candidate.tile)
        transform = np.einsum("yi,xj->xyij", down, across).reshape(candidate.points, 9).astype(np.float64)
        if candidate.operand == OperandType.FP32:
            transform /= scale_y * scale_x
        points = transform @ weights.reshape(g.filters, 9, g.channels).astype(np.float64)
        points = points.astype(np.float32 if candidate.operand == OperandType.FP32 else np.int16)
        return _in_panels(points.reshape(g.filters, -1, elements), panel)
    words = runs_of(g, weights, candidate.operand).reshape(g.groups, g.filters // g.groups, -1, elements)
    if candidate.kernel == "direct":
        return _in_panels(words, panel)
    whole = g.filters // panel * panel
    last = [_in_panels(words[:, whole:], round_up(g.filters - whole, lanes)).ravel()] if whole < g.filters else []
    return np.concatenate([*([_in_panels(words[:, :whole], panel).ravel()] if whole else []), *last])
