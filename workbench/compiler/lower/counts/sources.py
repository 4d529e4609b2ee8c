"""The layers that find a number of things: NonZero, Compress and NonMaxSuppression.

Each has room for as many as there can be, so by default no run finds too many. With the target's `max_count` the room
is smaller, and a run that needs more fails. It never gives a part of the result.
"""

from math import prod

import numpy as np

from workbench.compiler.ir.builder import Unsupported
from workbench.compiler.ir.expressions import BOOL, FLOAT32, INT64, Expression, call
from workbench.compiler.ir.index import Index, Shape
from workbench.compiler.ir.operations import TensorOperation
from workbench.compiler.ir.sequential import NonMaxSuppression, NonZero
from workbench.compiler.ir.tensor import Tensor, constant_tensor, filled
from workbench.compiler.lower.counts.site import CountRule, Site
from workbench.compiler.lower.index_checks import fail_if
from workbench.compiler.lower.layer import INTEGERS, Count
from workbench.compiler.lower.operators.selection import gather
from workbench.network.shapes.extents import OpenSize


def _room(site: Site, kind: type[TensorOperation], largest: int, row: Shape = ()) -> tuple[Tensor, ...]:
    layer = site.layer
    if not layer.table.has(kind):
        raise Unsupported("The size of its output depends on the data, which only the targets c and cudnn take.")
    if any(site.input(index).has_symbols for index in range(len(layer.node.inputs)) if layer.has(index)):
        raise OpenSize
    shape = min(largest, layer.table.max_count or largest), *row
    return layer.builder.allocate(layer.names, shape, INT64), layer.builder.allocate(layer.names, (), INT64)


def _found(site: Site, operation: TensorOperation, largest: int) -> tuple[Tensor, Tensor]:
    layer = site.layer
    found, count = layer.builder.emit(operation)
    if (room := found.shape[0]) < largest:
        fault = f"The layer '{layer.names[0]}' finds more than {room:,} results. Build with a larger max_count."
        fail_if(layer, layer.combined(lambda count: call("less", room, count), count, dtype=BOOL), fault)
        count = site.scalar(lambda count: call("min", count, room), count)
    return found, count


def _true_places(site: Site, index: int) -> tuple[Tensor, Tensor]:
    def is_true(use: Expression, x: Expression) -> Expression:
        return call("mul", use, call("sub", 1, call("equal", x, 0)))

    layer, x = site.layer, site.input(index)
    flags = layer.builder.reshaped(layer.combined(is_true, site.in_use(index), x, dtype=BOOL), (x.count,))
    return _found(site, NonZero(layer.names, _room(site, NonZero, x.count), flags), x.count)


def _non_zero(site: Site) -> Count:
    shape = site.input(0).shape or (1,)
    places, count = _true_places(site, 0)
    steps, sizes = (
        constant_tensor("sizes", np.array(numbers, np.int64)[:, None])
        for numbers in ([prod(shape[axis + 1 :]) for axis in range(len(shape))], shape)
    )

    def coordinate(place: Expression, step: Expression, size: Expression) -> Expression:
        return call("remainder", call("div", place, step), size)

    rows = site.layer.combined(coordinate, places, steps, sizes, dtype=INT64) if len(shape) > 1 else places.with_axis(0)
    site.results = [rows]
    return Count(1, count)


def _compress(site: Site) -> Count:
    layer, x, axis = site.layer, site.input(0), site.layer.attribute("axis")
    if site.count(0):
        if axis is None and x.rank > 1:
            raise site.refusal()
        own = site.count(1)
        site.same([site.count(0), own and Count((axis or 0) % x.rank, own.size)])
    x, axis = (layer.builder.reshaped(x, (x.count,)), 0) if axis is None else (x, axis % x.rank)
    if site.input(1).rank != 1:
        raise Unsupported("Its condition must be a vector.")
    if site.input(1).count > x.shape[axis]:
        site.change(1, site.input(1).sliced(0, range(x.shape[axis])))
    places, count = _true_places(site, 1)
    chosen = places.reshaped((places.count, *(1,) * (x.rank - 1 - axis)))
    coordinates = [chosen if other == axis else Index.axis(x.rank, other) for other in range(x.rank)]
    site.results = [gather(layer, x, (*x.shape[:axis], places.count, *x.shape[axis + 1 :]), coordinates)]
    return Count(axis, count)


def _suppress(site: Site) -> Count:
    layer, boxes, scores = site.layer, site.layer.input(0), site.layer.input(1)
    site.only(0, 1)
    if scores.rank != 3 or boxes.shape != (scores.shape[0], scores.shape[2], 4):
        raise Unsupported("It needs boxes of [batch, boxes, 4] and scores of [batch, classes, boxes].")
    used = filled((), INT64, boxes.shape[1])
    if site.count(0) or site.count(1):
        own = site.count(1)
        count = site.same([site.count(0), own and Count(own.axis - 1, own.size)])
        if count.axis != 1:
            raise site.refusal()
        used = count.size
    given = layer.optional(2, INTEGERS) or filled((), INT64, 0), layer.optional(3), layer.optional(4)
    if any(x and x.count != 1 for x in given):
        raise Unsupported("Its limit and its thresholds must be single values.")
    most, overlap, least = given[0].reshaped(()), *(x and x.reshaped(()) for x in given[1:])
    each = boxes.shape[1] if most.constant is None else min(max(1, int(most.constant)), boxes.shape[1])
    largest = scores.shape[0] * scores.shape[1] * each
    outputs = _room(site, NonMaxSuppression, largest, (3,))
    settings = used, most, overlap or filled((), FLOAT32, 0), least, bool(layer.attribute("center_point_box"))
    rows, size = _found(site, NonMaxSuppression(layer.names, outputs, boxes, scores, *settings), largest)
    site.results = [rows]
    return Count(0, size)


RULES: dict[str, CountRule] = {"Compress": _compress, "NonMaxSuppression": _suppress, "NonZero": _non_zero}
