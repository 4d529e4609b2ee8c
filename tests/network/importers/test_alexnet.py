"""AlexNet's layers, with its windows and strides but fewer channels, and seeded weights."""

import numpy as np
import pytest

from tests.network.importers.matlab import definitions as matlab
from tests.network.importers.matlab.files import dense, image, layer, random, read, run, to_onnx
from workbench.network.passes.simplify import simplify

# Window, channels of a group, filters of a group, groups, stride, padding; then whether it is normalized and pooled.
STAGES = [
    (11, 3, 8, 1, 4, 0, True, True),
    (5, 4, 6, 2, 1, 2, True, True),
    (3, 12, 12, 1, 1, 1, False, False),
    (3, 6, 6, 2, 1, 1, False, False),
    (3, 6, 4, 2, 1, 1, False, True),
]
MEAN, CLASSIFIER = 120 + random(1, 1, 3), random(6, 6, 8, 10) / 200


def parameters(window, channels, filters, groups):
    weights = random(window, window, channels, filters, groups) * np.float32((2 / window**2 / channels) ** 0.5)
    return weights, random(1, 1, filters, groups)


def layers():
    yield image(227, 227, 3, Normalization={"Type": "zerocenter", "AverageImage": MEAN})
    for at, (*size, stride, padding, normalized, pooled) in enumerate(STAGES, 1):
        weights, bias = (array.reshape(*array.shape[:-2], -1, order="F") for array in parameters(*size))
        fields = {
            "FilterSize": [size[0]] * 2,
            "Stride": [stride] * 2,
            "PaddingSize": [padding] * 4,
            "NumGroups": size[3],
        }
        yield layer(
            "GroupedConvolution2D" if size[3] > 1 else "Convolution2D",
            f"conv{at}",
            Weights=weights,
            Bias=bias,
            **fields,
        )
        yield layer("ReLU", f"relu{at}")
        if normalized:
            yield layer("CrossChannelNormalization", f"norm{at}", WindowChannelSize=5, Alpha=1e-4, Beta=0.75, K=1)
        if pooled:
            yield layer("MaxPooling2D", f"pool{at}", PoolSize=[3, 3], Stride=[2, 2], PaddingSize=[0] * 4)
    yield layer("Dropout", "drop", Probability=0.5)
    yield dense("fc", CLASSIFIER, random(10))


def evaluate(x):
    x = x - MEAN
    for *size, stride, padding, normalized, pooled in STAGES:
        x = np.maximum(matlab.convolve_groups(x, *parameters(*size), stride=[stride] * 2, padding=[padding] * 4), 0)
        x = matlab.cross_channel(x, 5, 1e-4, 0.75, 1) if normalized else x
        x = matlab.max_pool(x, (3, 3), (2, 2)) if pooled else x
    return np.einsum("hwc,hwco->o", x, CLASSIFIER) + random(10)


@pytest.mark.parametrize("prepare", [lambda model: model, simplify], ids=["as read", "simplified"])
def test_alexnet_computes_its_definition(tmp_path, prepare):
    model = prepare(read(tmp_path, *layers()))
    assert [node.attributes["group"].value for node in model.graph if node.op_type == "Conv"] == [1, 2, 1, 2, 2]
    assert [node.name for node in model.graph if node.op_type == "LRN"] == ["norm1", "norm2"]
    photos = np.random.default_rng(0).uniform(0, 255, (2, 227, 227, 3))
    np.testing.assert_allclose(run(model, to_onnx(photos))["fc"], [evaluate(x) for x in photos], rtol=1e-4, atol=1e-4)
