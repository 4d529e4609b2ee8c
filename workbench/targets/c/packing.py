"""A convolution with its plan: the weights in the order in which the kernel reads them, and its scratch memory."""

from dataclasses import dataclass, replace

import numpy as np

from workbench.compiler.ir.expressions import Buffer
from workbench.compiler.ir.tensor import weight_buffer
from workbench.compiler.passes.plan_memory import round_up
from workbench.network.tensors import Array
from workbench.targets.c.convolution import Convolution, Geometry
from workbench.targets.c.instructions import Instructions
from workbench.targets.c.levels import UINT8
from workbench.targets.c.plans import Form, Plan, ceiling, runs_of

# A line of the cache, and the widest vector.
ALIGNMENT = 64
# Handing a step to other threads takes about as long as this many multiplications.
_LEAST_SHARED_PRODUCTS = 2**19
# For tiles of 2 and 4: Winograd's transform of the weights in whole numbers, and the factor that made them so.
_TRANSFORMS = {
    2: ([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]], 2),
    4: ([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 6]], 24),
}


@dataclass(frozen=True)
class Room:
    """The bytes of one part's scratch memory."""

    staged: int = 0
    widened: int = 0
    sums: int = 0

    @property
    def total(self) -> int:
        return self.staged + self.widened + self.sums


@dataclass(frozen=True, eq=False)
class KernelCall:
    """The operands are those of wb_operands, in kernels/layer.h."""

    convolution: Convolution
    plan: Plan
    parts: int
    room: Room
    weights: Buffer
    start: Buffer | None = None
    scale: Buffer | None = None
    bias: Buffer | None = None
    scratch: Buffer | None = None

    @property
    def operands(self) -> tuple[Buffer | None, ...]:
        step = self.convolution
        return step.x, self.weights, self.start, self.scale, self.bias, step.residual, step.writes, self.scratch

    @property
    def image_weight_bytes(self) -> int:
        step = self.convolution
        return step.weights.size_bytes // step.geometry.batch if isinstance(step.weights, Buffer) else 0

    @property
    def layers(self) -> tuple[str, ...]:
        return self.convolution.layers

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return tuple(dict.fromkeys(buffer for buffer in self.operands if buffer and buffer is not self.writes))

    @property
    def writes(self) -> Buffer:
        return self.convolution.writes

    @property
    def may_overwrite(self) -> Buffer | None:
        return self.convolution.may_overwrite


