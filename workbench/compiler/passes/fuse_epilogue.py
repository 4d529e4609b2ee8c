"""Epilogue fusion: a convolution or a matrix product takes in the elementwise operations after it.

    a = Conv(x, w)
    b = Loop a + bias
    c = Loop b + skip
    d = Loop sigmoid(c)
    e = Loop c * d          ->    e = Conv(x, w, epilogue=silu(total + bias + skip))

That saves a pass over memory for each. The pass walks the program once, and grows each contraction for as long as the
target accepts the longer one. An operation joins only if it reads the result in the order of memory, and if nothing
else reads what it replaces. So `d` above has to wait, since `e` also reads `c`, and the two join together.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from workbench.compiler.ir.activations import recognized
from workbench.compiler.ir.dataflow import Dataflow, is_in_order
from workbench.compiler.ir.epilogue import Epilogue
from workbench.compiler.ir.expressions import (
    FLOAT32,
    LARGEST_EXPRESSION,
    ROUNDINGS,
    UINT8,
    Apply,
    Buffer,
    Expression,
    Load,
    Number,
    Total,
    kind_for,
    kind_of,
    loads_in,
    rewritten,
    walk,
)
from workbench.compiler.ir.index import NotAffine, Shape
from workbench.compiler.ir.operations import Contraction, Quantize
from workbench.compiler.ir.program import Loop, Operation, Program
from workbench.compiler.ir.tensor import Tensor
from workbench.compiler.kernels import KernelTable
from workbench.compiler.passes.fold_qdq import bytes_behind
from workbench.network.shapes.extents import always_at_most
from workbench.network.tensors import Array

# No exporter spells an activation out in more layers.
_MOST_WAITING = 12


@dataclass(eq=False)
class _Chain:
    """A contraction, and the operations that it has taken in."""

    first: Contraction
    fused: Contraction
    joined: list[Operation] = field(default_factory=list)
    # Loops that compute functions of its result alone, and have not joined yet. `Total` stands for that result.
    waiting: dict[Loop, Expression] = field(default_factory=dict)


def fuse_epilogue(program: Program, table: KernelTable) -> None:
    fusion = _Fusion(Dataflow(program), table)
    for operation in program.operations:
        fusion.visit(operation)
    replacements = fusion.replacements()
    program.operations = list(filter(None, (replacements.get(each, each) for each in program.operations)))


class _Fusion:
    def __init__(self, dataflow: Dataflow, table: KernelTable) -> None:
        self._dataflow, self._table = dataflow, table
        # By their results, and by those of the loops that wait.
        self._chains: dict[Buffer, _Chain] = {}

    def visit(self, operation: Operation) -> None:
        if isinstance(operation, Contraction):
            if self._table.accepts(operation):
                self._chains[operation.writes] = _Chain(operation, operation)
            return
        if (x := _elementwise(operation)) is None:
            return
        chains = list(dict.fromkeys(self._chains[buffer] for buffer in operation.reads if buffer in self._chains))
        # Of two that meet in a sum, a projection is left to be the residual. One kernel may then compute both.
        chains = chains if not chains or chains[-1].fused.is_projection else chains[::-1]
        for chain in sorted(chains, key=lambda chain: chain.fused.epilogue.activation is not None):
            if (element := _in_terms_of(chain, x)) is not None and self._grow(chain, operation, x.shape, element):
                return

    def replacements(self) -> dict[Operation, Operation | None]:
        """A fused operation takes the place of the last one that it took in, where all its operands exist."""
        found: dict[Operation, Operation | None] = {}
        for chain in dict.fromkeys(self._chains.values()):
            fused, parts = chain.fused, [chain.first, *chain.joined]
            reader = self._dataflow.sole_reader(fused.writes)
            x = _elementwise(reader) if reader else None
            if chain.waiting or (x and _in_terms_of(chain, x) is not None):
                fused = replace(fused, has_unfused_tail=True)
                if not self._table.accepts(fused):
                    fused, parts = replace(chain.first, has_unfused_tail=True), parts[:1]
            found |= dict.fromkeys(parts) | {parts[-1]: fused}
        return found

    def _grow(self, chain: _Chain, operation: Operation, shape: Shape, element: Expression) -> bool:
        fused, replaced = chain.fused, [(chain.joined or [chain.first])[-1], *chain.waiting]
        if fused.epilogue.quantization is None and self._dataflow.only_feed(replaced, operation):
            layers = tuple(dict.fromkeys(name for each in (fused, *chain.waiting, operation) for name in each.layers))
            assert isinstance(fused.output.element, Load)
            output = Tensor(
                fused.output.shape, operation.writes.dtype, Load(operation.writes, fused.output.element.index)
            )
            for epilogue in self._epilogues(fused, operation, shape, element):
                longer = replace(fused, layers=layers, outputs=(output,), epilogue=epilogue)
                if self._table.accepts(longer):
                    chain.fused, chain.joined, chain.waiting = longer, [*chain.joined, *chain.waiting, operation], {}
                    self._chains[operation.writes] = chain
                    return True
        # A layer that is kept in a wider type does not wait for a cast back, since it would then lose that type.
        can_wait = operation.writes.dtype == fused.writes.dtype and len(chain.waiting) < _MOST_WAITING
        if isinstance(operation, Loop) and can_wait and _is_function_of_total(element):
            chain.waiting[operation] = element
            self._chains[operation.writes] = chain
            return True
        return False

    def _epilogues(self, fused: Contraction, last: Operation, shape: Shape, element: Expression) -> Iterator[Epilogue]:
        """Those that give `last`'s result, the best first."""
        if isinstance(element, Apply) and element.function == ROUNDINGS.get(last.writes.dtype):
            element = element.arguments[0]  # Storing it rounds it.
        epilogue = _extended(fused, element, shape)
        if epilogue is None:
            return
        if isinstance(last, Quantize):
            yield from [replace(epilogue, quantization=last.quantization)] * (last.writes.dtype == UINT8)
            return
        if (residual := epilogue.residual) and residual is not fused.epilogue.residual:
            if found := bytes_behind(residual, self._dataflow.producers):
                yield replace(epilogue, residual=found[0], residual_quantization=found[1])
            other = self._chains.get(residual.buffer)
            if other and other.fused.output == residual and self._dataflow.sole_reader(residual.buffer):
                epilogue = replace(epilogue, residual_source=other.fused)
        yield epilogue


