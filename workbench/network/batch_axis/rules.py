"""For each operator, where the rows of its operands are in its result, if they stay apart.

A rule takes a `Layer`, and returns the place of the rows in its outputs, or raises `Mixes`. It is called only for a
layer with at least one operand that holds rows. An operator with no rule counts as mixing them.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np
import onnx_ir as ir

from workbench.network.graph import constant_of, operand, rank_of, shape_of, static_shape
from workbench.network.tensors import Array, Dimension


class Mixes(Exception):
    """One row may reach another here, or depend on its own place among them."""


@dataclass(frozen=True)
class Rows:
    """With `count` rows, position `i` of `axis` holds values of the row `i // inner % count` alone."""

    axis: int
    inner: int = 1

    def at(self, axis: int) -> "Rows":
        return replace(self, axis=axis)


@dataclass(frozen=True)
class Layer:
    node: ir.Node
    opset: int
    count: int
    # For each operand. None for one that is the same whatever the rows hold.
    rows: Sequence[Rows | None]
    # Raises unless such an operand gives every row the same values, if the rows lie as given.
    check_shared: Callable[[ir.Value, Rows], None]

    @property
    def first(self) -> Rows:
        """The rows of the first operand, which must be the only one to hold any."""
        require(not any(self.rows[1:]))
        assert self.rows[0] is not None
        return self.rows[0]

    def rank(self, index: int = 0) -> int:
        rank = rank_of(operand(self.node, index))
        require(rank is not None)
        return rank or 0

    def shape(self, index: int = 0) -> tuple[Dimension, ...]:
        value = operand(self.node, index)
        return () if value is None else shape_of(value) or ()

    def axis(self, default: int) -> int:
        return self.node.attributes.get_int("axis", default) % max(self.rank(), 1)

    def numbers(self, name: str, index: int) -> list[int] | None:
        """A list that is an attribute in early opsets and an operand in later ones."""
        if (value := operand(self.node, index)) is None:
            return list(self.node.attributes.get_ints(name, ())) or None
        array = constant_of(value)
        require(array is not None)
        return np.ravel(array if array is not None else ()).tolist() or None

    def joined(self, shifts: dict[int, int]) -> Rows:
        """For operands that meet element by element. By operand, what is added to its axes to give the result's."""
        given = {index: shift for index, shift in shifts.items() if operand(self.node, index) is not None}
        found = {own.at(own.axis + shift) for index, shift in given.items() if (own := self.rows[index])}
        require(len(found) == 1 and not any(own for index, own in enumerate(self.rows) if index not in given))
        (rows,) = found
        for index, shift in given.items():
            if not self.rows[index] and (value := self.node.inputs[index]) is not None:
                self.check_shared(value, rows.at(rows.axis - shift))
        return rows

    def broadcast(self, indices: Iterable[int]) -> Rows:
        ranks = {index: self.rank(index) for index in indices if operand(self.node, index) is not None}
        return self.joined({index: max(ranks.values()) - rank for index, rank in ranks.items()})


# One place for all the outputs, or one for each. None for an output that holds no rows.
Rule = Callable[[Layer], Rows | Sequence[Rows | None]]


def require(holds: object) -> None:
    if not holds:
        raise Mixes


def _elementwise(layer: Layer) -> Rows:
    return layer.broadcast(range(len(layer.rows))) if len(layer.rows) > 1 else layer.first


def _apart_from(axes: Callable[[Layer], Iterable[int]]) -> Rule:
    """For an operator that works along these axes, and leaves the others where they are."""

    def rule(layer: Layer) -> Rows:
        require(layer.first.axis not in {axis % layer.rank() for axis in axes(layer)})
        return layer.first

    return rule


def _batch_first(layer: Layer) -> Rows:
    """Its first axis is a batch by definition. A quantized convolution has its weights further back."""
    require(layer.first.axis == 0)
    return layer.first


def _batches_first(layer: Layer) -> Rows:
    rows = layer.joined({0: 0, 1: 0})
    require(rows.axis == 0)
    return rows


def _max_pool(layer: Layer) -> Rows:
    """Its indices count through the whole batch, which only the unpooling undoes."""
    for indices in layer.node.outputs[1:]:
        require(not indices.is_graph_output() and all(node.op_type == "MaxUnpool" for node in indices.consumers()))
    return _batch_first(layer)


