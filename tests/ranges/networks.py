"""Small networks with ranges. In their text, `T` and the like are open dimensions, which `ranges` then bound."""

import re

import numpy as np

from tests.support import network
from workbench.network.batch_axis.row_mixing import mark_sizes_and_rows
from workbench.network.graph import inputs_of
from workbench.network.shapes.inference import set_input_shape


def weights_for(text):
    """`w_4x3` is a random tensor, `i_0_m1` the integers [0, -1], `f_1_2p5` floats, and `n_2` and `s_2` scalars."""

    def numbers(name):
        return [float(part.replace("m", "-").replace("p", ".")) for part in name.split("_")[1:]]

    found, generator = {}, np.random.default_rng(0)
    for name in dict.fromkeys(re.findall(r"\b[winfs]_[0-9mpx_]+[a-c]?\b", text)):
        if name[0] == "w":
            shape = list(map(int, name[2:].rstrip("abc").split("x")))
            found[name] = generator.normal(size=shape) / np.prod(shape[1:] or 1) ** 0.5
        else:
            array = np.array(numbers(name), np.int64 if name[0] in "in" else np.float32)
            found[name] = array.reshape(()) if name[0] in "ns" else array
    return found


def ranged(folder, text, opset=18, **ranges):
    model = network(folder, text, weights_for(text), opset=opset)
    for tensor in inputs_of(model):
        shape = [f"{size}={ranges[size]}" if size in ranges else size for size in tensor.shape]
        if shape != list(tensor.shape):
            set_input_shape(model, tensor.name, shape)
    mark_sizes_and_rows(model)
    return model


# As PyTorch writes a text encoder: the positions and the heads' shapes are computed from the shape of the tokens.
ENCODER = """g(int64[N,T] ids, int64[N,T] mask) => (float[N,T,32] hidden, float[N,32] pooled) {
    length = Shape<start=1>(ids)  rows = Shape<end=1>(ids)
    words = Gather(w_40x32, ids)  places = Slice(w_64x32, i_0, length)  sum = Add(words, places)
    x = LayerNormalization(sum, w_32, w_32a)
    split = Concat<axis=0>(rows, length, i_2_m1)
    q0 = MatMul(x, w_32x32)  q1 = Reshape(q0, split)  q = Transpose<perm=[0,2,1,3]>(q1)
    k0 = MatMul(x, w_32x32a)  k1 = Reshape(k0, split)  k = Transpose<perm=[0,2,3,1]>(k1)
    v0 = MatMul(x, w_32x32b)  v1 = Reshape(v0, split)  v = Transpose<perm=[0,2,1,3]>(v1)
    kept = Cast<to=1>(mask)  hidden_keys = Sub(kept, s_1)  penalty = Mul(hidden_keys, s_8)
    added = Unsqueeze(penalty, i_1_2)
    raw = MatMul(q, k)  scaled = Div(raw, s_4)  masked = Add(scaled, added)  weights = Softmax(masked)
    heads = MatMul(weights, v)  side = Transpose<perm=[0,2,1,3]>(heads)  joined = Reshape(side, i_0_0_32)
    dense = MatMul(joined, w_32x32c)  bent = Tanh(dense)  hidden = Add(bent, x)
    pooled = ReduceMean<keepdims=0>(hidden, i_1)
}"""

# Two strides, and a skip connection around each.
SEGMENTER = """g(float[N,3,H,W] image) => (float[N,4,H,W] scores) {
    a0 = Conv<pads=[1,1,1,1]>(image, w_8x3x3x3, w_8)  a = Relu(a0)
    b0 = Conv<pads=[1,1,1,1], strides=[2,2]>(a, w_16x8x3x3)  b = Relu(b0)
    c0 = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)  c1 = Conv<pads=[1,1,1,1], group=16>(c0, w_16x1x3x3)
    c2 = Sigmoid(c1)  c = Conv<pads=[1,1,1,1]>(c2, w_16x16x3x3)
    d0 = Resize(c, , f_1_1_2_2)  [skip] d = Add(d0, b)
    e0 = ConvTranspose<strides=[2,2]>(d, w_16x8x2x2)  [join] e = Concat<axis=1>(e0, a)
    scores = Conv(e, w_4x16x1x1)
}"""

TAGGER = """g(float[N,T,6] x) => (float[N,T,3] y) {
    steps = Transpose<perm=[1,0,2]>(x)
    all, last = LSTM<hidden_size=8, direction="bidirectional">(steps, w_2x32x6, w_2x32x8)
    rows = Transpose<perm=[2,0,1,3]>(all)  flat = Reshape(rows, i_0_0_m1)  y = MatMul(flat, w_16x3)
}"""


def inputs_at(model, sizes, seed=0):
    """`sizes` are by the names of the dimensions. Any other open one is 1."""
    generator, inputs = np.random.default_rng(seed), {}
    for tensor in inputs_of(model):
        shape = [size if isinstance(size, int) else sizes.get(size.partition("=")[0], 1) for size in tensor.shape]
        values = generator.normal(size=shape) if "float" in tensor.dtype else generator.integers(0, 2, shape)
        inputs[tensor.name] = values.astype(tensor.dtype)
    return inputs
