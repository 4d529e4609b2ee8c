"""Layers that add, multiply or concatenate their inputs."""

from dataclasses import replace
from functools import reduce

from workbench.base.errors import InputError
from workbench.network.importers.matlab.activation import Activation, Size, Translation, is_vector, size_text
from workbench.network.importers.matlab.layer_graph import Layer, Unreadable


def combine(op: str, net: Translation, layer: Layer, *inputs: Activation) -> Activation:
    """Add or Mul. MATLAB expands extents of one, as ONNX does."""
    xs = _alike(net, layer, inputs)
    if xs[0].flat:
        widest = max(xs, key=lambda x: x.features or 0)
        size = widest.size if _common(layer, xs, [x.features for x in xs]) else (None,)
    else:
        size = tuple(_common(layer, xs, extents) for extents in map(list, zip(*(x.size for x in xs), strict=True)))
    time = any(x.time for x in xs)
    values = [
        net.append("Unsqueeze", f"{layer.name}.over_time", [x.value, net.integers(f"{layer.name}.axis", [-1])])
        if time and not x.time
        else x.value
        for x in xs
    ]
    first = reduce(lambda one, other: net.append(op, f"{layer.name}.partial", [one, other]), values[:-1])
    value = net.append(op, layer.name, [first, values[-1]])
    return Activation(value, size, xs[0].flat, time, all(x.presumed for x in xs))


def concatenate(net: Translation, layer: Layer, *inputs: Activation) -> Activation:
    xs = _alike(net, layer, inputs)
    rank = max(len(x.size) for x in xs)
    depth = layer.matlab_class.endswith("DepthConcatenationLayer")
    at = rank - 1 if depth else layer.integers("Dim", 1)[0] - 1
    if xs[0].flat and any(len(x.size) == 1 for x in xs) and at in (0, 2):
        # A vector has only channels: the first dimension, or the third where MATLAB calls it a 1×1 image.
        xs, rank, at = [replace(x, size=(x.features,)) for x in xs], 1, 0
    if at >= rank or len({x.time for x in xs}) > 1 or len({len(x.size) for x in xs}) > 1:
        raise Unreadable("it does not join along the channels or a spatial dimension")

    size: list[int | None] = []
    for axis, extents in enumerate(zip(*(x.size for x in xs), strict=True)):
        known = [extent for extent in extents if extent is not None]
        if axis == at:
            size.append(sum(known) if len(known) == len(xs) else None)
        elif len(set(known)) > 1:
            raise _mismatch(layer, xs)
        else:
            size.append(known[0] if known else None)
    if not is_vector(tuple(size)):
        xs = [net.as_image(x, layer.name, rank - 1) for x in xs]
    value = net.append("Concat", layer.name, [x.value for x in xs], axis=1 if xs[0].flat or at == rank - 1 else at + 2)
    return Activation(value, tuple(size), xs[0].flat, xs[0].time, all(x.presumed for x in xs))


def _alike(net: Translation, layer: Layer, inputs: tuple[Activation, ...]) -> list[Activation]:
    """All flat, or all with the same spatial axes."""
    if len(inputs) != (wanted := layer.integers("NumInputs", 1, least=2)[0]):
        raise layer.error(f"takes {wanted} inputs, but has {len(inputs)} connected")
    sure = [x for x in inputs if not x.presumed] or list(inputs)
    model = max(sure, key=lambda x: (not x.flat, len(x.size)))
    unknown: Size = (None,) * (1 if model.flat else len(model.size))
    xs = [replace(x, size=unknown, flat=model.flat, time=model.time) if x.presumed else x for x in inputs]
    # A column and a row of older releases expand to a matrix.
    axes = {at for x in xs if x.spatial for at, extent in enumerate(x.size) if extent != 1}
    if model.flat and len(axes) <= 1:
        return xs
    xs = [net.as_image(x, layer.name, len(model.spatial)) for x in xs]
    if len({len(x.size) for x in xs}) > 1:
        raise _mismatch(layer, xs)
    return xs


def _common(layer: Layer, xs: list[Activation], extents: list[int | None]) -> int | None:
    wide = {extent for extent in extents if extent is not None and extent > 1}
    if len(wide) > 1:
        raise _mismatch(layer, xs)
    return wide.pop() if wide else None if None in extents else 1


def _mismatch(layer: Layer, xs: list[Activation]) -> InputError:
    return layer.error(f"cannot join inputs of {' and '.join(size_text(x.size) for x in xs)}")
