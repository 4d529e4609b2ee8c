"""The operations that a target may have a kernel for. Those that it has none for are decomposed into loops.

Operands are tensors with ONNX's order of axes, however they lie in memory, and may still be unevaluated. Each output is
a view of a buffer of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any, Literal, Self

import numpy as np

from workbench.compiler.ir.activations import Activation, activation_named
from workbench.compiler.ir.epilogue import Epilogue
from workbench.compiler.ir.expressions import FLOAT32, Buffer, Expression, kind_for, loads_in
from workbench.compiler.ir.geometry import Geometry, convolution_geometry
from workbench.compiler.ir.program import Operation
from workbench.compiler.ir.quantization import Quantization
from workbench.compiler.ir.tensor import Tensor
from workbench.compiler.ir.window import Window
from workbench.network.shapes.extents import largest
from workbench.network.tensors import Array

# What only some kernels can do: dimensions that are known only while running, a residual that is added after the
# activation, an output with gaps between its pixels, a mask that repeats along the batch, and heads of queries that
# share their keys and values.
Feature = Literal["symbols", "late_residual", "pitched_output", "periodic_mask", "grouped_heads"]


@dataclass(frozen=True, eq=False)
class TensorOperation(Operation):
    layers: tuple[str, ...]
    outputs: tuple[Tensor, ...]

    @property
    def operands(self) -> dict[str, Tensor]:
        """By the names of their fields."""
        return {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}

    def with_operands(self, change: Callable[[Tensor], Tensor]) -> Self:
        changed: dict[str, Any] = {name: change(x) for name, x in vars(self).items() if isinstance(x, Tensor)}
        return replace(self, **changed)

    @cached_property
    def reads(self) -> tuple[Buffer, ...]:
        return tuple(dict.fromkeys(load.buffer for x in self.operands.values() for load in loads_in(x.element)))

    @property
    def features(self) -> set[Feature]:
        return {"symbols"} if any(x.has_symbols for x in (*self.operands.values(), *self.outputs)) else set()

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    @property
    def writes(self) -> Buffer:
        return self.output.buffer

    @property
    def results(self) -> tuple[Buffer, ...]:
        return tuple(output.buffer for output in self.outputs)


@dataclass(frozen=True, eq=False)
class Contraction(TensorOperation):
    """Sums of products of `x` and `weights`, and an epilogue. The output lies with its filters last."""

    x: Tensor
    weights: Tensor
    epilogue: Epilogue = field(default=Epilogue(), kw_only=True)
    # In int8, `x` is uint8 with these parameters, the weights are int8 around zero, and no sum overflows int32.
    quantization: Quantization | None = field(default=None, kw_only=True)
    weight_scales: Array | None = field(default=None, kw_only=True)
    # Elementwise work follows that the epilogue could not take. As a loop, it would do that work too.
    has_unfused_tail: bool = field(default=False, kw_only=True)
    # Its output lies inside a concatenation, so a kernel must write just there, even if it is one pixel with no gaps.
    is_part: bool = field(default=False, kw_only=True)

    @property
    def axis(self) -> int:
        """The output's axis of filters."""
        raise NotImplementedError

    @property
    def weight_axis(self) -> int:
        """The weights' axis of filters."""
        raise NotImplementedError

    @property
    def filters(self) -> int:
        return self.output.shape[self.axis]

    @property
    def groups(self) -> int:
        return 1

    @property
    def depth(self) -> int:
        """The products in one sum."""
        return prod(self.weights.shape[self.weight_axis + 1 :])

    @property
    def has_constant_filters(self) -> bool:
        """Whether the weights are known, and are the same for every sample."""
        return self.weights.count == self.filters * self.depth and self.weights.constant is not None

    @property
    def pitch(self) -> int:
        """The elements from one pixel of the output to the next. It is more than the filters inside a concatenation."""
        if self.writes.count == self.output.count:
            return self.filters
        return (self.writes.count - self.filters) // max(1, self.output.count // self.filters - 1) or self.filters

    @property
    def features(self) -> set[Feature]:
        features = super().features
        if self.epilogue.adds_residual_last:
            features.add("late_residual")
        if self.writes.count != self.output.count:
            features.add("pitched_output")
        return features

    @property
    def is_projection(self) -> bool:
        """Whether each output pixel comes from one input pixel, with no more than a scale and a bias after."""
        return not (self.epilogue.residual or self.epilogue.activation or self.epilogue.quantization)

    @property
    def element(self) -> Expression:
        """The output as a function of `Total`, which is the sum of the real products."""
        kind = FLOAT32 if self.quantization else kind_for(self.x.dtype)
        return self.epilogue.expression(self.output.shape, self.axis, kind)

    @property
    def flops(self) -> int:
        return largest(2 * self.output.count * self.depth)

    @property
    def operands(self) -> dict[str, Tensor]:
        return super().operands | ({"residual": self.epilogue.residual} if self.epilogue.residual else {})

    def with_operands(self, change: Callable[[Tensor], Tensor]) -> Self:
        epilogue = self.epilogue
        epilogue = replace(epilogue, residual=change(epilogue.residual)) if epilogue.residual else epilogue
        return replace(self, x=change(self.x), weights=change(self.weights), epilogue=epilogue)

    def geometry(self, along: int = 1) -> Geometry:
        """Of a dense layer, or a convolution over one or two axes. One axis is the width, or with 0 the height."""
        raise NotImplementedError

    def filter_weights(self) -> Array:
        """The constant weights as [filters, *kernel, channels]. Floats come with the epilogue's scale in them."""
        array, scale = self.weights.constant, self.epilogue.scale
        assert array is not None
        array = np.moveaxis(array.reshape(array.shape[self.weight_axis :]), 1, -1)
        if scale is None or self.quantization:
            return array
        return array.astype(np.float32) * scale.astype(np.float32).reshape(-1, *(1,) * (array.ndim - 1))

    def sum_scales(self) -> Array:
        """In int8, what each filter's integer sum is multiplied by before the bias is added."""
        assert self.quantization is not None and self.weight_scales is not None
        scales: Array = self.weight_scales.astype(np.float64) * self.quantization.scale
        return scales if self.epilogue.scale is None else scales * self.epilogue.scale


