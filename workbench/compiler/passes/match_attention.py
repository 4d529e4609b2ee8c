"""Finds attention between two matrix products, and makes it one operation, so that the scores never go to memory.

    scores = MatMul(q * a, k * b) / c + mask
    weights = softmax(scores)
    y = MatMul(weights, v)    ->    y = Attention(q, k, v, scale=a * b / c, mask)

Exporters differ in where they scale, and in how many masks they add. PyTorch also replaces NaN weights by zero, for
rows that are wholly masked. ONNX's Attention finds those rows in the mask, and their zeros then go into the result.
Casts between floats may stand anywhere. It does not apply if anything else reads the scores or the weights, or if the
target has no kernel for it. Nor does it apply if Where replaces scores: that hides a NaN or an extreme score, which
adding a mask does not.
"""

import math
from dataclasses import dataclass, replace
from math import prod

from workbench.compiler.ir.dataflow import Dataflow, is_in_order
from workbench.compiler.ir.expressions import (
    FLOAT32,
    ROUNDINGS,
    Apply,
    Expression,
    Load,
    Number,
    call,
    indices_in,
    kind_of,
    rewritten,
)
from workbench.compiler.ir.index import NotAffine, Shape
from workbench.compiler.ir.operations import Attention, MatMul, Norm
from workbench.compiler.ir.program import Loop, Operation, Program
from workbench.compiler.ir.tensor import Tensor, view_of
from workbench.compiler.kernels import KernelTable
from workbench.network.shapes.extents import is_open

# The most layers between a product and the softmax.
_MOST_LAYERS = 8


@dataclass(frozen=True)
class _Scores:
    """`product * scale + mask`, and the operations that compute it."""

    product: MatMul
    operations: tuple[Operation, ...]
    scale: float = 1.0
    mask: Expression | None = None


def match_attention(program: Program, table: KernelTable) -> None:
    dataflow = Dataflow(program)
    program.operations = [new for old in program.operations for new in _matched(dataflow, old, table) or [old]]


def _matched(dataflow: Dataflow, last: Operation, table: KernelTable) -> list[Operation]:
    """What takes the place of the second product. Empty if `last` is none."""
    if not isinstance(last, MatMul) or kind_of(last.x.element) != FLOAT32:
        return []
    try:
        product, reader, after = _with_rows_zeroed_after(dataflow, last) or (last, last, [])
        attention = _attention(dataflow, product, reader)
    except NotAffine:
        return []
    forms = (_grouped(dataflow, attention), attention) if attention else ()
    return next(([each, *after] for each in forms if each and table.accepts(each)), [])


def _with_rows_zeroed_after(dataflow: Dataflow, last: MatMul) -> tuple[MatMul, Loop, list[Operation]] | None:
    """The product of the weights as they were, the loop that zeroed rows of them, and one that zeroes its result."""
    definition = dataflow.definition_of(last.x.element, last.x.shape)
    match definition:
        case (loop, Apply("where", (Load() as is_masked, Number(0), Load() as weights))):
            if any(index.strides[-1] for index in indices_in(is_masked)) or dataflow.sole_reader(loop.writes) is None:
                return None
            output = view_of(replace(last.writes), last.output.shape)
            rows = Tensor((*last.x.shape[:-1], 1), FLOAT32, is_masked).broadcast(output.shape)
            element = call("where", rows.element, 0, output.element)
            zeroed = Loop(loop.layers, output.shape, last.writes, element, is_inlinable=True)
            outputs = (replace(last.output, element=output.element),)
            return replace(last, x=replace(last.x, element=weights), outputs=outputs), loop, [zeroed]
    return None


