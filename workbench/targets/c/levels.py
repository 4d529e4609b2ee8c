"""Finding the integers behind the QuantizeLinear and DequantizeLinear layers around a convolution."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from workbench.compiler.ir.expressions import DType
from workbench.compiler.lower.layer import Layer, dtype_of
from workbench.network.graph import constant_of, operand
from workbench.network.tensors import Array
from workbench.targets.c.convolution import Grid

UINT8: DType = np.dtype(np.uint8)


@dataclass(frozen=True)
class Int8Operands:
    x: ir.Value
    # Of `x` as uint8. A signed tensor has 128 added to it.
    grid: Grid
    # With the filters first.
    weights: Array
    # For each filter, the product of both scales.
    scales: Array


def grid_of(node: ir.Node) -> Grid | None:
    """That of a QuantizeLinear or a DequantizeLinear, if it has one constant grid for the whole tensor."""
    scale, zero = constant_of(operand(node, 1)), constant_of(operand(node, 2)) if operand(node, 2) else np.zeros(1)
    if scale is None or zero is None or scale.size != 1 or scale.dtype != np.float32 or not 1e-30 < scale.item() < 1e30:
        return None
    return Grid(scale.item(), int(zero.item()))


def dequantizer_of(value: ir.Value | None) -> ir.Node | None:
    node = value.producer() if value is not None else None
    return node if node is not None and (node.domain, node.op_type) == ("", "DequantizeLinear") else None


def int8_operands(layer: Layer, filter_axis: int) -> Int8Operands | None:
    """None unless the layer's sums can be taken in int32, exactly."""
    of_x, of_weights = (dequantizer_of(operand(layer.node, index)) for index in (0, 1))
    if of_x is None or of_weights is None or (grid := grid_of(of_x)) is None:
        return None
    x, (levels, scales, zeros) = of_x.inputs[0], (constant_of(operand(of_weights, index)) for index in range(3))
    if (
        x is None
        or dtype_of(x) not in (UINT8, np.dtype(np.int8))
        or levels is None
        or scales is None
        or levels.ndim < 2
    ):
        return None
    axis = of_weights.attributes.get_int("axis") if "axis" in of_weights.attributes else 1
    if scales.size > 1 and (scales.ndim > 1 or (axis or 0) % levels.ndim != filter_axis):
        return None
    centred = np.moveaxis(levels, filter_axis, 0).astype(np.int32)
    if zeros is not None:
        centred -= zeros.reshape(-1, *(1,) * (levels.ndim - 1))
    weights = centred.astype(np.int8)
    if (
        not np.array_equal(weights, centred)
        or np.abs(centred).reshape(len(centred), -1).sum(axis=1).max() >= 2**31 // 255
    ):
        return None
    grid = grid if dtype_of(x) == UINT8 else Grid(grid.scale, grid.zero + 128)
    return Int8Operands(
        x, grid, weights, np.broadcast_to(scales.astype(np.float32).ravel() * np.float32(grid.scale), len(weights))
    )
