"""Batch-axis rules for the operators that read or write by index. `rule.py` explains rules."""

import numpy as np

from workbench.network.batch_axis.rule import BatchAxis, Layer, RowsMix, Rule, is_same_for_each_row, require
from workbench.network.graph import constant_of, shape_of
from workbench.network.tensors import Array


def _picked(layer: Layer, rows: BatchAxis, indices: Array | None) -> BatchAxis:
    """The place of the rows in constant indices into their axis, as when each row picks itself."""
    require(indices is not None and indices.size)
    owners = np.asarray(indices) // rows.inner % layer.count
    for axis, size in enumerate(owners.shape):
        line = np.moveaxis(owners, axis, -1).reshape(-1, size)
        inner = int(np.argmax(line[0] != 0))
        if inner and size % (inner * layer.count) == 0 and (line == np.arange(size) // inner % layer.count).all():
            return BatchAxis(axis, inner)
    raise RowsMix


def _gather(layer: Layer) -> BatchAxis:
    (data, indices), axis = layer.rows, layer.axis(0)
    if indices:
        require(not data)
        return indices.at(axis + indices.axis)
    rows = layer.first
    if rows.axis == axis:
        picked = _picked(layer, rows, constant_of(layer.node.inputs[1]))
        return picked.at(axis + picked.axis)
    return rows if rows.axis < axis else rows.at(rows.axis + layer.rank(1) - 1)


def _by_elements(layer: Layer) -> BatchAxis:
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


def _gather_nd(layer: Layer) -> BatchAxis:
    (data, indices), shared = layer.rows, layer.node.attributes.get_int("batch_dims", 0)
    if any(own and own.axis < shared for own in layer.rows):
        return layer.joined({0: 0, 1: 0})
    if indices:
        require(not data and indices.axis < layer.rank(1) - 1)
        return indices
    return _through_coordinates(layer, layer.first, shared)


def _through_coordinates(layer: Layer, rows: BatchAxis, shared: int = 0) -> BatchAxis:
    """Where the rows of the data are in the slices that lists of coordinates pick."""
    if rows.axis >= shared + _coordinates(layer):
        return rows.at(rows.axis - shared - _coordinates(layer) + layer.rank(1) - 1)
    indices = constant_of(layer.node.inputs[1])
    return _picked(layer, rows, None if indices is None else indices[..., rows.axis - shared])


def _scatter_nd(layer: Layer) -> BatchAxis:
    data, indices, updates = layer.rows
    require(not indices)
    rows = data or BatchAxis(0)  # Or else it is a tensor of zeros that the rows are written into.
    written = _through_coordinates(layer, rows)
    require(updates in (None, written))
    for own, value, place in ((data, layer.node.inputs[0], rows), (updates, layer.node.inputs[2], written)):
        if not own and value is not None:
            layer.check_shared(value, place)
    if rows.axis < _coordinates(layer):  # Each row must be written at the same places.
        places = np.delete(np.asarray(constant_of(layer.node.inputs[1])), rows.axis, -1)
        require(is_same_for_each_row(places, written, layer.count))
    return rows


def _one_hot(layer: Layer) -> BatchAxis:
    axis = layer.node.attributes.get_int("axis", -1) % (layer.rank() + 1)
    return layer.first.at(layer.first.axis + (axis <= layer.first.axis))


RULES: dict[str, Rule] = {
    **dict.fromkeys(("GatherElements", "ScatterElements", "Scatter"), _by_elements),
    "Gather": _gather,
    "GatherND": _gather_nd,
    "OneHot": _one_hot,
    "ScatterND": _scatter_nd,
}
