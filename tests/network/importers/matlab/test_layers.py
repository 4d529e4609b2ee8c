from math import erf

import numpy as np
import pytest

from tests.network.importers.matlab import definitions as matlab
from tests.network.importers.matlab.files import (
    assert_computes,
    dense,
    dlnetwork,
    features,
    graph,
    image,
    layer,
    plain,
    random,
    read,
    run,
    sequence,
    write,
)
from workbench.network.graph import constant_of, inputs_of, notes_of
from workbench.network.importers.matlab.reader import read_mat

NO_PADDING = {"PaddingMode": "manual", "PaddingSize": [0, 0, 0, 0]}


def convolution(weights, bias, kind="Convolution2D", name="conv", **fields):
    fields = {"FilterSize": list(weights.shape[:2]), "Stride": [1, 1], **NO_PADDING, **fields}
    return layer(kind, name, Weights=weights, Bias=bias, **fields)


def pooling(kind, window, stride, name="pool", **fields):
    return layer(f"{kind}Pooling2D", name, PoolSize=window, Stride=stride, **{**NO_PADDING, **fields})


@pytest.mark.parametrize(
    ("kind", "fields", "function"),
    [
        ("ReLU", {}, lambda x: np.maximum(x, 0)),
        ("LeakyReLU", {"Scale": 0.3}, lambda x: np.where(x < 0, 0.3 * x, x)),
        ("ClippedReLU", {"Ceiling": 0.5}, lambda x: np.clip(x, 0, 0.5)),
        ("PReLU", {"Alpha": random(1, 1, 4)}, lambda x: np.where(x < 0, random(1, 1, 4) * x, x)),
        ("ELU", {"Alpha": 0.7}, lambda x: np.where(x < 0, 0.7 * np.expm1(x), x)),
        ("GELU", {"Approximation": "none"}, lambda x: x / 2 * (1 + np.vectorize(erf)(x / np.sqrt(2)))),
        (
            "GELU",
            {"Approximation": "tanh"},
            lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
        ),
        ("Swish", {}, lambda x: x * matlab.sigmoid(x)),
        ("Tanh", {}, np.tanh),
        ("Sigmoid", {}, matlab.sigmoid),
        ("Softplus", {}, lambda x: np.log1p(np.exp(x))),
        ("Softmax", {}, matlab.softmax),
        ("Dropout", {"Probability": 0.5}, lambda x: x),
        (
            "Scaling",
            {"Scale": random(2, 3, 4), "Offset": random(2, 1)},
            lambda x: random(2, 3, 4) * x + random(2, 1)[..., None],
        ),
        ("Flatten", {}, lambda x: x.ravel(order="F")),
        ("GlobalAveragePooling2D", {}, lambda x: x.mean((0, 1))),
        ("GlobalMaxPooling2D", {}, lambda x: x.max((0, 1))),
    ],
)
def test_a_layer_on_an_image_computes_its_definition_under_its_own_name(tmp_path, kind, fields, function):
    model = read(tmp_path, image(2, 3, 4), layer(kind, "the layer", **fields))
    assert_computes(model, function, (2, 3, 4))
    assert "the layer" in [node.name for node in model.graph]


def rescaling(low, high, target_min):
    return {"Type": "rescale", "Min": low, "Max": high, "TargetMin": target_min, "TargetMax": 1}


@pytest.mark.parametrize("shape", [(1, 1), (1, 1, 4), (2, 3, 4)])
@pytest.mark.parametrize("kind", ["zerocenter", "zscore", "rescale-zero-one", "rescale-symmetric"])
def test_an_input_layer_normalizes(tmp_path, kind, shape):
    low, span = random(*shape), 1 + random(*shape, seed=1) ** 2
    fields, function = {
        "zerocenter": ({"Type": kind, "AverageImage": low}, lambda x: x - low),
        "zscore": ({"Type": kind, "Mean": low, "Std": span}, lambda x: (x - low) / span),
        "rescale-zero-one": (rescaling(low, low + span, 0), lambda x: (x - low) / span),
        "rescale-symmetric": (rescaling(low, low + span, -1), lambda x: 2 * (x - low) / span - 1),
    }[kind]
    assert_computes(read(tmp_path, image(2, 3, 4, Normalization=fields)), function, (2, 3, 4))


