"""Networks and datasets whose right answers are known."""

from pathlib import Path

import numpy as np
import onnx
from PIL import Image

from tests.support import write_network
from workbench.data.loading import open_dataset
from workbench.data.preprocessing import PRESETS
from workbench.jobs.reporter import Reporter
from workbench.network.graph import signature_of
from workbench.project.recipe import Data, WorkingNetwork
from workbench.workspace.tasks.data import infer_settings, scan
from workbench.workspace.tasks.network import model_of, read_source

WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def classifier(path, classes=10, first="x1 = Identity(x)", level=1.0, **metadata):
    """Of grey pictures, 4 by 4. It answers k where pixel k is nearest to `level`, so the range matters to it."""
    text = f"""g (float[N,1,4,4] x) => (float[N,{classes}] y) {{
        {first}  flat = Flatten(x1)  apart = Sub(flat, level)  far = Abs(apart)  z = MatMul(far, w)  y = Add(z, b) }}"""
    weights = {"level": level, "w": -np.eye(16, classes), "b": np.where(np.arange(classes) < 10, 0, -1e6)}
    weights |= {name: value for name, value in {"c100": 100.0, "c2": 2.0, "c1": 1.0}.items() if name in first}
    model = onnx.load(write_network(path, text, weights))
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def pixels_of(digit, seed, level=255):
    pixels = np.random.default_rng([digit, seed]).integers(0, 30, 16).astype(np.uint8)
    pixels[digit] = level
    return pixels.reshape(4, 4)


def class_folders(root, names, each=4, level=255, start=0):
    """A folder for each name, with pictures of the digit that is its place. None has no folder."""
    for digit, name in enumerate(names):
        for seed in range(start, start + each) if name else ():
            (root / name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels_of(digit, seed, level)).save(root / name / f"{digit}_{seed}.png")
    return root


def settled(network, *, calibration=None, validation=None, preset=None, names=(), class_order="auto", **steps):
    """What the worker makes of new data, in this process."""
    working = WorkingNetwork(source=read_source(Reporter(), str(network), None, False))
    preprocessing = PRESETS[preset or "unit"].edited(steps)
    places = {name: place for name, place in (("calibration", calibration), ("validation", validation)) if place}
    sets = {name: scan(Reporter(), working, str(place), preprocessing) for name, place in places.items()}
    sets = {name: dataset.changed(class_order=class_order) for name, dataset in sets.items()}
    data = Data(preprocessing=preprocessing, class_names=names, **sets)
    data = infer_settings(Reporter(), working, data, tuple(places), preset is not None, "white_level" in steps)
    signature = signature_of(model_of(working, Reporter()))
    return data, {name: open_dataset(dataset, signature, data.preprocessing) for name, dataset in data.datasets.items()}


def digits_of(samples):
    """The true class of each sample, from its file's name."""
    return [int(Path(samples.name_of(index)).name.partition("_")[0]) for index in range(samples.count)]
