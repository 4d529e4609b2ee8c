"""The step for LayerNormalization and Softmax over rows that lie in one piece: one pass, and one kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import onnx_ir as ir

from workbench.compiler.ir.expressions import FLOAT64, Buffer, Load
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.tensor import Tensor, weight_buffer
from workbench.compiler.lower.layer import FLOATS, Layer, dtype_of
from workbench.network.graph import constant_of, operand, rank_of, source_layers, static_shape
from workbench.network.tensors import Array

Function = Literal["normalize", "softmax"]
# A warp holds a row in its registers.
_LONGEST_ROW = 4096
# Fewer elements than this are left to loops, which share a kernel with their neighbours.
_FEWEST_ELEMENTS = 2**13


@dataclass(frozen=True)
class Rows:
    layers: tuple[str, ...]
    function: Function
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
    def subgroup(self) -> int:
        """The threads that share a row."""
        return min(32, 1 << (self.length // self.width - 1).bit_length())

    team = subgroup

    @property
    def threads(self) -> int:
        return self.writes.count // self.length * self.subgroup


def softmax(layer: Layer) -> Tensor | None:
    x = layer.input(0)
    is_last = layer.attribute("axis", 1 if layer.opset < 13 else -1) in (-1, x.rank - 1)
    return _rows(layer, layer.names, "softmax", x, ()) if is_last else None


def normalization(layer: Layer) -> Tensor | None:
    x = layer.input(0)
    if layer.attribute("axis", -1) not in (-1, x.rank - 1) or layer.wants(1) or layer.wants(2):
        return None
    parameters = layer.input(1).constant, layer.input(2).constant if layer.has(2) else np.zeros(x.shape[-1])
    return _rows(layer, layer.names, "normalize", x, parameters, layer.attribute("epsilon", 1e-5))


def spelled_normalization(layer: Layer) -> Tensor | None:
    """For the Add that ends a LayerNormalization which an exporter has written out, as all do before opset 17."""
    trail = _Trail()
    scaled, bias = trail.operands(layer.node.outputs[0], "Add", constant_last=True)
    ratio, scale = trail.operands(scaled, "Mul", constant_last=True)
    centred, deviation = trail.operands(ratio, "Div")
    variance, epsilon = trail.operands(trail.operands(deviation, "Sqrt")[0], "Add", constant_last=True)
    base, exponent = trail.operands(trail.row_mean(variance), "Pow")
    x, mean = trail.operands(centred, "Sub")
    is_centred = x is not None and _uncast(trail.row_mean(mean)) is _uncast(x) and _uncast(base) is _uncast(centred)
    numbers = [constant_of(value) for value in (exponent, epsilon)]
    if not is_centred or any(number is None or number.size != 1 for number in numbers):
        return None
    power, small = (float(np.ravel(number)[0]) for number in numbers if number is not None)
    source = next((value for value in (x, _uncast(x)) if value and dtype_of(value) == layer.dtype), None)
    if power != 2 or source is None or static_shape(source) != layer.shape:
        return None
    names = tuple(dict.fromkeys(name for node in reversed(trail.nodes) for name in source_layers(node)))
    return _rows(layer, names, "normalize", layer.tensor(source), (constant_of(scale), constant_of(bias)), small)


class _Trail:
    """Follows a pattern backwards, past Casts between floats. Once it is lost, every operand is None."""

    def __init__(self) -> None:
        self.nodes: list[ir.Node] = []

    def operands(
        self, value: ir.Value | None, op: str, constant_last: bool = False
    ) -> tuple[ir.Value | None, ir.Value | None]:
        node = found.producer() if (found := _uncast(value)) else None
        if node is None or (node.domain, node.op_type) != ("", op) or "broadcast" in node.attributes:
            return None, None
        self.nodes.append(node)
        first, second = operand(node, 0), operand(node, 1)
        return (second, first) if constant_last and constant_of(first) is not None else (first, second)

    def row_mean(self, value: ir.Value | None) -> ir.Value | None:
        """What `value` is the mean of, along the last axis."""
        x, axes = self.operands(value, "ReduceMean")
        if x is None or not self.nodes[-1].attributes.get_int("keepdims", 1):
            return None
        given = constant_of(axes) if axes else self.nodes[-1].attributes.get_ints("axes")
        return x if given is not None and np.ravel(given).tolist() in ([-1], [(rank_of(x) or 0) - 1]) else None


def _uncast(value: ir.Value | None) -> ir.Value | None:
    while value is not None and (node := value.producer()) is not None and node.op_type == "Cast":
        source = node.inputs[0]
        if source is None or not all(dtype_of(end) in FLOATS for end in (source, value)):
            break
        value = source
    return value


def _rows(
    layer: Layer,
    names: tuple[str, ...],
    function: Function,
    x: Tensor,
    parameters: Sequence[Array | None],
    epsilon: float = 0.0,
) -> Tensor | None:
    if x.dtype == FLOAT64 or x.count < _FEWEST_ELEMENTS or not 8 <= (length := x.shape[-1]) <= _LONGEST_ROW:
        return None
    rows = [array for array in parameters if array is not None and array.shape[-1:] == (array.size,) == (length,)]
    if len(rows) < len(parameters):
        return None
    weights = tuple(weight_buffer(names[-1], array.astype(x.dtype).ravel()) for array in rows)
    order = [*(axis for axis in x.natural_order() if axis != x.rank - 1), x.rank - 1]
    source, writes = layer.program.packed(layer.claimed(x).transposed(order)), Buffer(names[-1], x.dtype, x.count)
    layer.program.steps.append(Rows(names, function, length, source, writes, weights, epsilon))
    return Tensor(x.shape, x.dtype, Load(writes, Index.packed(x.shape, order)))
