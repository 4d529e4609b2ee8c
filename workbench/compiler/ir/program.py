"""A network as steps over buffers: general loops, and whatever steps a target adds of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Literal, Protocol, get_args

from workbench.compiler.ir.expressions import Buffer, DType, Expression, Load, Total, kind_of, loads_in, reindexed
from workbench.compiler.ir.index import Index, NotAffine, Shape
from workbench.compiler.ir.tensor import Tensor

Reducer = Literal["add", "mul", "max", "min"]
REDUCERS: tuple[Reducer, ...] = get_args(Reducer)


class Step(Protocol):
    @property
    def layers(self) -> tuple[str, ...]: ...

    @property
    def reads(self) -> tuple[Buffer, ...]: ...

    @property
    def writes(self) -> Buffer: ...

    @property
    def may_overwrite(self) -> Buffer | None:
        """An operand of the result's size, whose every element is read just before the result's is written."""


@dataclass(frozen=True)
class Reduction:
    """`term` combined over `extents`. Its indices run over the loop's axes and then over these."""

    reducer: Reducer
    extents: Shape
    term: Expression


@dataclass(frozen=True)
class Loop:
    """Fills `writes`, in row-major order over `shape`, with `element`."""

    layers: tuple[str, ...]
    shape: Shape
    writes: Buffer
    element: Expression
    reduction: Reduction | None = None

    @property
    def loads(self) -> list[Load]:
        return (loads_in(self.reduction.term) if self.reduction else []) + loads_in(self.element)

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return tuple(dict.fromkeys(load.buffer for load in self.loads))

    @property
    def may_overwrite(self) -> None:
        return None

    @property
    def work(self) -> int:
        return prod(self.shape) * (prod(self.reduction.extents) if self.reduction else 1)

    def reshaped(self, shape: Shape, extents: Shape) -> "Loop":
        """The same loop over other axes. Raises NotAffine if its indices do not allow that."""
        reduction = self.reduction
        if reduction:
            old = self.shape + reduction.extents
            term = reindexed(reduction.term, lambda index: index.reshaped(old, shape + extents))
            reduction = Reduction(reduction.reducer, extents, term)
        element = reindexed(self.element, lambda index: index.reshaped(self.shape, shape))
        return replace(self, shape=shape, element=element, reduction=reduction)

    def coalesced(self) -> "Loop":
        """The same loop with the fewest axes, and at least one: less index arithmetic, longer vectors."""
        loop = self

        def extents() -> Shape:
            return loop.reduction.extents if loop.reduction else ()

        def fewest(axes: Shape, attempt: Callable[[Shape], Loop]) -> Loop:
            axes = tuple(size for size in axes if size > 1) or (1,)
            best = attempt(axes)
            for axis in reversed(range(len(axes) - 1)):
                merged = (*axes[:axis], axes[axis] * axes[axis + 1], *axes[axis + 2 :])
                try:
                    best, axes = attempt(merged), merged
                except NotAffine:
                    continue
            return best

        loop = fewest(loop.shape, lambda shape: loop.reshaped(shape, extents()))
        return fewest(extents(), lambda axes: loop.reshaped(loop.shape, axes))


@dataclass(frozen=True)
class Port:
    """An input or an output, packed in row-major order."""

    name: str
    shape: Shape
    buffer: Buffer


@dataclass
class Program:
    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    # Types that tensors between steps are held in, in place of their own.
    held_as: dict[DType, DType] = field(default_factory=dict)
    # What each check of indices says if it fails, and where a run leaves the number of the first that did, or 0.
    index_faults: list[str] = field(default_factory=list)
    status: Buffer | None = None
    _copies: dict[Tensor, Buffer] = field(default_factory=dict)
    _aligned: dict[tuple[Tensor, int], Buffer] = field(default_factory=dict)

    @property
    def results(self) -> list[Buffer]:
        """What is read after the last step."""
        return [port.buffer for port in self.outputs] + ([self.status] if self.status else [])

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

    def remember(self, tensor: Tensor, used: int, buffer: Buffer) -> None:
        """Note that `buffer` holds `tensor` in row-major order, but for the padding past `used` on its last axis."""
        self._aligned[tensor, used] = buffer
        if used == tensor.shape[-1]:
            self._copies[tensor] = buffer

    def aligned(self, tensor: Tensor, used: int) -> Buffer:
        """As `packed`, for a reader to which the values past `used` on the last axis do not matter."""
        return self._aligned.get((tensor, used)) or self.packed(tensor)

    def write(self, tensor: Tensor, name: str = "") -> Buffer:
        """Add the loop that computes `tensor` into a new buffer, in row-major order."""
        buffer = Buffer(name or _name(tensor.layers), tensor.dtype, tensor.count)
        self.steps.append(Loop(tensor.layers, tensor.shape, buffer, tensor.element))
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
        shape = terms.shape[:rank]
        buffer = Buffer(_name(terms.layers), self._held(dtype), prod(shape))
        reduction = Reduction(reducer, moved.shape[rank:], moved.element)
        self.steps.append(Loop(terms.layers, moved.shape[:rank], buffer, Total(kind_of(terms.element)), reduction))
        return Tensor(shape, dtype, Load(buffer, Index.packed(shape, order)))

    def _held(self, dtype: DType) -> DType:
        return self.held_as.get(dtype, dtype)


def _name(layers: tuple[str, ...]) -> str:
    return layers[-1] if layers else "copy"
