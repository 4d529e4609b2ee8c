"""Where the layers that move data, or work element by element, put a counted axis."""

from functools import partial
from math import prod

from workbench.compiler.ir.expressions import INT64, Expression, call
from workbench.compiler.ir.tensor import filled, positions
from workbench.compiler.lower.counts.padding import pad
from workbench.compiler.lower.counts.site import CountRule, Site
from workbench.compiler.lower.counts.sizes import counted_by
from workbench.compiler.lower.layer import Count, Size
from workbench.compiler.lower.operators import elementwise
from workbench.compiler.lower.operators.selection import gather_along


def _aligned(site: Site, index: int, rank: int) -> Count | None:
    count = site.count(index)
    return count and Count(count.axis + rank - site.input(index).rank, count.size)


def _broadcast(site: Site) -> Count | None:
    indices = [index for index in range(len(site.layer.node.inputs)) if site.layer.has(index)]
    rank = max(site.input(index).rank for index in indices)
    count = site.same(_aligned(site, index, rank) for index in indices if site.count(index))
    sizes = {index: ((1,) * rank + site.input(index).shape)[count.axis - rank] for index in indices}
    counted = {size for index, size in sizes.items() if site.count(index)}
    if len(counted) > 1 or any(size > 1 for index, size in sizes.items() if not site.count(index)):
        raise site.refusal("joins a tensor")
    return count


def _expand(site: Site) -> Count | None:
    x, sizes, rank = site.input(0), site.sizes(1), site.results[0].rank
    counts = [count for count in (_aligned(site, 0, rank), counted_by(site, sizes or (), rank)) if count]
    if sizes is None or not counts:
        raise site.refusal()
    count = site.same(counts)
    asked, own = ([*(1,) * rank, *each][count.axis - rank] for each in (sizes, x.shape))
    if (own > 1 and not site.count(0)) or (asked != 1 and not isinstance(asked, Size)):
        raise site.refusal()
    return count


def _transpose(site: Site) -> Count:
    count, rank = site.first(), site.input(0).rank
    return Count(list(site.layer.attribute("perm", range(rank)[::-1])).index(count.axis), count.size)


def _moved_to(site: Site, axis: int) -> Count:
    """After a reshape, what is in use must again be the start of one axis."""
    count, old, new = site.first(), site.input(0).shape, site.results[0].shape
    if prod(old[: count.axis]) != prod(new[:axis]) or prod(old[count.axis + 1 :]) % prod(new[axis + 1 :]):
        raise site.refusal("reshapes a tensor")
    times = new[axis] // old[count.axis]
    return Count(axis, count.size if times == 1 else site.scalar(lambda size: call("mul", size, times), count.size))


def _reshape(site: Site) -> Count:
    count, sizes = site.first(), site.sizes(1) or []
    if sizes[count.axis : count.axis + 1] == [0] and not site.layer.attribute("allowzero"):
        return _moved_to(site, count.axis)
    if asked := counted_by(site, sizes, len(sizes)):
        return site.same([_moved_to(site, asked.axis), asked])
    if -1 not in sizes:
        raise site.refusal("reshapes a tensor")
    return _moved_to(site, sizes.index(-1))


def _squeeze(site: Site) -> Count:
    count = site.first()
    axes = [axis % site.input(0).rank for axis in site.layer.integers("axes", 1) or ()]
    if not axes or count.axis in axes:  # With no axes, the result's rank would depend on the count.
        raise site.refusal("squeezes a tensor")
    return Count(count.axis - sum(axis < count.axis for axis in axes), count.size)


def _unsqueeze(site: Site) -> Count:
    count, rank = site.first(), site.results[0].rank
    added = {axis % rank for axis in site.layer.integers("axes", 1) or ()}
    return Count([axis for axis in range(rank) if axis not in added][count.axis], count.size)


def _flatten(site: Site) -> Count:
    axis = site.layer.attribute("axis", 1)
    return _moved_to(site, int(site.first().axis >= axis + site.input(0).rank * (axis < 0)))


def _tile(site: Site) -> Count:
    count = site.first()
    if (site.layer.integers("repeats", 1) or [])[count.axis] != 1:
        raise site.refusal("repeats a tensor")
    return count


def _slice(site: Site) -> Count | None:
    layer, x, count = site.layer, site.input(0), site.count(0)
    site.only(0)
    starts = layer.integers("starts", 1) or []
    ends = site.sizes(2) if layer.has(2) else layer.attribute("ends")
    axes, steps = layer.integers("axes", 3) or range(len(starts)), layer.integers("steps", 4) or [1] * len(starts)
    if ends is None:
        raise site.refusal("slices a tensor")
    for axis, start, end, step in zip((axis % x.rank for axis in axes), starts, ends, steps, strict=True):
        if not isinstance(end, Size) and not (count and count.axis == axis):
            continue
        if start < 0 or step != 1 or (count and count.axis != axis) or (isinstance(end, int) and end < 0):
            raise site.refusal("slices a tensor")

        def length(size: Expression, end: Expression, start: int = start) -> Expression:
            return call("max", call("sub", call("min", size, end), start), 0)

        size = count.size if count else filled((), INT64, x.shape[axis])
        if start or isinstance(end, Size) or end < x.shape[axis]:
            size = site.scalar(length, size, end.value if isinstance(end, Size) else filled((), INT64, end))
        count = Count(axis, size)
    return count


def _concat(site: Site) -> Count:
    layer = site.layer
    indices = [at for at in range(len(layer.node.inputs)) if (known := layer.constant(at)) is None or known.size]
    counts, rank = [site.count(index) for index in indices], site.input(indices[0]).rank
    axis = layer.attribute("axis", 1) % rank
    if any(count and count.axis != axis for count in counts):
        return site.same(counts)

    # The parts are joined with their padding. Then each element skips the padding that lies before it.
    def skipped(room: int, source: Expression, place: Expression, used: Expression, size: Expression) -> Expression:
        return call("add", source, call("where", call("less", place, used), 0, call("sub", room, size)))

    (whole,), used = site.results, filled((), INT64, 0)
    sources = places = positions((whole.shape[axis], *(1,) * (rank - 1 - axis)), 0)
    for index, count in zip(indices, counts, strict=True):
        room = site.input(index).shape[axis]
        size = count.size if count else filled((), INT64, room)
        used = site.scalar(lambda used, size: call("add", used, size), used, size)
        if count:
            sources = site.scalar(partial(skipped, room), sources, places, used, size)
    sources = site.scalar(lambda source: call("min", source, whole.shape[axis] - 1), sources)
    site.results = [gather_along(layer, whole, axis, sources.broadcast(whole.shape))]
    return Count(axis, used)


RULES: dict[str, CountRule] = {
    **dict.fromkeys(elementwise.RULES, _broadcast),
    **dict.fromkeys(("DequantizeLinear", "Dropout", "Identity", "QuantizeLinear"), Site.first),
    "CastLike": lambda site: site.count(0),
    "Concat": _concat,
    "Expand": _expand,
    "Flatten": _flatten,
    "Pad": pad,
    "Reshape": _reshape,
    "Slice": _slice,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