def _grouped(dataflow: Dataflow, attention: Attention) -> Attention | None:
    """Exporters copy each head of a cache for the heads of queries that share it. This reads the cache itself."""
    batch, heads, keys, _ = attention.k.shape
    if not is_open(keys) or is_open(heads):
        return None
    for group in (each for each in range(heads, 1, -1) if heads % each == 0):
        split = (x.reshaped((batch, heads // group, group, *x.shape[2:])) for x in (attention.k, attention.v))
        (k, scale), (v, value_scale) = (_unscaled(dataflow, x) for x in split)
        is_shared = not any(index.strides[2] for x in (k, v) for index in indices_in(x.element))
        if is_shared and 0 < scale < math.inf and value_scale == 1:
            layers = tuple(dict.fromkeys((*k.layers, *v.layers, *attention.layers)))
            k, v = (x.cut(2, 0, 1).reshaped((*x.shape[:2], *x.shape[3:])) for x in (k, v))
            return replace(attention, layers=layers, k=k, v=v, scale=attention.scale * scale)
    return None


def _attention(dataflow: Dataflow, last: MatMul, reader: Operation) -> Attention | None:
    """`reader` is the one operation that may read the weights."""
    softmax, after, zeroes_masked_rows = _weights(dataflow, last.x.element, last.x.shape)
    if not softmax or softmax.x.shape[-1] != last.x.shape[-1] or last.x.shape[:-2] != last.output.shape[:-2]:
        return None
    # Before opset 13, a softmax reads its input as a matrix.
    rows = softmax.x if softmax.x.shape[-2:] == last.x.shape[-2:] else softmax.x.reshaped(last.x.shape)
    shape, element, adder = rows.shape, rows.element, dataflow.producer_of(rows.element)
    axes = shape
    # Swin splits the batch into images and windows to add its mask, so the scores are followed over those axes.
    if (
        isinstance(adder, Loop)
        and len(adder.shape) == 5
        and adder.shape[2:] == shape[1:]
        and is_in_order(element, shape)
    ):
        axes, element = adder.shape, rows.reshaped(adder.shape).element
    scores = _scores(dataflow, element, axes, _MOST_LAYERS)
    if not scores or not dataflow.only_feed(parts := (*scores.operations, softmax, *after), reader):
        return None
    first = scores.product
    (q, q_scale), (k, k_scale) = _unscaled(dataflow, first.x), _unscaled(dataflow, first.weights)
    scale, v = scores.scale * q_scale * k_scale, last.weights.moved(-1, -2)
    mask = _mask(Tensor(axes, FLOAT32, scores.mask)) if scores.mask else None
    own = {operation.writes for operation in parts}
    if not 0 < scale < math.inf or len({q.dtype, k.dtype, v.dtype, last.output.dtype}) > 1:
        return None
    names = (*q.layers, *k.layers, *v.layers, *(name for each in (*parts, last) for name in each.layers))
    attention = Attention(
        tuple(dict.fromkeys(names)),
        (_heads(last.output, last.output.shape, shape),),
        _heads(q, first.output.shape, shape),
        _heads(k, first.output.shape, shape),
        _heads(v, last.output.shape, shape),
        scale,
        mask,
        zeroes_masked_rows,
    )
    return attention if own.isdisjoint(attention.reads) else None


def _weights(dataflow: Dataflow, element: Expression, shape: Shape) -> tuple[Norm | None, list[Operation], bool]:
    """The softmax that `element` comes from, the loops since, and whether they replace NaN by zero."""
    loops: list[Operation] = []

    def expanded(part: Expression) -> Expression:
        if isinstance(part, Apply) and part.function in ROUNDINGS.values():
            return part.arguments[0]
        if len(loops) < _MOST_LAYERS and (definition := dataflow.definition_of(part, shape)):
            loops.insert(0, definition[0])
            return rewritten(definition[1], expanded)
        return part

    element = rewritten(element, expanded)
    weights = element.arguments[-1] if isinstance(element, Apply) and element.function == "where" else element
    zeroes = element == call("where", call("sub", 1, call("equal", weights, weights)), 0, weights)
    softmax = dataflow.producer_of(weights)
    if not isinstance(softmax, Norm) or softmax.function != "softmax" or not softmax.is_over_rows:
        return None, [], False
    is_row_major = is_in_order(weights, shape) and is_in_order(softmax.output.element, softmax.output.shape)
    return softmax if is_row_major and (zeroes or element is weights) else None, loops, zeroes


def _scores(dataflow: Dataflow, element: Expression, shape: Shape, layers: int) -> _Scores | None:
    if isinstance(product := dataflow.producer_of(element), MatMul):
        fits = is_in_order(element, shape) and product.output.shape[-2:] == shape[-2:]
        return _Scores(product, (product,)) if fits else None
    if layers and (definition := dataflow.definition_of(element, shape)):
        found = _scores(dataflow, definition[1], shape, layers - 1)
        return found and replace(found, operations=(*found.operations, definition[0]))
    if not isinstance(element, Apply):
        return None
    function, arguments = element.function, element.arguments
    if function in ROUNDINGS.values():
        return _scores(dataflow, arguments[0], shape, layers)
    for own in {"add": (0, 1), "mul": (0, 1), "div": (0,)}.get(function, ()):
        found, other = _scores(dataflow, arguments[own], shape, layers), arguments[1 - own]
        if found and function == "add":
            return replace(found, mask=call("add", found.mask, other) if found.mask else other)
        if found and not found.mask and isinstance(other, Number) and other.value:
            return replace(found, scale=found.scale * (1 / other.value if function == "div" else other.value))
    return None


def _unscaled(dataflow: Dataflow, x: Tensor) -> tuple[Tensor, float]:
    """The view that queries or keys come from, before they were scaled or copied, and their scale."""
    if (definition := dataflow.definition_of(x.element, x.shape)) is None:
        return x, 1.0
    (loop, element), factor = definition, 1.0
    if isinstance(element, Apply) and element.function in ("mul", "div"):
        divides = element.function == "div"
        inner, number = element.arguments if divides else sorted(element.arguments, key=lambda x: isinstance(x, Number))
        if isinstance(number, Number) and number.value:
            element, factor = inner, 1 / number.value if divides else number.value
    source = Tensor(x.shape, x.dtype, element, (*loop.layers, *x.layers))
    if not isinstance(element, Load) or not source.is_view or element.buffer.dtype != loop.writes.dtype:
        return x, 1.0
    source, scale = _unscaled(dataflow, source)
    return source, scale * factor


def _heads(x: Tensor, product: Shape, scores: Shape) -> Tensor:
    """An operand of a product of that shape, as [batch, heads, rows, depth]."""
    leading = (prod(scores[:-3]), scores[-3]) if len(scores) > 3 else (prod(scores[:-2]), 1)
    return x.broadcast((*product[:-2], *x.shape[-2:])).reshaped((*leading, *x.shape[-2:]))


def _mask(mask: Tensor) -> Tensor | None:
    """Over four axes, with one element along each that it does not vary along. None if it is all zeros."""
    if (known := mask.repeated_constant) is not None and not known.any():
        return None
    if mask.rank == 5 and not any(index.strides[0] for index in indices_in(mask.element)):
        mask = mask.sliced(0, range(1))
    mask = _heads(mask, mask.shape, mask.shape)
    varies = [any(index.strides[axis] for index in indices_in(mask.element)) for axis in range(4)]
    return replace(mask, shape=tuple(size if own else 1 for size, own in zip(mask.shape, varies, strict=True)))
