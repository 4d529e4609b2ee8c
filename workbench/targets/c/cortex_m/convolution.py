"""Convolutions and dense layers on a microcontroller, in int8 and in float32.

The kernels take a bias and a clamp. Residuals and other activations stay loops, which work in place.
"""

from dataclasses import dataclass, replace
from math import inf, prod

import numpy as np

from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.expressions import (
    FLOAT32,
    INT64,
    UINT8,
    Apply,
    Buffer,
    Expression,
    Load,
    Number,
    kind_for,
    rewritten,
)
from workbench.compiler.ir.geometry import Geometry
from workbench.compiler.ir.operations import Contraction, Conv
from workbench.compiler.ir.tensor import Tensor, weight_buffer
from workbench.compiler.passes.plan_memory import round_up
from workbench.compiler.render.dialect import literal
from workbench.network.tensors import Array
from workbench.targets.c.cortex_m import packing
from workbench.targets.c.cortex_m.arena import OverlappingCall
from workbench.targets.c.cortex_m.cores import Core
from workbench.targets.c.cortex_m.rescaling import rescaling_of, shifts_of, zero_point_shares
from workbench.targets.c.functions import Functions
from workbench.targets.c.kernels.convolution import packed_for

_INT8 = np.dtype(np.int8)
# A kernel may write a vector past the end of a patch.
_SLACK = 16


class LayerCall(OverlappingCall):
    """That of a weighted layer."""


@dataclass(frozen=True)
class _Choice:
    """A function of kernels/<header>, and what it is given."""

    header: str
    kernel: str
    # The fields of its wb_int8_layer or wb_float_layer that follow the shape.
    fields: dict[str, str | int]
    constants: dict[str, Array]
    scratch_bytes: int
    # How many pixels of the output it may write before it has read all of their inputs.
    early_pixels: int


def accepts(operation: Contraction) -> bool:
    epilogue = operation.epilogue
    is_volume = isinstance(operation, Conv) and len(operation.window.kernel) > 2
    is_clamp = epilogue.activation is None or epilogue.activation.limits is not None
    if is_volume or epilogue.residual or not is_clamp or not operation.has_constant_filters:
        return False
    if operation.quantization is None:
        return kind_for(operation.x.dtype) == operation.writes.dtype == FLOAT32 and not epilogue.quantization
    return shifts_of(operation) is not None if epilogue.quantization else operation.writes.dtype == FLOAT32