def _batch_normalization(layer: Layer) -> Rows:
    is_training = layer.node.attributes.get_int("training_mode", 0) or len(layer.node.outputs) > 1
    require(not is_training and layer.first.axis != 1)
    return layer.first


def _quantization(layer: Layer) -> Rows:
    require(rank_of(operand(layer.node, 1)) == 0 or layer.shape(1) == (1,) or layer.first.axis != layer.axis(1))
    return layer.first


def _dynamic_quantization(layer: Layer) -> list[Rows | None]:
    """Its scale comes from the whole batch. That only changes how each row is rounded."""
    return [layer.first, None, None]


def _softmax_axes(layer: Layer) -> Iterable[int]:
    return [layer.axis(-1)] if layer.opset >= 13 else range(layer.axis(1), layer.rank())


def _reduction(layer: Layer) -> Rows:
    if layer.node.op_type.startswith("Arg"):
        axes = [layer.axis(0)]
    else:
        axes = [axis % layer.rank() for axis in layer.numbers("axes", 1) or ()]
        require(axes or layer.node.attributes.get_int("noop_with_empty_axes", 0))
    rows = layer.first
    require(rows.axis not in axes)
    return (
        rows if layer.node.attributes.get_int("keepdims", 1) else rows.at(rows.axis - sum(a < rows.axis for a in axes))
    )


def _transpose(layer: Layer) -> Rows:
    order = list(layer.node.attributes.get_ints("perm") or reversed(range(layer.rank())))
    require(layer.first.axis in order)
    return layer.first.at(order.index(layer.first.axis))


