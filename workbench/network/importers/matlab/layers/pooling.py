"""Pooling and unpooling."""

from dataclasses import replace

from workbench.network.importers.matlab.activation import Activation, Translation, size_text
from workbench.network.importers.matlab.layer_graph import Layer, Unreadable
from workbench.network.importers.matlab.layers.window import Window, read_window, with_axes


def max_pooling(rank: int, net: Translation, layer: Layer, x: Activation) -> dict[str, Activation]:
    x, window, y = _pooling(rank, net, layer, x)
    ports = ["indices"] if layer.flag("HasUnpoolingOutputs") else []
    value, *indices = net.several("MaxPool", layer.name, [x.value], ports, **window.attributes())
    # The input itself stands for its size.
    return {"out": y.holding(value), **({"indices": y.holding(indices[0]), "size": x} if indices else {})}


def average_pooling(rank: int, net: Translation, layer: Layer, x: Activation) -> Activation:
    x, window, y = _pooling(rank, net, layer, x)
    if layer.flag("PaddingValue") or layer.text("PaddingValue") not in ("", "mean"):
        raise Unreadable("it pads with neither zeros nor the mean")
    zeros = int(not layer.text("PaddingValue"))
    return y.holding(net.append("AveragePool", layer.name, [x.value], count_include_pad=zeros, **window.attributes()))


def _pooling(rank: int, net: Translation, layer: Layer, x: Activation) -> tuple[Activation, Window, Activation]:
    x = with_axes(net, layer, x, rank)
    window = read_window(layer, x, layer.integers("PoolSize", rank))
    if window.pads and any(pad >= size for pad, size in zip(window.pads, window.kernel * 2, strict=True)):
        raise layer.error("has padding as large as its window")
    return x, window, replace(x, size=(*window.spatial, x.channels), presumed=False)


def global_pooling(kind: str, rank: int, net: Translation, layer: Layer, x: Activation) -> Activation:
    """`kind` is Average or Max. Spatial axes stay, with an extent of one; time goes if it is pooled."""
    x = with_axes(net, layer, x, rank)
    y = Activation(x.value, (*[1] * len(x.spatial), x.channels), x.flat, x.time and rank == len(x.spatial))
    if not x.time:
        return y.holding(net.append(f"Global{kind}Pool", layer.name, [x.value]))
    op, axes = "ReduceMean" if kind == "Average" else "ReduceMax", list(range(2, 2 + rank))
    value = net.append(op, layer.name, [x.value], axes=axes, keepdims=int(y.time))
    return replace(y, value=value, flat=not y.time)


def max_unpooling(net: Translation, layer: Layer, x: Activation, indices: Activation, like: Activation) -> Activation:
    pool = indices.value.producer()
    if pool is None or pool.op_type != "MaxPool" or indices.value.index() != 1 or like.value is not pool.inputs[0]:
        raise Unreadable("its indices and size do not come from one pooling layer")
    if x.features and indices.features and (x.size, x.flat) != (indices.size, indices.flat):
        raise layer.error(f"has indices of {size_text(indices.size)} for an input of {size_text(x.size)}")
    kernel, strides = (list(pool.attributes[name].as_ints()) for name in ("kernel_shape", "strides"))
    natural = [
        length and (length - 1) * stride + size
        for length, stride, size in zip(indices.extents[1:], strides, kernel, strict=True)
    ]
    if None not in natural and natural == list(like.extents[1:]):
        operands = [x.value, indices.value]
        return like.holding(net.append("MaxUnpool", layer.name, operands, kernel_shape=kernel, strides=strides))
    # Runtimes disagree on what MaxUnpool does with an output shape, so the values are placed directly.
    shape = net.append("Shape", f"{layer.name}.size", [like.value])
    zeros = net.append("ConstantOfShape", f"{layer.name}.zeros", [shape])
    parts = {"canvas": zeros, "places": indices.value, "values": x.value}
    lines = [net.reshape(f"{layer.name}.{part}", value, [-1]) for part, value in parts.items()]
    placed = net.append("ScatterElements", f"{layer.name}.place", lines)
    return like.holding(net.append("Reshape", layer.name, [placed, shape]))
