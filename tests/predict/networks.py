"""Networks whose answers can be worked out by hand, and pictures for them."""

import numpy as np
from PIL import Image

from tests.support import write_network

GAINS = np.array([[1.0, -2], [3, 0.5], [-1, 4]])


def policy(folder):
    """Its action is `x @ GAINS`, by way of the layer `gain`."""
    text = "policy (float[n, 3] x) => (float[n, 2] action) { [gain] y = MatMul(x, w)\n [out] action = Identity(y) }"
    return write_network(folder / "policy.onnx", text, {"w": GAINS})


def detector(folder):
    """It finds the middle half of its input, with the mean of the pixels as the score, and one box that scores 0.3."""
    text = """detector (float[1, 3, 8, 8] image) => (float[1, 6, 4] boxes, float[1, 6, 1] scores) {
        mean = ReduceMean(image)
        level = Squeeze(mean, axis)
        scaled = Mul(level, first)
        scores = Add(scaled, others)
        nothing = Mul(level, zero)
        boxes = Add(places, nothing)
    }"""
    places = np.array([[[0.25, 0.25, 0.75, 0.75], [0, 0, 0.2, 0.2], *[[0.8, 0.8, 1, 1]] * 4]])
    first, others = np.eye(6)[0].reshape(1, 6, 1), 0.3 * np.eye(6)[1].reshape(1, 6, 1)
    weights = {"places": places, "first": first, "others": others, "zero": 0.0, "axis": np.array([0])}
    return write_network(folder / "detector.onnx", text, weights)


def segmenter(folder):
    """A pixel's class is its strongest colour."""
    text = """segmenter (float[n, 3, 8, 8] image) => (float[n, 3, 8, 8] mask) {
        scores = Conv(image, w)
        mask = Softmax<axis = 1>(scores)
    }"""
    return write_network(folder / "segmenter.onnx", text, {"w": 4 * np.eye(3).reshape(3, 3, 1, 1)})


def flag(path, size=(48, 16)):
    """Red on the left, and a dim blue on the right."""
    picture = Image.new("RGB", size, (255, 0, 0))
    picture.paste((0, 0, 60), (size[0] // 2, 0, *size))
    picture.save(path)
    return path
