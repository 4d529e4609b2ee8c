"""The ways in which the kernels can compute a convolution, with an estimate of which is the fastest.

A candidate is a kernel, the type that it multiplies, and how it is blocked for the registers and the caches. A 3×3
layer of floats has, for instance, the direct kernel in bands of several heights, and Winograd's with three sizes of
tile. The estimate counts multiplications and the bytes of weights. It drops the hopeless ones, and autotuning times
the rest.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from math import prod
from typing import Literal

import numpy as np

from workbench.compiler.ir.expressions import Buffer
from workbench.compiler.ir.geometry import Geometry, Pair
from workbench.network.shapes.extents import is_open, largest, lowest, maximum
from workbench.network.tensors import Array
from workbench.targets.c.instructions import Instructions
from workbench.targets.c.kernels.convolution import Convolution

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


class OperandType(IntEnum):
    """What is multiplied, by the bytes of one element."""

    INT8 = 1
    INT16 = 2
    FP32 = 4


@dataclass(frozen=True)
class Candidate:
    kernel: Literal["direct", "winograd", "depthwise", "matvec"]
    operand: OperandType
    # As wb_conv has them, in kernels/conv.h.
    vectors: int = 1
    band: int = 1
    # The outputs of one of Winograd's tiles.
    tile: Pair = (1, 1)

    def __str__(self) -> str:
        tile = " {}×{}".format(*self.tile) * (self.kernel == "winograd")
        return f"{self.kernel}{tile} in {self.operand.name.lower()}, {self.vectors} vectors, bands of {self.band}"

    @property
    def points(self) -> int:
        return (self.tile[0] + 2) * (self.tile[1] + 2)


def ceil_div(number: int, divisor: int) -> int:
    return -(-number // divisor)


def candidates_for(conv: Convolution, instructions: Instructions, winograd: bool) -> list[Candidate]:
    """Those worth timing, with the likely fastest first."""
    g, operand = conv.geometry.at_largest, _operand_type(conv, instructions)
    vectors = instructions.panel_vectors(g.filters // g.groups)
    if isinstance(conv.weights, Buffer):
        return [Candidate("direct", operand, vectors, band) for band in _bands(g, operand)]
    if 1 < g.groups == g.channels == g.filters and (operand == OperandType.FP32 or g.depth * 255 * 128 < 2**24):
        width = lowest(conv.geometry.output[1])  # A band has to fit the narrowest image.
        return [Candidate("depthwise", operand, band=_even(width, _MOST_DEPTHWISE_PIXELS))]
    if (g.pixels, g.groups, g.input, g.kernel, g.padding) == (1, 1, (1, 1), (1, 1), (0, 0)):
        return [Candidate("matvec", operand, MATVEC_VECTORS)]
    bands = _bands(g, operand)
    candidates = [Candidate("direct", operand, vectors, band) for band in bands]
    others = (
        n for n in instructions.vectors if n not in (1, vectors) and g.filters // g.groups >= n * instructions.lanes
    )
    candidates += [Candidate("direct", operand, other, bands[0]) for other in others]
    candidates += _winograd_candidates(conv, instructions, vectors) if winograd else ()
    costs = {candidate: _cycles(g, candidate, instructions) for candidate in candidates}
    return sorted(
        (candidate for candidate in costs if costs[candidate] < 1.6 * min(costs.values())), key=costs.__getitem__
    )


def fitted(candidate: Candidate, g: Geometry) -> Candidate:
    """Bands are chosen for the largest size. At any other they are equal again, and hold about as many pixels."""
    rows, width = g.output
    if candidate.kernel != "direct" or not is_open(rows, width):
        return candidate
    most, rows = candidate.band * largest(width) // width, maximum(rows, 1)
    multiple = 12 if width == 1 and most % 12 == 0 else 1
    return replace(candidate, band=ceil_div(ceil_div(rows, ceil_div(rows, most)), multiple) * multiple)


def runs_of(g: Geometry, weights: Array, operand: OperandType) -> Array:
    """The weights as filters, runs of neighbouring inputs, words, and the elements of a word."""
    joins_taps = g.groups == 1 and g.dilation[1] == 1
    runs = weights.reshape(g.filters, g.kernel[0] if joins_taps else prod(g.kernel), -1)
    if missing := -runs.shape[2] % (4 // operand):
        runs = np.pad(runs, ((0, 0), (0, 0), (0, missing)))
    return runs.reshape(*runs.shape[:2], -1, 4 // operand)


def _operand_type(conv: Convolution, instructions: Instructions) -> OperandType:
    if conv.x_quantization is None or isinstance(conv.weights, Buffer):
        return OperandType.FP32
    if instructions.has_dot:
        return OperandType.INT8
    # x86 can also multiply bytes and add pairs of the products in 16 bits, which holds 255 times 128.
    pairs = runs_of(conv.geometry, conv.weights, OperandType.INT16).astype(np.int16)
    is_safe = instructions.family == "x86_64" and np.abs(pairs[..., 0] + pairs[..., 1]).max() <= 128
    return OperandType.INT8 if is_safe else OperandType.INT16


def _even(count: int, most: int) -> int:
    """The size of equal shares that are no larger than `most`."""
    return ceil_div(count, ceil_div(count, max(1, most)))


def _bands(g: Geometry, operand: OperandType) -> list[int]:
    rows, width = g.output
    long = _BAND_BYTES // (g.stride[0] * g.input[1] * g.channels * operand)
    long = max(min(long, 8 * _SHORT_BAND_PIXELS // width), ceil_div(_SHORT_BAND_PIXELS // 2, width))
    short = min(long, ceil_div(_SHORT_BAND_PIXELS, width))
    sizes = (
        (short, long, short // 4)
        if g.filters * g.depth * operand <= _RESIDENT_WEIGHT_BYTES
        else (long, 2 * long, short)
    )
    # A dense layer's rows are single pixels, which fill whole tiles in twelves.
    multiple = 12 if width == 1 else 1
    return list(dict.fromkeys(min(rows, ceil_div(_even(rows, size), multiple) * multiple) for size in sizes))


def _tiles(g: Geometry, tile: Pair) -> int:
    return g.batch * ceil_div(g.output[0], tile[0]) * ceil_div(g.output[1], tile[1])


def _winograd_candidates(conv: Convolution, instructions: Instructions, vectors: int) -> Iterator[Candidate]:
    g, operand = conv.geometry.at_largest, OperandType.INT16 if conv.x_quantization else OperandType.FP32
    if (g.kernel, g.stride, g.dilation, g.groups) != ((3, 3), (1, 1), (1, 1), 1) or g.channels * operand % (
        4 * instructions.lanes
    ):
        return
    largest_sum = 0
    if conv.x_quantization and not isinstance(conv.weights, Buffer):
        weights, zero = conv.weights.reshape(g.filters, -1), conv.x_quantization.zero
        up, down = np.maximum(weights, 0).sum(axis=1), -np.minimum(weights, 0).sum(axis=1)
        largest_sum = max(((255 - zero) * up + zero * down).max(), (zero * up + (255 - zero) * down).max())
    for tile, lost_bits in (((4, 4), 6), ((4, 2), 4), ((2, 2), 2)):
        if largest_sum < 2 ** (31 - lost_bits):
            tile_bytes, tiles = (tile[0] + 2) * (tile[1] + 2) * g.channels * operand, _tiles(g, tile)
            most = max(24, _BAND_BYTES // tile_bytes)
            for size in (most + 4, 2 * most + 8, 12):
                yield Candidate(
                    "winograd",
                    operand,
                    vectors,
                    min(tiles, ceil_div(_even(tiles, size), 6) * 6 if size > 12 else 12),
                    tile,
                )


def _cycles(g: Geometry, candidate: Candidate, instructions: Instructions) -> float:
    """It ranks kernels and tiles, and does not tell the bands or the panels of one apart."""
    lanes = instructions.lanes
    products_a_cycle = (
        2 * lanes * (4 // candidate.operand if instructions.has_dot else 1 + (candidate.operand != OperandType.FP32))
    )
    filters = g.groups * ceil_div(g.filters // g.groups, lanes) * lanes
    if candidate.kernel == "direct":
        weight_bytes = filters * g.depth * (4 if candidate.operand == OperandType.FP32 else 1)
        arithmetic = g.pixels * filters * g.depth / products_a_cycle
    else:
        points, weight_bytes = (
            _tiles(g, candidate.tile) * candidate.points,
            candidate.points * g.channels * filters * candidate.operand,
        )
        transforms = (g.channels * candidate.operand / 4 + filters) / lanes * _TRANSFORM_CYCLES
        arithmetic = points * (g.channels * filters / products_a_cycle + transforms)
    memory = weight_bytes / _BYTES_A_CYCLE
    return max(arithmetic, memory) + min(arithmetic, memory) / 4
