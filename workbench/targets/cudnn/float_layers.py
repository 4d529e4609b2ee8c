"""Large convolutions and dense layers of floats, with the bias, the residual and the activation after them."""

from dataclasses import replace
from math import inf, prod

import numpy as np
import onnx_ir as ir

from workbench.compiler.ir.expressions import FLOAT16, Buffer
from workbench.compiler.ir.tensor import Tensor, weight_buffer
from workbench.compiler.ir.window import Window
from workbench.compiler.lower.layer import FLOATS, Layer
from workbench.compiler.lower.operators.linear import convolution_window
from workbench.network.graph import computed_operands, source_layers
from workbench.network.tensors import Array
from workbench.targets.cudnn.activations import gated_activation
from workbench.targets.cudnn.convolution import Activation, Convolution
from workbench.targets.cudnn.depthwise import pack_depthwise
from workbench.targets.cudnn.fusing import Fusion, Open, clip_limits, data_of, dense_operands, with_data
from workbench.targets.cudnn.packing import Packed, pack_convolution, pack_dense

# Up to this many rows or multiplications, a generated loop does better: it shares a kernel with its
# neighbours and takes in any activation.
_FEW_ROWS = 4
_FEW_PRODUCTS = 2**18
_CLAMPS: dict[tuple[float, float] | None, Activation] = {(0, inf): "relu", (0, 6): "relu6"}
# No exporter spells an activation out in more.
_MOST_ACTIVATION_NODES = 10


def is_small(rows: int, products_per_row: int) -> bool:
    return rows <= _FEW_ROWS or rows * products_per_row <= _FEW_PRODUCTS


class FloatLayers(Fusion):
    """Each rule gives None for a layer that it leaves to the shared lowering."""

    def convolution(self, layer: Layer, in_half: bool = False) -> Tensor | None:
        window, x, weights = convolution_window(layer), layer.input(0), layer.input(1).constant
        bias = layer.input(2).constant if layer.has(2) else None
        if weights is None or (layer.has(2) and bias is None):
            return None
        packed = pack_depthwise(layer, x, weights, window) or self._packed_convolution(
            layer, replace(x, dtype=FLOAT16) if in_half else x, weights, window
        )
        return self.append(layer, _step(layer, packed, bias), packed.result) if packed else None

    def dense(self, layer: Layer) -> Tensor | None:
        weights = layer.input(1).constant if layer.dtype in FLOATS else None
        operands = None if weights is None else dense_operands(layer, layer.input(0), weights)
        packed = operands and self._packed_dense(layer, *operands[:2])
        return self.append(layer, _step(layer, packed, operands[2]), packed.result) if operands and packed else None

    def bare_convolution(self, layer: Layer, x: Tensor, weights: Tensor, window: Window) -> Tensor | None:
        """For a sum that is only part of a layer's work."""
        packed = self._packed_convolution(layer, x, weights.constant, window)
        return self.place(layer, _step(layer, packed, None), packed.result)[1] if packed else None

    def bare_dense(self, layer: Layer, rows: Tensor, columns: Tensor) -> Tensor | None:
        packed = self._packed_dense(layer, rows, columns.constant if columns.rank == 2 else None)
        return self.place(layer, _step(layer, packed, None), packed.result)[1] if packed else None

    def clamp(self, layer: Layer) -> Tensor | None:
        found, activation = self.only_for(layer, 0), _CLAMPS.get(clip_limits(layer))
        if not found or not activation:
            return None
        return self.append(layer, replace(found.step, activation=activation), found.layout, stays_open=False)

    def hard_swish(self, layer: Layer) -> Tensor | None:
        found = self.only_for(layer, 0)
        if not found or not found.step.geometry.is_depthwise:
            return None
        return self.append(layer, replace(found.step, activation="hard_swish"), found.layout, stays_open=False)

    def gate(self, layer: Layer, result: Tensor) -> Tensor | None:
        """`result` is the layer's own. It may end a GELU or a SiLU, which exporters often spell out."""
        source, nodes = self._only_source(layer.node)
        if source is None or source.step.residual or result.shape != source.layout.shape:
            return None
        activation = gated_activation(result.element, source.layout.load(source.step.writes))
        if activation is None:
            return None
        layers = (*source.step.layers, *(name for node in reversed(nodes) for name in source_layers(node)))
        step = replace(source.step, layers=layers, activation=activation)
        return self.append(layer, step, source.layout, stays_open=False)

    def add(self, layer: Layer) -> Tensor | None:
        for found, other in self.sides_of(layer):
            step, operand = found.step, layer.input(other)
            if operand.constant is not None:
                if (more := found.per_filter(operand.constant)) is None:
                    return None
                biases = data_of(step.bias).copy()
                biases[: found.layout.filters] += more
                return self.append(layer, replace(step, bias=with_data(step.bias, biases)), found.layout)
            can_add = step.residual is None and not step.geometry.is_depthwise
            if can_add and (operand.shape, operand.dtype) == (layer.shape, step.x.dtype):
                source = self.only_for(layer, other)
                if source and source.step.x.dtype == step.x.dtype and found.can_take_in(source):
                    step = replace(step, residual=source.step.writes, shortcut=source.step)
                else:
                    step = replace(step, residual=found.layout.buffer_of(operand, self.program))
                return self.append(layer, step, found.layout)
        return None

    def _only_source(self, last: ir.Node) -> tuple[Open | None, list[ir.Node]]:
        """The convolution that alone feeds a few nodes up to `last`, if nothing else reads it or them."""
        nodes, values, sources = [last], set(), set()
        for node in nodes:
            for value in computed_operands(node):
                values.add(value)
                producer = value.producer()
                if value in self.results:
                    sources.add(value)
                elif producer is None or len(nodes) > _MOST_ACTIVATION_NODES:
                    return None, []
                elif producer not in nodes:
                    nodes.append(producer)
        is_private = all(not value.is_graph_output() and set(value.consumers()) <= set(nodes) for value in values)
        return (self.results[sources.pop()], nodes) if len(sources) == 1 and is_private else (None, [])

    def _packed_convolution(self, layer: Layer, x: Tensor, weights: Array | None, window: Window) -> Packed | None:
        if weights is None or x.dtype not in FLOATS or len(window.kernel) > 2 or weights.shape[1] == 1 < x.shape[1]:
            return None
        if is_small(x.shape[0] * prod(window.positions), weights.size):
            return None
        return pack_convolution(self.program, layer.claimed(x), weights, window)

    def _packed_dense(self, layer: Layer, x: Tensor, weights: Array | None) -> Packed | None:
        if weights is None or x.dtype not in FLOATS or is_small(prod(x.shape[:-1]), weights.size):
            return None
        return pack_dense(self.program, layer.claimed(x), weights)


def _step(layer: Layer, packed: Packed, bias: Array | None) -> Convolution:
    name, dtype = layer.names[0], packed.x.dtype
    biases = np.zeros(packed.geometry.filters, dtype)
    biases[: packed.result.filters] = 0 if bias is None else bias.ravel()
    return Convolution(
        layers=layer.names,
        geometry=packed.geometry,
        x=packed.x,
        weights=weight_buffer(f"{name}.weights", packed.weights.astype(dtype, copy=False)),
        bias=weight_buffer(f"{name}.bias", biases),
        writes=Buffer(name, dtype, packed.geometry.outputs),
    )
