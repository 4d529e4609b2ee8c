"""Matrix products and convolutions. The sums themselves go to the target's kernels, or else become plain loops."""

from collections.abc import Sequence
from functools import partial, reduce
from math import prod
from string import ascii_letters

import numpy as np

from workbench.compiler.ir.expressions import Expression, Load, call, kind_for, wrapped
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.tensor import Tensor, constant_tensor, layers_of
from workbench.compiler.ir.window import Window
from workbench.compiler.lower.layer import NUMBERS, Layer, Rule, Unsupported
from workbench.compiler.lower.operators.selection import looked_up, table
from workbench.compiler.lower.operators.window import window_of


def arranged(layer: Layer, x: Tensor, order: Sequence[int]) -> Tensor:
    """An operand as a view of memory. A weight is laid out in `order`, which costs nothing when running."""
    array = x.constant
    if array is None or not isinstance(x.element, Load):
        return layer.program.stored(x)
    if x.element.index.steps == Index.packed(x.shape, order).steps:
        return x
    stored = constant_tensor(f"{layer.names[0]}.weights", np.ascontiguousarray(array.transpose(order)))
    return stored.transposed(np.argsort(order).tolist())


def _summed(layer: Layer, factors: Sequence[Tensor], axes: int, order: Sequence[int] | None = None) -> Tensor:
    shape, kind = np.broadcast_shapes(*(x.shape for x in factors)), kind_for(factors[0].dtype)
    element = reduce(partial(call, "mul"), [x.broadcast(shape).element for x in factors])
    products = layer.claimed(Tensor(shape, kind, element, layers_of(*factors)))
    return layer.program.reduced("add", products, axes, kind, order or range(len(shape) - axes))


def plain_product(layer: Layer, rows: Tensor, columns: Tensor) -> Tensor:
    rows, columns = layer.program.stored(rows), arranged(layer, columns, range(columns.rank))
    return _summed(layer, [rows.with_axis(-2), columns.with_axis(-3)], 1)


def plain_convolution(layer: Layer, x: Tensor, weights: Tensor, window: Window) -> Tensor:
    x, spatial = layer.program.stored(x), len(window.kernel)
    batch, channels = x.shape[0], weights.shape[1]
    groups = x.shape[1] // channels
    # The axes of the products: batch, group, filter, the positions, the kernel, channel.
    patches = window.patches(x.reshaped((batch, groups, 1, channels, *x.shape[2:])), 0.0).moved(3, -1)
    kernel_axes, filters = range(2, 2 + spatial), weights.shape[0]
    weights = arranged(layer, weights, (*kernel_axes, 1, 0) if channels == 1 else (0, *kernel_axes, 1)).moved(1, -1)
    weights = weights.reshaped((groups, filters // groups, *(1,) * spatial, *window.kernel, channels))
    total = _summed(layer, [patches, weights], spatial + 1, (0, *range(3, 3 + spatial), 1, 2))
    return total.reshaped((batch, filters, *window.positions))


def matrix_product(layer: Layer, a: Tensor, b: Tensor) -> Tensor:
    """As ONNX's MatMul."""
    rows, columns = a if a.rank > 1 else a.with_axis(0), b.moved(-1, -2) if b.rank > 1 else b.with_axis(0)
    if rows.shape[-1] != columns.shape[-1]:
        raise Unsupported(f"It multiplies rows of {rows.shape[-1]} elements by columns of {columns.shape[-1]}.")
    return layer.kernels.product(layer, rows, columns).reshaped(layer.shape)


def _matmul(layer: Layer) -> Tensor:
    return layer.combined(partial(wrapped, dtype=layer.dtype), matrix_product(layer, *layer.inputs(NUMBERS)))


def gemm_rows(layer: Layer) -> Tensor:
    a = layer.input(0)
    if (a.rank, layer.input(1).rank) != (2, 2):
        raise Unsupported("Its first two inputs must be matrices.")
    return a.transposed((1, 0)) if layer.attribute("transA") else a


def _gemm(layer: Layer) -> Tensor:
    rows, b = gemm_rows(layer), layer.input(1)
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
    bias = layer.program.reshaped(layer.input(2), (layer.input(2).count, *(1,) * (total.rank - 2)))
    return layer.combined(partial(call, "add"), total, bias)


def _convolution(layer: Layer) -> Tensor:
    window = convolution_window(layer)
    return _with_bias(layer, layer.kernels.convolve(layer, layer.input(0), layer.input(1), window))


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
        flat = layer.program.reshaped(weights, (weights.count,)).padded([1], (weights.count + 1,))
        weights = looked_up(layer, flat, places.shape, [table("places", places + 1)])

    ones, before = (1,) * spatial, tuple(count - 1 for count in taps)
    after = tuple(max(0, count - size) for count, size in zip(counts, x.shape[2:], strict=True))
    phases = layer.kernels.convolve(layer, x, weights, Window(taps, ones, ones, before, after, counts))
    phases = phases.reshaped((batch, groups, *strides, filters // groups, *counts))
    interleaved = [axis for at in range(spatial) for axis in (3 + spatial + at, 2 + at)]
    whole = layer.claimed(phases.transposed((0, *interleaved, 1, 2 + spatial)))
    whole = layer.program.reshaped(whole, (batch, *map(int, np.multiply(counts, strides)), filters)).moved(-1, 1)
    return _with_bias(layer, whole.padded([0, 0, *(-crop for crop in cropped)], layer.shape))


def _cropped_before(layer: Layer, sizes: Sequence[int], strides: Sequence[int], spans: Sequence[int]) -> list[int]:
    mode = layer.attribute("auto_pad", "NOTSET")
    if layer.attribute("output_shape") is None and not mode.startswith("SAME"):
        return list(layer.attribute("pads") or [0] * len(sizes))[: len(sizes)]
    extras = layer.attribute("output_padding") or [0] * len(sizes)
    axes = zip(sizes, strides, spans, extras, layer.shape[2:], strict=True)
    totals = [max(0, (size - 1) * stride + span + extra - wanted) for size, stride, span, extra, wanted in axes]
    return [total // 2 if mode == "SAME_UPPER" else total - total // 2 for total in totals]


def _einsum(layer: Layer) -> Tensor:
    operands = [layer.program.stored(x) for x in layer.inputs(NUMBERS)]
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
        sizes |= {letter: max(size, sizes.get(letter, 1)) for letter, size in zip(term, x.shape, strict=True)}
    axes = result + "".join(letter for letter in sizes if letter not in result)
    shape = tuple(sizes[letter] for letter in axes)
    factors = [
        x.viewed(shape, [Index.axis(len(axes), axes.index(letter)) for letter in term])
        for x, term in zip(operands, terms, strict=True)
    ]
    return layer.combined(partial(wrapped, dtype=layer.dtype), _summed(layer, factors, len(axes) - len(result)))


RULES: dict[str, Rule] = {
    "Conv": _convolution,
    "ConvTranspose": _transposed_convolution,
    "Einsum": _einsum,
    "Gemm": _gemm,
    "MatMul": _matmul,
}
