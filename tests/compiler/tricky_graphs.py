"""Seeded graphs that tempt a rewrite: the patterns that runtimes fuse, whole or with one detail off.

They come in opsets 7 to 21, and any pattern may be applied to a constant, so that folding has to compute it.
"""

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from tests.compiler.networks import Net
from workbench.network.reference.evaluator import CannotEvaluate, Reference, unoptimized

BATCH = 2
_OPERAND_SINCE = {"Clip": 11, "Pad": 11, "Slice": 10, "ReduceSum": 13, "Squeeze": 13, "Unsqueeze": 13, "Split": 13}


class _Patterns:
    """Each public method appends layers to `x`, whose whole shape is `shape`. Those that do not fit are dropped."""

    def __init__(self, seed):
        self._opset = (7, 9, 10, 11, 12, 13, 14, 17, 18, 19, 21)[seed % 11]
        self.net = Net(seed, self._opset)
        self._random = self.net.random

    def _pick(self, *choices):
        return choices[self._random.integers(len(choices))]

    def _usually(self, usual, *others):
        return usual if self._random.random() < 0.7 else self._pick(*others)

    def _axis(self, shape):
        return int(self._random.integers(len(shape)))

    def _listed(self, op, x, attributes=None, **lists):
        """With lists that are attributes in early opsets and operands in later ones."""
        if self._opset >= _OPERAND_SINCE.get(op, 18):
            return getattr(self.net, op)(x, *lists.values(), **attributes or {})
        return getattr(self.net, op)(x, **lists, **attributes or {})

    def _either_way(self, op, a, b):
        return getattr(self.net, op)(*self._usually((a, b), (b, a)))

    def _beside(self, shape, axis=-1):
        """A constant that usually runs along one axis."""
        along = [size if index == axis % len(shape) else 1 for index, size in enumerate(shape)][axis % len(shape) :]
        return self.net.normal(*self._usually(along, [], [1], shape[-1:], shape[1:], [1] * (len(shape) + 1), shape))

    def _statistics(self, size):
        return [self.net.normal(size), self.net.normal(size), self.net.normal(size), self.net.normal(size) ** 2 + 0.2]

    def _transposed(self, x, shape):
        rank = len(shape)
        order = self._usually([*range(rank - 2), rank - 1, rank - 2], self._random.permutation(rank).tolist())
        return self.net.Transpose(x, perm=order), [shape[axis] for axis in order]

    def _window(self, shape):
        rank = len(shape) - 2
        kernel = [self._pick(1, 2, 3) for _ in range(rank)]
        pads = [self._pick(0, size - 1, size // 2) for size in kernel * 2]
        return kernel, {"strides": [self._pick(1, 2, 3) for _ in kernel], "pads": pads}

    def _convolved(self, x, shape):
        (kernel, window), filters = self._window(shape), self._pick(shape[1], 8, shape[-1])
        return self.net.conv(x, shape[1], filters, kernel, bias=self._pick(True, False), **window), filters

    def _pooled(self, x, shape):
        kernel, window = self._window(shape)
        window |= {"ceil_mode": self._pick(0, 1)} if self._opset >= 10 else {}
        if self._pick(True, False):
            return self.net.MaxPool(x, kernel_shape=kernel, **window)
        return self.net.AveragePool(x, kernel_shape=kernel, count_include_pad=self._pick(0, 1), **window)

    def _activated(self, x):
        op = self._pick("Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "Elu", "Clip")
        low, high = self._pick((0.0, 6.0), (-1.0, 0.5), (-2.0, -0.5), (0.5, 1.0))
        return self._listed(op, x, min=low, max=high) if op == "Clip" else getattr(self.net, op)(x)

    def layer_norm(self, x, shape):
        net, usual = self.net, self._usually([-1], [self._axis(shape)], [-2, -1])

        def mean(value):
            return self._listed("ReduceMean", value, {"keepdims": self._usually(1, 0)}, axes=self._usually(usual, [-1]))

        centred = self._usually(self._either_way("Sub", x, mean(x)), x)
        variance = mean(self._usually(net.Pow(centred, self._usually(2.0, 4.0)), net.Mul(centred, centred)))
        y = net.Div(self._usually(centred, x), net.Sqrt(net.Add(variance, self._pick(0.05, 0.5))))
        return self._either_way("Add", self._either_way("Mul", y, self._beside(shape)), self._beside(shape))

    def skip_layer_norm(self, x, shape):
        total = self.net.Add(self.net.Add(x, self._beside(shape)), self._usually(self.net.Sin(x), self._beside(shape)))
        if self._opset < 17:
            return self.layer_norm(total, shape)
        axis = self._usually(-1, -2)
        scale, bias = self.net.normal(2, *shape[axis:])
        return self.net.LayerNormalization(total, scale, bias, axis=axis, epsilon=0.1)

    def gelu(self, x, shape):
        net, x = self.net, self._usually(x, self.net.Add(x, self._beside(shape)))
        if self._pick(True, False):
            inner = net.Erf(net.Div(x, self._usually(2**0.5, 1.5, 1.0)))
        else:
            cubic = net.Add(x, net.Mul(net.Pow(x, self._usually(3.0, 2.0)), self._usually(0.044715, 0.1)))
            inner = net.Tanh(net.Mul(cubic, self._usually(0.7978845608, 0.7)))
        gate = self._either_way("Add", inner, self._usually(1.0, 2.0))
        return net.Mul(net.Mul(self._usually(x, net.Sin(x)), self._usually(0.5, 0.25)), gate)

    def swish(self, x, shape):
        gate = self.net.Sigmoid(self._usually(self.net.Mul(x, self._usually(1.702, self._beside(shape))), x))
        return self._either_way("Mul", self._usually(x, self.net.Cos(x)), gate)

    def transposed_product(self, x, shape):
        x, shape = self._transposed(x, shape)
        if self._pick(True, False):
            return self.net.MatMul(x, self.net.normal(*self._pick([shape[-1]], [shape[-1], 3], [2, shape[-1], 3])))
        return self.net.MatMul(self.net.normal(*self._pick([shape[-2]], [3, shape[-2]])), x)

    def scaled_product(self, x, shape):
        scale = self._usually(np.float32(0.5), np.full([1] * self._pick(1, 3, 5), 0.5), self._beside(shape))
        y = self.net.MatMul(self._either_way("Mul", x, scale), self.net.normal(shape[-1], shape[-1]))
        return self._usually(self.net.Div(y, 3.0), self.net.Div(3.0, self.net.Add(self.net.Abs(y), 1.0)))

    def dense(self, x, shape):
        y = self.net.MatMul(x, self.net.normal(shape[-1], size := self._pick(1, 4, shape[-1])) / 2)
        if self._pick(True, False, False):
            return self.net.BatchNormalization(y, *self._statistics([*shape[:-1], size][1]))
        return self._activated(self._either_way("Add", y, self._beside([*shape[:-1], size])))

    def gemm(self, x, shape):
        rows, columns = shape[0], int(np.prod(shape[1:]))
        x, turned = self.net.Flatten(x), self._pick(0, 1)
        factors = {"alpha": self._usually(1.0, 0.5), "beta": self._usually(1.0, 2.0, 0.0), "transA": turned}
        bias = [self.net.normal(*self._pick([3], [1, 3], [rows, 1], [rows, 3], []))][: self._usually(1, 0)]
        weights = self.net.normal(columns, 3) / columns**0.5
        y = self.net.Gemm(self.net.Transpose(x) if turned else x, weights, *bias, **factors)
        endings = (
            lambda: self.net.Sum(y, self._beside([rows, 3])),
            lambda: self.net.BatchNormalization(y, *self._statistics(3)),
            lambda: self.net.Transpose(y, perm=self._usually([1, 0], [0, 1])),
            lambda: self._activated(y),
        )
        return self._pick(*endings)()

    def convolution(self, x, shape):
        y, filters = self._convolved(x, shape)
        along = [1, filters, *[1] * (len(shape) - 2)]
        for _ in range(self._pick(1, 2)):
            op = self._pick("Add", "Mul", "BatchNormalization", "residual")
            if op == "BatchNormalization":
                y = self.net.BatchNormalization(y, *self._statistics(filters))
            elif op == "residual":
                y = self.net.Add(y, self._usually(self.net.Sin(y), self.net.GlobalAveragePool(y), x))
            else:
                y = self._either_way(
                    op, y, self.net.normal(*self._usually(along[1:], along, [filters], [], [1, *along]))
                )
        return self._activated(y)

    def transposed_convolution(self, x, shape):
        kernel, window = self._window(shape)
        dilations = [self._pick(1, 2, 3) for _ in kernel]
        extra = [self._pick(0, max(pair) - 1) for pair in zip(dilations, window["strides"], strict=True)]
        weights = self.net.normal(shape[1], 2, *kernel) / 2
        return self.net.ConvTranspose(
            x, weights, self.net.normal(2), dilations=dilations, output_padding=extra, **window
        )

    def padded(self, x, shape):
        pads = [
            self._pick(0, 1) if axis % len(shape) > 1 else self._usually(0, 0, 0, 1) for axis in range(2 * len(shape))
        ]
        mode = {"mode": self._usually("constant", "edge", "reflect")}
        x = self._listed("Pad", x, mode, pads=pads, value=self._usually(0.0, 1.5))
        shape = [size + pads[axis] + pads[axis + len(shape)] for axis, size in enumerate(shape)]
        return self._pooled(x, shape) if self._pick(True, False) else self._convolved(x, shape)[0]

    def pooled_and_measured(self, x, shape):
        y = self._pooled(x, shape)
        return self.net.Div(y, self.net.Cast(self.net.Gather(self.net.Shape(y), len(shape) - 1), to=1))

    def activations(self, x, shape):
        return self._activated(self._usually(self.net.Relu(x), self._activated(x)))

    def almost_nothing(self, x, shape):
        net, axis, ones = self.net, self._axis(shape), np.ones(self._pick([], [1], [1] * (len(shape) + 1), shape[-1:]))
        choices = (
            lambda: self._either_way(self._pick("Add", "Sub"), x, ones * 0),
            lambda: self._either_way("Mul", x, ones),
            lambda: net.Mul(net.Div(self._usually(ones, ones * 2), net.Add(net.Abs(x), 1.0)), x),
            lambda: net.Expand(x, self._usually(list(shape), [1], [2, *shape])),
            lambda: self._listed("Slice", x, starts=[self._usually(0, 1)], ends=[self._pick(2**62, -1)], axes=[axis]),
            lambda: net.Slice(x, [self._pick(0, -1)], [self._pick(2**62, -(2**62))], [axis], [self._pick(2, -1)]),
            lambda: net.Cast(net.Cast(net.Mul(x, 3.0), to=self._pick(6, 7, 9, 11)), to=1),
            lambda: net.Where(net.Not(net.Greater(x, 0.25)), x, self._beside(shape)),
            lambda: net.Dropout(x),
        )
        return self._pick(*choices)()

    def between_transposes(self, x, shape):
        x, shape = self._transposed(x, shape)
        axis = self._axis(shape)
        middles = (
            lambda: self._pick(self.net.Softmax, self.net.LogSoftmax)(x, axis=axis),
            lambda: self._listed(self._pick("ReduceSum", "ReduceMax", "ReduceL2"), x, axes=[axis]),
            lambda: self.net.Concat(x, self.net.normal(*shape), axis=axis),
            lambda: self._either_way("Sub", x, self._beside(shape)),
            lambda: self.net.Tile(x, [1 + (index == axis) for index in range(len(shape))]),
            lambda: self.net.Reshape(x, self._random.permutation(shape).tolist()),
            lambda: self._listed("Squeeze", self._listed("Unsqueeze", x, axes=[axis]), axes=[axis]),
            lambda: self._pooled(x, shape),
        )
        return self._transposed(self._pick(*middles)(), shape)[0]

    def reshaped_by_its_shape(self, x, shape):
        sizes = [self.net.Gather(self.net.Shape(x), axis) for axis in self._usually([0, 1], [1, 0], [0], [1])]
        sizes = [self._listed("Unsqueeze", size, axes=[0]) for size in sizes]
        return self.net.Reshape(x, self.net.Concat(*sizes, [-1], axis=0))

    def gathered_apart(self, x, shape):
        axis = self._axis(shape)
        places = self._usually(range(shape[axis]), [0, 0, 1], reversed(range(shape[axis])), [-1, 0])
        parts = [self.net.Gather(x, self._usually(place, [place]), axis=axis) for place in places]
        return self.net.Sum(*(self.net.Mul(part, 1.0 + index) for index, part in enumerate(parts)))

    def sequence(self, x, shape):
        axis, sizes = self._axis(shape), self._pick([], [1], [2], [3])
        parts = self.net.SplitToSequence(x, *sizes, axis=axis, keepdims=self._pick(0, 1))
        if self._pick(True, False):
            return self.net.SequenceAt(parts, self._pick(0, -1))
        return self.net.ConcatFromSequence(parts, axis=self._pick(0, -1), new_axis=self._pick(0, 1))

    def normalization(self, x, shape):
        groups = self._pick(*(count for count in (1, 2, 3, shape[1]) if shape[1] % count == 0))
        scales = self.net.normal(2, shape[1] if self._opset >= 21 else groups)
        choices = (
            lambda: self.net.BatchNormalization(x, *self._statistics(shape[1])),
            lambda: self.net.InstanceNormalization(x, *self._statistics(shape[1])[:2], epsilon=0.1),
            lambda: self.net.GroupNormalization(x, *scales, num_groups=groups, epsilon=0.1),
            lambda: self.net.LRN(x, size=3, alpha=0.3),
            lambda: self.net.Softmax(self.net.Add(x, self._beside(shape)), axis=self._axis(shape)),
        )
        return self._pick(*choices)()


_NAMES = [name for name in vars(_Patterns) if not name.startswith("_")]


def tricky_graph(seed, patterns=3):
    """A network with one input, and the input for a batch of `BATCH`."""
    growth = _Patterns(seed)
    net, size = growth.net, growth._pick(2, 3, 4, 5)
    # Equal sizes let a layer along the wrong axis pass for the right one.
    x = net.input("x", [growth._usually(size, 2, 6, 8) for _ in range(growth._pick(1, 2, 2, 3, 3, 3))])
    inputs = {"x": net.normal(BATCH, *x.shape[1:]).astype(np.float32)}
    shape, done = list(inputs["x"].shape), 0
    while done < patterns:
        before, pattern = set(net.graph), getattr(growth, growth._pick(*_NAMES))
        try:
            if growth._pick(True, False, False, False):
                folded = pattern(net._value(net.normal(*shape)), shape)
                y = net.Add(x, folded) if growth._pick(True, False) else net.Mul(net.ReduceMax(x, keepdims=0), folded)
            else:
                y = pattern(x, shape)
            result = _value_of(net, y, inputs)
        except (CannotEvaluate, IndexError, ValueError):
            result = np.empty(0)
        if 2 <= result.ndim <= 5 and 1 < result.size < 5000 and np.isfinite(result).all() and np.ptp(result) > 0.01:
            x, shape, done = y, list(result.shape), done + 1
        else:
            net.graph.remove([node for node in net.graph if node not in before])
    try:
        _value_of(net, x, {"x": inputs["x"][:1]})
    except CannotEvaluate:  # A constant has the size of the batch.
        net.graph.inputs[0].shape = ir.Shape(inputs["x"].shape)
    model = net.finish(x)
    RemoveUnusedNodesPass()(model)
    return model, inputs


def _value_of(net, y, inputs):
    net.graph.outputs.append(y)
    try:
        model = net.model().clone()
    finally:
        net.graph.outputs.clear()
    return Reference(model, unoptimized()).run(inputs)[y.name]
