"""Matrix products and convolutions. A bias is a loop of its own, which fuse_epilogue takes in."""

from collections.abc import Sequence
from functools import partial, reduce
from math import prod
from operator import mul
from string import ascii_letters

import numpy as np

from workbench.compiler.ir.builder import Scope, Unsupported, broadcast_shape
from workbench.compiler.ir.expressions import FLOATS, INT64, DType, Expression, call, kind_for, wrapped
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.operations import Conv, MatMul
from workbench.compiler.ir.tensor import Tensor, constant_tensor, layers_of
from workbench.compiler.ir.window import Window
from workbench.compiler.lower.layer import NUMBERS, Layer, Rule
from workbench.compiler.lower.operators.selection import gather, index_table
from workbench.compiler.lower.operators.window import window_of
from workbench.network.shapes.extents import largest, maximum


def summed(scope: Scope, factors: Sequence[Tensor], axes: int, order: Sequence[int] | None = None) -> Tensor:
    """A loop that sums the product of the factors over their last `axes` axes."""
    shape, kind = broadcast_shape(*(x.shape for x in factors)), kind_for(factors[0].dtype)
    element = reduce(partial(call, "mul"), [x.broadcast(shape).element for x in factors])
    products = scope.claimed(Tensor(shape, kind, element, layers_of(*factors)))
    return scope.builder.reduced("add", products, axes, kind, order or range(len(shape) - axes))


def _sums_of(x: Tensor) -> DType:
    return x.dtype if x.dtype in FLOATS else INT64


def multiplied(scope: Scope, rows: Tensor, columns: Tensor) -> Tensor:
    """[..., m, k] by [..., n, k]."""
    shape = (*broadcast_shape(rows.shape[:-2], columns.shape[:-2]), rows.shape[-2], columns.shape[-2])
    for x in (rows, columns):
        x.broadcast((*shape[:-2], *x.shape[-2:]))  # It raises if the leading axes do not fit.
    output = scope.builder.allocate(scope.names, shape, _sums_of(rows))
    return scope.builder.emit(MatMul(scope.names, (output,), rows, columns))[0]


def convolved(scope: Scope, x: Tensor, weights: Tensor, window: Window) -> Tensor:
    shape, channels_last = (x.shape[0], weights.shape[0], *window.positions), (0, *range(2, x.rank), 1)
    output = scope.builder.allocate(scope.names, shape, _sums_of(x), channels_last)
    return scope.builder.emit(Conv(scope.names, (output,), x, weights, window))[0]


def matrix_product(layer: Layer, a: Tensor, b: Tensor) -> Tensor:
    """As ONNX's MatMul."""
    rows, columns = a if a.rank > 1 else a.with_axis(0), b.moved(-1, -2) if b.rank > 1 else b.with_axis(0)
    if rows.shape[-1] != columns.shape[-1]:
        raise Unsupported(f"It multiplies rows of {rows.shape[-1]} elements by columns of {columns.shape[-1]}.")
    return multiplied(layer, rows, columns).reshaped(layer.shape)


def _matmul(layer: Layer) -> Tensor:
    return layer.combined(partial(wrapped, dtype=layer.dtype), matrix_product(layer, *layer.inputs(NUMBERS)))


def _gemm_rows(layer: Layer) -> Tensor:
    a = layer.input(0)
    if (a.rank, layer.input(1).rank) != (2, 2):
        raise Unsupported("Its first two inputs must be matrices.")
    return a.transposed((1, 0)) if layer.attribute("transA") else a


def _gemm(layer: Layer) -> Tensor:
    rows, b = _gemm_rows(layer), layer.input(1)
    total = matrix_product(layer, rows, b.transposed((1, 0)) if layer.attribute("transB") else b)

    def scaled(x: Expression, name: str) -> Expression:
        return x if layer.attribute(name, 1.0) == 1.0 else call("mul", x, layer.attribute(name))

    if not layer.has(2):
        return layer.combined(lambda total: scaled(total, "alpha"), total)
    return layer.combined(lambda x, c: call("add", scaled(x, "alpha"), scaled(c, "beta")), total, layer.input(2))


def convolution_window(layer: Layer, weights_at: int = 1) -> Window:
    x, weights, groups = layer.input(0, NUMBERS), layer.input(weights_at, NUMBERS), layer.attribute("group", 1)
    if x.rank != weights.rank or x.shape[1] != weights.shape[1] * groups or weights.shape[0] % groups:
        raise Unsupported(f"Its weights do not fit an input of {x.shape[1]} channels in {groups} group(s).")
    return window_of(layer, x.shape[2:], weights.shape[2:])


def _with_bias(layer: Layer, total: Tensor) -> Tensor:
    if not layer.has(2):
        return layer.combined(lambda total: total, total)
    bias = layer.builder.reshaped(layer.input(2), (layer.input(2).count, *(1,) * (total.rank - 2)))
    return layer.combined(partial(call, "add"), total, bias)


def _convolution(layer: Layer) -> Tensor:
    window = convolution_window(layer)
    return _with_bias(layer, convolved(layer, layer.input(0), layer.input(1), window))


