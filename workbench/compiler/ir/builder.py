"""Appending to a program. Tensors stay unevaluated until something asks the builder to put them in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod

from workbench.compiler.ir.expressions import Buffer, DType, Expression, Load, Total, kind_for, kind_of
from workbench.compiler.ir.index import Index, NotAffine, Shape
from workbench.compiler.ir.operations import TensorOperation
from workbench.compiler.ir.program import Loop, Operation, Program, Reducer, Reduction
from workbench.compiler.ir.tensor import Tensor, layers_of
from workbench.network.shapes.extents import largest

# Indices are 32-bit, and threads are counted in them too.
MOST_ELEMENTS = 2**31 - 2**16


class Unsupported(Exception):
    """Why a layer cannot be compiled, as a sentence for the user."""


class Builder:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.producers: dict[Buffer, Operation] = {}
        self._copies: dict[Tensor, Buffer] = {}

    def add(self, operation: Operation) -> None:
        for buffer in operation.results:
            if largest(buffer.count) > MOST_ELEMENTS:
                raise Unsupported(f"With its padding it needs a tensor of more than {MOST_ELEMENTS:,} elements.")
            self.producers[buffer] = operation
        self.program.operations.append(operation)

    def emit(self, operation: TensorOperation) -> list[Tensor]:
        """Have the operation computed, and give its outputs."""
        self.add(operation)
        return list(operation.outputs)

    def allocate(
        self, layers: tuple[str, ...], shape: Shape, dtype: DType, order: Sequence[int] | None = None
    ) -> Tensor:
        """A view of a new buffer, for an operation to write."""
        buffer = Buffer(layers[-1] if layers else "copy", self._held(dtype), prod(shape))
        return Tensor(shape, dtype, Load(buffer, Index.packed(shape, order)))

    def packed(self, tensor: Tensor) -> Buffer:
        """A buffer of the arena with just `tensor`, in row-major order. It is computed if there is none."""
        load = tensor.element
        if (
            isinstance(load, Load)
            and load == Load(load.buffer, Index.packed(tensor.shape))
            and (load.buffer.dtype, load.buffer.count) == (self._held(tensor.dtype), tensor.count)
            and load.buffer.data is None
        ):
            return load.buffer
        if tensor not in self._copies:
            self._copies[tensor] = self.write(replace(tensor, dtype=self._held(tensor.dtype)))
        return self._copies[tensor]

    def write(self, tensor: Tensor, name: str = "") -> Buffer:
        """Add the loop that computes `tensor` into a new buffer, in row-major order."""
        buffer = Buffer(name or (tensor.layers or ("copy",))[-1], tensor.dtype, tensor.count)
        self.add(Loop(tensor.layers, tensor.shape, buffer, tensor.element))
        return buffer

    def stored(self, tensor: Tensor, order: Sequence[int] | None = None) -> Tensor:
        """`tensor` as a view of memory: in `order`, or else wherever is cheapest."""
        if order is None and tensor.is_view:
            return tensor
        order = tensor.natural_order() if order is None else order
        buffer = self.packed(tensor.transposed(order))
        return Tensor(tensor.shape, tensor.dtype, Load(buffer, Index.packed(tensor.shape, order)))

    def reshaped(self, tensor: Tensor, shape: Shape) -> Tensor:
        try:
            return tensor.reshaped(shape)
        except NotAffine:
            return self.stored(tensor, range(tensor.rank)).reshaped(shape)

    def reduced(
        self, reducer: Reducer, terms: Tensor, axes: int, dtype: DType, order: Sequence[int] | None = None
    ) -> Tensor:
        """Add the loop that reduces the last `axes` axes of `terms`, and stores the rest in `order`."""
        rank = terms.rank - axes
        order = [axis for axis in terms.natural_order() if axis < rank] if order is None else order
        moved = terms.transposed([*order, *range(rank, terms.rank)])
        result = self.allocate(terms.layers, terms.shape[:rank], dtype, order)
        reduction = Reduction(reducer, moved.shape[rank:], moved.element)
        self.add(Loop(terms.layers, moved.shape[:rank], result.buffer, Total(kind_of(terms.element)), reduction))
        return result

    def _held(self, dtype: DType) -> DType:
        return self.program.held_as.get(dtype, dtype)


@dataclass(frozen=True)
class Scope:
    """A builder at work for some of the user's layers, whose names go on all that it computes."""

    builder: Builder
    names: tuple[str, ...]
    # Of the layers' result.
    dtype: DType

    @property
    def kind(self) -> DType:
        """What the result is computed in, and what its sums are held in."""
        return kind_for(self.dtype)

    def combined(self, function: Callable[..., Expression], *operands: Tensor, dtype: DType | None = None) -> Tensor:
        """`function` of the operands' elements, broadcast against each other."""
        shape = broadcast_shape(*(tensor.shape for tensor in operands))
        # What is broadcast is computed once, not once for each use.
        ready = [self.builder.stored(t) if t.count != prod(shape) else t for t in operands]
        element = function(*(tensor.broadcast(shape).element for tensor in ready))
        return self.claimed(Tensor(shape, dtype or self.dtype, element, layers_of(*ready)))

    def claimed(self, tensor: Tensor) -> Tensor:
        return Tensor(tensor.shape, tensor.dtype, tensor.element, tuple(dict.fromkeys(tensor.layers + self.names)))


def broadcast_shape(*shapes: Shape) -> Shape:
    """As NumPy's, with extents kept. `Tensor.broadcast` refuses a tensor that does not fit it."""
    sizes = [(1,) * (max(map(len, shapes)) - len(shape)) + shape for shape in shapes]
    return tuple(max(axis, key=largest) for axis in zip(*sizes, strict=True))
