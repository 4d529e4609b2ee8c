"""The networks of the GPU benchmark, with seeded weights and batch normalization already folded.

Each is written once, in terms of a few layers. `Graph` makes ONNX of those, and `peers_cudnn` PyTorch.
"""

from itertools import pairwise

import numpy as np
import onnx_ir as ir

from tests.compiler.networks import Net


def resnet18(net, x):
    x, channels = net.pool(net.conv(x, "stem", 3, 64, 7, stride=2), 3, 2, 1), 64
    for stage, width in enumerate((64, 128, 256, 512), 1):
        for index in range(2):
            block, stride = f"layer{stage}_{index}", 2 if width != channels else 1
            y = net.conv(x, f"{block}_1", channels, width, 3, stride)
            shortcut = (f"{block}_shortcut", channels, stride) if stride > 1 else None
            x, channels = net.block_end(y, f"{block}_2", width, width, x, shortcut, size=3), width
    return net.dense(net.mean(x), "fc", 512, 1000)


def resnet50(net, x):
    x = net.pool(net.conv(x, "stem", 3, 64, 7, stride=2), 3, 2, 1)
    channels = 64
    for stage, (width, depth) in enumerate(((64, 3), (128, 4), (256, 6), (512, 3)), 1):
        for index in range(depth):
            block, stride = f"layer{stage}_{index}", 2 if stage > 1 and index == 0 else 1
            y = net.conv(net.conv(x, f"{block}_1", channels, width, 1), f"{block}_2", width, width, 3, stride)
            shortcut = (f"{block}_shortcut", channels, stride) if index == 0 else None
            x, channels = net.block_end(y, f"{block}_3", width, 4 * width, x, shortcut), 4 * width
    return net.dense(net.mean(x), "fc", 2048, 1000)


def alexnet(net, x):
    """As torchvision has it."""
    x = net.pool(net.conv(x, "conv1", 3, 64, 11, stride=4, padding=2), 3, 2)
    x = net.pool(net.conv(x, "conv2", 64, 192, 5), 3, 2)
    for name, channels, filters in (("conv3", 192, 384), ("conv4", 384, 256), ("conv5", 256, 256)):
        x = net.conv(x, name, channels, filters, 3)
    x = net.dense(net.flatten(net.pool(x, 3, 2)), "fc6", 9216, 4096, "Relu")
    return net.dense(net.dense(x, "fc7", 4096, 4096, "Relu"), "fc8", 4096, 1000)


def mobilenet(net, x):
    """The first of its family: depthwise and 1×1 convolutions in turn. It has no peer in PyTorch here."""
    x = net.conv(x, "stem", 3, 32, 3, stride=2)
    for index, (channels, filters) in enumerate(pairwise((32, 64, 128, 128, 256, 256, *[512] * 6, 1024, 1024))):
        x = net.depthwise(x, f"depthwise{index}", channels, 2 if filters > channels > 32 else 1)
        x = net.conv(x, f"pointwise{index}", channels, filters, 1)
    return net.dense(net.mean(x), "fc", 1024, 1000)


