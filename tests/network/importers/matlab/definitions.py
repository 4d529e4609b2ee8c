"""MATLAB's layers from their documentation, on one observation in MATLAB's own layout."""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def slide(x, window, stride, padding, reduce, dilation=(1, 1), **pad):
    """`reduce` is given each window, height × width × channels. Padding is top, bottom, left, right."""
    x = np.pad(x, [padding[:2], padding[2:], (0, 0)], **pad)
    spans = [(size - 1) * step + 1 for size, step in zip(window, dilation, strict=True)]
    rows, columns = (range(0, x.shape[axis] - spans[axis] + 1, stride[axis]) for axis in (0, 1))
    return np.array(
        [[reduce(x[i : i + spans[0] : dilation[0], j : j + spans[1] : dilation[1]]) for j in columns] for i in rows]
    )


def convolve(x, weights, bias, stride=(1, 1), padding=(0, 0, 0, 0), dilation=(1, 1), **pad):
    def filters(patch):
        return np.einsum("hwc,hwcf->f", patch, weights) + bias.ravel()

    return slide(x, weights.shape[:2], stride, padding, filters, dilation, **pad)


def convolve_groups(x, weights, bias, **settings):
    """Weights are height × width × channels of a group × filters of a group × groups."""
    parts = np.split(x, weights.shape[4], axis=2)
    return np.dstack([convolve(part, weights[..., at], bias[..., at], **settings) for at, part in enumerate(parts)])


def convolve_transposed(x, weights, bias, stride, cropping):
    """Weights are height × width × filters × channels."""
    height, width, filters, _ = weights.shape
    y = np.zeros(((len(x) - 1) * stride[0] + height, (x.shape[1] - 1) * stride[1] + width, filters))
    for i, j in np.ndindex(x.shape[:2]):
        y[i * stride[0] : i * stride[0] + height, j * stride[1] : j * stride[1] + width] += weights @ x[i, j]
    return y[cropping[0] : len(y) - cropping[1], cropping[2] : y.shape[1] - cropping[3]] + bias.ravel()


def max_pool(x, window, stride, padding=(0, 0, 0, 0)):
    return slide(x, window, stride, padding, lambda patch: patch.max((0, 1)), constant_values=-np.inf)


def cross_channel(x, window, alpha, beta, k):
    reach = [slice(max(0, c - (window - 1) // 2), c + window // 2 + 1) for c in range(x.shape[2])]
    squares = np.dstack([(x[..., channels] ** 2).sum(2) for channels in reach])
    return x / (k + alpha * squares / window) ** beta


def lstm(x, inward, back, bias, gate=sigmoid, state=np.tanh, hidden=None, memory=None):
    """`x` is channels × time, and so is the result."""
    hidden, memory = (np.zeros(back.shape[1]) if start is None else start for start in (hidden, memory))
    steps = []
    for column in x.T:
        i, f, g, o = np.split(inward @ column + back @ hidden + bias, 4)
        memory = gate(f) * memory + gate(i) * state(g)
        hidden = gate(o) * state(memory)
        steps.append(hidden)
    return np.transpose(steps)


def gru(x, inward, back, bias, mode):
    hidden, steps, rows = np.zeros(back.shape[1]), [], len(back)
    second = bias[rows:] if len(bias) > rows else np.zeros(rows)
    for column in x.T:
        xr, xz, xh = np.split(inward @ column + bias[:rows], 3)
        hr, hz, hh = np.split(back @ hidden + second, 3)
        r, z = sigmoid(xr + hr), sigmoid(xz + hz)
        recalled = np.split(back, 3)[2] @ (r * hidden) if mode == "before-multiplication" else r * hh
        hidden = (1 - z) * np.tanh(xh + recalled) + z * hidden
        steps.append(hidden)
    return np.transpose(steps)
