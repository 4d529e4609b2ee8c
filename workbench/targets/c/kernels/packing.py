"""Weight packing: laying out a convolution's weights in the order in which its kernel reads them.

A kernel multiplies one input by a whole panel of filters at a time, so the weights are stored as
[panel][input][filter of the panel], and are read once from front to back. In int8, each lane takes a word of two or
four neighbouring inputs. Winograd's kernel has its weights transformed here, when the code is generated.
"""

from dataclasses import replace

import numpy as np

from workbench.compiler.ir.expressions import UINT8, Buffer
from workbench.compiler.ir.geometry import Geometry
from workbench.compiler.ir.tensor import weight_buffer
from workbench.compiler.passes.plan_memory import round_up
from workbench.network.tensors import Array
from workbench.targets.c.functions import Scratch
from workbench.targets.c.instructions import Cpu
from workbench.targets.c.kernels.candidates import Candidate, OperandType, ceil_div, runs_of
from workbench.targets.c.kernels.conv_call import ConvCall, ScratchLayout
from workbench.targets.c.kernels.convolution import Convolution

# A line of the cache, and the widest vector.
ALIGNMENT = 64
# Handing a step to other threads takes about as long as this many multiplications.
LEAST_PARALLEL_PRODUCTS = 2**19
# For tiles of 2 and 4: Winograd's transform of the weights in whole numbers, and the factor that made them so.
_TRANSFORMS = {
    2: ([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]], 2),
    4: ([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 6]], 24),
}


class Packer:
    def __init__(self, cpu: Cpu) -> None:
        self._cpu, self._instructions = cpu, cpu.instructions
        # The time steps of an unrolled layer share their weights. The array is kept so that its id stays its own.
        self._packed: dict[tuple[int, Candidate], tuple[Array, Buffer]] = {}

    def unpacked(self, conv: Convolution, candidate: Candidate, weights: Buffer) -> ConvCall:
        """A call that has its memory, but none of its numbers."""
        parts = self._cpu.parts(conv.geometry.products, LEAST_PARALLEL_PRODUCTS)
        layout = self._layout(conv.geometry, candidate)
        scratch = Scratch("scratch", UINT8, parts * layout.total) if layout.total else None
        return ConvCall(conv, candidate, parts, layout, weights, scratch=scratch)

    def call(self, conv: Convolution, candidate: Candidate) -> ConvCall:
        g, name, weights = conv.geometry, conv.layers[0], conv.weights
        if not isinstance(weights, Buffer):
            if (id(weights), candidate) not in self._packed:
                packed = np.ascontiguousarray(_arranged(g, weights, candidate, self._instructions.lanes))
                self._packed[id(weights), candidate] = weights, weight_buffer(f"{name}.weights", packed)
            weights = self._packed[id(weights), candidate][1]

        def per_filter(part: str, numbers: Array | None, dtype: type = np.float32) -> Buffer | None:
            if numbers is None:
                return None
            # A kernel reads whole vectors, and the direct one whole panels.
            width = (candidate.vectors if candidate.kernel == "direct" else 1) * self._instructions.lanes
            filters = g.filters // (g.groups if candidate.kernel == "direct" else 1)
            return weight_buffer(f"{name}.{part}", np.pad(numbers.astype(dtype), (0, -filters % width)))

        call = self.unpacked(conv, candidate, weights)
        if conv.x_quantization is None or isinstance(conv.weights, Buffer):
            return replace(call, start=per_filter("bias", conv.bias))
        zero = conv.x_quantization.zero - 128 * (self._instructions.family == "aarch64")
        has_start = candidate.operand == OperandType.INT8 and candidate.kernel != "depthwise" and zero != 0
        start = -zero * conv.weights.reshape(g.filters, -1).sum(axis=1, dtype=np.int64) if has_start else None
        bias = per_filter("bias", np.zeros(g.filters) if conv.bias is None else conv.bias)
        return replace(
            call, start=per_filter("start", start, np.int32), scale=per_filter("scale", conv.scales), bias=bias
        )

    def _layout(self, g: Geometry, candidate: Candidate) -> ScratchLayout:
        panel = candidate.vectors * self._instructions.lanes
        if candidate.kernel == "matvec":
            sizes = [0 if candidate.operand == OperandType.FP32 else g.channels * candidate.operand + 3]
        elif candidate.kernel == "depthwise":
            sizes = [0, 0, candidate.band * round_up(g.channels, panel) * 4]
        elif candidate.kernel == "winograd":
            # An odd number of lines between the points spreads them over the sets of the cache.
            lines = ceil_div(candidate.band * g.channels * candidate.operand, ALIGNMENT) | 1
            sizes = [
                candidate.points * lines * ALIGNMENT,
                0,
                (16 + candidate.band * (candidate.points + 1)) * panel * 4,
            ]
        else:
            _, runs, words, _ = runs_of(replace(g, filters=1), np.empty(g.depth, np.int8), candidate.operand).shape
            # A run that ends inside a word reads on to its end, where the weights are zero.
            is_whole = runs * words * 4 == g.depth * candidate.operand
            is_as_read = candidate.operand == OperandType.FP32 or (
                candidate.operand == OperandType.INT8 and self._instructions.family == "x86_64"
            )
            staged = g.reach(0, candidate.band) * g.reach(1, g.output[1]) * g.channels * candidate.operand + 3
            sizes = [
                0 if is_as_read and is_whole and not g.is_padded else staged,
                runs * words * panel * 4 if candidate.operand == OperandType.INT16 else 0,
                candidate.band * g.output[1] * panel * 4,
            ]
        return ScratchLayout(*(round_up(size, ALIGNMENT) for size in sizes))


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