def _reshape(layer: Layer) -> Rows:
    """The distance in memory from one row to the next stays, and must fall within one of the new axes."""
    rows, node = layer.first, layer.node
    old, new = layer.shape(), shape_of(node.outputs[0]) or ()
    if rows.axis == 0 and old[:1] == new[:1] == (layer.count * rows.inner,):
        return rows
    if node.op_type in ("Squeeze", "Unsqueeze") and (axes := layer.numbers("axes", 1)):
        if node.op_type == "Squeeze":
            return rows.at(rows.axis - sum(axis % layer.rank() < rows.axis for axis in axes))
        rank = layer.rank() + len(axes)
        return rows.at(sorted(set(range(rank)) - {axis % rank for axis in axes})[rows.axis])
    within = [size for size in old[rows.axis + 1 :] if isinstance(size, int)]
    require(old and len(within) == len(old) - rows.axis - 1)
    distance, step = rows.inner * prod(within), 1
    for axis, size in reversed(list(enumerate(new))):
        if not isinstance(size, int) or not size or not distance:
            break
        if distance % step == 0 and step * size % (distance * layer.count) == 0:
            return Rows(axis, distance // step)
        step *= size
    raise Mixes


def _expand(layer: Layer) -> Rows:
    rank = rank_of(layer.node.outputs[0])
    require(rank is not None)
    return layer.first.at(layer.first.axis + (rank or 0) - layer.rank())


def _slice(layer: Layer) -> Rows:
    rows = layer.first
    listed = static_shape(starts) if (starts := operand(layer.node, 1)) is not None else None
    count = listed[0] if listed else len(layer.numbers("starts", 1) or ())
    axes = [axis % layer.rank() for axis in layer.numbers("axes", 3) or range(count)]
    if rows.axis in axes:
        at = axes.index(rows.axis)
        start, end, step = (
            (layer.numbers(name, index) or [1] * count)[at]
            for name, index in (("starts", 1), ("ends", 2), ("steps", 4))
        )
        whole = layer.count * rows.inner
        require(step == 1 and start % whole == 0 and (end % whole == 0 or end >= 2**31 - 1))
    return rows


def _split(layer: Layer) -> Rows:
    rows = layer.first
    if rows.axis == layer.axis(0):
        sizes = [(static_shape(value) or ())[rows.axis :][:1] for value in layer.node.outputs]
        require(all(size and size[0] % (layer.count * rows.inner) == 0 for size in sizes))
    return rows


def _concat(layer: Layer) -> Rows:
    rows = layer.joined(dict.fromkeys(range(len(layer.rows)), 0))
    require(rows.axis != layer.axis(0) or all(layer.rows))
    return rows


def _padded_axes(layer: Layer) -> list[int]:
    pads = layer.numbers("pads", 1) or []
    axes = layer.numbers("axes", 3) or range(len(pads) // 2)
    return [axis for index, axis in enumerate(axes) if pads[index] or pads[index + len(axes)]]


def _resize(layer: Layer) -> Rows:
    rows, node = layer.first, layer.node
    old, new = (shape[rows.axis :][:1] for shape in (layer.shape(), shape_of(node.outputs[0]) or ()))
    require(old and old == new and isinstance(old[0], int))
    if node.attributes.get_string("coordinate_transformation_mode") == "tf_crop_and_resize":
        region = constant_of(operand(node, 1))
        is_plain = region is not None and region.size == 2 * layer.rank() and "axes" not in node.attributes
        require(region is not None and is_plain and region.reshape(2, -1)[:, rows.axis].tolist() == [0, 1])
    return rows


def _product(second: int) -> Rule:
    """A matrix product whose right factor is the operand at `second`."""

    def rule(layer: Layer) -> Rows:
        left, right, ranks = layer.rows[0], layer.rows[second], (layer.rank(), layer.rank(second))
        require(not (left and left.axis == ranks[0] - 1) and not (right and right.axis == max(ranks[1] - 2, 0)))
        require(not any(own for index, own in enumerate(layer.rows) if index not in (0, second)))
        if left and not right and ranks[1] == 1:
            return left
        if right and not left and ranks[0] == 1:
            return right.at(min(right.axis, ranks[1] - 2))
        if left and not right and left.axis == ranks[0] - 2:
            return left.at(max(ranks) - 2)
        if right and not left and right.axis == ranks[1] - 1:
            return right.at(max(ranks) - 1)
        rows = layer.broadcast((0, second))
        require(rows.axis < max(ranks) - 2)
        return rows

    return rule


def _gemm(layer: Layer) -> Rows:
    left, right, *bias = layer.rows
    flags = [layer.node.attributes.get_int(name, 0) for name in ("transA", "transB")]
    require(not (left and left.axis != flags[0]) and not (right and right.axis == flags[1]))
    found = {own.at(axis) for axis, own in enumerate((left, right)) if own}
    found |= {own.at(own.axis + 2 - layer.rank(2)) for own in bias if own}
    require(len(found) == 1 and (left or right))
    (rows,) = found
    if (added := operand(layer.node, 2)) is not None and not any(bias):
        layer.check_shared(added, rows.at(rows.axis + layer.rank(2) - 2))
    return rows


def _einsum(layer: Layer) -> Rows:
    given, arrow, result = layer.node.attributes.get_string("equation", "").replace(" ", "").partition("->")
    terms = given.split(",")
    require(len(terms) == len(layer.rows))
    if not arrow:
        result = "..." * ("..." in given) + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    # Digits name the axes of an ellipsis, counted from its end.
    widths = [layer.rank(index) - len(term) + 3 if "..." in term else 0 for index, term in enumerate(terms)]
    terms = [term.replace("...", "9876543210"[10 - width :]) for term, width in zip(terms, widths, strict=True)]
    result = result.replace("...", "9876543210"[10 - max(widths) :])
    found = {(term[own.axis], own.inner) for term, own in zip(terms, layer.rows, strict=True) if own}
    require(len(found) == 1)
    ((label, inner),) = found
    require(label in result and all(term.count(label) <= 1 for term in terms))
    for term, own, value in zip(terms, layer.rows, layer.node.inputs, strict=True):
        if not own and label in term and value is not None:
            layer.check_shared(value, Rows(term.index(label), inner))
    return Rows(result.index(label), inner)


def _recurrent(layer: Layer) -> list[Rows | None]:
    batch = 0 if layer.node.attributes.get_int("layout", 0) else 1
    rows = layer.joined({0: 0, 4: batch, 5: 0, 6: 0})
    require(rows.axis == batch and layer.rows[0])
    return [rows.at(2 * batch), rows, rows]


def _picked(layer: Layer, rows: Rows, indices: Array | None) -> Rows:
    """The place of the rows in constant indices into their axis, as when each row picks itself."""
    require(indices is not None and indices.size)
    owners = np.asarray(indices) // rows.inner % layer.count
    for axis, size in enumerate(owners.shape):
        line = np.moveaxis(owners, axis, -1).reshape(-1, size)
        inner = int(np.argmax(line[0] != 0))
        if inner and size % (inner * layer.count) == 0 and (line == np.arange(size) // inner % layer.count).all():
            return Rows(axis, inner)
    raise Mixes


def _gather(layer: Layer) -> Rows:
    (data, indices), axis = layer.rows, layer.axis(0)
    if indices:
        require(not data)
        return indices.at(axis + indices.axis)
    rows = layer.first
    if rows.axis == axis:
        picked = _picked(layer, rows, constant_of(layer.node.inputs[1]))
        return picked.at(axis + picked.axis)
    return rows if rows.axis < axis else rows.at(rows.axis + layer.rank(1) - 1)


def _by_elements(layer: Layer) -> Rows:
    """GatherElements and ScatterElements."""
    axis, indices = layer.axis(0), layer.rows[1]
    if layer.node.op_type == "GatherElements" and indices and indices.axis == axis and not layer.rows[0]:
        return indices
    rows = layer.joined(dict.fromkeys(range(len(layer.rows)), 0))
    sizes = {(shape_of(value) or ())[rows.axis :][:1] for value in layer.node.inputs if value is not None}
    require(rows.axis != axis and len(sizes) == 1)
    return rows


def _coordinates(layer: Layer) -> int:
    count = (layer.shape(1) or (None,))[-1]
    require(isinstance(count, int))
    return count if isinstance(count, int) else 0


def _gather_nd(layer: Layer) -> Rows:
    (data, indices), shared = layer.rows, layer.node.attributes.get_int("batch_dims", 0)
    if any(own and own.axis < shared for own in layer.rows):
        return layer.joined({0: 0, 1: 0})
    if indices:
        require(not data and indices.axis < layer.rank(1) - 1)
        return indices
    return _through_coordinates(layer, layer.first, shared)


def _through_coordinates(layer: Layer, rows: Rows, shared: int = 0) -> Rows:
    """Where the rows of the data are in the slices that lists of coordinates pick."""
    if rows.axis >= shared + _coordinates(layer):
        return rows.at(rows.axis - shared - _coordinates(layer) + layer.rank(1) - 1)
    indices = constant_of(layer.node.inputs[1])
    return _picked(layer, rows, None if indices is None else indices[..., rows.axis - shared])


def _scatter_nd(layer: Layer) -> Rows:
    data, indices, updates = layer.rows
    require(not indices)
    rows = data or Rows(0)  # Or else it is a tensor of zeros that the rows are written into.
    written = _through_coordinates(layer, rows)
    require(updates in (None, written))
    for own, value, place in ((data, layer.node.inputs[0], rows), (updates, layer.node.inputs[2], written)):
        if not own and value is not None:
            layer.check_shared(value, place)
    if rows.axis < _coordinates(layer):  # Each row must be written at the same places.
        places = np.delete(np.asarray(constant_of(layer.node.inputs[1])), rows.axis, -1)
        require(is_same_for_each_row(places, written, layer.count))
    return rows


def _one_hot(layer: Layer) -> Rows:
    axis = layer.node.attributes.get_int("axis", -1) % (layer.rank() + 1)
    return layer.first.at(layer.first.axis + (axis <= layer.first.axis))


def _attention(layer: Layer) -> Rows:
    require(not any(layer.node.inputs[4:]))
    mask = {3: 4 - layer.rank(3)} if operand(layer.node, 3) is not None else {}
    rows = layer.joined({0: 0, 1: 0, 2: 0, **mask})
    require(rows.axis == 0)
    return rows


def _rotary_embedding(layer: Layer) -> Rows:
    rows = layer.joined({0: 0, 3: 0} if operand(layer.node, 3) is not None else {0: 0, 1: 0, 2: 0})
    require(rows.axis == 0)
    return rows


def is_same_for_each_row(array: Array, rows: Rows, count: int) -> bool:
    if array.shape[rows.axis] % (count * rows.inner):
        return False
    by_row = np.moveaxis(array, rows.axis, -1).reshape(-1, count, rows.inner) if array.size else np.zeros((1, 1))
    return bool((by_row == by_row[:, :1]).all())


ELEMENTWISE = """Abs Acos Acosh Add And Asin Asinh Atan Atanh Bernoulli BitShift BitwiseAnd BitwiseNot BitwiseOr
BitwiseXor Cast Ceil Celu Clip Cos Cosh Div Dropout Elu Equal Erf Exp Floor Gelu Greater GreaterOrEqual HardSigmoid
HardSwish Identity IsInf IsNaN LeakyRelu Less LessOrEqual Log Max Mean Min Mish Mod Mul Neg Not Or PRelu Pow
RandomNormalLike RandomUniformLike Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub
Sum Swish Tan Tanh ThresholdedRelu Where Xor Binarizer LabelEncoder CategoryMapper"""
_BATCH_FIRST = """Conv ConvTranspose ConvInteger QLinearConv AveragePool LpPool GlobalAveragePool GlobalMaxPool
GlobalLpPool InstanceNormalization GroupNormalization LRN DepthToSpace SpaceToDepth STFT Col2Im Multinomial"""
# Of the domain ai.onnx.ml. Each takes a table with a row for each sample, or else one sample as a vector.
_ON_TABLES = """ArrayFeatureExtractor Imputer LinearClassifier LinearRegressor Normalizer SVMClassifier SVMRegressor
Scaler TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor"""
_REDUCTIONS = """ArgMax ArgMin ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd
ReduceSum ReduceSumSquare"""


def _on_table(layer: Layer) -> Rows:
    data, picks = layer.node.inputs[0], layer.rows[1:]
    if layer.node.op_type == "ArrayFeatureExtractor" and any(picks):  # A label for each row's best class.
        require(not layer.rows[0] and rank_of(data) == 1 and picks[0] == Rows(0))
        require(layer.shape(1) in ((layer.count,), (layer.count, 1)))
        return Rows(1)
    require(layer.rank() > 1)
    return _batch_first(layer)


def _side_by_side(layer: Layer) -> Rows:
    rows = layer.joined(dict.fromkeys(range(len(layer.rows)), 0))
    require(rows.axis == 0 and layer.rank() > 1)
    return rows


def _normalized_from(layer: Layer) -> Rows:
    rows = layer.broadcast(range(len(layer.rows)))
    require(rows.axis < layer.axis(-1))
    return rows


def _reverse_sequence(layer: Layer) -> Rows:
    batch = layer.node.attributes.get_int("batch_axis", 1)
    rows = layer.joined({0: 0, 1: batch})
    require(rows.axis == batch)
    return rows


RULES: dict[str, Rule] = {
    **dict.fromkeys(ELEMENTWISE.split(), _elementwise),
    **dict.fromkeys(_BATCH_FIRST.split(), _batch_first),
    **dict.fromkeys(_ON_TABLES.split(), _on_table),
    **dict.fromkeys(_REDUCTIONS.split(), _reduction),
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze"), _reshape),
    **dict.fromkeys(("Softmax", "LogSoftmax", "Hardmax"), _apart_from(_softmax_axes)),
    **dict.fromkeys(("TopK", "LpNormalization"), _apart_from(lambda layer: [layer.axis(-1)])),
    **dict.fromkeys(("Trilu", "Det"), _apart_from(lambda _: [-2, -1])),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), _normalized_from),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), _quantization),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), _recurrent),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    **dict.fromkeys(("GatherElements", "ScatterElements", "Scatter"), _by_elements),
    **dict.fromkeys(("GridSample", "MaxUnpool"), _batches_first),
    **dict.fromkeys(("MatMul", "MatMulInteger"), _product(1)),
    **dict.fromkeys(("Tile", "OneHotEncoder"), lambda layer: layer.first),
    "Attention": _attention,
    "BatchNormalization": _batch_normalization,
    "Concat": _concat,
    "CumSum": _apart_from(lambda layer: layer.numbers("axis", 1) or [0]),
    "DFT": _apart_from(lambda layer: [-1, *(layer.numbers("", 2) or [layer.axis(1 if layer.opset < 20 else -2)])]),
    "DynamicQuantizeLinear": _dynamic_quantization,
    "Einsum": _einsum,
    "Expand": _expand,
    "FeatureVectorizer": _side_by_side,
    "Gather": _gather,
    "GatherND": _gather_nd,
    "Gemm": _gemm,
    "MaxPool": _max_pool,
    "MeanVarianceNormalization": _apart_from(lambda layer: layer.numbers("axes", 1) or [0, 2, 3]),
    "OneHot": _one_hot,
    "Pad": _apart_from(_padded_axes),
    "QLinearMatMul": _product(3),
    "ReverseSequence": _reverse_sequence,
    "RotaryEmbedding": _rotary_embedding,
    "ScatterND": _scatter_nd,
    "Slice": _slice,
    "Split": _split,
    "Transpose": _transpose,
}
