"""A convolution's or a dense layer's weights in one layout, whatever its operator."""

import math
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from workbench.network.editor import GraphEditor
from workbench.network.graph import constant_of, operand, shape_of
from workbench.network.tensors import Array

# No sum of a layer comes near this, and a mask of the lowest float lies far beyond it.
_LARGEST_BIAS = 1e15


@dataclass(frozen=True)
class Weights:
    node: ir.Node
    # Outputs × inputs of one group × kernel.
    values: Array
    bias: Array | None
    # Of the output channels, in the weights as the operator takes them.
    axis: int

    @classmethod
    def of(cls, node: ir.Node) -> "Weights | None":
        """None unless it is a Conv, Gemm or MatMul in fp32 with one computed operand and at most a plain bias."""
        if node.domain or node.op_type not in ("Conv", "Gemm", "MatMul") or constant_of(node.inputs[0]) is not None:
            return None
        stored, bias = constant_of(node.inputs[1]), constant_of(operand(node, 2))
        if stored is None or stored.dtype != np.float32 or (bias is None and operand(node, 2) is not None):
            return None
        if bias is not None and is_mask(bias):
            return None
        if node.op_type == "Conv":
            return cls(node, stored.reshape(*stored.shape[:2], -1), bias, 0)
        is_scaled = any(node.attributes.get_float(name, 1.0) != 1 for name in ("alpha", "beta"))
        if stored.ndim != 2 or is_scaled or node.attributes.get_int("transA") == 1:
            return None
        if bias is not None and bias.ndim == 2 and len(bias) > 1:
            return None
        axis = 0 if node.attributes.get_int("transB") == 1 else 1
        values = np.moveaxis(stored, axis, 0)[..., None]
        return cls(node, values, None if bias is None else np.broadcast_to(bias.reshape(-1), len(values)), axis)

    @property
    def source(self) -> ir.Value:
        assert self.node.inputs[0] is not None
        return self.node.inputs[0]

    @property
    def groups(self) -> int:
        return self.node.attributes.get_int("group") or 1

    @property
    def input_channels(self) -> int:
        return int(self.groups * self.values.shape[1])

    @property
    def is_depthwise(self) -> bool:
        return self.groups == len(self.values) == self.input_channels > 1

    @property
    def work(self) -> int:
        """Multiplications for one sample."""
        return int(self.values[0].size * max(values_in(self.node.outputs[0]), len(self.values)))

    def spread(self, by_input: Array) -> Array:
        """A number for each input channel, shaped to multiply `values`."""
        by_group = np.reshape(by_input, (self.groups, -1, 1))
        return by_group if self.groups == 1 else np.repeat(by_group, len(self.values) // self.groups, axis=0)

    def power_by_input(self) -> Array:
        """The sum of the squares of the weights that read each input channel."""
        grouped = self.values.reshape(self.groups, -1, *self.values.shape[1:])
        return np.asarray(np.einsum("goik,goik->gi", grouped, grouped), np.float64).ravel()

    def as_stored(self, values: Array) -> Array:
        stored = self.node.inputs[1]
        assert stored is not None and stored.shape is not None
        return values.reshape(stored.shape.numpy()) if self.axis == 0 else values[..., 0].T

    def store(self, editor: GraphEditor, values: Array, bias: Array | None) -> None:
        """As new tensors, since other layers may share the old ones."""
        name = self.node.name
        self.node.replace_input_with(1, editor.weight(f"{name}.weight", self.as_stored(values.astype(np.float32))))
        if bias is not None:
            self.node.replace_input_with(2, editor.weight(f"{name}.bias", bias.astype(np.float32)))


def is_mask(addend: Array) -> bool:
    """Whether it holds numbers that blot out what they are added to. No int32 bias can stand for those."""
    return not (np.abs(addend) < _LARGEST_BIAS).all()


def values_in(tensor: ir.Value) -> int:
    """For one sample. An open dimension counts as 1."""
    return math.prod(size for size in (shape_of(tensor) or ())[1:] if isinstance(size, int))
