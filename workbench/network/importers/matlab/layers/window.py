"""The window that a convolution or a pooling slides: its axes, its padding and the size of its result."""

from dataclasses import dataclass
from typing import Any

from workbench.network.importers.matlab.activation import Activation, Size, Translation, size_text
from workbench.network.importers.matlab.layer_graph import Layer, Unreadable


@dataclass(frozen=True)
class Window:
    """One entry for each axis after the channels. Time, where the layer does not slide along it, has a window of 1."""

    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    # Before each axis, then after each. None where the padding depends on a length that is open.
    pads: list[int] | None
    spatial: Size

    def attributes(self) -> dict[str, Any]:
        padding = {"auto_pad": "SAME_UPPER"} if self.pads is None else {"pads": self.pads}
        return {"kernel_shape": self.kernel, "strides": self.strides, **padding}


def with_axes(net: Translation, layer: Layer, x: Activation, rank: int) -> Activation:
    """The input of a layer that slides along `rank` axes: the spatial ones, and time if they are one too few."""
    if x.flat and not x.spatial and rank == 1 and (x.time or net.stepwise):
        if not x.time:
            raise Unreadable("it works along time, and an agent sees one step a call")
        return x
    x = net.as_image(x, layer.name, rank)
    if rank not in (len(x.spatial), len(x.spatial) + x.time):
        raise Unreadable(f"it works along {rank} dimensions, and its input is {size_text(x.size)}")
    return x


def read_window(layer: Layer, x: Activation, kernel: list[int]) -> Window:
    rank, lengths = len(kernel), x.extents[1:]
    idle = len(lengths) - rank
    strides = layer.integers("Stride", rank) + [1] * idle
    dilations = layer.integers("DilationFactor", rank) if "DilationFactor" in layer.fields else [1] * rank
    kernel, dilations = kernel + [1] * idle, dilations + [1] * idle
    extents = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]

    pads: list[int] | None
    if (mode := layer.text("PaddingMode", "manual")) == "manual":
        stored = layer.integers("PaddingSize", 2 * rank, least=0) + [0, 0] * idle
        pads = stored[::2] + stored[1::2]
    elif mode == "causal":
        pads = [extent - 1 for extent in extents] + [0] * len(extents)
    elif mode == "same":
        pads = _same_padding(lengths, extents, strides)
        if pads is None and max(dilations) > 1:
            raise Unreadable("it pads an open length for both a stride and a dilation")
    else:
        raise Unreadable(f"its padding, '{mode}', is unknown")

    spatial: list[int | None] = []
    for axis, length in enumerate(x.spatial):
        if length is None or pads is None:
            spatial.append(length and -(-length // strides[axis]))
        elif (room := length + pads[axis] + pads[axis + len(extents)] - extents[axis]) < 0:
            raise layer.error(f"has a window that is larger than its input of {size_text(x.size)}")
        else:
            spatial.append(room // strides[axis] + 1)
    return Window(kernel, strides, dilations, pads, tuple(spatial))


def _same_padding(lengths: Size, extents: list[int], strides: list[int]) -> list[int] | None:
    """What leaves ceil(length / stride) results. An odd one goes at the end."""
    totals = []
    for length, extent, stride in zip(lengths, extents, strides, strict=True):
        if length is None and stride > 1 and extent > 1:
            return None
        totals.append(max(0, extent - 1 - ((length or 1) - 1) % stride))
    return [total // 2 for total in totals] + [total - total // 2 for total in totals]
