"""Seeded graphs that exercise generated code, on a CPU by evaluating the program and on a GPU by running it."""

from itertools import pairwise
from math import prod

import numpy as np
import onnx_ir as ir

from workbench.compiler.kernels import KernelTable
from workbench.compiler.pipeline import compile_network
from workbench.network.graph import inputs_of
from workbench.network.importers.builder import NetworkBuilder
from workbench.network.passes.fold_constants import fold_constants
from workbench.network.passes.simplify import simplify
from workbench.network.reference.evaluator import Reference
from workbench.network.shapes.inference import fix_batch, infer_shapes
from workbench.network.tensors import random_inputs
from workbench.precision.passes.convert_to_half import to_half


class Net(NetworkBuilder):
    """`net.Relu(x)` appends a Relu. Lists of ints and arrays among the operands become weights."""

    def __init__(self, seed=0, opset=17):
        super().__init__("test")
        self.graph.opset_imports[""] = opset
        self.random = np.random.default_rng(seed)

    def __getattr__(self, op):
        def append(*operands, name=None, **attributes):
            return self.append(op, name or op.lower(), [self._value(x) for x in operands], **attributes)

        return append

    def _value(self, operand):
        if operand is None or isinstance(operand, ir.Value):
            return operand
        array = np.asarray(operand)
        return self.weight("weight", array.astype(np.float32) if array.dtype == np.float64 else array)

    def normal(self, *shape):
        return self.random.standard_normal(shape)

    def conv(self, x, channels, filters, kernel=(3, 3), group=1, bias=True, **attributes):
        weights = self.normal(filters, channels // group, *kernel) / np.sqrt(channels // group * prod(kernel))
        return self.Conv(x, weights, *[self.normal(filters)] * bias, group=group, **attributes)

    def same(self, x, channels, filters, **attributes):
        return self.conv(x, channels, filters, pads=[1] * 4, **attributes)

    def dense(self, x, inputs, outputs, **attributes):
        return self.Gemm(
            x, self.normal(outputs, inputs) / np.sqrt(inputs), self.normal(outputs), transB=1, **attributes
        )

    def typed_input(self, name, sample_shape, dtype):
        value = self.input(name, sample_shape)
        value.dtype = ir.DataType.from_numpy(np.dtype(dtype))
        return value

    def several(self, op, count, *operands, **attributes):
        """Append a layer with `count` outputs."""
        first = getattr(self, op)(*operands, **attributes)
        first.producer().resize_outputs(count)
        for value in first.producer().outputs[1:]:
            value.name = self.tensor_name(first.name)
        return first.producer().outputs

    def split(self, x, sizes, axis):
        return self.several("Split", len(sizes), x, sizes, axis=axis)

    def finish(self, *outputs):
        for value in outputs:
            self.output(value)
        model = self.model()
        infer_shapes(model)
        return model


def policy(widths=(48, 512, 256, 128, 12)):
    net = Net()
    x = net.Mul(net.Sub(net.input("observation", [widths[0]]), net.normal(widths[0])), 0.5)
    for inputs, outputs in pairwise(widths[:-1]):
        x = net.Elu(net.dense(x, inputs, outputs))
    x = net.Tanh(net.dense(x, *widths[-2:]))
    return net.finish(net.Add(net.Mul(x, net.normal(widths[-1])), net.normal(widths[-1])))


def actor_and_critic():
    net = Net()
    state, goal = net.input("state", [7]), net.input("goal", [3])
    x = net.Add(net.MatMul(net.Concat(state, goal, axis=1), net.normal(10, 33)), net.normal(33))
    x = net.Mul(x, net.Sigmoid(x))
    mean, spread = net.split(net.dense(x, 33, 6), [3, 3], axis=1)
    value = net.Gemm(x, net.normal(33, 1), net.normal(1), alpha=0.5, beta=2.0)
    return net.finish(net.Clip(mean, -1.0, 1.0), net.Softplus(spread), net.Squeeze(value, [1]), x)


def activations():
    net = Net(opset=20)
    x = net.input("x", [3, 20])
    plain = "Abs Ceil Celu Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Mish Neg Relu Round Selu"
    results = [getattr(net, op)(x) for op in f"{plain} Sigmoid Sign Sin Softplus Softsign Tanh".split()]
    positive = net.Add(net.Abs(x), 0.5)
    results += [net.Log(positive), net.Sqrt(positive), net.Reciprocal(positive), net.Pow(positive, 1.5)]
    results += [net.Pow(x, 2.0), net.Gelu(x, approximate="tanh"), net.PRelu(x, net.normal(3, 1))]
    return net.finish(*results, net.Clip(x, None, 0.25), net.LeakyRelu(x, alpha=0.3))


def broadcasts():
    net = Net()
    a, b = net.input("a", [4, 1, 6]), net.input("b", [1, 5, 1])
    ratio = net.Div(net.Sub(a, b), net.Add(net.Abs(b), 1.0))
    chosen = net.Where(net.Or(net.Greater(a, 0.0), net.Not(net.LessOrEqual(b, 0.0))), a, ratio)
    flags = net.And(net.Less(a, 0.0), net.GreaterOrEqual(b, 0.0))
    extremes = [net.Min(a, b, net.normal(5, 6)), net.Max(a, b), net.Sum(a, b, ratio), net.Mean(ratio, ratio, ratio)]
    return net.finish(ratio, chosen, flags, net.Cast(flags, to=1), *extremes)


def movement():
    net = Net()
    x = net.input("x", [8, 6, 4])
    moved = net.Transpose(net.Relu(x), perm=[0, 3, 1, 2])
    return net.finish(
        net.Flatten(moved),
        net.Reshape(moved, [0, 2, -1, 3]),
        net.Slice(x, [-1, 1], [-100, 100], [1, 2], [-2, 2]),
        net.Concat(net.Exp(x), net.Slice(x, [1], [4], [1]), x, axis=1),
        net.Pad(net.Exp(x), [0, 1, 0, 2, 0, 0, -1, 1], 3.0),
        net.Pad(x, [0, 0, 2, 1, 0, 0, 1, 3], mode="reflect"),
        net.Pad(x, [0, 0, 2, 1, 0, 0, 1, 3], mode="edge"),
        net.Gather(x, [[5, 0, 0], [-1, 2, 4]], axis=1),
        net.Unsqueeze(net.Gather(x, 2, axis=2), [1]),
        net.Tile(x, [1, 2, 1, 3]),
        net.Expand(net.Slice(x, [0], [1], [3]), [1, 1, 1, 5]),
        net.Resize(x, None, [1.0, 1.0, 2.0, 3.0]),
        net.DepthToSpace(x, blocksize=2),
        net.DepthToSpace(x, blocksize=2, mode="CRD"),
        net.SpaceToDepth(x, blocksize=2),
    )


def pooling():
    net = Net()
    image = net.input("image", [8, 13, 11])
    results = []
    for x in (image, net.conv(image, 8, 256, (1, 1))):
        window = {"kernel_shape": [3, 3], "strides": [2, 2]}
        results += [
            net.MaxPool(x, pads=[1] * 4, **window),
            net.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
            net.MaxPool(x, kernel_shape=[2, 3], dilations=[2, 1]),
            net.MaxPool(x, kernel_shape=[2, 2], auto_pad="SAME_LOWER"),
            net.AveragePool(x, pads=[1, 0, 0, 1], **window),
            net.AveragePool(x, pads=[1] * 4, count_include_pad=1, **window),
            net.AveragePool(x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
            net.GlobalAveragePool(x),
            net.GlobalMaxPool(x),
            net.ReduceMean(x, axes=[2, 3], keepdims=0),
        ]
    return net.finish(*results)


def reductions():
    net = Net()
    x = net.input("x", [6, 5, 40])
    statistics = [net.normal(6), net.normal(6), net.normal(6), net.normal(6) ** 2 + 0.1]
    return net.finish(
        net.Softmax(net.Mul(x, 4.0)),
        net.Softmax(x, axis=1),
        net.LogSoftmax(x, axis=2),
        net.ReduceSum(x, [1, -1]),
        net.ReduceMax(x, axes=[2], keepdims=0),
        net.ReduceMin(x),
        net.ReduceL1(x, axes=[1]),
        net.ReduceL2(x, axes=[3]),
        net.ReduceSumSquare(x, axes=[0]),
        net.BatchNormalization(x, *statistics),
        net.InstanceNormalization(x, *statistics[:2]),
        net.LayerNormalization(x, net.normal(40), net.normal(40)),
        net.LRN(x, size=3, alpha=0.1),
        net.MatMul(x, net.Transpose(x, perm=[0, 1, 3, 2])),
        net.MatMul(x, net.normal(40)),
    )


def older_opset():
    net = Net(opset=9)
    x = net.input("x", [3, 4, 5])
    return net.finish(
        net.Softmax(x, axis=2),
        net.Clip(x, min=-0.5, max=0.7),
        net.Slice(x, starts=[1], ends=[3], axes=[2]),
        net.Pad(x, pads=[0, 0, 1, 1, 0, 0, 1, 1], value=2.0),
        net.ReduceSum(x, axes=[1]),
        net.Upsample(x, [1.0, 1.0, 2.0, 2.0]),
    )


def byte_image():
    net = Net()
    pixels = ir.val("pixels", ir.DataType.UINT8, ir.Shape(["batch", 30, 28, 3]))
    net.graph.inputs.append(pixels)
    x = net.Div(net.Cast(net.Transpose(pixels, perm=[0, 3, 1, 2]), to=1), 255.0)
    x = net.MaxPool(net.Relu(net.conv(x, 3, 20, (5, 5))), kernel_shape=[2, 2], strides=[2, 2])
    return net.finish(net.Softmax(net.dense(net.Flatten(x), 20 * 13 * 12, 10)))


def residual_blocks():
    net = Net()
    x = net.Relu(net.conv(net.input("image", [3, 61, 67]), 3, 64, (7, 7), strides=[2, 2], pads=[3] * 4, name="stem"))
    x = net.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = net.Relu(net.Add(net.same(net.Relu(net.same(x, 64, 64)), 64, 64), x))
    y = net.Relu(net.same(net.Relu(net.conv(x, 64, 40, (1, 1))), 40, 40, strides=[2, 2]))
    x = net.Relu(net.Add(net.conv(y, 40, 264, (1, 1)), net.conv(x, 64, 264, (1, 1), strides=[2, 2])))
    x = net.Relu(net.Add(net.conv(x, 264, 128, (1, 1), bias=False), net.same(x, 264, 128)))
    return net.finish(net.dense(net.Flatten(net.GlobalAveragePool(x)), 128, 10))


def odd_convolutions():
    net = Net()
    x = net.input("x", [13, 23, 19])
    odd = net.Relu(net.Add(net.same(x, 13, 21, bias=False), net.normal(21, 1, 1)))
    line = net.Reshape(x, [0, 13, -1])
    return net.finish(
        net.Add(net.same(odd, 21, 13), x),
        net.conv(odd, 21, 18, (3, 2), group=3, strides=[2, 1]),
        net.conv(x, 13, 16, (3, 3), dilations=[2, 3], pads=[2, 3, 2, 3]),
        net.conv(x, 13, 32, (2, 4), pads=[0, 1, 1, 3], strides=[1, 2]),
        net.conv(x, 13, 16, (4, 4), auto_pad="SAME_UPPER", strides=[2, 2]),
        net.conv(x, 13, 26, (3, 3), group=13, pads=[1, 0, 1, 0]),
        net.conv(x, 13, 5, (23, 19)),
        net.conv(line, 13, 24, (5,), pads=[2, 2], strides=[2]),
        net.conv(net.Unsqueeze(x, [1]), 1, 2, (2, 3, 3)),
    )


def mobile_blocks():
    net = Net()
    x = net.HardSwish(net.conv(net.input("image", [3, 64, 64]), 3, 16, strides=[2, 2], auto_pad="SAME_UPPER"))
    y = net.Clip(net.Mul(net.conv(x, 16, 96, (1, 1)), 4.0), 0.0, 6.0)
    y = net.Clip(net.same(y, 96, 96, group=96), 0.0, 6.0)
    gate = net.Sigmoid(net.conv(net.Relu(net.conv(net.GlobalAveragePool(y), 96, 8, (1, 1))), 8, 96, (1, 1)))
    x = net.Add(x, net.conv(net.Mul(y, gate), 96, 16, (1, 1)))
    wide = net.Clip(net.conv(net.Mul(x, 3.0), 16, 64, (1, 1)), 0.0, 6.0)
    x = net.Concat(net.Relu(net.same(wide, 64, 32, group=4)), net.LeakyRelu(net.same(x, 16, 24)), axis=1)
    return net.finish(net.conv(x, 56, 7, (1, 1)))


def wide_dense():
    net = Net()
    x = net.input("tokens", [37, 100])
    y = net.Relu(net.Add(net.MatMul(x, net.normal(100, 250) / 10), net.normal(250)))
    y = net.Add(net.MatMul(y, net.normal(250, 100) / 16), x)
    return net.finish(y, net.dense(net.Reshape(y, [-1, 100]), 100, 90))


def recurrent():
    net = Net()
    x = net.Transpose(net.input("x", [7, 5]), perm=[1, 0, 2])
    lengths = net.Squeeze(net.Add(net.Mul(net.typed_input("longer", [1], np.int32), np.int32(3)), np.int32(4)), [1])

    def weights(gates, directions=1, size=19):
        shapes = ((gates * size, 5), (gates * size, size), (2 * gates * size,))
        return [net.normal(directions, *shape) / 3 for shape in shapes]

    both = {"hidden_size": 19, "direction": "bidirectional"}
    return net.finish(
        *net.several("LSTM", 3, x, *weights(4, 2), lengths, None, None, net.normal(2, 57), **both),
        *net.several("LSTM", 2, x, *weights(4), hidden_size=19, clip=0.7, input_forget=1),
        *net.several("GRU", 2, x, *weights(3, 2), linear_before_reset=1, **both),
        net.GRU(x, *weights(3), lengths, hidden_size=19, direction="reverse"),
        net.RNN(x, *weights(1, 2), activations=["Relu", "Tanh"], **both),
    )


def encoder():
    net = Net(opset=20)
    tokens, mask = net.typed_input("tokens", [13], np.int64), net.typed_input("mask", [13], np.int64)
    places = net.CumSum(net.Add(mask, 1), 1)
    x = net.Add(net.Gather(net.normal(50, 48), net.Mul(tokens, 7)), net.Gather(net.normal(30, 48), places))

    def dense(x, inputs, outputs):
        return net.Add(net.MatMul(x, net.normal(inputs, outputs) / np.sqrt(inputs)), net.normal(outputs))

    def heads(x, order):
        return net.Transpose(net.Reshape(dense(x, 48, 48), [0, 13, 4, 12]), perm=order)

    scores = net.Div(net.MatMul(heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1])), 12**0.5)
    scores = net.Where(net.Unsqueeze(net.Cast(mask, to=9), [1, 2]), scores, -1e4)
    mixed = net.Transpose(net.MatMul(net.Softmax(scores), heads(x, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    x = net.LayerNormalization(net.Add(x, dense(net.Reshape(mixed, [0, 13, 48]), 48, 48)), net.normal(48))
    x = net.Add(x, dense(net.Gelu(dense(x, 48, 100)), 100, 48))
    return net.finish(x, net.Einsum(x, x, equation="bik,bjk->bij"), net.ArgMax(x, axis=-1))


def segmentation():
    net = Net()
    x = net.same(net.input("image", [3, 18, 22]), 3, 16)
    results = []
    for window in (
        {"kernel_shape": [2, 2], "strides": [2, 2]},
        {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4},
    ):
        pooled, places = net.several("MaxPool", 2, x, **window)
        unpooled = net.MaxUnpool(net.same(pooled, 16, 16), places, net.Shape(x), **window)
        results += [places, unpooled]
    up = net.ConvTranspose(pooled, net.normal(16, 8, 4, 4), net.normal(8), strides=[2, 2], pads=[1] * 4)
    smooth = net.Resize(pooled, None, [1.0, 1.0, 2.0, 2.0], mode="linear")
    scores = net.same(net.Concat(net.Relu(up), smooth, x, axis=1), 40, 5)
    return net.finish(*results, scores, net.Resize(scores, None, [1.0, 1.0, 0.6, 1.7], mode="cubic"))


def detection_head():
    net = Net()
    x = net.Reshape(net.Transpose(net.same(net.input("features", [8, 6, 5]), 8, 14), perm=[0, 2, 3, 1]), [0, 60, 7])
    boxes, classes = net.split(x, [4, 3], axis=2)
    boxes = net.Add(net.Mul(net.Exp(boxes), net.normal(60, 4)), net.normal(60, 4))
    scores, best = net.several("TopK", 2, net.Flatten(net.Sigmoid(classes)), [9])
    rows = net.Tile(net.Unsqueeze(net.Div(best, 3), [2]), [1, 1, 4])
    marked = net.ScatterElements(net.Flatten(classes), best, scores, axis=1)
    return net.finish(scores, net.Mod(best, 3), net.GatherElements(boxes, rows, axis=1), marked)


def quantized():
    net = Net()
    x = net.input("x", [4, 5, 11])
    grids = ([0.02, np.uint8(131)], [0.03, np.int8(-5)], [[0.01, 0.02, 0.04, 0.3], np.int8([0, 3, -7, 1])])
    levels = [net.QuantizeLinear(x, *grid) for grid in grids]
    return net.finish(*levels, *(net.DequantizeLinear(level, *grid) for level, grid in zip(levels, grids, strict=True)))


def random_cnn(seed):
    """A chain of convolutions with random sizes, strides, dilations, groups and padding."""
    net = Net(seed)

    def pick(*choices):
        return choices[net.random.integers(len(choices))]

    channels = pick(1, 3, 4, 10, 32)
    x = net.input("x", [channels, pick(40, 47, 56), pick(41, 48, 64)])
    for depth in range(3):
        filters, kernel = pick(12, 24, 33, 64, 72, 136), (pick(1, 2, 3, 5), pick(1, 3, 4))
        group = pick(*(g for g in (1, 1, 1, 1, 2, 4, channels) if channels % g == filters % g == 0))
        spacing = pick({}, {"dilations": [2, 1]}, {"strides": [2, 2]}, {"strides": [1, 3] if depth == 0 else [2, 1]})
        pads = pick([0] * 4, [1] * 4, [2, 1, 2, 1], net.random.integers(0, 3, 4).tolist())
        x = pick(net.Relu, net.Relu, net.Tanh, net.Identity)(
            net.conv(x, channels, filters, kernel, group, pads=pads, **spacing)
        )
        channels = filters
        if pick(False, True):
            x = net.Relu(net.Add(x, net.same(x, channels, channels)))
    return net.finish(x)


NETWORKS = {
    make.__name__: make
    for make in (
        policy,
        actor_and_critic,
        activations,
        broadcasts,
        movement,
        pooling,
        reductions,
        older_opset,
        byte_image,
        residual_blocks,
        odd_convolutions,
        mobile_blocks,
        wide_dense,
        recurrent,
        encoder,
        segmentation,
        detection_head,
        quantized,
    )
}


def prepared(model, batch, half=False):
    """As a backend receives it."""
    model = simplify(model)
    if half:
        to_half(model)
    fix_batch(model, batch)
    fold_constants(model)
    return model


def compiled(model, *kernels):
    """With no kernels, the program is all loops."""
    return compile_network(model, KernelTable(kernels))


def example_of(model, batch, seed=0):
    """Inputs that fp16 holds exactly, so that steps such as Floor's agree, and ONNX Runtime's outputs for them."""
    drawn = random_inputs(inputs_of(model), batch, seed)
    inputs = {name: array.astype(np.float16).astype(array.dtype) for name, array in drawn.items()}
    return inputs, Reference(model).run(inputs)


def assert_close(actual, expected, tolerance):
    """Each output's largest error is at most `tolerance` times its largest magnitude."""
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        assert (actual[name].shape, actual[name].dtype) == (wanted.shape, wanted.dtype), name
        wanted = wanted.astype(np.float64)
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(actual[name], wanted, rtol=0, atol=tolerance * largest, err_msg=name)
