"""The step for LayerNormalization and Softmax over rows that lie in one piece: one pass, and one kernel."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from workbench.codegen.expressions import FLOAT64, Buffer, Load
from workbench.codegen.index import Index
from workbench.codegen.layer import Layer
from workbench.codegen.tensor import Tensor, weight_buffer

# A warp holds a row in its registers.
_LONGEST_ROW = 4096
# Fewer elements than this are left to loops, which share a kernel with their neighbours.
_FEWEST_ELEMENTS = 2**13


@dataclass(frozen=True)
class Rows:
    layers: tuple[str, ...]
    function: Literal["normalize", "softmax"]
    length: int
    x: Buffer
    writes: Buffer
    parameters: tuple[Buffer, ...] = ()
    epsilon: float = 0.0
    may_overwrite: None = None

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return (self.x, *self.parameters)

    @property
    def operations(self) -> int:
        return self.writes.count * (8 if self.function == "normalize" else 5)

    @property
    def width(self) -> int:
        """The elements that one instruction moves."""
        return next(n for n in (8, 4, 2, 1) if self.length % n == 0 and n * self.x.dtype.itemsize <= 16)

    @property
    def team(self) -> int:
        """The threads that share a row."""
        return min(32, 1 << (self.length // self.width - 1).bit_length())

    @property
    def threads(self) -> int:
        return self.writes.count // self.length * self.team


def rows(layer: Layer) -> Tensor | None:
    x, is_softmax = layer.input(0), layer.node.op_type == "Softmax"
    axis = layer.attribute("axis", 1 if is_softmax and layer.opset < 13 else -1)
    if x.rank == 0 or axis % x.rank != x.rank - 1 or x.dtype == FLOAT64 or layer.wants(1) or layer.wants(2):
        return None
    length = x.shape[-1]
    if not 8 <= length <= _LONGEST_ROW or x.count < _FEWEST_ELEMENTS:
        return None
    parameters = []
    for index, name in () if is_softmax else ((1, "scale"), (2, "bias")):
        array = layer.input(index).constant if layer.has(index) else np.zeros(length)
        if array is None or array.size != length or array.shape[-1] != length:
            return None
        parameters.append(weight_buffer(f"{layer.names[0]}.{name}", array.astype(x.dtype).ravel()))
    order = [*(axis for axis in x.natural_order() if axis != x.rank - 1), x.rank - 1]
    source = layer.program.packed(layer.claimed(x).transposed(order))
    writes, epsilon = Buffer(layer.names[-1], x.dtype, x.count), layer.attribute("epsilon", 1e-5)
    step = Rows(layer.names, "softmax" if is_softmax else "normalize", length, source, writes, (*parameters,), epsilon)
    layer.program.steps.append(step)
    return Tensor(x.shape, x.dtype, Load(writes, Index.packed(x.shape, order)))
