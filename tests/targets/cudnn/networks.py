"""Seeded graphs that are large enough to reach the runtime's own steps."""

import numpy as np
import onnx_ir as ir

from tests.compiler.networks import NETWORKS as SHARED
from tests.compiler.networks import Net
from tests.samples import HeldSamples
from workbench.jobs.reporter import Reporter
from workbench.network.graph import inputs_of
from workbench.network.passes.fold_constants import fold_constants
from workbench.network.passes.simplify import simplify
from workbench.network.reference.evaluator import Reference, unoptimized
from workbench.network.shapes.inference import fix_batch
from workbench.network.tensors import random_inputs
from workbench.precision.calibration.calibrate import calibrate
from workbench.precision.formats import any_quantized
from workbench.precision.pipeline import Mix, write_mix
from workbench.precision.settings import Calibration
from workbench.targets.cudnn.spec import TARGET


def linear(net, x, inputs, outputs):
    return net.Add(net.MatMul(x, net.normal(inputs, outputs) / inputs**0.5), net.normal(outputs) / 4)


def transformer(tokens=83, heads=3, depth=40, masked=True):
    """A block as BERT's exports have it, with a mask that only float32 holds and a normalization written out."""
    net, width = Net(), heads * depth
    x = net.input("x", [tokens, width])
    q, k, v = (
        net.Transpose(net.Reshape(linear(net, x, width, width), [0, 0, heads, depth]), perm=order)
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    scores = net.Div(net.MatMul(q, k), depth**0.5)
    if masked:
        is_hidden = net.Cast(net.Greater(net.input("padding", [1, 1, tokens]), 0.0), to=1)
        scores = net.Add(scores, net.Mul(is_hidden, float(np.finfo(np.float32).min)))
    y = net.Transpose(net.MatMul(net.Softmax(scores, axis=-1), v), perm=[0, 2, 1, 3])
    y = net.Add(linear(net, net.Reshape(y, [0, 0, width]), width, width), x)
    scale, bias = 0.5 + net.normal(width) / 8, net.normal(width) / 4
    if masked:
        centred = net.Sub(y, net.ReduceMean(y, axes=[-1]))
        x = net.Div(centred, net.Sqrt(net.Add(net.ReduceMean(net.Pow(centred, 2.0), axes=[-1]), 1e-12)))
        x = net.Add(net.Mul(x, scale), bias)
    else:
        x = net.LayerNormalization(y, scale, bias)
    y = linear(net, x, width, 264)
    y = net.Mul(net.Mul(y, net.Add(net.Erf(net.Div(y, 2**0.5)), 1.0)), 0.5)
    return net.finish(net.Softmax(net.Add(linear(net, y, 264, width), x)))


def gates():
    """GELU and SiLU in several spellings, and two lookalikes."""
    net = Net(opset=20)
    x = net.input("x", [24, 20, 20])
    a, b, c, d, e, f = (net.same(x, 24, 40) for _ in range(6))
    cubic = net.Mul(net.Add(d, net.Mul(net.Pow(d, 3.0), 0.044715)), (2 / np.pi) ** 0.5)
    return net.finish(
        net.Gelu(a),
        net.Gelu(b, approximate="tanh"),
        net.Mul(net.Sigmoid(c), c),
        net.Mul(net.Mul(d, 0.5), net.Add(net.Tanh(cubic), 1.0)),
        net.Mul(e, net.Sigmoid(net.Mul(e, 1.702))),
        net.Mul(net.Add(f, 1.0), net.Sigmoid(f)),
    )


def products():
    net = Net()
    a, b = net.input("a", [3, 70, 50]), net.input("b", [1, 50, 90])
    return net.finish(
        net.MatMul(a, b),
        net.MatMul(net.Transpose(a, perm=[0, 1, 3, 2]), net.Tanh(a)),
        net.MatMul(net.Slice(a, [8], [48], [3]), net.Transpose(net.Slice(a, [1], [41], [3]), perm=[0, 1, 3, 2])),
    )


def wide_windows():
    """Large enough that a thread takes several positions of a window."""
    net = Net()
    x = net.Relu(net.conv(net.input("x", [8, 140, 140]), 8, 128, (1, 1)))
    y = net.HardSwish(net.same(x, 128, 128, group=128))
    return net.finish(
        net.conv(y, 128, 128, (5, 5), group=128, pads=[2] * 4, strides=[2, 2]),
        net.MaxPool(y, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
        net.AveragePool(x, kernel_shape=[1, 3]),
    )


def long_sums():
    net = Net()
    x = net.input("x", [8, 96, 100])
    y = net.conv(x, 8, 16, (1, 1))
    return net.finish(net.GlobalAveragePool(y), net.ReduceMax(x), net.ReduceL2(y, axes=[2, 3]), net.Transpose(y))


def embeddings():
    net = Net()
    words = ir.val("words", ir.DataType.INT64, ir.Shape(["batch", 9]))
    net.graph.inputs.append(words)
    rows = net.Gather(net.normal(50, 24), net.Add(net.Mul(words, [7]), np.arange(9)))
    return net.finish(net.Tanh(rows), net.ArgMax(rows, axis=2))


def long_sequence(steps=60, width=128):
    """With a limit on the gates, so it is unrolled."""
    net = Net()
    x = net.Transpose(net.input("x", [steps, 40]), perm=[1, 0, 2])
    weights = net.normal(1, 4 * width, 40) / 40**0.5, net.normal(1, 4 * width, width) / width**0.5
    return net.finish(net.Transpose(net.LSTM(x, *weights, hidden_size=width, clip=3.0), perm=[2, 0, 1, 3]))


def recurrent_layer(op, size, steps=9, direction="forward", has_states=False, outputs=None, **attributes):
    """An LSTM or a GRU on inputs with the batch first, which gives its first `outputs` outputs, or all."""
    net, width = Net(), 24
    gates, states = (4, 2) if op == "LSTM" else (3, 1)
    directions = 2 if direction == "bidirectional" else 1
    shapes = {"x": [steps, width]} | {name: [directions, size] for name in "hc"[: states * has_states]}
    x, *firsts = (net.Transpose(net.input(name, shape), perm=[1, 0, 2]) for name, shape in shapes.items())
    weights = [net.normal(directions, gates * size, terms) / terms**0.5 for terms in (width, size)]
    operands = [x, *weights, net.normal(directions, 2 * gates * size) / 3, *([None, *firsts] if firsts else [])]
    attributes = {"linear_before_reset": 1} | attributes if op == "GRU" else attributes
    sequence, *lasts = net.several(op, 1 + states, *operands, hidden_size=size, direction=direction, **attributes)
    results = [net.Transpose(sequence, perm=[2, 0, 1, 3]), *(net.Transpose(last, perm=[1, 0, 2]) for last in lasts)]
    return net.finish(*results[:outputs])


ACTIVATIONS = {
    "none": lambda net, x: x,
    "relu": lambda net, x: net.Relu(x),
    "relu6": lambda net, x: net.Clip(x, 0.0, 6.0),
    "silu": lambda net, x: net.Mul(x, net.Sigmoid(x)),
    "gelu": lambda net, x: net.Mul(net.Mul(x, net.Add(net.Erf(net.Div(x, 2**0.5)), 1.0)), 0.5),
    "hard_swish": lambda net, x: net.HardSwish(x),
}


def depthwise_layer(channels, size, kernel, stride, pads, activate=ACTIVATIONS["none"]):
    net = Net()
    window = {"kernel": (kernel, kernel), "strides": [stride] * 2, "pads": pads}
    y = activate(net, net.conv(net.input("x", [channels, *size]), channels, channels, group=channels, **window))
    return net.finish(net.AveragePool(y, kernel_shape=[1, 2]))


def upsampling():
    net = Net()
    x = net.ConvTranspose(net.input("x", [32, 18, 22]), net.normal(32, 24, 4, 4) / 11, strides=[2, 2], pads=[1] * 4)
    x = net.Resize(net.Relu(x), None, [1.0, 1.0, 1.5, 2.0], mode="linear")
    return net.finish(net.same(x, 24, 5))


def split_blocks():
    """YOLO's: half of a result goes on through blocks that add it after their activation, and all are joined."""
    net = Net()

    def silu(x):
        return net.Mul(x, net.Sigmoid(x))

    parts = list(net.split(silu(net.conv(net.input("x", [16, 13, 15]), 16, 64, (1, 1))), [32, 32], 1))
    for activate in (silu, net.Relu):
        parts.append(net.Add(parts[-1], activate(net.same(silu(net.same(parts[-1], 32, 32)), 32, 32))))
    return net.finish(net.conv(net.Concat(*parts, axis=1), 128, 24, (1, 1)))


def grouped():
    net = Net()
    x = net.Relu(net.same(net.input("x", [128, 8, 8]), 128, 128, group=32))
    return net.finish(net.same(net.Relu(net.same(x, 128, 128, group=2)), 128, 24, group=4))


def windows():
    """Swin's attention over three windows of each image, with PyTorch's zeros for a row that is wholly masked."""
    net = Net()
    x = net.Reshape(net.input("x", [3 * 49, 64]), [-1, 49, 64])
    q, k, v = (
        net.Transpose(net.Reshape(linear(net, x, 64, 64), [0, 0, 2, 32]), perm=order)
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    mask = np.where(net.normal(3, 1, 49, 49) > 1, -100.0, 0.0)
    mask[1, :, 5] = -np.inf
    scores = net.Reshape(net.Add(net.MatMul(net.Mul(q, 0.17), k), net.normal(2, 49, 49)), [-1, 3, 2, 49, 49])
    weights = net.Softmax(net.Reshape(net.Add(scores, mask), [-1, 2, 49, 49]), axis=-1)
    y = net.Transpose(net.MatMul(net.Where(net.IsNaN(weights), 0.0, weights), v), perm=[0, 2, 1, 3])
    return net.finish(net.Reshape(y, [-1, 3 * 49, 64]))


NETWORKS = SHARED | {
    make.__name__: make
    for make in (transformer, gates, products, wide_windows, long_sums, embeddings, long_sequence, upsampling)
}
NETWORKS |= {make.__name__: make for make in (split_blocks, grouped, windows)}


def calibration_of(model):
    samples = HeldSamples(random_inputs(inputs_of(model), 4, 0))
    return Calibration(ranges=calibrate(model, samples, Reporter()), method="minmax")


def written(model, precision, batch, pins=None, scheme=TARGET.scheme):
    """As the backend receives it."""
    calibration = calibration_of(model) if any_quantized([precision, *(pins or {}).values()]) else None
    model = simplify(model)
    write_mix(model, Mix(precision, pins or {}, scheme, calibration))
    fix_batch(model, batch)
    fold_constants(model)
    return model


def as_written(model, inputs):
    """The outputs of a graph with roundings in it, computed just as they stand."""
    return Reference(model, unoptimized()).run(inputs)


def assert_same_but_for_ties(actual, expected, precision="int8"):
    """A sum that falls between two levels may round either way, and later layers spread that."""
    # The levels of fp8 lie about four times as far apart as those of int8 do for usual values.
    allowed = 4e-2 if precision == "fp8" else 1e-2
    for name, wanted in expected.items():
        assert np.linalg.norm(actual[name] - wanted) <= allowed * np.linalg.norm(wanted), name