def _elementwise(operation: Operation) -> Tensor | None:
    """What a loop with no reduction computes, or what a Quantize reads."""
    if isinstance(operation, Quantize):
        return operation.x
    return operation.tensor if isinstance(operation, Loop) and not operation.reduction else None


def _in_terms_of(chain: _Chain, x: Tensor) -> Expression | None:
    """The element of `x` with `Total` for the chain's result, if it reads that in the order of memory."""
    total = Total(kind_for(chain.fused.writes.dtype))
    values = {chain.fused.writes: total} | {loop.writes: element for loop, element in chain.waiting.items()}
    own = {load: values[load.buffer] for load in loads_in(x.element) if load.buffer in values}
    if not own or not all(is_in_order(load, x.shape) for load in own):
        return None
    return rewritten(x.element, lambda part: own.get(part, part) if isinstance(part, Load) else part)


def _is_function_of_total(element: Expression) -> bool:
    parts = walk(element)
    return len(parts) <= LARGEST_EXPRESSION and all(isinstance(part, Apply | Number | Total) for part in parts)


def _extended(fused: Contraction, element: Expression, shape: Shape) -> Epilogue | None:
    """The epilogue that gives `element`, in which `Total` stands for what `fused` gives."""
    if isinstance(element, Total):
        return fused.epilogue
    if isinstance(element, Apply) and element.function in ("add", "sub", "mul", "div"):
        orders = (element.arguments, element.arguments[::-1])[: 1 + (element.function in ("add", "mul"))]
        for own, other in orders:
            if _has_total(own) and not _has_total(other) and (inner := _extended(fused, own, shape)):
                operand = _as_output(fused, other, shape)
                if operand and (longer := _with(replace(fused, epilogue=inner), element.function, operand)):
                    return longer
    earlier = fused.epilogue.activation.expression if fused.epilogue.activation else None
    whole = rewritten(element, lambda part: earlier if earlier and isinstance(part, Total) else part)
    if fused.epilogue.adds_residual_last or not _is_function_of_total(whole):
        return None
    if any(kind_of(part) != kind_of(whole) for part in walk(whole)):
        return None
    return replace(fused.epilogue, activation=recognized(whole, fused.output.dtype))


def _has_total(element: Expression) -> bool:
    return any(isinstance(part, Total) for part in walk(element))


def _as_output(fused: Contraction, element: Expression, shape: Shape) -> Tensor | None:
    """A view over a loop's `shape` as one over the output's axes, with the filters last."""
    operand = Tensor(shape, element.buffer.dtype if isinstance(element, Load) else kind_of(element), element)
    sizes = fused.output.shape
    try:
        return (
            operand.reshaped((*sizes[: fused.axis], *sizes[fused.axis + 1 :], fused.filters))
            if operand.is_view
            else None
        )
    except NotAffine:
        return None


def _with(fused: Contraction, function: str, operand: Tensor) -> Epilogue | None:
    epilogue, numbers = fused.epilogue, operand.repeated_constant
    if numbers is None:
        # What is broadcast would have to be written out in full.
        is_whole = isinstance(operand.element, Load) and always_at_most(operand.count, operand.buffer.count)
        is_residual = function == "add" and is_whole and epilogue.residual is None
        residual, is_last = operand.moved(-1, fused.axis), epilogue.activation is not None
        return replace(epilogue, residual=residual, adds_residual_last=is_last) if is_residual else None
    if epilogue.activation or any(
        stride and size > 1 for stride, size in zip(numbers.strides[:-1], numbers.shape, strict=False)
    ):
        return None
    row = numbers[(0,) * (numbers.ndim - 1)].astype(np.float64)
    if function in ("add", "sub"):
        bias = (0 if epilogue.bias is None else epilogue.bias) + (row if function == "add" else -row)
        # Adding a huge number and taking it away again is a way to round, which one bias would undo.
        return replace(epilogue, bias=bias) if (abs(row) < 2**20).all() else None
    with np.errstate(all="ignore"):
        factor = row if function == "mul" else 1 / row
        scale = factor * (1 if epilogue.scale is None else epilogue.scale)
        if epilogue.residual or not fused.has_constant_filters or not _can_scale(fused, scale):
            return None
    return replace(epilogue, scale=scale, bias=None if epilogue.bias is None else epilogue.bias * factor)


def _can_scale(fused: Contraction, scale: Array) -> bool:
    """Whether each filter keeps its digits and its range with the scale folded into it."""
    if fused.quantization:
        largest, dtype = replace(fused, epilogue=Epilogue(scale)).sum_scales(), FLOAT32
    else:
        weights = replace(fused, epilogue=Epilogue()).filter_weights().astype(np.float32)
        largest, dtype = np.abs(weights).reshape(len(weights), -1).max(axis=1) * np.abs(scale), fused.weights.dtype
    low, high = (2.0**-12, 2.0**15) if dtype.name == "float16" else (2.0**-100, 2.0**100)
    return bool(((largest == 0) | ((low < largest) & (largest < high))).all())
