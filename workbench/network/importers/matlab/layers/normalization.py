"""Batch, layer and cross-channel normalization."""

from dataclasses import replace

import numpy as np

from workbench.network.importers.matlab.activation import Activation, Translation, along_channels, check_channels
from workbench.network.importers.matlab.layer_graph import Layer, Unreadable


def batch_normalization(net: Translation, layer: Layer, x: Activation) -> Activation:
    x, channels = net.by_channel(x, layer.name), layer.vector("TrainedMean").size
    check_channels(layer, x, channels)
    parts = ("Scale", "Offset", "TrainedMean", "TrainedVariance")
    operands = [x.value, *(net.floats(f"{layer.name}.{part}", layer.vector(part, channels)) for part in parts)]
    value = net.append("BatchNormalization", layer.name, operands, epsilon=layer.number("Epsilon"))
    return replace(x, value=value, size=(*x.spatial, channels))


def layer_normalization(net: Translation, layer: Layer, x: Activation) -> Activation:
    x, channels, name = net.by_channel(x, layer.name), layer.vector("Scale").size, layer.name
    check_channels(layer, x, channels)
    axes, epsilon = _normalized_axes(layer, x), layer.number("Epsilon")
    scale, offset = (
        net.floats(f"{name}.{part}", along_channels(layer.vector(part, channels), x)) for part in ("Scale", "Offset")
    )
    if len(x.extents) == 1:
        return x.holding(net.append("LayerNormalization", name, [x.value, scale, offset], epsilon=epsilon))
    # The operator normalizes the last axes and scales along all of them. This layer scales by channel.
    mean = net.append("ReduceMean", f"{name}.mean", [x.value], axes=axes)
    centred = net.append("Sub", f"{name}.centre", [x.value, mean])
    squares = net.append("Mul", f"{name}.square", [centred, centred])
    variance = net.append("ReduceMean", f"{name}.variance", [squares], axes=axes)
    padded = net.append("Add", f"{name}.epsilon", [variance, net.floats(f"{name}.Epsilon", epsilon)])
    normal = net.append("Div", f"{name}.divide", [centred, net.append("Sqrt", f"{name}.deviation", [padded])])
    return x.holding(net.append("Add", name, [net.append("Mul", f"{name}.scale", [normal, scale]), offset]))


def _normalized_axes(layer: Layer, x: Activation) -> list[int]:
    # The releases that had no such choice normalized over all but the batch.
    choice = layer.text("OperationDimension", "batch-excluded")
    if choice == "auto":
        choice = "spatial-channel" if len(x.spatial) > 1 else "channel-only"
    counts = {"channel-only": 1, "spatial-channel": len(x.extents) - x.time, "batch-excluded": len(x.extents)}
    if choice not in counts:
        raise Unreadable(f"its dimensions, '{choice}', are unknown")
    return list(range(1, 1 + counts[choice]))


def cross_channel_normalization(net: Translation, layer: Layer, x: Activation) -> Activation:
    x, size = net.as_image(x, layer.name, 2), layer.integers("WindowChannelSize", 1)[0]
    alpha, beta, bias = (layer.number(field) for field in ("Alpha", "Beta", "K"))
    name, rank = layer.name, len(x.extents) - 1
    if size % 2 and rank == 2 and alpha > 0 and beta > 0:
        return x.holding(net.append("LRN", name, [x.value], size=size, alpha=alpha, beta=beta, bias=bias))
    # ONNX Runtime's LRN takes nothing else, so a band of weights sums each channel's window.
    if x.channels is None:
        raise Unreadable("its window is even, and its channels are unknown")
    apart = np.arange(x.channels) - np.arange(x.channels)[:, None]
    band = ((apart >= -((size - 1) // 2)) & (apart <= size // 2)).reshape(*apart.shape, *[1] * rank)
    weights = [net.floats(f"{name}.Window", band * alpha / size), net.floats(f"{name}.K", np.full(x.channels, bias))]
    total = net.append("Conv", f"{name}.window", [net.append("Mul", f"{name}.square", [x.value, x.value]), *weights])
    divisor = net.append("Pow", f"{name}.power", [total, net.floats(f"{name}.Beta", beta)])
    return x.holding(net.append("Div", name, [x.value, divisor]))
