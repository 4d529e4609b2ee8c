"""Seeded graphs of mixed layers, with odd sizes, strides, dilations, groups, padding and broadcasts."""

import numpy as np

from tests.compiler.networks import Net
from workbench.network.shapes.inference import infer_shapes


class _Growth:
    """Each method appends a layer to `x`, whose samples have the shape `shape`."""

    def __init__(self, seed):
        self.net = Net(seed, opset=19)
        self.random = self.net.random

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def numbers(self, low, high, count):
        return self.random.integers(low, high + 1, count).tolist()

    def window(self, sizes):
        kernel = [min(size, self.pick(1, 2, 3, 3, 5)) for size in sizes]
        dilations = [self.pick(1, 1, 2) if 2 * k - 1 <= size else 1 for k, size in zip(kernel, sizes, strict=True)]
        pads = [self.pick(0, k // 2, k - 1) for k in kernel * 2]
        return kernel, {"strides": [self.pick(1, 1, 2, 3) for _ in sizes], "dilations": dilations, "pads": pads}

    def grouping(self, channels):
        group = self.pick(*(g for g in (1, 1, 1, 2, 3, channels) if channels % g == 0))
        return group, group * self.pick(1, 2, 5) if group > 1 else self.pick(1, 7, 16, 24, 33, 64)

    def convolution(self, x, shape):
        (kernel, window), (group, filters) = self.window(shape[1:]), self.grouping(shape[0])
        return self.net.conv(x, shape[0], filters, kernel, group, bias=self.pick(True, False), **window)

    def residual(self, x, shape):
        group = self.pick(1, 1, shape[0])
        return self.net.Relu(self.net.Add(self.net.same(x, shape[0], shape[0], group=group), x))

    def depthwise(self, x, shape):
        kernel, window = self.window(shape[1:])
        return self.net.conv(x, shape[0], shape[0], kernel, shape[0], **window)

    def transposed_convolution(self, x, shape):
        group, filters = self.grouping(shape[0])
        kernel, strides = self.numbers(1, 4, 2), self.numbers(1, 3 if max(shape[1:]) < 12 else 1, 2)
        weights = self.net.normal(shape[0], filters // group, *kernel) / np.sqrt(shape[0])
        window = {
            "strides": strides,
            "dilations": self.numbers(1, 2, 2),
            "pads": [self.pick(0, (k - 1) // 2) for k in kernel * 2],
        }
        extra = [self.pick(0, stride - 1) for stride in strides]
        return self.net.ConvTranspose(x, weights, self.net.normal(filters), group=group, output_padding=extra, **window)

    def pooling(self, x, shape):
        kernel, window = self.window(shape[1:])
        if self.pick(True, False):
            return self.net.MaxPool(x, kernel_shape=kernel, **window)
        return self.net.AveragePool(x, kernel_shape=kernel, count_include_pad=self.pick(0, 1), **window)

    def activation(self, x, shape):
        op = self.pick("Relu", "Tanh", "Sigmoid", "Elu", "LeakyRelu", "HardSwish", "Softplus", "Erf", "Abs", "Clip")
        return getattr(self.net, op)(x, *([-0.5, 1.5] if op == "Clip" else []))

    def broadcast(self, x, shape):
        other = self.net.normal(*[self.pick(1, size) for size in shape][self.pick(0, 1, 2) :])
        if self.pick(True, False):
            other = self.pick(self.net.ReduceMean, self.net.ReduceMax)(x, self.pick([1], [2], [3], [2, 3], [1, 3]))
        return self.pick(self.net.Add, self.net.Mul, self.net.Sub, self.net.Max)(x, self.net.Sin(other))

    def dense(self, x, shape):
        outputs = self.pick(1, 5, 16, 37)
        return self.net.Add(
            self.net.MatMul(x, self.net.normal(shape[2], outputs) / shape[2] ** 0.5), self.net.normal(outputs)
        )

    def self_product(self, x, shape):
        return self.net.Div(
            self.net.MatMul(x, self.net.Transpose(self.net.Tanh(x), perm=[0, 1, 3, 2])), float(shape[2])
        )

    def transpose(self, x, shape):
        return self.net.Transpose(x, perm=[0, *(self.random.permutation(3) + 1).tolist()])

    def slice(self, x, shape):
        axis = self.pick(0, 1, 2)
        return self.net.Slice(x, *self.pick([[shape[axis] // 3], [99]]), [axis + 1], [self.pick(1, 2)])

    def concatenation(self, x, shape):
        return self.net.Concat(self.net.Tanh(x), x, axis=self.pick(1, 2, 3))

    def padding(self, x, shape):
        amounts = [[0, *(min(size - 1, self.pick(0, 1, 2)) for size in shape)] for _ in range(2)]
        return self.net.Pad(x, amounts[0] + amounts[1], mode=self.pick("constant", "edge", "reflect"))

    def gather(self, x, shape):
        axis = self.pick(0, 1, 2)
        return self.net.Gather(x, self.numbers(-shape[axis], shape[axis] - 1, self.pick(2, 9, 17)), axis=axis + 1)

    def resize(self, x, shape):
        scales = [1.0, 1.0, *(self.pick(0.75, 1.5, 2.0) if 4 <= size < 24 else 1.0 for size in shape[1:])]
        mapping = self.pick("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
        return self.net.Resize(
            x, None, scales, mode=self.pick("nearest", "linear", "cubic"), coordinate_transformation_mode=mapping
        )

    def softmax(self, x, shape):
        return self.pick(self.net.Softmax, self.net.LogSoftmax)(x, axis=self.pick(1, 2, 3))

    def normalization(self, x, shape):
        return self.net.LayerNormalization(x, self.net.normal(shape[2]), self.net.normal(shape[2]), epsilon=0.1)


_LAYERS = """convolution convolution convolution residual depthwise transposed_convolution pooling activation activation
broadcast broadcast dense self_product transpose slice concatenation padding gather resize softmax normalization"""


def random_graph(seed, layers=6):
    """One input of four axes. The outputs are the last layer's result and that of one on the way."""
    growth = _Growth(seed)
    net = growth.net
    x = net.input("x", [growth.pick(1, 3, 8, 13, 16, 32), *growth.numbers(3, 19, 2)])
    results = []
    for _ in range(layers):
        infer_shapes(net.model())
        shape = tuple(x.shape[1:])
        name = growth.pick(*_LAYERS.split()) if np.prod(shape) < 30_000 else growth.pick("pooling", "slice")
        results.append(x := getattr(growth, name)(x, shape))
    return net.finish(x, growth.pick(*results[:-1]))
