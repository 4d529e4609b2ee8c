import numpy as np
import pandas as pd
import pytest

from tests.network.importers.matlab import definitions as matlab
from tests.network.importers.matlab.files import (
    assert_computes,
    cell,
    dense,
    dlnetwork,
    features,
    graph,
    image,
    layer,
    layer_array,
    plain,
    random,
    read,
    run,
    sequence,
    series,
    write,
)
from workbench.base.errors import InputError
from workbench.network.graph import notes_of, outputs_of, tensor_info
from workbench.network.importers.matlab.reader import read_layer, read_mat

WEIGHTS, BIAS, EMPTY = random(2, 3), random(2), np.empty((0, 0))


def classifier():
    names = pd.Categorical(["stop", "go"], categories=["stop", "go"])
    return [
        features(3),
        dense("fc", WEIGHTS, BIAS),
        layer("Tanh", "tanh"),
        layer("Softmax", "scores"),
        layer("ClassificationOutput", "loss", Categories=names),
    ]


@pytest.mark.sweep(6)
@pytest.mark.parametrize("version", ["v7", "v7.3"])
@pytest.mark.parametrize(
    "hold",
    [
        lambda layers: series(*layers),
        lambda layers: layer_array(*layers),
        graph,
        dlnetwork,
        lambda layers: graph(layers[::-1], "scores>loss x>fc tanh>scores fc>tanh", "DAGNetwork"),
        lambda layers: {"results": cell(1.0, series(*layers))},
    ],
)
def test_every_kind_of_network_is_read_from_both_versions(tmp_path, hold, version):
    model = read_mat(write(tmp_path, version, rate=0.1, mine=hold(classifier())))
    assert_computes(model, lambda x: matlab.softmax(np.tanh(WEIGHTS @ x + BIAS)), (3,))
    assert [info.name for info in outputs_of(model)] == ["scores"]
    assert model.graph.meta["workbench.classes"] == ("stop", "go")


def test_layers_without_names_get_some(tmp_path):
    model = read_mat(write(tmp_path, layers=layer_array(features(3, ""), layer("ReLU", ""), layer("ReLU", ""))))
    assert [node.name for node in model.graph] == ["relu", "relu_2"]


def test_weights_that_are_not_finite_are_pointed_out(tmp_path):
    model = read(tmp_path, features(3), dense("fc", WEIGHTS, np.array([1e300, 0])))
    assert "'fc.Bias' holds values that are not finite" in notes_of(model)[0]


def test_a_recurrent_layer_with_no_time_in_its_input_takes_and_returns_its_state(tmp_path):
    weights = {"InputWeights": random(6, 3), "RecurrentWeights": random(6, 2), "Bias": random(6)}
    model = read(tmp_path, features(3), layer("GRU", "m", NumHiddenUnits=2, **weights))
    steps, state = random(3, 4), np.zeros((1, 2))
    for step in steps.T:
        outputs = run(model, [step], state)
        state = outputs["m_hidden_next"]
    expected = matlab.gru(steps, *weights.values(), "after-multiplication")[:, -1]
    np.testing.assert_allclose(outputs["m"], [expected], rtol=1e-4)


def test_a_dlnetwork_gives_the_outputs_that_it_names(tmp_path):
    model = read_mat(write(tmp_path, net=dlnetwork(classifier()[:4], outputs=["tanh", "fc"])))
    outputs = run(model, np.zeros((1, 3)))
    assert list(outputs) == ["tanh", "fc"]
    np.testing.assert_allclose(outputs["tanh"], [np.tanh(BIAS)], rtol=1e-5)


