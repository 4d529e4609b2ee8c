"""Convolutions that the layers after them may still join.

A layer joins by adding a longer copy of the convolution's step. The shorter one is then dropped, as unused.
"""

from dataclasses import dataclass, replace
from math import prod

import onnx_ir as ir

from workbench.compiler.ir.expressions import Buffer
from workbench.compiler.ir.program import Program
from workbench.compiler.ir.tensor import Tensor
from workbench.compiler.lower.layer import Layer
from workbench.network.tensors import Array
from workbench.targets.cudnn.convolution import Convolution
from workbench.targets.cudnn.packing import ChannelsLast


@dataclass(frozen=True)
class Open:
    step: Convolution
    layout: ChannelsLast

    def can_take_in(self, other: "Open") -> bool:
        """Whether `other` can be this one's shortcut: a kernel that does both walks their pixels together."""
        own, theirs = self.step.geometry, other.step.geometry
        same_pixels = (own.batch, own.output) == (theirs.batch, theirs.output)
        return other.step.is_projection and other.layout == self.layout and same_pixels

    def per_filter(self, constant: Array | None) -> Array | None:
        """A constant that is added to the result, if it has one number for each filter."""
        shape, axis = self.layout.shape, self.layout.axis
        if constant is None or constant.ndim > len(shape):
            return None
        return (
            constant.ravel() if constant.size == ((1,) * (len(shape) - constant.ndim) + constant.shape)[axis] else None
        )


class Fusion:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.results: dict[ir.Value | None, Open] = {}

    def only_for(self, layer: Layer, index: int) -> Open | None:
        """The convolution that gives one of a layer's inputs, if nothing else reads that."""
        value = layer.node.inputs[index]
        is_shared = value is None or len(value.uses()) > 1 or value.is_graph_output()
        return None if is_shared else self.results.get(value)

    def sides_of(self, layer: Layer) -> list[tuple[Open, int]]:
        """For a sum of two, each convolution that could add the other operand, and that operand's index."""
        if len(layer.node.inputs) != 2 or layer.attribute("axis") is not None:
            return []
        operands = [self.only_for(layer, index) for index in (0, 1)]
        # Where both are convolutions, the one that can be a shortcut is left to be the residual.
        order = (0, 1) if operands[1] and operands[1].step.is_projection else (1, 0)
        return [(found, 1 - own) for own in order if (found := operands[own]) and found.layout.shape == layer.shape]

    def place(self, layer: Layer, step: Convolution, layout: ChannelsLast) -> tuple[Convolution, Tensor]:
        """Add a step that ends with this layer's work."""
        writes = replace(step.writes, name=layer.names[-1])
        step = replace(step, layers=tuple(dict.fromkeys(step.layers + layer.names)), writes=writes)
        self.program.steps.extend([step.shortcut, step] if step.shortcut else [step])
        result = layout.view(writes)
        # The filters that were added for alignment meet weights of zero, so the next convolution reads it as it is.
        self.program.remember(layout.arranged(result), layout.shape[layout.axis], writes)
        return step, result

    def append(self, layer: Layer, step: Convolution, layout: ChannelsLast, stays_open: bool = True) -> Tensor:
        """The same where the step's result is the layer's own."""
        step, result = self.place(layer, step, layout)
        if stays_open:
            self.results[layer.node.outputs[0]] = Open(step, layout)
        return replace(result, dtype=layer.dtype)


def with_data(buffer: Buffer, data: Array) -> Buffer:
    assert data.size == buffer.count
    return replace(buffer, data=data.astype(buffer.dtype))


def data_of(buffer: Buffer) -> Array:
    assert buffer.data is not None
    return buffer.data


def dense_operands(layer: Layer, x: Tensor, weights: Array) -> tuple[Tensor, Array, Array | None] | None:
    """A Gemm's or a MatMul's rows, [outputs, inputs] weights and bias, if it is a plain dense layer."""
    bias = layer.input(2).constant if layer.has(2) else None
    if weights.ndim != 2 or x.rank < 2 or layer.attribute("alpha", 1.0) != 1.0 or layer.attribute("beta", 1.0) != 1.0:
        return None
    if layer.has(2) and (bias is None or bias.size != prod(bias.shape[-1:])):
        return None
    x = x.moved(0, 1) if layer.attribute("transA") else x
    weights = weights if layer.attribute("transB") else weights.T
    return (x, weights, bias) if x.shape[-1] == weights.shape[1] else None


def clip_limits(layer: Layer) -> tuple[float, float] | None:
    """Those of a Relu or a Clip, if they are constants."""
    if layer.node.op_type == "Relu":
        return 0.0, float("inf")
    limits = []
    for index, name, default in ((1, "min", "-inf"), (2, "max", "inf")):
        limit = layer.constant(index) if layer.has(index) else layer.attribute(name, float(default))
        if limit is None:
            return None
        limits.append(float(limit if isinstance(limit, float) else limit.item()))
    return limits[0], limits[1]
