"""What the runtime's description.h says that each operation computes, as an operation of the IR on its packed buffers.

The interpreter runs these, so a wrong layout, stride, padding or order of weights gives wrong numbers with no GPU.
"""

from dataclasses import replace

import numpy as np

from workbench.compiler.channels_last import Channels
from workbench.compiler.ir import operations, squeeze_excite
from workbench.compiler.ir.activations import Activation, activation_named
from workbench.compiler.ir.epilogue import Epilogue
from workbench.compiler.ir.expressions import FLOAT32, UINT8, Buffer, Load, Total, call, converted, kind_for
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.program import Loop
from workbench.compiler.ir.quantization import Quantization
from workbench.compiler.ir.tensor import Tensor, constant_tensor, view_of
from workbench.compiler.ir.window import Window
from workbench.network.shapes.extents import largest
from workbench.targets.cudnn.attention import Attention
from workbench.targets.cudnn.convolution import Convolution
from workbench.targets.cudnn.norm import RowNorm
from workbench.targets.cudnn.products import Product
from workbench.targets.cudnn.quantized_convolution import rows_of_filters
from workbench.targets.cudnn.recurrence import Recurrence
from workbench.targets.cudnn.squeeze_excite import SqueezeExcite
from workbench.targets.cudnn.stem import Stem


def meaning_of(call):
    kinds = {Convolution: _conv, Product: _matmul, Attention: _attention, RowNorm: _norm, Recurrence: _recurrent}
    return (kinds | {SqueezeExcite: _squeeze_excite, Stem: _stem})[type(call)](call)


def _stem(call):
    return [_conv(call.convolution), call.pooling]


def _images(buffer, batch, size, channels, place=None):
    start, pitch = (place.start, place.pitch) if place else (0, 0)
    assert pitch or buffer.count == batch * size[0] * size[1] * channels
    assert start * buffer.dtype.itemsize % 16 == pitch * buffer.dtype.itemsize % 16 == 0
    steps = Index.packed((batch, pitch or channels, *size), (0, 2, 3, 1)).strides
    return Tensor((batch, channels, *size), buffer.dtype, Load(buffer, Index(steps, start)))


def _floats(x, scale=1.0, is_fp8=False):
    kind = FLOAT32 if x.dtype == UINT8 else kind_for(x.dtype)
    return Tensor(
        x.shape,
        kind,
        call("mul", call("from_e4m3", x.element) if is_fp8 and x.dtype == UINT8 else converted(x.element, kind), scale),
    )


