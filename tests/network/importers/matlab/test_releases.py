"""Layers as releases from R2016b to R2018b saved them."""

import numpy as np
import pytest

from tests.network.importers.matlab import definitions as matlab
from tests.network.importers.matlab.files import assert_computes, image, layer, plain, random, read, sequence
from workbench import InputError
from workbench.network.graph import notes_of


def convolution(weights, bias, filters, kind="Convolution2D", **fields):
    sizes = {"FilterSize": list(weights.shape[:2]), "NumChannels": weights.shape[2], "NumFilters": filters}
    return layer(kind, "conv", Version=2, Weights=weights, Bias=bias, Stride=[1, 1], **sizes, **fields)


def test_padding_is_one_amount_for_each_axis(tmp_path):
    weights, bias = random(3, 5, 2, 4), random(1, 1, 4)
    model = read(tmp_path, image(6, 7, 2), convolution(weights, bias, 4, Padding=[1, 2]))
    assert_computes(model, lambda x: matlab.convolve(x, weights, bias, padding=(1, 1, 2, 2)), (6, 7, 2))


@pytest.mark.parametrize(("kind", "reduce", "fill"), [("Max", np.max, -np.inf), ("Average", np.mean, 0)])
def test_pooling_has_the_same_padding(tmp_path, kind, reduce, fill):
    def function(x):
        return matlab.slide(x, (3, 3), (2, 2), (0, 0, 1, 1), lambda part: reduce(part, (0, 1)), constant_values=fill)

    pooling = layer(f"{kind}Pooling2D", "pool", Version=1, PoolSize=[3, 3], Stride=[2, 2], Padding=[0, 1])
    assert_computes(read(tmp_path, image(7, 6, 2), pooling), function, (7, 6, 2))


def test_cropping_is_one_amount_for_each_axis(tmp_path):
    weights, bias = random(4, 5, 3, 2), random(1, 1, 3)
    model = read(tmp_path, image(3, 4, 2), convolution(weights, bias, 3, "TransposedConvolution2D", Cropping=[1, 2]))
    assert_computes(model, lambda x: matlab.convolve_transposed(x, weights, bias, (1, 1), [1, 1, 2, 2]), (3, 4, 2))


@pytest.mark.parametrize("padding", [{"Padding": [1, 1]}, {"PaddingMode": "manual", "PaddingSize": [1, 1, 1, 1]}])
def test_two_numbers_of_filters_are_two_groups_that_each_see_half_the_channels(tmp_path, padding):
    weights, bias = random(3, 3, 2, 6), random(1, 1, 6)

    def function(x):
        halves = zip(np.split(x, 2, 2), np.split(weights, 2, 3), np.split(bias, 2, 2), strict=True)
        return np.concatenate([matlab.convolve(*half, padding=(1, 1, 1, 1)) for half in halves], 2)

    assert_computes(read(tmp_path, image(5, 4, 4), convolution(weights, bias, [3, 3], **padding)), function, (5, 4, 4))
    uneven = read(tmp_path, image(5, 4, 4), convolution(weights, bias, [2, 4], **padding))
    assert "its groups have different numbers of filters" in notes_of(uneven)[0]
    with pytest.raises(InputError, match="The layer 'conv'"):
        read(tmp_path, image(5, 4, 4), convolution(weights, bias, 6, **padding))


@pytest.mark.parametrize("scale", [0, 1])
def test_the_lstm_of_r2017b_has_an_output_size_and_its_states_as_objects(tmp_path, scale):
    weights, hidden, memory = (random(16, 3), random(16, 4), random(16)), scale * random(4), scale * random(4, seed=1)
    fields = dict(zip(("InputWeights", "RecurrentWeights", "Bias"), weights, strict=True))
    for name, value in (("OutputState", hidden), ("CellState", memory)):
        fields[name] = plain("nnet.internal.cnn.layer.dynamic.TrainingDynamicParameter", Value=value)
    lstm = layer("LSTM", "lstm", Version=1, InputSize=3, OutputSize=4, ReturnSequence=True, **fields)

    def function(x):
        return matlab.lstm(x, *weights, matlab.sigmoid, np.tanh, hidden, memory)

    assert_computes(read(tmp_path, sequence(3), lstm), function, (3, 6), True, True)
