"""Batch-axis rules for the operators that rearrange, cut or extend a tensor. `rule.py` explains rules."""

from math import prod

from workbench.network.batch_axis.rule import BatchAxis, Layer, RowsMix, Rule, along_axes, require
from workbench.network.graph import constant_of, operand, rank_of, shape_of, static_shape


def _transpose(layer: Layer) -> BatchAxis:
    order = list(layer.node.attributes.get_ints("perm") or reversed(range(layer.rank())))
    require(layer.first.axis in order)
    return layer.first.at(order.index(layer.first.axis))


def _reshape(layer: Layer) -> BatchAxis:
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
    distance, stride = rows.inner * prod(within), 1
    for axis, size in reversed(list(enumerate(new))):
        if not isinstance(size, int) or not size or not distance:
            break
        if distance % stride == 0 and stride * size % (distance * layer.count) == 0:
            return BatchAxis(axis, distance // stride)
        stride *= size
    raise RowsMix


def _expand(layer: Layer) -> BatchAxis:
    rank = rank_of(layer.node.outputs[0])
    require(rank is not None)
    return layer.first.at(layer.first.axis + (rank or 0) - layer.rank())


def _slice(layer: Layer) -> BatchAxis:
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


def _split(layer: Layer) -> BatchAxis:
    rows = layer.first
    if rows.axis == layer.axis(0):
        sizes = [(static_shape(value) or ())[rows.axis :][:1] for value in layer.node.outputs]
        require(all(size and size[0] % (layer.count * rows.inner) == 0 for size in sizes))
    return rows


def _concat(layer: Layer) -> BatchAxis:
    rows = layer.joined(dict.fromkeys(range(len(layer.rows)), 0))
    require(rows.axis != layer.axis(0) or all(layer.rows))
    return rows


def _padded_axes(layer: Layer) -> list[int]:
    pads = layer.numbers("pads", 1) or []
    axes = layer.numbers("axes", 3) or range(len(pads) // 2)
    return [axis for index, axis in enumerate(axes) if pads[index] or pads[index + len(axes)]]


def _resize(layer: Layer) -> BatchAxis:
    rows, node = layer.first, layer.node
    old, new = (shape[rows.axis :][:1] for shape in (layer.shape(), shape_of(node.outputs[0]) or ()))
    require(old and old == new and isinstance(old[0], int))
    if node.attributes.get_string("coordinate_transformation_mode") == "tf_crop_and_resize":
        region = constant_of(operand(node, 1))
        is_plain = region is not None and region.size == 2 * layer.rank() and "axes" not in node.attributes
        require(region is not None and is_plain and region.reshape(2, -1)[:, rows.axis].tolist() == [0, 1])
    return rows


def _reverse_sequence(layer: Layer) -> BatchAxis:
    batch = layer.node.attributes.get_int("batch_axis", 1)
    rows = layer.joined({0: 0, 1: batch})
    require(rows.axis == batch)
    return rows


RULES: dict[str, Rule] = {
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze"), _reshape),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    "Concat": _concat,
    "Expand": _expand,
    "Pad": along_axes(_padded_axes),
    "ReverseSequence": _reverse_sequence,
    "Slice": _slice,
    "Split": _split,
    "Tile": lambda layer: layer.first,
    "Transpose": _transpose,
}
