"""The ways in which the kernels can compute a convolution, and an estimate of which is the fastest."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from math import prod
from typing import Literal

import numpy as np

from workbench.compiler.ir.expressions import Buffer
from workbench.network.tensors import Array
from workbench.targets.c.convolution import Convolution, Geometry, Pair
from workbench.targets.c.instructions import Instructions

MATVEC_VECTORS = 8
_MOST_DEPTHWISE_PIXELS = 8
# What a band of the input may take of the second-level cache, which the weights pass through too.
_BAND_BYTES = 192 * 1024
# Weights of up to this size stay in that cache, so a band need be no longer than a few tiles.
_RESIDENT_WEIGHT_BYTES = 128 * 1024
_SHORT_BAND_PIXELS = 96
# For the estimate: the bytes that main memory gives in a cycle, and the cycles to transform a vector for each point.
_BYTES_A_CYCLE = 5
_TRANSFORM_CYCLES = 3.5


class Form(IntEnum):
    """What is multiplied, by the bytes of one element."""

    BYTES = 1
    SHORTS = 2
    FLOATS = 4


@dataclass(frozen=True)
class Plan:
    kernel: Literal["direct", "winograd", "depthwise", "matvec"]
    form: Form
    # As wb_layer has them, in kernels/layer.h.
    vectors: int = 1
    band: int = 1
    # The outputs of one of Winograd's tiles.
    tile: Pair = (1, 1)

    def __str__(self) -> str:
        tile = " {}×{}".format(*self.tile) * (self.kernel == "winograd")
        return f"{self.kernel}{tile} on {self.form.name.lower()}, {self.vectors} vectors, bands of {self.band}"

    @property
    def points(self) -> int:
        return (self.tile[0] + 2) * (self.tile[1] + 2)


def ceiling(number: int, divisor: int) -> int:
    return -(-number // divisor)


def best_vectors(filters: int, instructions: Instructions) -> int:
    """A wide tile loads less for each multiplication, and wastes more on a last panel that is not full."""

    def cost(vectors: int) -> float:
        slowness = 1.5 if vectors == 1 else 1 + 0.03 * instructions.vectors.index(vectors)
        return ceiling(filters, vectors * instructions.lanes) * vectors * slowness

    return min(instructions.vectors, key=cost)


def plans_for(step: Convolution, instructions: Instructions, winograd: bool) -> list[Plan]:
    """Those worth timing, with the likely fastest first."""
    g, form = step.geometry, _form(step, instructions)
    vectors = best_vectors(g.filters // g.groups, instructions)
    if isinstance(step.weights, Buffer):
        return [Plan("direct", form, vectors, band) for band in _bands(g, form)]
    if 1 < g.groups == g.channels == g.filters and (form == Form.FLOATS or g.depth * 255 * 128 < 2**24):
        tiles = ceiling(g.output[1], _MOST_DEPTHWISE_PIXELS)
        return [Plan("depthwise", form, band=ceiling(g.output[1], tiles))]
    if (g.pixels, g.groups, g.input, g.kernel, g.before) == (1, 1, (1, 1), (1, 1), (0, 0)):
        return [Plan("matvec", form, MATVEC_VECTORS)]
    bands = _bands(g, form)
    plans = [Plan("direct", form, vectors, band) for band in bands]
    others = (
        n for n in instructions.vectors if n not in (1, vectors) and g.filters // g.groups >= n * instructions.lanes
    )
    plans += [Plan("direct", form, other, bands[0]) for other in others]
    plans += _winograd_plans(step, instructions, vectors) if winograd else ()
    costs = {plan: _cycles(g, plan, instructions) for plan in plans}
    return sorted((plan for plan in costs if costs[plan] < 1.6 * min(costs.values())), key=costs.__getitem__)


def runs_of(g: Geometry, weights: Array, form: Form) -> Array:
    """The weights as filters, runs of neighbouring inputs, words, and the elements of a word."""
    joins_taps = g.groups == 1 and g.dilation[1] == 1
    runs = weights.reshape(g.filters, g.kernel[0] if joins_taps else prod(g.kernel), -1)
    if missing := -runs.shape[2] % (4 // form):
        runs = np.pad(runs, ((0, 0), (0, 0), (0, missing)))
    return runs.reshape(*runs.shape[:2], -1, 4 // form)


def _form(step: Convolution, instructions: Instructions) -> Form:
    if step.x_grid is None or isinstance(step.weights, Buffer):
        return Form.FLOATS
    if instructions.has_dot:
        return Form.BYTES
    # x86 can also multiply bytes and add pairs of the products in 16 bits, which holds 255 times 128.
    pairs = runs_of(step.geometry, step.weights, Form.SHORTS).astype(np.int16)
    is_safe = instructions.family == "x86_64" and np.abs(pairs[..., 0] + pairs[..., 1]).max() <= 128
    return Form.BYTES if is_safe else Form.SHORTS


def _even(count: int, most: int) -> int:
    """The size of equal shares that are no larger than `most`."""
    return ceiling(count, ceiling(count, max(1, most)))


def _bands(g: Geometry, form: Form) -> list[int]:
    rows, width = g.output
    long = _BAND_BYTES // (g.stride[0] * g.input[1] * g.channels * form)
    long = max(min(long, 8 * _SHORT_BAND_PIXELS // width), ceiling(_SHORT_BAND_PIXELS // 2, width))
    short = min(long, ceiling(_SHORT_BAND_PIXELS, width))
    sizes = (
        (short, long, short // 4) if g.filters * g.depth * form <= _RESIDENT_WEIGHT_BYTES else (long, 2 * long, short)
    )
    # A dense layer's rows are single pixels, which fill whole tiles in twelves.
    multiple = 12 if width == 1 else 1
    return list(dict.fromkeys(min(rows, ceiling(_even(rows, size), multiple) * multiple) for size in sizes))


def _tiles(g: Geometry, tile: Pair) -> int:
    return g.batch * ceiling(g.output[0], tile[0]) * ceiling(g.output[1], tile[1])


def _winograd_plans(step: Convolution, instructions: Instructions, vectors: int) -> Iterator[Plan]:
    g, form = step.geometry, Form.SHORTS if step.x_grid else Form.FLOATS
    if (g.kernel, g.stride, g.dilation, g.groups) != ((3, 3), (1, 1), (1, 1), 1) or g.channels * form % (
        4 * instructions.lanes
    ):
        return
    largest = 0
    if step.x_grid and not isinstance(step.weights, Buffer):
        weights, zero = step.weights.reshape(g.filters, -1), step.x_grid.zero
        up, down = np.maximum(weights, 0).sum(axis=1), -np.minimum(weights, 0).sum(axis=1)
        largest = max(((255 - zero) * up + zero * down).max(), (zero * up + (255 - zero) * down).max())
    for tile, lost_bits in (((4, 4), 6), ((4, 2), 4), ((2, 2), 2)):
        if largest < 2 ** (31 - lost_bits):
            tile_bytes, tiles = (tile[0] + 2) * (tile[1] + 2) * g.channels * form, _tiles(g, tile)
            most = max(24, _BAND_BYTES // tile_bytes)
            for size in (most + 4, 2 * most + 8, 12):
                yield Plan(
                    "winograd", form, vectors, min(tiles, ceiling(_even(tiles, size), 6) * 6 if size > 12 else 12), tile
                )


def _cycles(g: Geometry, plan: Plan, instructions: Instructions) -> float:
    """It ranks kernels and tiles, and does not tell the bands or the panels of one apart."""
    lanes = instructions.lanes
    products_a_cycle = 2 * lanes * (4 // plan.form if instructions.has_dot else 1 + (plan.form != Form.FLOATS))
    filters = g.groups * ceiling(g.filters // g.groups, lanes) * lanes
    if plan.kernel == "direct":
        weight_bytes = filters * g.depth * (4 if plan.form == Form.FLOATS else 1)
        arithmetic = g.pixels * filters * g.depth / products_a_cycle
    else:
        points, weight_bytes = _tiles(g, plan.tile) * plan.points, plan.points * g.channels * filters * plan.form
        transforms = (g.channels * plan.form / 4 + filters) / lanes * _TRANSFORM_CYCLES
        arithmetic = points * (g.channels * filters / products_a_cycle + transforms)
    memory = weight_bytes / _BYTES_A_CYCLE
    return max(arithmetic, memory) + min(arithmetic, memory) / 4
