"""Which depthwise convolutions go to the runtime's kernel, and their packing. The others become generated loops."""

from math import prod

import numpy as np
import onnx_ir as ir

from workbench.compiler.ir.expressions import BFLOAT16, FLOAT16
from workbench.compiler.ir.tensor import Tensor
from workbench.compiler.ir.window import Window
from workbench.compiler.lower.layer import Layer
from workbench.compiler.lower.operators import elementwise
from workbench.compiler.passes.plan_memory import round_up
from workbench.network.graph import computed_operands
from workbench.network.tensors import Array
from workbench.targets.cudnn.convolution import Geometry
from workbench.targets.cudnn.packing import ChannelsLast, Packed, grown, pair

_KERNELS, _STRIDES = ((3, 3), (5, 5), (7, 7)), ((1, 1), (2, 2))
_CHANNEL_BLOCK = 8
# With fewer multiplications a loop is as fast, and may share a kernel with its neighbours.
_FEWEST_PRODUCTS = 2**20
_ELEMENTWISE = {*elementwise.RULES, "QuantizeLinear"}
# The operators of each activation that the kernel applies, as exporters write it.
_ACTIVATIONS = (
    set(),
    *({op} for op in ("Relu", "Clip", "HardSwish", "Gelu", "Swish")),
    {"Sigmoid", "Mul"},
    {"Div", "Erf", "Add", "Mul"},
)


def pack_depthwise(layer: Layer, x: Tensor, weights: Array, window: Window) -> Packed | None:
    """With the weights in RSC. None if it is not a layer for the kernel."""
    channels = x.shape[1]
    if x.dtype not in (FLOAT16, BFLOAT16) or weights.shape[:2] != (channels, 1) or channels == 1:
        return None
    if window.kernel not in _KERNELS or window.strides not in _STRIDES or window.dilations != (1, 1):
        return None
    if prod(layer.shape) * prod(window.kernel) < _FEWEST_PRODUCTS:
        return None
    # A loop takes in any elementwise layers, which would otherwise need a pass of their own.
    if _elementwise_after(layer.node) not in _ACTIVATIONS:
        return None
    padded = round_up(channels, _CHANNEL_BLOCK)
    geometry = Geometry(
        batch=x.shape[0],
        channels=padded,
        filters=padded,
        groups=padded,
        input=pair(x.shape[2:]),
        output=pair(window.positions),
        kernel=pair(window.kernel),
        stride=pair(window.strides),
        padding=pair(window.before),
    )
    buffer = ChannelsLast(x.shape, 1, padded).buffer_of(layer.claimed(x), layer.program)
    taps = grown(np.ascontiguousarray(np.moveaxis(weights[:, 0], 0, -1)), (*window.kernel, padded))
    return Packed(geometry, buffer, taps, ChannelsLast(layer.shape, 1, padded))


def _elementwise_after(node: ir.Node) -> set[str]:
    """The operators that a generated loop for `node` would also compute."""
    nodes = [node]
    for each in nodes:
        consumers = each.outputs[0].consumers()
        for consumer in consumers:
            joins = len(consumers) == 1 or all(value.producer() in nodes for value in computed_operands(consumer))
            if joins and consumer.op_type in _ELEMENTWISE and consumer not in nodes:
                nodes.append(consumer)
    return {each.op_type for each in nodes[1:]}
