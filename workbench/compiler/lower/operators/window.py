"""Reading a layer's window from its attributes."""

from workbench.compiler.ir.builder import Unsupported
from workbench.compiler.ir.index import Shape
from workbench.compiler.ir.window import Window
from workbench.compiler.lower.layer import Layer
from workbench.network.shapes.extents import is_open, maximum


def window_of(layer: Layer, sizes: Shape, kernel: Shape) -> Window:
    spatial = len(kernel)
    strides, dilations = (tuple(layer.attribute(name) or (1,) * spatial) for name in ("strides", "dilations"))
    pads = tuple(layer.attribute("pads") or (0,) * 2 * spatial)
    mode = layer.attribute("auto_pad", "NOTSET")
    if mode in ("SAME_UPPER", "SAME_LOWER"):
        reach = Window(kernel, strides, dilations, (), (), layer.shape[2:]).reach
        totals = [maximum(0, needed - size) for needed, size in zip(reach, sizes, strict=True)]
        small, large = tuple(total // 2 for total in totals), tuple(total - total // 2 for total in totals)
        pads = small + large if mode == "SAME_UPPER" else large + small
    elif mode == "VALID":
        pads = (0,) * 2 * spatial
    window = Window(kernel, strides, dilations, pads[:spatial], pads[spatial:], layer.shape[2:])
    for axis, size in enumerate(sizes):
        stride, count = strides[axis], window.positions[axis]
        if is_open(size):  # No file declares these positions: they come from symbolic inference.
            continue
        room = size + window.before[axis] + window.after[axis] - (kernel[axis] - 1) * dilations[axis] - 1
        expected = room // stride + 1
        # With ceil_mode a last window may hang over the end, but not start in the padding.
        if layer.attribute("ceil_mode") and room % stride and expected * stride < size + window.before[axis]:
            expected += 1
        if count != expected:
            raise Unsupported(
                f"Its window has {expected} positions along an axis, and its output's shape says {count}."
            )
    return window
