"""The networks of the GPU benchmark in PyTorch: plain, for `torch.compile` and as the reference, and hand-fused."""

from functools import partial

import torch
from torch.nn import functional

from tests.benchmarks import networks_cudnn


class Plain(torch.nn.Module):
    def __init__(self, network, weights, dtype):
        super().__init__()
        self.network = network
        for name, array in weights.items():
            tensor = torch.from_numpy(array).to("cuda", dtype)
            tensor = tensor.contiguous(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor
            self.register_parameter(name, torch.nn.Parameter(tensor, requires_grad=False))

    def forward(self, x):
        return self.network(self, x)

    def both(self, name):
        return getattr(self, name), getattr(self, f"{name}_bias")

    def conv(self, x, name, channels, filters, size, stride=1, padding=None, relu=True):
        x = functional.conv2d(x, *self.both(name), stride, size // 2 if padding is None else padding)
        return x.relu() if relu else x

    def block_end(self, y, name, channels, filters, x, shortcut):
        if shortcut:
            x = functional.conv2d(x, *self.both(shortcut[0]), shortcut[2])
        return (functional.conv2d(y, *self.both(name)) + x).relu()

    def pool(self, x, size, stride, padding=0):
        return functional.max_pool2d(x, size, stride, padding)

    def pool_with_indices(self, x):
        return functional.max_pool2d(x, 2, 2, return_indices=True)

    def unpool(self, x, indices, channels, size):
        return functional.max_unpool2d(x, indices, 2, 2, output_size=size).contiguous(memory_format=torch.channels_last)

    def mean(self, x):
        return x.mean((2, 3))

    def flatten(self, x):
        return x.flatten(1)

    def dense(self, x, name, inputs, outputs, activation=None):
        x = functional.linear(x, *self.both(name))
        return getattr(functional, activation.lower())(x) if activation else x

    def add(self, x, y):
        return x + y

    def normalize(self, x, name, width):
        return functional.layer_norm(x, (width,), *self.both(name), 1e-6)

    def tokens(self, x, count, width):
        return torch.cat((self.token.expand(len(x), -1, -1), x.flatten(2).transpose(1, 2)), 1) + self.positions

    def first_token(self, x):
        return x[:, 0]

    def attention(self, x, count, heads, depth):
        q, k, v = x.reshape(-1, count, 3, heads, depth).permute(2, 0, 3, 1, 4)
        return functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(-1, count, heads * depth)


class HandFused(Plain):
    """cuDNN's and cuBLASLt's fused bias, residual and activation. cuBLASLt's GELU is the one with tanh."""

    def __init__(self, network, weights, dtype):
        # A shortcut's bias moves into the convolution that adds it, which saves a kernel.
        moved = {name.replace("_shortcut", "_3"): bias for name, bias in weights.items() if "_shortcut_bias" in name}
        super().__init__(network, weights | {name: weights[name] + bias for name, bias in moved.items()}, dtype)

    def conv(self, x, name, channels, filters, size, stride=1, padding=None, relu=True):
        if not relu:
            return super().conv(x, name, channels, filters, size, stride, padding, relu)
        padding = size // 2 if padding is None else padding
        return torch.cudnn_convolution_relu(x, *self.both(name), (stride,) * 2, (padding,) * 2, (1, 1), 1)

    def block_end(self, y, name, channels, filters, x, shortcut):
        if shortcut:
            x = functional.conv2d(x, getattr(self, shortcut[0]), None, shortcut[2])
        weights, bias = self.both(name)
        return torch.cudnn_convolution_add_relu(y, weights, x, 1.0, bias, (1, 1), (0, 0), (1, 1), 1)

    def dense(self, x, name, inputs, outputs, activation=None):
        if activation not in ("Relu", "Gelu"):
            return super().dense(x, name, inputs, outputs, activation)
        weights, bias = self.both(name)
        y = torch._addmm_activation(bias, x.reshape(-1, inputs), weights.T, use_gelu=activation == "Gelu")
        return y.reshape(*x.shape[:-1], outputs)


class Described:
    """A network of `networks_cudnn`, in ONNX and in each of its forms in PyTorch."""

    def __init__(self, name):
        self.network = getattr(networks_cudnn, name)
        graph = networks_cudnn.Graph(self.network)
        self.model, self.weights = graph.model, graph.weights
        self.example = partial(networks_cudnn.example_of, networks_cudnn.SAMPLE_SHAPES[self.network])

    def plain(self, dtype):
        return Plain(self.network, self.weights, dtype)

    def hand_fused(self, dtype):
        return HandFused(self.network, self.weights, dtype)

    def compiled(self, dtype):
        return torch.compile(self.plain(dtype).eval(), fullgraph=True, dynamic=False, options={"freezing": True})
