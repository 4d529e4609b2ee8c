"""A node as the rule that lowers it sees it."""

from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import onnx_ir as ir

from workbench.compiler.ir.builder import Builder, Scope, Unsupported
from workbench.compiler.ir.expressions import (
    BOOL,
    FLOATS,
    DType,
)
from workbench.compiler.ir.index import Shape
from workbench.compiler.ir.tensor import Tensor, constant_tensor
from workbench.compiler.kernels import KernelTable
from workbench.compiler.lower.ranges import known_shape, size_values
from workbench.compiler.lower.subgraphs import Closed
from workbench.network.graph import constant_of, name_of, operand
from workbench.network.tensors import Array

# uint64 is left out, since integers are computed in int64.
INTEGERS: tuple[DType, ...] = tuple(map(np.dtype, ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64")))
NUMBERS = (*FLOATS, *INTEGERS)
ALL_TYPES = (*NUMBERS, BOOL)


def dtype_of(value: ir.Value) -> DType | None:
    known = isinstance(value.type, ir.TensorType) and value.dtype not in (None, ir.DataType.UNDEFINED)
    return value.dtype.numpy() if known and value.dtype is not None else None


class LayersInsideRefused(Unsupported):
    """Some layers of a subgraph cannot be compiled, and each has a finding of its own."""


@dataclass(frozen=True)
class Count:
    """Only the start of this axis of a tensor is in use. `size` is a scalar that says how much."""

    axis: int
    size: Tensor


@dataclass(frozen=True)
class Size:
    """A scalar that the network computes, and that is never more than `largest`."""

    value: Tensor
    largest: int


class Lowering(Protocol):
    """What a rule can ask of the walk over its graph."""

    model: ir.Model
    # The values with an axis whose size depends on the data, and the elements of those that hold such a size.
    counts: dict[ir.Value, Count]
    sizes: dict[ir.Value, list[int | Size]]

    def subgraphs(self, node: ir.Node) -> list[Closed]:
        """Those of an If, a Loop or a Scan, ready to be lowered."""

    def inline(self, model: ir.Model, builder: Builder, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Lowers a subgraph into the builder's program, and gives its outputs."""


@dataclass(frozen=True)
class Layer(Scope):
    node: ir.Node
    opset: int
    # The values of the graph that have been lowered so far.
    tensors: MutableMapping[ir.Value, Tensor]
    # Only for what no loop can do, and so is lowered otherwise where the target has no kernel for it.
    table: KernelTable
    lowering: Lowering

    @property
    def shape(self) -> Shape:
        """Of the first output."""
        return self.output_shape(0)

    def wants(self, index: int) -> bool:
        """Whether something reads this output."""
        outputs = self.node.outputs
        return index < len(outputs) and bool(outputs[index].uses() or outputs[index].is_graph_output())

    def output_shape(self, index: int) -> Shape:
        shape = known_shape(self.node.outputs[index])
        assert shape is not None
        return shape

    def has(self, index: int) -> bool:
        return operand(self.node, index) is not None

    def tensor(self, value: ir.Value, types: Sequence[DType] = FLOATS) -> Tensor:
        if value not in self.tensors:
            array = constant_of(value)
            assert array is not None
            self.tensors[value] = constant_tensor(name_of(value), array)
        tensor = self.tensors[value]
        if tensor.dtype not in types:
            raise Unsupported(f"It works on {tensor.dtype.name}, which generated code does not take here.")
        if tensor.count == 0:
            raise Unsupported(f"Its input '{name_of(value)}' is empty.")
        return tensor

    def input(self, index: int, types: Sequence[DType] = FLOATS) -> Tensor:
        value = operand(self.node, index)
        if value is None:
            raise Unsupported(f"It lacks input {index + 1}.")
        return self.tensor(value, types)

    def optional(self, index: int, types: Sequence[DType] = FLOATS) -> Tensor | None:
        return self.input(index, types) if self.has(index) else None

    def inputs(self, types: Sequence[DType] = FLOATS) -> list[Tensor]:
        return [self.input(index, types) for index in range(len(self.node.inputs))]

    def constant(self, index: int) -> Array | None:
        return constant_of(operand(self.node, index))

    def attribute(self, name: str, default: Any = None) -> Any:
        attribute = self.node.attributes.get(name)
        return default if attribute is None else attribute.value

    def integers(self, name: str, index: int) -> list[int] | None:
        """A setting that older opsets hold in an attribute, and newer ones in an input."""
        if not self.has(index):
            found = self.attribute(name)
            return None if found is None else list(found)
        if (sizes := size_values(operand(self.node, index))) is not None:
            return list(sizes.flat)
        array = self.constant(index)
        if array is None:
            raise Unsupported(f"Its '{name}' input is computed while the network runs; it must be a constant.")
        return [int(number) for number in array.ravel()]


# A list has one entry for each output, as far as they are computed.
Lowered = Tensor | list[Tensor]
Rule = Callable[[Layer], Lowered]
