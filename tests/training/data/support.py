"""Small networks' signatures, and pictures and masks for them."""

import numpy as np
from PIL import Image, ImageDraw

from workbench.data.preprocessing import PRESETS
from workbench.jobs.reporter import Reporter
from workbench.network.signature import Signature
from workbench.network.tensors import TensorInfo
from workbench.training.data.records import TrainingData
from workbench.training.data.scanning import scan


def signature(takes, gives, dtype="float32"):
    return Signature(
        inputs=(TensorInfo(name="input", dtype=dtype, shape=("n", *takes)),),
        outputs=(TensorInfo(name="scores", dtype="float32", shape=("n", *gives)),),
    )


CLASSIFIER, SEGMENTER = signature((3, 16, 16), (10,)), signature((3, 16, 16), (3, 16, 16))


def scanned(place, network=CLASSIFIER, steps=PRESETS["unit"], validation=None, names=(), given=None, **options):
    data = TrainingData(location=str(place), **(given or {}))
    return scan(
        data, validation and TrainingData(location=str(validation)), network, steps, names, Reporter(), **options
    )


def photo(seed, size=(40, 30)):
    """Smooth, as a photo is."""
    blocks = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    return Image.fromarray(blocks).resize(size, Image.Resampling.BICUBIC)


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


def folders(root, counts, suffix="png", size=(40, 30), first=0):
    for number, (name, count) in enumerate(counts.items()):
        for index in range(count):
            save(photo(first + 100 * number + index, size), root / name / f"{index}.{suffix}")
    return root


def shapes(seed, size=(48, 32)):
    """A picture whose red channel is 100 times its mask, and that mask."""
    generator, mask = np.random.default_rng(seed), Image.new("L", size)
    for value in (1, 2):
        left, top = (int(each) for each in generator.integers(2, 18, 2))
        ImageDraw.Draw(mask).rectangle((left + 9 * value, top, left + 9 * value + 10, top + 11), value)
    classes = np.asarray(mask)
    return Image.fromarray(np.dstack([100 * classes, np.asarray(photo(seed, size))[..., 1:]])), classes


def names_in(samples):
    return [samples.name_of(index) for index in range(samples.count)]