@dataclass(frozen=True, eq=False)
class Conv(Contraction):
    """[batch, channels, ...] by [filters, channels of a group, *kernel], as ONNX's Conv."""

    window: Window

    @property
    def axis(self) -> int:
        return 1

    @property
    def weight_axis(self) -> int:
        return 0

    @property
    def groups(self) -> int:
        return self.x.shape[1] // self.weights.shape[1]

    @property
    def is_projection(self) -> bool:
        return super().is_projection and prod(self.window.kernel) == 1 and not any(self.window.before)

    def geometry(self, along: int = 1) -> Geometry:
        return convolution_geometry(self.x.shape, self.filters, self.groups, self.window, along)


@dataclass(frozen=True, eq=False)
class MatMul(Contraction):
    """[..., rows, depth] by [..., filters, depth]. The leading axes broadcast. With constant filters it is dense."""

    @property
    def axis(self) -> int:
        return self.output.rank - 1

    @property
    def weight_axis(self) -> int:
        return self.weights.rank - 2

    def geometry(self, along: int = 1) -> Geometry:
        return Geometry(self.output.count // self.filters, self.depth, self.filters)


@dataclass(frozen=True, eq=False)
class Attention(TensorOperation):
    """`softmax(scale * q @ transpose(k) + mask) @ v`, on tensors of [batch, heads, rows, depth]."""

    q: Tensor
    k: Tensor
    v: Tensor
    scale: float
    # It broadcasts to [batch, heads, queries, keys], or repeats along the batch as it does for the windows of images.
    mask: Tensor | None = None
    # Whether weights that are NaN become zeros, as those of a query whose every key is masked with -inf do.
    zeroes_masked_rows: bool = False

    @property
    def features(self) -> set[Feature]:
        is_periodic = self.mask is not None and self.mask.shape[0] not in (1, self.q.shape[0])
        own: dict[Feature, bool] = {"periodic_mask": is_periodic, "grouped_heads": self.group > 1}
        return super().features | {feature for feature, has in own.items() if has}

    @property
    def group(self) -> int:
        """How many neighbouring heads of the queries share each head of the keys and the values."""
        return self.q.shape[1] // self.k.shape[1]

    @property
    def flops(self) -> int:
        return largest(2 * (self.q.count + self.output.count) * self.k.shape[2])


@dataclass(frozen=True, eq=False)
class Norm(TensorOperation):
    """A softmax, or `(x - mean) / sqrt(variance + epsilon) * scale + bias`, over `axes`."""

    function: Literal["softmax", "layer_norm"]
    x: Tensor
    axes: tuple[int, ...]
    # Both broadcast to `x`.
    scale: Tensor | None = None
    bias: Tensor | None = None
    epsilon: float = 0.0

    @property
    def is_over_rows(self) -> bool:
        return self.axes == (self.x.rank - 1,)

    @property
    def flops(self) -> int:
        return largest(self.x.count) * (5 if self.function == "softmax" else 8)


Cell = Literal["rnn", "gru", "lstm"]
DEFAULT_ACTIVATIONS = {"rnn": ("tanh",), "gru": ("sigmoid", "tanh"), "lstm": ("sigmoid", "tanh", "tanh")}


@dataclass(frozen=True, eq=False)
class Recurrent(TensorOperation):
    """ONNX's RNN, GRU or LSTM, with its layouts and its order of gates, and with time as the first axis.

    The outputs are the hidden states of all time steps, the last hidden state, and an LSTM's last cell state.
    """

    cell: Cell
    x: Tensor
    weights: Tensor
    recurrence: Tensor
    bias: Tensor
    # For each direction, whether it runs backwards, and its activations.
    backwards: tuple[bool, ...]
    activations: tuple[tuple[Activation, ...], ...]
    first_hidden: Tensor | None = None
    first_memory: Tensor | None = None
    lengths: Tensor | None = None
    peepholes: Tensor | None = None
    clip: float | None = None
    input_forget: bool = False
    linear_before_reset: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether it is an LSTM or a GRU as PyTorch has them, with constant weights and sequences of one length."""
        usual = tuple(map(activation_named, DEFAULT_ACTIVATIONS[self.cell]))
        return (
            (self.cell == "lstm" or (self.cell == "gru" and self.linear_before_reset))
            and all(activations == usual for activations in self.activations)
            and all(x.constant is not None for x in (self.weights, self.recurrence, self.bias))
            and not (self.lengths or self.peepholes or self.input_forget or self.clip is not None)
        )

    @property
    def flops(self) -> int:
        return 2 * largest(prod(self.x.shape[:2])) * (self.weights.count + self.recurrence.count)


@dataclass(frozen=True, eq=False)
class Sort(TensorOperation):
    """The first few elements along the last axis in a stable order, and their positions. NaN is the largest value."""

    x: Tensor
    descending: bool


@dataclass(frozen=True, eq=False)
class Quantize(TensorOperation):
    """From float32 to the output's bytes. The output is row-major."""

    x: Tensor
    quantization: Quantization


@dataclass(frozen=True, eq=False)
class Dequantize(TensorOperation):
    """From bytes to float32. The output is row-major."""

    x: Tensor
    quantization: Quantization