@pytest.mark.parametrize("first", [features, sequence])
def test_features_and_sequences_are_rescaled_by_channel(tmp_path, first):
    low, high, time = np.array([0.0, 10, -4]), np.array([2.0, 30, 4]), first is sequence
    model = read(tmp_path, first(3, Normalization=rescaling(low, high, -1)))
    given = np.array([[0, 20, 4], [3, 10, -2]]).reshape(2, 3, *[1] * time)
    (actual,) = run(model, given).values()
    assert actual.reshape(2, 3).tolist() == [[-1, 0, 1], [2, -1, -0.5]]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"Type": "zscore", "Mean": [1, 2], "Std": [1, 0]}, "'zscore' would divide by zero for 1 of its 2 values"),
        (rescaling([1, 2], [3, 2], -1), "'rescale-symmetric' would divide by zero for 1 of its 2 values"),
        (rescaling([1, 2], [3, 4], 0.5), "'rescale', is stored in an unknown way"),
        ({"Type": "rescale", "Min": 0, "Max": 1}, "not stored with the property TargetMin"),
    ],
)
def test_a_normalization_that_the_file_leaves_open_is_not_guessed(tmp_path, fields, reason):
    model = read(tmp_path, features(2, Normalization=fields))
    assert [node.op_type for node in model.graph] == ["Placeholder"]
    assert reason in " ".join(notes_of(model))


@pytest.mark.parametrize("outputs", [1, 5])
@pytest.mark.parametrize("size", [(2, 3, 4), (3, 2, 1), (6, 1, 1), (1, 6, 1), (1, 1, 6)])
def test_a_fully_connected_layer_takes_an_image_column_by_column(tmp_path, size, outputs):
    weights, bias = random(*size, outputs), random(1, 1, outputs)
    model = read(tmp_path, image(*size), dense("fc", weights, bias, OutputSize=[1, 1, outputs]))
    assert_computes(model, lambda x: np.einsum("hwc,hwco->o", x, weights) + bias.ravel(), size)
    assert inputs_of(model)[0].shape == (("batch", 6) if size.count(1) == 2 else ("batch", size[2], *size[:2]))


@pytest.mark.parametrize(
    ("fields", "settings"),
    [
        ({"Stride": [2, 1], "PaddingSize": [1, 0, 2, 3]}, {"stride": (2, 1), "padding": (1, 0, 2, 3)}),
        ({"DilationFactor": [2, 3], "PaddingMode": "same"}, {"dilation": (2, 3), "padding": (2, 2, 1, 2)}),
        ({"Stride": [2, 2], "PaddingMode": "same"}, {"stride": (2, 2), "padding": (0, 1, 0, 1)}),
        ({"PaddingSize": [1, 2, 0, 1], "PaddingValue": 2.5}, {"padding": (1, 2, 0, 1), "constant_values": 2.5}),
        ({"PaddingSize": [1, 2, 0, 1], "PaddingValue": "replicate"}, {"padding": (1, 2, 0, 1), "mode": "edge"}),
        (
            {"PaddingSize": [1, 2, 0, 1], "PaddingValue": "symmetric-exclude-edge"},
            {"padding": (1, 2, 0, 1), "mode": "reflect"},
        ),
    ],
)
def test_convolution(tmp_path, fields, settings):
    weights, bias = random(3, 2, 2, 4), random(1, 1, 4)
    model = read(tmp_path, image(6, 7, 2), convolution(weights, bias, **fields))
    assert_computes(model, lambda x: matlab.convolve(x, weights, bias, **settings), (6, 7, 2))


@pytest.mark.parametrize(("channels", "filters", "groups"), [(2, 4, 3), (1, 1, 6)])
def test_grouped_convolution(tmp_path, channels, filters, groups):
    weights, bias = random(3, 2, channels, filters, groups), random(1, 1, filters, groups)
    merged = [array.reshape(*array.shape[:-2], -1, order="F") for array in (weights, bias)]
    model = read(tmp_path, image(5, 4, 6), convolution(*merged, "GroupedConvolution2D", NumGroups=groups))
    assert_computes(model, lambda x: matlab.convolve_groups(x, weights, bias), (5, 4, 6))


@pytest.mark.parametrize(("mode", "cropping"), [("manual", [1, 0, 0, 2]), ("same", [1, 1, 0, 1])])
def test_transposed_convolution(tmp_path, mode, cropping):
    weights, bias = random(4, 4, 5, 2), random(1, 1, 5)
    fields = {"Stride": [2, 3], "CroppingMode": mode, "CroppingSize": cropping if mode == "manual" else [0] * 4}
    model = read(tmp_path, image(3, 4, 2), convolution(weights, bias, "TransposedConvolution2D", **fields))
    assert_computes(model, lambda x: matlab.convolve_transposed(x, weights, bias, (2, 3), cropping), (3, 4, 2))