def _transposed_convolution(layer: Layer) -> Tensor:
    """A plain convolution gives each phase of the stride as filters of its own, which are then interleaved."""
    x, weights, groups = layer.input(0), layer.input(1), layer.attribute("group", 1)
    if x.rank != weights.rank or x.shape[1] != weights.shape[0] or x.shape[1] % groups:
        raise Unsupported(f"Its weights do not fit an input of {x.shape[1]} channels in {groups} group(s).")
    spatial, (batch, filters, *sizes) = x.rank - 2, layer.shape
    strides, dilations = (tuple(layer.attribute(name) or (1,) * spatial) for name in ("strides", "dilations"))
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(weights.shape[2:], dilations, strict=True)]
    taps = tuple(-(-span // stride) for span, stride in zip(spans, strides, strict=True))
    cropped = _cropped_before(layer, x.shape[2:], strides, spans)
    counts = tuple(-(-(size + crop) // stride) for size, crop, stride in zip(sizes, cropped, strides, strict=True))

    # Where each weight of the plain convolution lies among the layer's own, with -1 for zero.
    places = np.full((*weights.shape[:2], *np.multiply(taps, strides)), -1)
    own = (slice(None), slice(None), *map(slice, [0] * spatial, spans, dilations))
    places[own] = np.arange(weights.count).reshape(weights.shape)
    split = [n for pair in zip(taps, strides, strict=True) for n in pair]
    places = places.reshape(groups, -1, weights.shape[1], *split)
    tap_axes, phase_axes = tuple(range(3, places.ndim, 2)), range(4, places.ndim, 2)
    places = np.flip(places, tap_axes).transpose(0, *phase_axes, 2, 1, *tap_axes)
    places = places.reshape(filters * prod(strides), -1, *taps)
    if (array := weights.constant) is not None:
        weights = constant_tensor(f"{layer.names[0]}.weights", np.append(array.ravel(), array.dtype.type(0))[places])
    else:
        flat = layer.builder.reshaped(weights, (weights.count,)).padded([1], (weights.count + 1,))
        weights = gather(layer, flat, places.shape, [index_table("places", places + 1)])

    ones, before = (1,) * spatial, tuple(count - 1 for count in taps)
    after = tuple(maximum(0, count - size) for count, size in zip(counts, x.shape[2:], strict=True))
    phases = convolved(layer, x, weights, Window(taps, ones, ones, before, after, counts))
    phases = phases.reshaped((batch, groups, *strides, filters // groups, *counts))
    interleaved = [axis for at in range(spatial) for axis in (3 + spatial + at, 2 + at)]
    whole = layer.claimed(phases.transposed((0, *interleaved, 1, 2 + spatial)))
    whole = layer.builder.reshaped(whole, (batch, *map(mul, counts, strides), filters)).moved(-1, 1)
    return _with_bias(layer, whole.padded([0, 0, *(-crop for crop in cropped)], layer.shape))


def _cropped_before(layer: Layer, sizes: Sequence[int], strides: Sequence[int], spans: Sequence[int]) -> list[int]:
    mode = layer.attribute("auto_pad", "NOTSET")
    if layer.attribute("output_shape") is None and not mode.startswith("SAME"):
        return list(layer.attribute("pads") or [0] * len(sizes))[: len(sizes)]
    extras = layer.attribute("output_padding") or [0] * len(sizes)
    axes = zip(sizes, strides, spans, extras, layer.shape[2:], strict=True)
    totals = [maximum(0, (size - 1) * stride + span + extra - wanted) for size, stride, span, extra, wanted in axes]
    return [total // 2 if mode == "SAME_UPPER" else total - total // 2 for total in totals]


def _einsum(layer: Layer) -> Tensor:
    operands = [layer.builder.stored(x) for x in layer.inputs(NUMBERS)]
    left, arrow, result = layer.attribute("equation").replace(" ", "").partition("->")
    terms = left.split(",")
    hidden = [x.rank - len(term.replace("...", "")) for x, term in zip(operands, terms, strict=True)]
    spare = "".join(letter for letter in ascii_letters if letter not in left)[: max(hidden)]
    if not arrow:
        result = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    result = result.replace("...", spare)
    terms = [term.replace("...", spare[len(spare) - count :]) for term, count in zip(terms, hidden, strict=True)]
    sizes: dict[str, int] = {}
    for x, term in zip(operands, terms, strict=True):
        sizes |= {
            letter: max(size, sizes.get(letter, 1), key=largest) for letter, size in zip(term, x.shape, strict=True)
        }
    axes = result + "".join(letter for letter in sizes if letter not in result)
    shape = tuple(sizes[letter] for letter in axes)
    factors = [
        x.viewed(shape, [Index.axis(len(axes), axes.index(letter)) for letter in term])
        for x, term in zip(operands, terms, strict=True)
    ]
    return layer.combined(partial(wrapped, dtype=layer.dtype), summed(layer, factors, len(axes) - len(result)))


RULES: dict[str, Rule] = {
    "Conv": _convolution,
    "ConvTranspose": _transposed_convolution,
    "Einsum": _einsum,
    "Gemm": _gemm,
    "MatMul": _matmul,
}
