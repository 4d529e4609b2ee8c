"""Classifiers that name a picture's strongest colour, and pictures for them."""

import numpy as np
import onnx
from PIL import Image

from tests.support import write_network

COLOURS = ("red", "green", "blue")


def colour_network(path, classes=COLOURS, *, is_bgr=False, bias=None):
    text = """g (float[N,3,4,4] image) => (float[N,3] scores) {
        a = GlobalAveragePool(image) b = Flatten(a) c = Gemm(b, w, bias) scores = Softmax(c) }"""
    channels = COLOURS[:: -1 if is_bgr else 1]
    weights = np.array([[float(channel == name) for name in classes] for channel in channels])
    write_network(path, text, {"w": weights, "bias": [float((bias or {}).get(name, 0)) for name in classes]})
    model = onnx.load(path)
    model.metadata_props.add(key="names", value=str(dict(enumerate(classes))))
    onnx.save(model, path)
    return path


def colour_pictures(folder):
    """Eight of each colour, in a folder for each. Six of the blue ones are dark."""
    for channel, name in enumerate(COLOURS):
        (folder / name).mkdir(parents=True)
        for number in range(8):
            level = (90 if name == "blue" and number < 6 else 240) + number
            Image.new("RGB", (4, 4), tuple(level * (at == channel) for at in range(3))).save(
                folder / name / f"{number}.png"
            )
    return folder