def segnet(net, x):
    """VGG-16's convolutions and their mirror image, for the 11 classes of CamVid."""
    stages = ((3, 64, 64), (64, 128, 128), (128, 256, 256, 256), (256, 512, 512, 512), (512, 512, 512, 512))
    size, undone = (360, 480), []
    for stage, widths in enumerate(stages, 1):
        for index, pair in enumerate(pairwise(widths), 1):
            x = net.conv(x, f"encoder{stage}_{index}", *pair, 3)
        x, indices = net.pool_with_indices(x)
        undone.append((stage, widths, indices, size))
        size = (size[0] // 2, size[1] // 2)
    for stage, widths, indices, size in reversed(undone):
        x = net.unpool(x, indices, widths[-1], size)
        for index, (channels, filters) in enumerate(pairwise(widths[::-1]), 1):
            is_last = filters == 3
            x = net.conv(x, f"decoder{stage}_{index}", channels, 11 if is_last else filters, 3, relu=not is_last)
    return x


def vit_base(net, x):
    x = net.tokens(net.conv(x, "patches", 3, 768, 16, stride=16, padding=0, relu=False), 197, 768)
    for index in range(12):
        block = f"block{index}"
        y = net.attention(net.dense(net.normalize(x, f"{block}_norm1", 768), f"{block}_qkv", 768, 2304), 197, 12, 64)
        x = net.add(x, net.dense(y, f"{block}_projection", 768, 768))
        y = net.dense(net.normalize(x, f"{block}_norm2", 768), f"{block}_fc1", 768, 3072, "Gelu")
        x = net.add(x, net.dense(y, f"{block}_fc2", 3072, 768))
    return net.dense(net.first_token(net.normalize(x, "norm", 768)), "head", 768, 1000)


def policy(net, x):
    for index, (inputs, outputs) in enumerate(pairwise((48, 512, 256, 128, 12))):
        x = net.dense(x, f"dense{index}", inputs, outputs, "Elu" if outputs != 12 else None)
    return x


SAMPLE_SHAPES = {
    resnet18: (3, 224, 224),
    resnet50: (3, 224, 224),
    alexnet: (3, 224, 224),
    mobilenet: (3, 224, 224),
    segnet: (3, 360, 480),
    vit_base: (3, 224, 224),
    policy: (48,),
}


def example(network, batch, seed=0):
    return example_of(SAMPLE_SHAPES[network], batch, seed)


def example_of(sample_shape, batch, seed=0):
    """Each image has a colour of its own. Noise alone averages out, and would give them all the same logits."""
    generator, shape = np.random.default_rng(seed), (batch, *sample_shape)
    return sum(generator.standard_normal(size, np.float32) for size in (shape, (*shape[:2], *(1,) * len(shape[2:]))))


class Graph:
    """The layers as PyTorch's exporter writes them at opset 17. It draws the weights, and keeps them by name."""

    def __init__(self, network):
        self.net, self.weights, self.rank = Net(), {}, 2
        result = network(self, self.net.input("x", SAMPLE_SHAPES[network]))
        result.name = "y"
        self.model = self.net.finish(result)

    def drawn(self, name, shape, deviation, mean=0.0):
        self.weights[name] = self.net.random.standard_normal(shape, np.float32) * np.float32(deviation) + mean
        return self.weights[name]

    def conv(self, x, name, channels, filters, size, stride=1, padding=None, relu=True, gain=1.0):
        weights = self.drawn(name, (filters, channels, size, size), gain * (2 / channels) ** 0.5 / size)
        window = {"strides": [stride] * 2, "pads": [size // 2 if padding is None else padding] * 4}
        x = self.net.Conv(x, weights, self.drawn(f"{name}_bias", filters, 0.1), name=name, **window)
        return self.net.Relu(x, name=f"{name}_relu") if relu else x

    def depthwise(self, x, name, channels, stride):
        operands = self.drawn(name, (channels, 1, 3, 3), 2**0.5 / 3), self.drawn(f"{name}_bias", channels, 0.1)
        x = self.net.Conv(x, *operands, name=name, group=channels, strides=[stride] * 2, pads=[1] * 4)
        return self.net.Relu(x, name=f"{name}_relu")

    def block_end(self, y, name, channels, filters, x, shortcut, size=1):
        y = self.conv(y, name, channels, filters, size, relu=False, gain=0.3)
        if shortcut:
            x = self.conv(x, *shortcut[:2], filters, 1, shortcut[2], relu=False, gain=0.7)
        return self.net.Relu(self.net.Add(y, x, name=f"{name}_add"), name=f"{name}_relu")

    def pool(self, x, size, stride, padding=0):
        return self.net.MaxPool(x, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[padding] * 4)

    def pool_with_indices(self, x):
        node = self.pool(x, 2, 2).producer()
        node.resize_outputs(2)
        node.outputs[1].name = self.net.tensor_name("indices")
        return node.outputs

    def unpool(self, x, indices, channels, size):
        pooled = indices.producer().inputs[0]
        x = self.net.MaxUnpool(x, indices, self.net.Shape(pooled), kernel_shape=[2, 2], strides=[2, 2])
        x.type, x.shape = ir.TensorType(ir.DataType.FLOAT), ir.Shape(["batch", channels, *size])
        return x

    def mean(self, x):
        return self.flatten(self.net.GlobalAveragePool(x))

    def flatten(self, x):
        return self.net.Flatten(x)

    def dense(self, x, name, inputs, outputs, activation=None):
        net = self.net
        weights, bias = self.drawn(name, (outputs, inputs), inputs**-0.5), self.drawn(f"{name}_bias", outputs, 0.1)
        if self.rank == 2:
            x = net.Gemm(x, weights, bias, transB=1, name=name)
        else:
            x = net.Add(bias, net.MatMul(x, weights.T, name=name))
        if activation == "Gelu":
            return net.Mul(net.Mul(x, net.Add(net.Erf(net.Div(x, 2**0.5)), 1.0)), 0.5)
        return getattr(net, activation)(x) if activation else x

    def add(self, x, y):
        return self.net.Add(x, y)

    def normalize(self, x, name, width):
        parameters = self.drawn(name, width, 0.1, mean=1), self.drawn(f"{name}_bias", width, 0.1)
        return self.net.LayerNormalization(x, *parameters, epsilon=1e-6, name=name)

    def tokens(self, x, count, width):
        net, self.rank = self.net, 3
        x = net.Transpose(net.Reshape(x, [0, width, -1]), perm=[0, 2, 1])
        first = net.Expand(self.drawn("token", (1, 1, width), 1), net.Concat(net.Shape(x, end=1), [1, 1], axis=0))
        return net.Add(net.Concat(first, x, axis=1), self.drawn("positions", (1, count, width), 0.2))

    def first_token(self, x):
        self.rank = 2
        return self.net.Gather(x, 0, axis=1)

    def attention(self, x, count, heads, depth):
        net = self.net
        x = net.Transpose(net.Reshape(x, [0, count, 3, heads, depth]), perm=[2, 0, 3, 1, 4])
        q, k, v = (net.Gather(x, part, axis=0) for part in range(3))
        scores = net.MatMul(net.Mul(q, depth**-0.25), net.Mul(net.Transpose(k, perm=[0, 1, 3, 2]), depth**-0.25))
        x = net.MatMul(net.Softmax(scores, axis=-1), v)
        return net.Reshape(net.Transpose(x, perm=[0, 2, 1, 3]), [0, count, heads * depth])