def test_a_convolution_takes_the_result_of_a_fully_connected_layer_as_an_image(tmp_path):
    first, weights, bias = random(3, 4), random(2, 2, 5, 3), random(1, 1, 5)
    grow = convolution(weights, bias, "TransposedConvolution2D", CroppingSize=[0] * 4)
    model = read(tmp_path, features(4), dense("fc", first, np.zeros(3)), grow)
    assert_computes(model, lambda x: weights @ (first @ x) + bias, (4,))


def test_max_pooling_ignores_its_padding(tmp_path):
    model = read(tmp_path, image(6, 5, 2), pooling("Max", [3, 2], [2, 2], PaddingMode="same"))
    assert_computes(model, lambda x: matlab.max_pool(x, (3, 2), (2, 2), (0, 1, 0, 1)), (6, 5, 2))


@pytest.mark.parametrize(("value", "fill"), [(0, 0), ("mean", np.nan)])
def test_average_pooling_pads_with_zeros_or_the_mean(tmp_path, value, fill):
    def function(x):
        return matlab.slide(x, (3, 2), (2, 1), (1, 1, 0, 1), lambda p: np.nanmean(p, (0, 1)), constant_values=fill)

    model = read(
        tmp_path, image(6, 5, 2), pooling("Average", [3, 2], [2, 1], PaddingSize=[1, 1, 0, 1], PaddingValue=value)
    )
    assert_computes(model, function, (6, 5, 2))


@pytest.mark.parametrize("size", [(4, 6, 2), (5, 7, 2)])
def test_unpooling_puts_values_back_where_the_maxima_were(tmp_path, size):
    def function(x):
        spread = matlab.max_pool(x, (2, 2), (2, 2)).repeat(2, 0).repeat(2, 1)
        y = np.zeros(size)
        y[:4, :6] = np.where(x[:4, :6] == spread, np.tanh(spread), 0)
        return y

    layers = [
        image(*size),
        pooling("Max", [2, 2], [2, 2], HasUnpoolingOutputs=True),
        layer("Tanh", "f"),
        layer("MaxUnpooling2D", "up"),
    ]
    connections = "x>pool pool/size>up/size pool/out>f pool/indices>up/indices f>up/in"
    assert_computes(read_mat(write(tmp_path, net=graph(layers, connections, "DAGNetwork"))), function, size)


@pytest.mark.parametrize("size", [(3, 2, 4), (4, 1, 1), (1, 1, 4)])
def test_batch_normalization_is_by_channel(tmp_path, size):
    scale, offset, mean, deviation = (random(1, 1, size[2], seed=seed) for seed in range(4))
    fields = {
        "Scale": {"Value": scale},
        "Offset": {"Value": offset},
        "TrainedMean": mean,
        "TrainedVariance": deviation**2,
    }
    normalize = layer("BatchNormalization", "bn", Epsilon=0.1, **fields)
    model = read(tmp_path, image(*size), normalize, layer("Flatten", "flat"))
    assert_computes(model, lambda x: ((x - mean) / np.sqrt(deviation**2 + 0.1) * scale + offset).ravel("F"), size)


@pytest.mark.parametrize(
    ("first", "size", "choice", "axes"),
    [
        (features(4), (4,), "auto", 0),
        (image(3, 2, 4), (3, 2, 4), "auto", (0, 1, 2)),
        (image(3, 2, 4), (3, 2, 4), "channel-only", 2),
        (sequence(4), (4, 5), "auto", 0),
        (sequence(4), (4, 5), "batch-excluded", (0, 1)),
        (sequence(4), (4, 5), None, (0, 1)),
    ],
)
def test_layer_normalization(tmp_path, first, size, choice, axes):
    time = len(size) == 2
    scale, offset = (random(4, *[1] * time, seed=seed) for seed in (0, 1))

    def function(x):
        return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.1) * scale + offset

    fields = {
        "Scale": {"Value": scale},
        "Offset": {"Value": offset},
        **({"OperationDimension": choice} if choice else {}),
    }
    model = read(tmp_path, first, layer("LayerNormalization", "ln", Epsilon=0.1, **fields))
    assert_computes(model, function, size, time, time)


