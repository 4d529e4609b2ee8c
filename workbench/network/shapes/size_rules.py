"""The shapes of a layer's outputs as extents, for the operators that compute sizes or need some to be equal.

Any other operator only hands its operands' sizes on, and ONNX's own inference follows those by name. A rule states what
it needs with `require_equal` and `require_at_most`, which narrow the sizes to those at which the layer can run.
"""

from collections.abc import Callable
from math import prod

import numpy as np

from workbench.network.shapes.extents import Extent, OpenSize, is_open, lowest, maximum, minimum
from workbench.network.shapes.open_layer import (
    OpenLayer,
    Shape,
    UnknownShape,
    require_at_most,
    require_equal,
    slices_of,
)
from workbench.network.shapes.resize_sizes import scaled_size
from workbench.network.shapes.size_values import FloatSize, whole_number

# With None, ONNX's inference goes on from here.
Rule = Callable[[OpenLayer], list[Shape] | None]
_BROADCASTING = (
    "Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min "
    "Mod Mul Or Pow PRelu Sub Sum Where Xor"
)


def _broadcast(*shapes: Shape) -> Shape:
    rank, result = max(map(len, shapes)), []
    for sizes in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        first, *others = [size for size in sizes if size != 1] or [1]
        for other in others:
            require_equal(first, other)
        result.append(first)
    return tuple(result)


def _elementwise(layer: OpenLayer) -> list[Shape]:
    if layer.attribute("broadcast") or (layer.node.op_type == "PRelu" and layer.opset < 7):
        return [layer.shape(0)]
    return [_broadcast(*map(layer.shape, range(len(layer.node.inputs))))]


def _matmul(layer: OpenLayer) -> list[Shape]:
    a, b = layer.shape(0), layer.shape(1)
    require_equal(a[-1], b[-2:][0])
    return [(*_broadcast(a[:-2], b[:-2]), *a[-2:-1], *b[1:][-1:])]


def _gemm(layer: OpenLayer) -> list[Shape]:
    a, b = (layer.shape(n)[:: -1 if layer.attribute(name) else 1] for n, name in enumerate(("transA", "transB")))
    require_equal(a[-1], b[0])
    return [_broadcast((a[0], b[1]), layer.shape(2) if layer.has(2) else ())]


def _einsum(layer: OpenLayer) -> None:
    sizes: dict[str, int] = {}
    for index, term in enumerate(layer.attribute("equation").replace(" ", "").partition("->")[0].split(",")):
        (first, _, last), shape = term.partition("..."), layer.shape(index)
        for letter, size in (*zip(first, shape, strict=False), *zip(last[::-1], shape[::-1], strict=False)):
            if size != 1:
                require_equal(sizes.setdefault(letter, size), size)


def _reshape(layer: OpenLayer) -> list[Shape]:
    old, wanted = layer.shape(0), layer.numbers(1, "shape")
    new = [old[at] if size == 0 and not layer.attribute("allowzero") else size for at, size in enumerate(wanted)]
    if -1 in new:
        new[new.index(-1)] = prod(old) // prod(size for size in new if size != -1)
    require_equal(prod(old), prod(new))
    return [tuple(new)]


def _flatten(layer: OpenLayer) -> list[Shape]:
    shape, axis = layer.shape(0), layer.attribute("axis", 1)
    return [(prod(shape[:axis]), prod(shape[axis:]))]


def _squeeze(layer: OpenLayer) -> list[Shape]:
    shape, axes = layer.shape(0), layer.numbers(1, "axes")
    if not axes and any(is_open(size) and lowest(size) <= 1 for size in shape):
        raise OpenSize("It names no axes, so it would also drop an axis with a range whenever that has one element.")
    dropped = {axis % len(shape) for axis in axes} or {axis for axis, size in enumerate(shape) if size == 1}
    for axis in dropped:
        require_equal(shape[axis], 1)
    return [tuple(size for axis, size in enumerate(shape) if axis not in dropped)]


def _with(shape: Shape, sizes: dict[int, int]) -> Shape:
    changed = {axis % len(shape): size for axis, size in sizes.items()}
    return tuple(changed.get(axis, size) for axis, size in enumerate(shape))