def test_an_unknown_layer_keeps_its_name_and_properties(tmp_path):
    handle = cell({"function_handle": {"function": "sf%0@(x)2*x"}})
    own = plain(
        "my.NoiseLayer", Name="noise", Level=0.5, Range=[1, 2], Mix=random(2, 3), Mode="soft", Rule=handle, Unset=EMPTY
    )
    model = read(tmp_path, features(5), own, dense("fc", WEIGHTS, BIAS))
    node = model.graph[0]
    assert (node.domain, node.op_type, node.name) == ("com.mathworks", "Placeholder", "noise")
    attributes = {name: attribute.value for name, attribute in node.attributes.items()}
    np.testing.assert_array_equal(attributes.pop("Mix").numpy(), random(2, 3))
    assert list(attributes.pop("Range")) == [1, 2]
    assert attributes == {"matlab_class": "my.NoiseLayer", "Level": 0.5, "Mode": "soft", "Rule": "@(x)2*x"}
    assert (tensor_info(node.outputs[0]).dtype, node.outputs[0].shape) == ("float32", None)
    assert outputs_of(model)[0].shape == ("batch", 2)
    assert "'noise' (my.NoiseLayer) is a placeholder" in notes_of(model)[0]


def test_the_layers_after_a_placeholder_are_right_once_it_is_filled(tmp_path):
    filters, weights = random(2, 3, 2, 4), random(3, 2, 4, 5)
    window = {"FilterSize": [2, 3], "Stride": [2, 2], "PaddingMode": "same"}
    model = read(
        tmp_path,
        image(5, 4, 2),
        plain("my.Layer", Name="own"),
        layer("Convolution2D", "conv", Weights=filters, Bias=random(4), **window),
        dense("fc", weights, random(5)),
    )
    node = model.graph[0]
    node.domain, node.op_type = "", "Abs"
    node.attributes.clear()

    def function(x):
        return np.einsum(
            "hwc,hwco->o", matlab.convolve(abs(x), filters, random(4), (2, 2), (0, 1, 0, 1)), weights
        ) + random(5)

    assert_computes(model, function, (5, 4, 2))


def test_a_placeholder_has_all_its_ports_in_order(tmp_path):
    ports = {
        "nnet.layer.Layer.PrivateInputs": cell("value", "key"),
        "nnet.layer.Layer.PrivateOutputs": cell("top", "rest"),
    }
    layers = [
        features(3, "a"),
        features(3, "b"),
        plain("my.Layer", Name="own", **ports),
        layer("ReLU", "r"),
        layer("Tanh", "t"),
    ]
    model = read_mat(write(tmp_path, net=dlnetwork(layers, "a>own/key b>own/value own/rest>r own/top>t")))
    assert [value.name for value in model.graph[0].inputs] == ["b", "a"]
    assert [value.consumers()[0].name for value in model.graph[0].outputs] == ["t", "r"]


@pytest.mark.parametrize(
    ("layers", "reason"),
    [
        ([features(3, Normalization={"Type": "whiten"})], "'whiten'"),
        ([features(3, Normalization=cell({"function_handle": {"function": "@(x)x/2"}}))], "a function"),
        ([features(3), layer("ClippedReLU", "clip", Top=6)], "Ceiling"),
        ([sequence(3), layer("LSTM", "memory", HasStateOutputs=True)], "ports for its state"),
    ],
)
def test_a_setting_that_is_not_read_makes_a_placeholder(tmp_path, layers, reason):
    model = read(tmp_path, *layers)
    assert [node.op_type for node in model.graph] == ["Placeholder"]
    assert reason in notes_of(model)[0]


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (series(features(3), dense("fc", EMPTY, EMPTY)), "'fc' has no values for Weights.\nTrain"),
        (series(features(3), layer("FullyConnected", "fc", Weights=WEIGHTS)), "'fc' has no Bias"),
        (series(features(4), dense("fc", WEIGHTS, BIAS)), "'fc' takes 3 values, but its input is 4"),
        (series(features(3), dense("fc", WEIGHTS, random(5))), "'fc' has Weights of 2×3 for 5 outputs"),
        (series(features(float("nan")), layer("ReLU", "r")), "'x' needs whole numbers"),
        (series(features(3), plain("rl.layer.ScalingLayer", Name="s", Scale=BIAS, Bias=0)), "'s' has a Scale of 2×1"),
        (
            series(image(2, 2, 2), layer("MaxPooling2D", "p", PoolSize=[3, 3], Stride=[1, 1], PaddingSize=[0] * 4)),
            "larger than",
        ),
        (series(layer("ReLU", "r"), layer("Tanh", "t")), "'r' has nothing connected"),
        (plain("SeriesNetwork", Version=1), "has no layers"),
        (plain("dlnetwork", LayerGraph=EMPTY), "has no layers"),
        (plain("DAGNetwork", Layers=layer_array(*classifier())), "no table of connections"),
        (graph(classifier(), "x>fc fc>gone"), "connection to 'gone'"),
        (graph(classifier()[:3], "x>fc fc/side>tanh"), "'fc' has no output named 'side'"),
        (graph(classifier()[:3], "x>fc x>tanh fc>tanh"), "'tanh' has a connection too many"),
        (graph(classifier()[:3], "x>fc x>tanh/in1 fc>tanh/in2"), "'tanh' cannot take the 2 inputs"),
        (graph(classifier()[:4], "tanh>fc fc>tanh tanh>scores"), "in a loop"),
        (graph([features(3), layer("Addition", "sum", NumInputs=2)], "x>sum/in1"), "takes 2 inputs, but has 1"),
        (
            graph([*classifier()[:2], layer("Addition", "sum", NumInputs=2)], "x>fc x>sum/in1 fc>sum/in2"),
            "inputs of 3 and 2",
        ),
    ],
)
def test_a_faulty_network_is_refused_with_the_place_of_the_fault(tmp_path, network, message):
    with pytest.raises(InputError, match=message) as caught:
        read_mat(write(tmp_path, net=network))
    assert "network.mat" in caught.value.problem
    assert caught.value.fix


