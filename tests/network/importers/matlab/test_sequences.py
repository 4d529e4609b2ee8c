import numpy as np
import pytest

from tests.network.importers.matlab import definitions as matlab
from tests.network.importers.matlab.files import assert_computes, dense, layer, random, read, sequence
from workbench.network.graph import inputs_of

GRU_MODES = ["after-multiplication", "before-multiplication", "recurrent-bias-after-multiplication"]


def recurrent(kind, inward, back, bias, every=True, **fields):
    fields = {"NumHiddenUnits": back.shape[1], "ReturnSequence": every, **fields}
    return layer(kind, "memory", InputWeights=inward, RecurrentWeights=back, Bias=bias, **fields)


@pytest.mark.parametrize("every", [True, False])
def test_lstm(tmp_path, every):
    weights = random(16, 3), random(16, 4), random(16)
    model = read(tmp_path, sequence(3), recurrent("LSTM", *weights, every))
    assert inputs_of(model)[0].shape == ("batch", 3, "time")
    assert_computes(model, lambda x: matlab.lstm(x, *weights)[:, slice(None) if every else -1], (3, 6), True, every)


def test_lstm_with_other_functions_starts_from_the_state_it_was_saved_in(tmp_path):
    weights, hidden, memory = (random(16, 3), random(16, 4), random(16)), random(4), random(4, seed=1)
    fields = {"GateActivationFunction": "hard-sigmoid", "StateActivationFunction": "softsign"}
    model = read(
        tmp_path,
        sequence(3),
        recurrent("LSTM", *weights, HiddenState={"Value": hidden}, CellState={"Value": memory}, **fields),
    )
    functions = (lambda x: np.clip(0.2 * x + 0.5, 0, 1)), (lambda x: x / (1 + abs(x)))
    assert_computes(model, lambda x: matlab.lstm(x, *weights, *functions, hidden, memory), (3, 6), True, True)


def test_projected_lstm(tmp_path):
    inward, back, bias, before, after = random(16, 2), random(16, 3), random(16), random(5, 2), random(4, 3)
    memory = recurrent(
        "LSTMProjected", inward, back, bias, NumHiddenUnits=4, InputProjector=before, OutputProjector=after
    )
    model = read(tmp_path, sequence(5), memory)
    assert_computes(model, lambda x: matlab.lstm(before.T @ x, inward, back @ after.T, bias), (5, 6), True, True)


@pytest.mark.parametrize("every", [True, False])
def test_bilstm(tmp_path, every):
    weights = random(32, 3), random(32, 4), random(32)

    def function(x):
        ahead, behind = matlab.lstm(x, *(w[:16] for w in weights)), matlab.lstm(x[:, ::-1], *(w[16:] for w in weights))
        return np.vstack([ahead, behind[:, ::-1]]) if every else np.concatenate([ahead[:, -1], behind[:, -1]])

    assert_computes(read(tmp_path, sequence(3), recurrent("BiLSTM", *weights, every)), function, (3, 6), True, every)


@pytest.mark.parametrize("mode", GRU_MODES)
def test_gru(tmp_path, mode):
    weights = random(12, 3), random(12, 4), random(24 if mode.startswith("recurrent") else 12)
    model = read(tmp_path, sequence(3), recurrent("GRU", *weights, ResetGateMode=mode))
    assert_computes(model, lambda x: matlab.gru(x, *weights, mode), (3, 6), True, True)


@pytest.mark.parametrize(
    ("mode", "stride", "dilation", "length", "padding"),
    [
        ("causal", 1, 2, 7, (6, 0)),
        ("same", 1, 1, 7, (1, 2)),
        ("same", 2, 1, 7, (1, 2)),
        ("same", 2, 1, 8, (1, 1)),
        ("manual", 2, 1, 7, (2, 1)),
    ],
)
def test_convolution_along_time(tmp_path, mode, stride, dilation, length, padding):
    weights, bias = random(4, 3, 5), random(1, 5)
    fields = {"FilterSize": 4, "Stride": stride, "DilationFactor": dilation, "PaddingMode": mode, "PaddingSize": [2, 1]}
    model = read(tmp_path, sequence(3), layer("Convolution1D", "conv", Weights=weights, Bias=bias, **fields))

    def function(x):
        return matlab.convolve(x.T[:, None], weights[:, None], bias, (stride, 1), (*padding, 0, 0), (dilation, 1))[
            :, 0
        ].T

    assert_computes(model, function, (3, length), True, True)


def test_transposed_convolution_along_time(tmp_path):
    weights, bias = random(4, 5, 3), random(1, 5)
    fields = {"FilterSize": 4, "Stride": 2, "CroppingMode": "manual", "CroppingSize": [1, 2]}
    model = read(tmp_path, sequence(3), layer("TransposedConvolution1D", "up", Weights=weights, Bias=bias, **fields))

    def function(x):
        return matlab.convolve_transposed(x.T[:, None], weights[:, None], bias, (2, 1), (1, 2, 0, 0))[:, 0].T

    assert_computes(model, function, (3, 6), True, True)


@pytest.mark.parametrize(("local", "whole"), [("Max", "Average"), ("Average", "Max")])
def test_pooling_along_time(tmp_path, local, whole):
    pool = layer(f"{local}Pooling1D", "pool", PoolSize=2, Stride=2, PaddingMode="manual", PaddingSize=[0, 0])
    model = read(tmp_path, sequence(3), pool, layer(f"Global{whole}Pooling1D", "all"))
    first, second = ({"Max": np.max, "Average": np.mean}[kind] for kind in (local, whole))
    assert_computes(model, lambda x: second(first(x.reshape(3, 4, 2), 2), 1), (3, 8), True)


def test_a_sequence_of_images_is_convolved_and_classified_step_by_step(tmp_path):
    mean, filters, bias, weights = random(1, 1, 2), random(2, 3, 2, 4), random(1, 1, 4), random(5, 24)
    window = {"Stride": [1, 1], "PaddingMode": "manual", "PaddingSize": [0, 0, 0, 0]}
    model = read(
        tmp_path,
        sequence(4, 4, 2, Normalization={"Type": "zerocenter", "AverageImage": mean}),
        layer("Convolution2D", "conv", FilterSize=[2, 3], Weights=filters, Bias=bias, **window),
        layer("Flatten", "flat"),
        dense("fc", weights / 10, random(5)),
        layer("Softmax", "scores"),
    )

    def step(frame):
        return matlab.softmax(weights / 10 @ matlab.convolve(frame - mean, filters, bias).ravel("F") + random(5))

    assert_computes(model, lambda x: np.transpose([step(x[..., t]) for t in range(6)]), (4, 4, 2, 6), True, True)