@pytest.mark.parametrize("window", [5, 4])
def test_cross_channel_normalization(tmp_path, window):
    normalize = layer("CrossChannelNormalization", "norm", WindowChannelSize=window, Alpha=0.9, Beta=0.75, K=2)
    assert_computes(
        read(tmp_path, image(3, 2, 7), normalize), lambda x: matlab.cross_channel(x, window, 0.9, 0.75, 2), (3, 2, 7)
    )


@pytest.mark.parametrize(
    ("kind", "fields", "join"),
    [
        ("Addition", {}, sum),
        ("Multiplication", {}, lambda parts: np.prod(parts, 0)),
        ("DepthConcatenation", {}, np.dstack),
        ("Concatenation", {"Dim": 1}, np.vstack),
        ("Concatenation", {"Dim": 2}, np.hstack),
        ("Concatenation", {"Dim": 3}, np.dstack),
    ],
)
def test_branches_join_in_the_order_of_their_ports(tmp_path, kind, fields, join):
    numbers = range(1, 12)
    branches = [layer("LeakyReLU", f"b{n}", Scale=n / 10) for n in numbers]
    connections = " ".join(f"x>b{n} b{n}>join/in{n}" for n in sorted(numbers, key=str))
    net = dlnetwork([layer(kind, "join", NumInputs=11, **fields), *branches, image(2, 3, 4)], connections)
    assert_computes(
        read_mat(write(tmp_path, net=net)), lambda x: join([np.where(x < 0, n / 10 * x, x) for n in numbers]), (2, 3, 4)
    )


def test_a_gate_for_each_channel_multiplies_an_image(tmp_path):
    weights = random(1, 1, 4, 4)
    layers = [
        image(2, 3, 4),
        layer("GlobalAveragePooling2D", "mean"),
        dense("fc", weights, np.zeros(4)),
        layer("Multiplication", "gate", NumInputs=2),
    ]
    model = read_mat(write(tmp_path, net=dlnetwork(layers, "x>mean mean>fc fc>gate/in1 x>gate/in2")))
    assert_computes(model, lambda x: x * (x.mean((0, 1)) @ weights), (2, 3, 4))


@pytest.mark.parametrize(
    ("output_size", "dimension", "interleaved"), [(3, 1, False), ([1, 1, 3], 3, False), ([1, 1, 3], 1, True)]
)
def test_vectors_concatenate_as_the_release_that_saved_them_shaped_them(tmp_path, output_size, dimension, interleaved):
    a, b = random(4, 1, 1, 3), random(4, 1, 1, 3, seed=1)
    layers = [
        image(4, 1, 1),
        *(dense(name, w, np.zeros(3), OutputSize=output_size) for name, w in (("a", a), ("b", b))),
    ]
    layers += [layer("Concatenation", "join", Dim=dimension, NumInputs=2), layer("Flatten", "flat")]
    model = read_mat(write(tmp_path, net=graph(layers, "x>a x>b a>join/in1 b>join/in2 join>flat")))
    order = "F" if interleaved else "C"
    assert_computes(model, lambda x: np.array([x.ravel() @ w[:, 0, 0] for w in (a, b)]).ravel(order), (4, 1, 1))


def test_a_scaling_layer_stays_one_node_with_its_numbers(tmp_path):
    model = read(tmp_path, features(3), plain("rl.layer.ScalingLayer", Name="s", Scale=random(3), Bias=0.5))
    assert [(node.domain, node.op_type, node.name) for node in model.graph] == [("com.mathworks", "ScalingLayer", "s")]
    assert_computes(model, lambda x: random(3) * x + 0.5, (3,))


@pytest.mark.parametrize(("scales", "shifts"), [(True, True), (False, True), (True, False)])
def test_an_elementwise_affine_layer_honours_its_switches(tmp_path, scales, shifts):
    fields = {"Scale": random(1, 1, 4), "Offset": 2.0, "DoScale": scales, "DoOffset": shifts}
    (node,) = read(tmp_path, image(2, 3, 4), plain("nnet.onnx.layer.ElementwiseAffineLayer", Name="a", **fields)).graph
    assert (node.domain, node.op_type) == ("com.mathworks", "ElementwiseAffineLayer")
    x, scale, bias = np.ones((1, 4, 2, 3)), *map(constant_of, node.inputs[1:])
    expected = (random(1, 1, 4).ravel() if scales else np.ones(4)) + 2 * shifts
    np.testing.assert_allclose((scale * x + bias)[0, :, 1, 2], expected, rtol=1e-6)