class Packer:
    def __init__(self, instructions: Instructions, threads: int) -> None:
        self._instructions, self._threads = instructions, threads
        # The steps of a recurrent layer share their weights. The array is kept so that its id stays its own.
        self._packed: dict[tuple[int, Plan], tuple[Array, Buffer]] = {}

    def unpacked(self, step: Convolution, plan: Plan, weights: Buffer) -> KernelCall:
        """A call that has its memory, but none of its numbers."""
        parts = max(1, min(self._threads, step.geometry.products // _LEAST_SHARED_PRODUCTS))
        room = self._room(step.geometry, plan)
        scratch = Buffer("scratch", UINT8, parts * room.total) if room.total else None
        return KernelCall(step, plan, parts, room, weights, scratch=scratch)

    def call(self, step: Convolution, plan: Plan) -> KernelCall:
        g, name, weights = step.geometry, step.layers[0], step.weights
        if not isinstance(weights, Buffer):
            if (id(weights), plan) not in self._packed:
                packed = np.ascontiguousarray(_arranged(g, weights, plan, self._instructions.lanes))
                self._packed[id(weights), plan] = weights, weight_buffer(f"{name}.weights", packed)
            weights = self._packed[id(weights), plan][1]

        def per_filter(part: str, numbers: Array | None, dtype: type = np.float32) -> Buffer | None:
            if numbers is None:
                return None
            # A kernel reads whole vectors, and the direct one whole panels.
            width = (plan.vectors if plan.kernel == "direct" else 1) * self._instructions.lanes
            return weight_buffer(
                f"{name}.{part}",
                np.pad(
                    numbers.astype(dtype), (0, -(g.filters // (g.groups if plan.kernel == "direct" else 1)) % width)
                ),
            )

        call = self.unpacked(step, plan, weights)
        if step.x_grid is None or isinstance(step.weights, Buffer):
            return replace(call, start=per_filter("bias", step.bias))
        zero = step.x_grid.zero - 128 * (self._instructions.family == "aarch64")
        has_start = plan.form == Form.BYTES and plan.kernel != "depthwise" and zero != 0
        start = -zero * step.weights.reshape(g.filters, -1).sum(axis=1, dtype=np.int64) if has_start else None
        bias = per_filter("bias", np.zeros(g.filters) if step.bias is None else step.bias)
        return replace(
            call, start=per_filter("start", start, np.int32), scale=per_filter("scale", step.scales), bias=bias
        )

    def _room(self, g: Geometry, plan: Plan) -> Room:
        panel = plan.vectors * self._instructions.lanes
        if plan.kernel == "matvec":
            sizes = [0 if plan.form == Form.FLOATS else g.channels * plan.form + 3]
        elif plan.kernel == "depthwise":
            sizes = [0, 0, plan.band * round_up(g.channels, panel) * 4]
        elif plan.kernel == "winograd":
            # An odd number of lines between the points spreads them over the sets of the cache.
            lines = ceiling(plan.band * g.channels * plan.form, ALIGNMENT) | 1
            sizes = [plan.points * lines * ALIGNMENT, 0, (16 + plan.band * (plan.points + 1)) * panel * 4]
        else:
            _, runs, words, _ = runs_of(replace(g, filters=1), np.empty(g.depth, np.int8), plan.form).shape
            # A run that ends inside a word reads on to its end, where the weights are zero.
            is_whole = runs * words * 4 == g.depth * plan.form
            is_as_read = plan.form == Form.FLOATS or (plan.form == Form.BYTES and self._instructions.family == "x86_64")
            staged = g.reach(0, plan.band) * g.reach(1, g.output[1]) * g.channels * plan.form + 3
            sizes = [
                0 if is_as_read and is_whole and not g.is_padded else staged,
                runs * words * panel * 4 if plan.form == Form.SHORTS else 0,
                plan.band * g.output[1] * panel * 4,
            ]
        return Room(*(round_up(size, ALIGNMENT) for size in sizes))


def _in_panels(words: Array, panel: int) -> Array:
    """From [..., filters, words, elements] to [..., panels, words, filters of the panel, elements]."""
    *leading, filters, count, elements = words.shape
    if filters % panel:
        words = np.pad(words, [*((0, 0) for _ in leading), (0, -filters % panel), (0, 0), (0, 0)])
    return words.reshape(*leading, -1, panel, count, elements).swapaxes(-2, -3)


def _arranged(g: Geometry, weights: Array, plan: Plan, lanes: int) -> Array:
    panel, elements = plan.vectors * lanes, 4 // plan.form
    if plan.kernel == "depthwise":
        return _in_panels(weights.reshape(g.filters, -1, 1).astype(np.float32), lanes)
    if plan.kernel == "winograd":
        (down, scale_y), (across, scale_x) = (_TRANSFORMS[size] for size in plan.tile)
        transform = np.einsum("yi,xj->xyij", down, across).reshape(plan.points, 9).astype(np.float64)
        if plan.form == Form.FLOATS:
            transform /= scale_y * scale_x
        points = transform @ weights.reshape(g.filters, 9, g.channels).astype(np.float64)
        points = points.astype(np.float32 if plan.form == Form.FLOATS else np.int16)
        return _in_panels(points.reshape(g.filters, -1, elements), panel)
    words = runs_of(g, weights, plan.form).reshape(g.groups, g.filters // g.groups, -1, elements)
    if plan.kernel == "direct":
        return _in_panels(words, panel)
    whole = g.filters // panel * panel
    last = [_in_panels(words[:, whole:], round_up(g.filters - whole, lanes)).ravel()] if whole < g.filters else []
    return np.concatenate([*([_in_panels(words[:, :whole], panel).ravel()] if whole else []), *last])
