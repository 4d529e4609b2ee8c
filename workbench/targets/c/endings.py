"""Joining what follows a convolution to it: a bias, a residual, any activation, and the rounding to bytes.

A layer joins by adding a longer copy of the step. The shorter one is dropped once nothing reads it.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from workbench.compiler.ir.expressions import (
    FLOAT32,
    Apply,
    Buffer,
    Expression,
    Load,
    Number,
    Total,
    kind_of,
    loads_in,
    rewritten,
    size_of,
    walk,
)
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.tensor import Tensor
from workbench.compiler.lower.layer import Layer
from workbench.compiler.passes.fuse_loops import LARGEST_EXPRESSION
from workbench.compiler.schedule.vectorizable import is_vector_activation
from workbench.targets.c.convolution import Convolution
from workbench.targets.c.levels import UINT8, dequantizer_of, grid_of


@dataclass(frozen=True)
class _Reading:
    """A tensor that is computed from each element of a step's result, which lies in memory in `order`."""

    layer: Layer
    tensor: Tensor
    load: Load
    order: tuple[int, ...]

    def arranged(self, element: Expression) -> Tensor:
        return replace(self.tensor, element=element, dtype=FLOAT32).transposed(self.order)


class Endings:
    def __init__(self) -> None:
        self._steps: dict[Buffer, Convolution] = {}
        # The values that are a step's result, or are yet to be computed from it.
        self._values: dict[Buffer, list[ir.Value]] = defaultdict(list)

    def add(self, layer: Layer, step: Convolution) -> None:
        layer.program.steps.append(step)
        if step.grid is None:
            self._steps[step.writes] = step

    def joined(self, layer: Layer, tensor: Tensor) -> Tensor:
        """`tensor` as the result of a longer step if it can be, and otherwise as it is."""
        for reading in self._readings(layer, tensor) if kind_of(tensor.element) == FLOAT32 else ():
            step, load = self._steps[reading.load.buffer], reading.load
            element = rewritten(tensor.element, lambda part, load=load: Total() if part == load else part)  # type: ignore[misc]
            longer = _extended(step, element, reading)
            if longer is step:
                tensor = replace(tensor, layers=tuple(name for name in tensor.layers if name not in step.layers))
            elif longer:
                tensor = self._replaced(reading, longer)
                break
        for load in loads_in(tensor.element):
            if load.buffer in self._steps:
                self._values[load.buffer].append(layer.node.outputs[0])
        return tensor

    def rounded(self, layer: Layer) -> Tensor | None:
        """The result of a QuantizeLinear, if the step before it can give that."""
        grid, x = grid_of(layer.node), layer.tensors.get(layer.node.inputs[0])  # type: ignore[arg-type]
        if grid is None or x is None or layer.dtype != UINT8 or not isinstance(x.element, Load):
            return None
        for reading in self._readings(layer, replace(x, dtype=UINT8)):
            step = self._steps[reading.load.buffer]
            return self._replaced(reading, replace(step, grid=grid, writes=replace(step.writes, dtype=UINT8)))
        return None

    def _readings(self, layer: Layer, tensor: Tensor) -> list[_Reading]:
        """For each step whose result nothing else is going to read, the latest first."""
        loads, readings = loads_in(tensor.element), []
        for load in (load for load in loads if load.buffer in self._steps):
            order, values = replace(tensor, element=load).natural_order(), self._values[load.buffer]
            in_step = Load(load.buffer, Index.packed(tensor.shape, order))
            if tensor.count != load.buffer.count or any(x != in_step for x in loads if x.buffer is load.buffer):
                continue
            readers = {layer.node, *(value.producer() for value in values)}
            if not any(value.is_graph_output() or set(value.consumers()) - readers for value in values):
                readings.append(_Reading(layer, tensor, load, order))
        if len(readings) > 1:
            readings.sort(key=lambda reading: -list(self._steps).index(reading.load.buffer))
        return readings

    def _replaced(self, reading: _Reading, step: Convolution) -> Tensor:
        layers = tuple(dict.fromkeys(step.layers + reading.tensor.layers))
        step = replace(step, layers=layers, writes=replace(step.writes, name=layers[-1]))
        self.add(reading.layer, step)
        return replace(reading.tensor, element=replace(reading.load, buffer=step.writes), layers=())


def _extended(step: Convolution, element: Expression, reading: _Reading) -> Convolution | None:
    """The step that gives `element`, where `Total` stands for what `step` gives."""
    if isinstance(element, Total):
        return step
    if isinstance(element, Apply) and len(element.arguments) == 2:
        for own, other in (element.arguments, element.arguments[::-1]):
            if Total() in walk(own) and Total() not in walk(other):
                inner = _extended(step, own, reading)
                if inner and inner.activation is None and (longer := _with(inner, element.function, other, reading)):
                    return longer
    earlier = step.activation or Total()
    activation = rewritten(element, lambda part: earlier if isinstance(part, Total) else part)
    if size_of(activation) <= LARGEST_EXPRESSION and is_vector_activation(activation):
        return replace(step, activation=activation)
    return None


def _with(step: Convolution, function: str, other: Expression, reading: _Reading) -> Convolution | None:
    if function in ("max", "min") and isinstance(other, Number) and not math.isnan(other.value):
        limit = max if function == "max" else min
        return replace(step, low=limit(step.low, other.value), high=limit(step.high, other.value))
    if function != "add" or (step.low, step.high) != (-math.inf, math.inf):
        return None
    added = reading.arranged(other)
    if (numbers := added.constant) is not None:
        rows = numbers.reshape(-1, step.geometry.filters)
        if not (rows == rows[0]).all():
            return None
        return replace(step, bias=rows[0].astype(np.float32) + (0 if step.bias is None else step.bias))
    # What is broadcast would have to be written out in full.
    if step.residual or not any(load.buffer.count >= added.count for load in loads_in(other)):
        return None
    layer = reading.layer
    for value in layer.node.inputs:
        node = dequantizer_of(value)
        if node and value in layer.tensors and layer.tensors[value].element == other and (grid := grid_of(node)):
            levels = layer.tensors.get(node.inputs[0])  # type: ignore[arg-type]
            if levels and levels.dtype == UINT8 and levels.shape == reading.tensor.shape:
                return replace(
                    step, residual=layer.program.packed(levels.transposed(reading.order)), residual_grid=grid
                )
    return replace(step, residual=layer.program.packed(added))