class Convolutions:
    """Layers with equal weights, as the time steps of an unrolled layer have, share them."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._buffers: dict[tuple[str, bytes], Buffer] = {}

    def emit(self, operation: Contraction, scope: Scope) -> Tensor:
        g, layers, y = operation.geometry(), operation.layers, operation.writes
        source = operation.x.moved(1, -1) if isinstance(operation, Conv) else operation.x
        is_depthwise = 1 < g.groups == g.channels == g.filters
        if operation.quantization is None:
            x, choice = packed_for(scope, source), _in_float(self._core, operation, g, is_depthwise)
        elif is_depthwise and operation.epilogue.quantization:
            x, choice = packed_for(scope, source), _depthwise(self._core, operation, g)
        else:
            x = packed_for(scope, _signed_bytes(source) or source)
            choice = _in_int8(self._core, operation, g, is_signed=x.dtype == _INT8)
        constants = [self._shared(f"{layers[0]}.{name}", array) for name, array in choice.constants.items()]
        scratch = Buffer("scratch", UINT8, choice.scratch_bytes) if choice.scratch_bytes else None
        precision = "int8" if operation.quantization else "fp32"
        scope.builder.add(
            LayerCall(
                _title(g, is_depthwise),
                layers,
                y,
                (x, *constants, y, scratch),
                lambda functions: _define(functions, layers, g, choice, x.dtype == FLOAT32),
                1,
                operation.flops,
                precision,
                scratch=scratch,
                leads={x: _lead(g, choice.early_pixels, x.dtype.itemsize, y.dtype.itemsize)},
            )
        )
        if operation.quantization and not operation.epilogue.quantization and operation.epilogue.activation:
            return replace(operation.output, element=operation.epilogue.activation.of(operation.output.element))
        return operation.output

    def _shared(self, name: str, array: Array) -> Buffer:
        flat = np.ascontiguousarray(array).ravel()
        return self._buffers.setdefault((flat.dtype.name, flat.tobytes()), weight_buffer(name, flat))


def _signed_bytes(x: Tensor) -> Tensor | None:
    """The int8 tensor that `x` is with 128 added. A kernel adds that as it stages its patches."""

    def uncast(part: Expression) -> Expression:
        return part.arguments[0] if isinstance(part, Apply) and part.function in ("wrap_int32", "wrap_uint8") else part

    element = rewritten(x.element, uncast)
    if not isinstance(element, Apply) or (element.function, element.arguments[-1]) != ("add", Number(128, INT64)):
        return None
    load = element.arguments[0]
    return replace(x, dtype=_INT8, element=load) if isinstance(load, Load) and load.buffer.dtype == _INT8 else None


def _in_int8(core: Core, operation: Contraction, g: Geometry, *, is_signed: bool) -> _Choice:
    assert operation.quantization is not None
    weights, depth = operation.filter_weights(), round_up(g.depth, core.depth_multiple)
    # Helium multiplies the bytes less 128.
    share = 128 * weights.reshape(g.filters, -1).sum(axis=1, dtype=np.int64) * core.has_helium
    flip = 0x80 * is_signed
    fields: dict[str, str | int] = {"depth": depth, "zero": operation.quantization.zero ^ flip, "flip": flip}
    fields["is_dense"] = int(_is_dense(g) and (core.has_helium or depth == g.channels))
    if operation.epilogue.quantization:
        found = rescaling_of(operation)
        numbers = packing.product_numbers(core, g, found.starts + (share << found.gain), found.multipliers)
        fields |= {name: getattr(found, name) for name in ("gain", "offset", "shift", "low", "high")}
        kernel = f"wb_conv_to_{_kind(core, found.low, found.high)}"
    else:
        starts, scales = zero_point_shares(operation) + share, operation.sum_scales()
        numbers = packing.float_numbers(core, g, starts, scales, _biases(operation))
        fields |= dict.fromkeys(("gain", "offset", "shift", "low", "high"), 0)
        kernel = "wb_conv_to_floats"
    pixels = core.tile_pixels if g.pixels >= core.tile_pixels else 1
    # The Cortex-M4 widens a patch to 16 bits, from a copy in bytes.
    patches = depth * (pixels if core.has_helium else 2 * pixels + 1)
    scratch = 4 * core.block_filters * pixels + patches + _SLACK
    constants = {"weights": packing.product_weights(core, g, weights), "numbers": numbers}
    return _Choice("conv_int8.h", kernel, fields, constants, scratch, pixels * (g.groups > 1))


def _depthwise(core: Core, operation: Contraction, g: Geometry) -> _Choice:
    assert operation.quantization is not None
    found = rescaling_of(operation)
    fields: dict[str, str | int] = {"depth": g.depth, "zero": operation.quantization.zero, "flip": 0, "is_dense": 0}
    fields |= {name: getattr(found, name) for name in ("gain", "offset", "shift", "low", "high")}
    constants = {
        "weights": packing.depthwise_weights(core, g, operation.filter_weights()),
        "numbers": packing.depthwise_numbers(core, found.starts, found.multipliers),
    }
    kernel = f"wb_depthwise_to_{_kind(core, found.low, found.high)}"
    return _Choice("depthwise_int8.h", kernel, fields, constants, 4 * g.depth + g.channels + _SLACK, 1)


def _in_float(core: Core, operation: Contraction, g: Geometry, is_depthwise: bool) -> _Choice:
    activation = operation.epilogue.activation
    low, high = (activation.limits if activation else None) or (-inf, inf)
    if is_depthwise:
        kernel, scratch, groups, panel = "wb_depthwise_float", 4 * (g.depth + g.channels), 1, 4
    elif _is_dense(g):
        kernel, scratch, groups, panel = "wb_dense_float", 0, 1, core.panel_filters
    else:
        kernel, scratch, groups, panel = "wb_conv_float", 4 * g.depth, g.groups, core.panel_filters
    weights = packing.float_weights(operation.filter_weights(), _biases(operation), groups, panel)
    return _Choice(
        "conv_float.h", kernel, {"low": literal(low), "high": literal(high)}, {"weights": weights}, scratch, 1
    )


def _biases(operation: Contraction) -> Array:
    return np.zeros(operation.filters) if operation.epilogue.bias is None else operation.epilogue.bias


def _kind(core: Core, low: int, high: int) -> str:
    """The Cortex-M4 saturates to a whole byte in one instruction."""
    return "bytes" if core.has_helium or (low, high) == (0, 255) else "clamped_bytes"


def _is_dense(g: Geometry) -> bool:
    return (g.kernel, g.stride, g.groups, g.padding, g.input) == ((1, 1), (1, 1), 1, (0, 0), g.output)


def _lead(g: Geometry, early_pixels: int, input_size: int, output_size: int) -> int:
    """How many bytes before the input the output must start, so that it overwrites only what is no longer needed."""
    rows, columns = (
        np.clip(np.arange(g.output[axis]) * g.stride[axis] - g.padding[axis], 0, g.input[axis] - 1) for axis in (0, 1)
    )
    corners = np.add.outer(np.add.outer(np.arange(g.batch) * prod(g.input), rows * g.input[1]), columns).ravel()
    needed = np.minimum.accumulate(corners[::-1])[::-1] * g.channels * input_size
    written = (np.arange(g.pixels) + early_pixels) * g.filters * output_size
    return max(0, int((written - needed).max()))


def _define(functions: Functions, layers: tuple[str, ...], g: Geometry, choice: _Choice, is_float: bool) -> str:
    functions.headers.add(choice.header)
    shape = {
        "batch": (g.batch,),
        "input": (*g.input, g.channels),
        "groups": (g.groups,),
        "filters": (g.filters,),
        **{name: getattr(g, name) for name in ("output", "kernel", "stride", "dilation", "padding")},
    }
    sizes = ", ".join(f"/* {name} */ {', '.join(map(str, values))}" for name, values in shape.items())
    fields = ", ".join(f"/* {name} */ {value}" for name, value in choice.fields.items())
    parameters: tuple[str, ...] = (
        ("const float *x", "const float *weights", "float *y")
        if is_float
        else ("const void *x", "const int8_t *weights", "const int32_t *numbers", "void *y")
    )
    arguments = ", ".join(each.partition("*")[2] for each in parameters)
    lines = [
        f"static const wb_{'float' if is_float else 'int8'}_layer layer = {{",
        f"    {{{sizes}}},",
        f"    {fields}}};",
        "(void)part;",
        f"{choice.kernel}(&layer, {arguments}, scratch);",
    ]
    parameters = (*parameters, "void *scratch", "int part")
    return functions.define("layer", "function.c", layers, head="WB_INLINE void", parameters=parameters, lines=lines)


def _title(g: Geometry, is_depthwise: bool) -> str:
    if _is_dense(g):
        return "Matrix-vector" if g.pixels == 1 else "Matrix product"
    size = "{}×{}".format(*g.kernel) + f", stride {max(g.stride)}" * (max(g.stride) > 1)
    return f"{'Depthwise' if is_depthwise else 'Convolution'} {size}"