def test_a_file_with_no_network_says_what_it_holds(tmp_path):
    with pytest.raises(InputError, match=r"It holds: W \(2×1 cell\), b \(2×1 array\), kind \(text\), t \(my.Thing\)"):
        read_mat(write(tmp_path, W=cell(WEIGHTS, WEIGHTS), b=BIAS, kind="relu", t=plain("my.Thing", A=1)))


@pytest.mark.parametrize("version", ["v7", "v7.3"])
@pytest.mark.parametrize("share", [0, 0.05, 0.5, 0.95])
def test_a_file_that_is_cut_short_is_refused(tmp_path, version, share):
    path = write(tmp_path, version, net=series(*classifier()))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match="cut short"):
        read_mat(path)


@pytest.mark.parametrize(
    ("first", "shape", "scale", "axis"),
    [
        (features(3), ("batch", 3), random(3), 1),
        (features(3), None, random(3), 1),
        (image(1, 1, 3), ("batch", 3, 1, 1), random(3).reshape(1, 1, 3), 1),
        (image(1, 1, 3), (1, 3, 1, 1), random(3), 1),
        (image(3, 1, 1), (None, 1, 3, 1), random(3), 2),
        (sequence(3), ("time", "batch", 3), random(3), 2),
    ],
)
def test_one_layer_is_found_by_its_exported_name_and_fits_the_export(tmp_path, first, shape, scale, axis):
    scaling = plain("rl.layer.ScalingLayer", Name="2nd scale-up", Scale=scale, Bias=1.0)
    path = write(tmp_path, other=series(*classifier()), net=series(first, scaling))
    x = random(*(size if isinstance(size, int) else 3 for size in shape or (3, 3)))
    (y,) = run(read_layer(path, "_2nd_scale_up", [shape]), x).values()
    np.testing.assert_allclose(np.moveaxis(y, axis, -1), np.moveaxis(x, axis, -1) * random(3) + 1, rtol=1e-6)


def test_a_loss_layer_alone_passes_its_input_on(tmp_path):
    model = read_layer(write(tmp_path, net=series(*classifier())), "loss", [("batch", 2)])
    np.testing.assert_array_equal(run(model, random(4, 2))["loss"], random(4, 2))


def test_a_layer_that_is_absent_or_unreadable_is_refused(tmp_path):
    path = write(tmp_path, net=series(features(3), plain("my.Layer", Name="my own")))
    with pytest.raises(InputError, match="This one has: x, my_own"):
        read_layer(path, "other", [("batch", 3)])
    with pytest.raises(InputError, match=r"'my own' \(my.Layer\) cannot be read"):
        read_layer(path, "my_own", [("batch", 3)])