def _conv(layer):
    g, requantization, weights = layer.geometry, layer.requantization, layer.weights.data
    if g.is_depthwise:
        weights = np.moveaxis(weights.reshape(*g.kernel, 1, g.filters), -1, 0)
    else:
        axes = zip(g.input, g.padding, g.kernel, g.dilation, g.stride, strict=True)
        assert g.output == tuple((n + 2 * p - (k - 1) * d - 1) // s + 1 for n, p, k, d, s in axes)
        weights = weights.reshape(-1, *g.kernel, g.channels // g.groups)
    activation, residual = (
        layer.activation,
        layer.residual and _images(layer.residual, g.batch, g.output, g.filters, layer.residual_channels),
    )
    if requantization:
        weights = weights[rows_of_filters(g.filters)]
    element = activation.expression if activation and layer.adds_residual_last else Total()
    if residual:
        element = call(
            "add",
            element,
            _floats(residual, requantization.residual_scale if requantization else 1, layer.is_fp8).element,
        )
    element = activation.of(element) if activation and not layer.adds_residual_last else element
    if requantization:
        gain = requantization.y_scale
        if requantization.gains:
            assert activation and not layer.adds_residual_last
            gain = Load(requantization.gains, Index((0, 1, 0, 0)))
        element = call("add", call("mul", element, gain), requantization.y_zero)
    if requantization and layer.clamps:
        element = call("min", call("max", element, requantization.lowest), requantization.highest)
    epilogue = Epilogue(
        scale=requantization.scales.data if requantization else None,
        bias=layer.bias.data,
        activation=Activation("function", element),
        quantization=Quantization(1.0, 0, layer.is_fp8) if layer.writes.dtype == UINT8 else None,
    )
    return operations.Conv(
        layer.layers,
        (_images(layer.writes, g.batch, g.output, g.filters, Channels(0, layer.y_pitch)),),
        _floats(_images(layer.x, g.batch, g.input, g.channels, layer.x_channels), is_fp8=layer.is_fp8),
        constant_tensor("weights", np.moveaxis(weights, -1, 1).astype(np.float64)),
        Window(g.kernel, g.stride, g.dilation, g.padding, g.padding, g.output),
        epilogue=epilogue,
    )


def _strided(view, *shape):
    return Tensor(shape, view.buffer.dtype, Load(view.buffer, Index(view.strides, view.start)))


def _matmul(call):
    a, b = _strided(call.a, call.batch, call.rows, call.depth), _strided(call.b, call.batch, call.depth, call.columns)
    assert 1 in call.a.strides[1:] and 1 in call.b.strides[1:]
    return operations.MatMul((), (view_of(call.writes, (call.batch, call.rows, call.columns)),), a, b.moved(1, 2))


def _attention(call):
    def heads(view, rows, columns=call.depth):
        assert view.strides[-1] == 1 or columns == 1
        return _strided(view, call.batch, call.heads, rows, columns)

    q, y = (heads(view, call.queries) for view in (call.q, call.y))
    if mask := call.mask and heads(call.mask, call.queries, call.keys):
        assert mask.dtype == FLOAT32
        key = np.arange(largest(call.keys))
        moves = constant_tensor("moves", key // 16 * 16 + key % 8 // 2 * 4 + key % 16 // 8 * 2 + key % 2 - key)
        mask = replace(
            mask, element=replace(mask.element, shift=moves.cut(0, 0, call.keys).broadcast(mask.shape).element)
        )
        mask = mask.cut(0, 0, call.mask_period or call.batch)
    k, v = (heads(view, call.keys) for view in (call.k, call.v))
    if not (stored := call.as_bytes):
        return operations.Attention((), (y,), q, k, v, call.scale, mask, call.zeroes_masked_rows)
    floats = Buffer("result", q.dtype, y.count)
    rows = view_of(floats, (call.batch * call.queries, call.heads * call.depth))
    y = Tensor(y.shape, q.dtype, Load(floats, y.element.index))
    attention = operations.Attention((), (y,), q, k, v, call.scale, mask, call.zeroes_masked_rows)
    return [attention, _stored(call.writes, rows, _row(stored.buffer, rows), stored.zero, stored.is_fp8)]


def _row(buffer, rows):
    return view_of(buffer, rows.shape[1:]).broadcast(rows.shape).element


def _stored(buffer, rows, scale, bias, is_fp8):
    value = call("add", call("mul", rows.element, scale), bias)
    return Loop(
        (), rows.shape, buffer, Quantization(1.0, 0, is_fp8).quantized(value, UINT8) if buffer.dtype == UINT8 else value
    )


def _norm(call):
    shape = call.x.count // call.length, call.length
    x, y = view_of(call.x, shape), view_of(Buffer("result", FLOAT32, call.x.count), shape)
    function = "softmax" if call.function == "softmax" else "layer_norm"
    parts = [*filter(None, [call.source]), operations.Norm((), (y,), function, x, (1,), epsilon=call.epsilon)]
    if call.places:
        starts = constant_tensor("starts", np.argsort(call.places.data)[:, None] * call.length).broadcast(shape)
        y = Tensor(shape, FLOAT32, Load(y.buffer, Index((0, 1)), shift=starts.element))
    for output in call.outputs:
        scale, bias = [_row(buffer, y) for buffer in output.affine] or (1.0, 0.0)
        parts.append(_stored(output.buffer, y, scale, bias, output.is_fp8))
    return parts


def _squeeze_excite(call):
    x, y = (view_of(buffer, (call.batch, call.pixels, call.channels)) for buffer in (call.x, call.writes))
    matrix = call.hidden, call.channels
    parameters = map(view_of, call.parameters, (matrix, matrix[:1], matrix, matrix[1:]))
    return squeeze_excite.SqueezeExcite((), (y,), x, *parameters, call.activation, call.gate)


def _recurrent(call):
    """Its input has been multiplied already, so the weights only pick each direction's part of it."""
    ways, size, is_gru = call.directions, call.size, call.cell == "gru"
    width = ways * size * (4 - is_gru)
    weights = call.weights.data.reshape(ways, size, 4, -1)[..., :size].swapaxes(1, 2).astype(np.float64)
    bias = np.stack([call.bias.data.reshape(ways, size, 4).swapaxes(1, 2), np.zeros((ways, 4, size))], axis=1)
    if is_gru:  # The third sum is the input's part of the hidden gate, and the fourth the state's.
        assert not weights[:, 2].any()
        bias[:, 1, 2] = bias[:, 0, 3]
        weights, bias = weights[:, [0, 1, 3]], bias[:, :, :3]
    y = view_of(call.writes, (call.length + call.gives_memory, ways, call.batch, size), (0, 2, 1, 3))
    memory = y.cut(0, call.length, 1).reshaped(y.shape[1:])
    return operations.Recurrent(
        (),
        # The last hidden state is not an output. It goes where the memory then overwrites it.
        (y.cut(0, 0, call.length), *[memory] * 2 * call.gives_memory),
        call.cell,
        view_of(call.x, (call.length, call.batch, width)),
        constant_tensor("weights", np.eye(width).reshape(ways, -1, width)),
        constant_tensor("recurrence", weights.reshape(ways, -1, size)),
        constant_tensor("bias", bias.reshape(ways, -1)),
        (call.is_reversed, True)[:ways],
        (tuple(map(activation_named, operations.DEFAULT_ACTIVATIONS[call.cell])),) * ways,
        *(first and view_of(first, y.shape[1:], (1, 0, 2)) for first in (call.first_hidden, call.first_memory)),
        linear_before_reset=True,
    )