def _concat(layer: OpenLayer) -> list[Shape]:
    shapes, axis = list(map(layer.shape, range(len(layer.node.inputs)))), layer.attribute("axis", 1)
    shapes = [shape for shape in shapes if 0 not in shape] or shapes
    for shape in shapes:
        for own, first in zip(_with(shape, {axis: 0}), _with(shapes[0], {axis: 0}), strict=True):
            require_equal(own, first)
    return [_with(shapes[0], {axis: sum(shape[axis] for shape in shapes)})]


def _split(layer: OpenLayer) -> list[Shape]:
    shape, axis, count = layer.shape(0), layer.attribute("axis", 0), len(layer.node.outputs)
    each = -(-shape[axis] // count)
    last = each if layer.attribute("num_outputs") is None else shape[axis] - each * (count - 1)
    sizes = layer.numbers(1, "split") or [*[each] * (count - 1), last]
    require_equal(sum(sizes), shape[axis])
    return [_with(shape, {axis: size}) for size in sizes]


def _pad(layer: OpenLayer) -> list[Shape]:
    shape, pads = layer.shape(0), layer.numbers(1, "pads") or layer.attribute("paddings")
    sides = list(zip(layer.numbers(3) or range(len(shape)), pads, pads[len(pads) // 2 :], strict=False))
    for axis, before, after in sides if layer.attribute("mode") == "reflect" else ():
        require_at_most(maximum(before, after) + 1, shape[axis])
    return [_with(shape, {axis: before + shape[axis] + after for axis, before, after in sides})]


def _range(layer: OpenLayer) -> list[Shape]:
    (start,), (step,), ends = layer.numbers(0), layer.numbers(2), layer.values(1)
    if ends is not None and isinstance(end := ends.item(), FloatSize) and type(start) is type(step) is float:
        return [(maximum(whole_number(end.extent, lambda x: np.ceil((end.function(x) - start) / step)), 0),)]
    if not all(isinstance(each, int | Extent) for each in (start, *layer.numbers(1), step)):
        raise UnknownShape
    return [(maximum(-((start - layer.numbers(1)[0]) // step), 0),)]


def _gather(layer: OpenLayer) -> list[Shape]:
    shape, axis = layer.shape(0), layer.attribute("axis", 0) % len(layer.shape(0))
    for index in (0,) if (known := layer.values(1)) is None else known.flat:
        require_at_most(maximum(index + 1, -index), shape[axis])
    return [(*shape[:axis], *layer.shape(1), *shape[axis + 1 :])]


def _top_k(layer: OpenLayer) -> list[Shape]:
    shape, axis = layer.shape(0), layer.attribute("axis", -1)
    (count,) = layer.numbers(1) or [layer.attribute("k")]
    require_at_most(count, shape[axis])
    return [_with(shape, {axis: count})] * 2


def _windows(layer: OpenLayer, kernel: Shape) -> list[tuple[int, int, int, int, int]]:
    """For each spatial axis: its size, the window's span and stride, and the padding before and after."""
    count, pads = len(kernel), layer.attribute("pads")
    strides, dilations = (layer.attribute(name) or (1,) * count for name in ("strides", "dilations"))
    pads = pads if pads and layer.attribute("auto_pad") != "VALID" else (0,) * 2 * count
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    return list(zip(layer.shape(0)[2:], spans, strides, pads[:count], pads[count:], strict=True))


def _positions(layer: OpenLayer, kernel: Shape) -> Shape:
    counts = []
    for size, span, stride, before, after in _windows(layer, kernel):
        require_at_most(1, size)
        if layer.attribute("auto_pad", "").startswith("SAME"):
            counts.append(-(-size // stride))
            continue
        require_at_most(span, room := size + before + after)
        count = (room - span) // stride + 1
        if layer.attribute("ceil_mode"):  # A last window may hang over the end, but not start in the padding.
            count = minimum(-((span - room) // stride) + 1, -(-(size + before) // stride))
        counts.append(count)
    return tuple(counts)


def _convolution(layer: OpenLayer) -> list[Shape]:
    x, weights = layer.shape(0), layer.shape(3 if layer.node.op_type == "QLinearConv" else 1)
    require_equal(x[1], weights[1] * layer.attribute("group", 1))
    return [(x[0], weights[0], *_positions(layer, weights[2:]))]


def _transposed_convolution(layer: OpenLayer) -> list[Shape]:
    x, weights = layer.shape(0), layer.shape(1)
    if layer.attribute("output_shape"):
        raise OpenSize("Its output's shape is fixed in an attribute.")
    is_same, extras = (
        layer.attribute("auto_pad", "").startswith("SAME"),
        layer.attribute("output_padding") or [0] * len(x),
    )
    sizes = [
        size * stride if is_same else (size - 1) * stride + span + extra - before - after
        for (size, span, stride, before, after), extra in zip(_windows(layer, weights[2:]), extras, strict=False)
    ]
    for size in (*x[2:], *sizes):
        require_at_most(1, size)
    return [(x[0], weights[1] * layer.attribute("group", 1), *sizes)]


def _resize(layer: OpenLayer) -> list[Shape]:
    def scaled(size: int, scale: float) -> int:
        if not isinstance(size, Extent):
            return scaled_size(size, scale)
        if scale.is_integer():
            return size * int(scale)
        return whole_number(size, lambda x: x.astype(np.float32) * np.float32(scale))

    shape = layer.shape(0)
    axes = layer.attribute("axes") or range(len(shape))
    if layer.attribute("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise OpenSize("It keeps the aspect ratio of a picture whose sizes have ranges.")
    sizes = layer.numbers(3)
    if not sizes:
        scales = layer.numbers(min(max(len(layer.node.inputs), 2), 3) - 1, "scales")
        sizes = [scaled(shape[axis], scale) for axis, scale in zip(axes, scales, strict=True)]
    for size in (*shape, *sizes):
        require_at_most(1, size)
    return [_with(shape, dict(zip(axes, sizes, strict=True)))]


def _blocks(layer: OpenLayer) -> list[Shape]:
    (batch, channels, *sizes), block = layer.shape(0), layer.attribute("blocksize")
    if layer.node.op_type == "DepthToSpace":
        return [(batch, channels // block**2, *(size * block for size in sizes))]
    for size in sizes:
        require_equal(size % block, 0)
    return [(batch, channels * block**2, *(size // block for size in sizes))]


def _stft(layer: OpenLayer) -> list[Shape]:
    (batch, size, *_), (step,) = layer.shape(0), layer.numbers(1)
    (length,) = layer.numbers(3) or layer.shape(2)
    require_at_most(length, size)
    return [(batch, (size - length) // step + 1, length // 2 + 1 if layer.attribute("onesided", 1) else length, 2)]


def _recurrent(layer: OpenLayer) -> None:
    require_at_most(1, layer.shape(0)[layer.attribute("layout", 0)])
    for index in filter(layer.has, (5, 6)):
        require_equal(*(layer.shape(each)[1 - layer.attribute("layout", 0)] for each in (0, index)))


RULES: dict[str, Rule] = {
    **dict.fromkeys(_BROADCASTING.split(), _elementwise),
    **dict.fromkeys(("Conv", "ConvInteger", "QLinearConv"), _convolution),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), _blocks),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrent),
    **dict.fromkeys(("MatMul", "MatMulInteger"), _matmul),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    **dict.fromkeys(
        ("AveragePool", "LpPool", "MaxPool"),
        lambda layer: [(*layer.shape(0)[:2], *_positions(layer, layer.attribute("kernel_shape")))] * 2,
    ),
    "Concat": _concat,
    "ConstantOfShape": lambda layer: [tuple(layer.numbers(0))],
    "ConvTranspose": _transposed_convolution,
    "Einsum": _einsum,
    "Expand": lambda layer: [_broadcast(layer.shape(0), tuple(layer.numbers(1)))],
    "Flatten": _flatten,
    "Gather": _gather,
    "Gemm": _gemm,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "STFT": _stft,
    "Slice": lambda layer: [_with(layer.shape(0), {axis: cut[1] for axis, cut in slices_of(layer).items()})],
    "Split": _split,
    "Squeeze": _squeeze,
    "Tile": lambda layer: [tuple(size * n for size, n in zip(layer.shape(0), layer.numbers(1), strict=True))],
    "TopK": _top_k,
}
