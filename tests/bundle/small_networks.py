"""A small network of each kind, with data of its own. Each function gives the model and the data."""

import numpy as np
from scipy.ndimage import gaussian_filter

from tests.bundle.helpers import Rows
from tests.support import network
from workbench.network.batch_axis.row_mixing import mark_row_mixing
from workbench.network.reference.evaluator import Reference

PADS = "<pads=[1,1,1,1]>"


def drawn(**shapes):
    generator = np.random.default_rng(0)
    return {name: generator.normal(size=shape) * (2 / np.prod(shape[1:])) ** 0.5 for name, shape in shapes.items()}


def photos(count, side, seed=0):
    noise = np.random.default_rng(seed).normal(size=(count, 3, side, side))
    return (0.5 + gaussian_filter(noise, (0, 0, 1.5, 1.5))).clip(0, 1)


def classifier(folder):
    """Its last layer is fitted, so that it tells four kinds of picture apart."""
    labels = np.arange(200) % 4
    images = 0.6 * photos(4, 12, seed=1)[labels] + 0.4 * photos(200, 12)
    weights = drawn(w0=(12, 3, 3, 3), w1=(12, 12, 3, 3), w2=(24, 108))
    body = f"""a = Conv{PADS}(image, w0) b = Relu(a) c = Conv{PADS}(b, w1) d = Add(c, b) e = Relu(d)
        f = MaxPool<kernel_shape=[4,4], strides=[4,4]>(e) g = Flatten(f) h = Gemm<transB=1>(g, w2) features = Relu(h)"""
    trunk = network(folder, f"g (float[N,3,12,12] image) => (float[N,24] features) {{ {body} }}", weights)
    features = Reference(trunk).run({"image": np.float32(images)})["features"]
    centred = features - features.mean(axis=0)
    head = np.linalg.solve(centred.T @ centred + np.eye(24), centred.T @ (8 * np.eye(4)[labels]))
    text = (
        f"g (float[N,3,12,12] image) => (float[N,4] scores) {{ {body} i = Gemm(features, w3, b3) scores = Softmax(i) }}"
    )
    return network(folder, text, weights | {"w3": head, "b3": -features.mean(axis=0) @ head}), Rows(image=images)


def policy(folder):
    """One observation lies far from zero, and the actions differ in size a hundredfold."""
    text = """g (float[N,5] observation) => (float[N,2] action) {
        a = Sub(observation, mean) b = Gemm<transB=1>(a, w0) c = Relu(b) d = Gemm<transB=1>(c, w1) e = Relu(d)
        f = Gemm<transB=1>(e, w2) g = Tanh(f) action = Mul(g, scale) }"""
    weights = drawn(w0=(48, 5), w1=(48, 48), w2=(2, 48))
    weights |= {"w2": weights["w2"] / 3, "mean": [0, 0, 0, 0, 300.0], "scale": [30, 0.3]}
    observations = np.random.default_rng(1).normal(weights["mean"], [0.5, 1, 1, 2, 1], (200, 5))
    return network(folder, text, weights), Rows(observation=observations)


def detector(folder):
    """One output holds boxes in pixels up to 640, and scores up to 1."""
    text = f"""g (float[1,3,32,32] image) => (float[1,6,64] found) {{
        a = Conv<pads=[1,1,1,1], strides=[2,2]>(image, w0) b = Relu(a)
        c = Conv<pads=[1,1,1,1], strides=[2,2]>(b, w1) d = Relu(c)
        e = Conv(d, boxes) f = Mul(e, pixels) g = Add(f, anchors)
        h = Conv{PADS}(d, scores, bias) i = Sigmoid(h)
        j = Concat<axis=1>(g, i) found = Reshape(j, shape) }}"""
    centres = np.stack(np.meshgrid(*[np.arange(40.0, 640, 80)] * 2))
    weights = drawn(w0=(12, 3, 3, 3), w1=(16, 12, 3, 3), boxes=(4, 16, 1, 1), scores=(2, 16, 3, 3))
    weights |= {"anchors": np.concatenate([centres, np.full((2, 8, 8), 100.0)])[None], "pixels": 30.0}
    weights |= {"scores": 8 * (weights["scores"] - weights["scores"].mean(axis=(2, 3), keepdims=True))}
    return network(folder, text, weights | {"bias": [-3.0, -3.0], "shape": [1, 6, 64]}), Rows(image=photos(40, 32))


def lstm(folder, steps=6):
    """Time is the first axis."""
    text = f"""g (float[{steps},1,2] signal) => (float[{steps},3] level) {{
        a = LSTM<hidden_size=8>(signal, w, r) b = Reshape(a, shape) level = Gemm<transB=1>(b, head) }}"""
    weights = drawn(w=(32, 2), r=(32, 8), head=(3, 8))
    weights |= {"w": weights["w"][None], "r": weights["r"][None], "shape": [-1, 8]}
    signals = np.random.default_rng(1).normal(size=(100, 1 if isinstance(steps, str) else steps, 1, 2))
    mark_row_mixing(model := network(folder, text, weights))
    return model, Rows(signal=signals)


def segnet(folder):
    """Its decoder puts values back where the encoder's pooling found them, so a near tie moves them."""
    window = "<kernel_shape=[2,2], strides=[2,2]>"
    text = f"""g (float[1,3,32,32] image) => (float[1,5,32,32] classes) {{
        centred = Sub(image, half)
        a = Conv{PADS}(centred, w0) b = Relu(a) c, outer = MaxPool{window}(b)
        d = Conv{PADS}(c, w1) e = Relu(d) f, inner = MaxPool{window}(e)
        g = MaxUnpool{window}(f, inner) h = Conv{PADS}(g, w2) i = Relu(h)
        j = MaxUnpool{window}(i, outer) k = Conv{PADS}(j, w3) classes = Softmax<axis=1>(k) }}"""
    weights = drawn(w0=(16, 3, 3, 3), w1=(16, 16, 3, 3), w2=(16, 16, 3, 3), w3=(5, 16, 3, 3))
    head = 8 * (weights["w3"] - weights["w3"].mean(axis=(2, 3), keepdims=True))  # So that no class wins everywhere.
    return network(folder, text, weights | {"w3": head, "half": 0.5}), Rows(image=photos(12, 32))


KINDS = {kind.__name__: kind for kind in (classifier, policy, detector, lstm, segnet)}
