"""MAT-files with objects laid out as MATLAB saves them, and running what is read from them."""

from itertools import pairwise
from unittest.mock import patch

import matio
import numpy as np
import pandas as pd
from matio.subsystem import MatSubsystem
from matio.utils.matclass import MatlabOpaque, MatlabOpaqueArray

from workbench.network.graph import inputs_of
from workbench.network.importers.matlab.reader import read_mat
from workbench.network.reference.evaluator import Reference
from workbench.network.reference.interpreter import NodeInterpreter


def random(*shape, seed=0):
    """The same numbers for the same shape and seed."""
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def stored(value):
    """MATLAB has no scalars and no 1-D arrays, and drops trailing dimensions of one."""
    if isinstance(value, dict):
        struct = np.empty((1, 1), [(name, object) for name in value])
        for name, member in value.items():
            struct[name][0, 0] = stored(member)
        return struct
    if isinstance(value, bool | int | float | list):
        value = np.array(value, bool if isinstance(value, bool) else float, ndmin=2)
    if type(value) is np.ndarray and value.dtype.kind in "bf":
        value = value.reshape(-1, 1) if value.ndim < 2 else value
        while value.ndim > 2 and value.shape[-1] == 1:
            value = value[..., 0]
    return value


def cell(*members):
    array = np.empty((len(members), 1), object)
    for at, member in enumerate(members):
        array[at, 0] = stored(member)
    return array


def plain(matlab_class, **properties):
    return MatlabOpaque({name: stored(value) for name, value in properties.items()}, matlab_class)


def saved(matlab_class, **fields):
    """An object of a class that saves itself."""
    return plain(matlab_class, any=fields)


def layer(kind, name, **fields):
    learnable = ("Weights", "Bias", "InputWeights", "RecurrentWeights", "InputProjector", "OutputProjector")
    fields = {key: {"Value": value} if key in learnable else value for key, value in fields.items()}
    return saved(f"nnet.cnn.layer.{kind}Layer", Name=name, **fields)


def features(size, name="x", **fields):
    return layer("FeatureInput", name, InputSize=size, **fields)


def image(*size, name="x", **fields):
    return layer("ImageInput", name, InputSize=list(size), **fields)


def sequence(*size, name="x", **fields):
    return layer("SequenceInput", name, InputSize=list(size), **fields)


def dense(name, weights, bias, **fields):
    return layer("FullyConnected", name, Weights=weights, Bias=bias, **fields)


def layer_array(*layers):
    return MatlabOpaqueArray(cell(*layers), "nnet.cnn.layer.Layer")


def series(*layers):
    return saved("SeriesNetwork", Layers=layer_array(*layers))


def graph(layers, connections=None, matlab_class="nnet.cnn.LayerGraph"):
    """Connections are written `a>b c>d/in2`. Without them, the layers are a chain."""
    if connections is None:
        fields = [one.properties.get("any") for one in layers]
        names = [
            one.properties["Name"] if own is None else own["Name"][0, 0]
            for one, own in zip(layers, fields, strict=True)
        ]
        connections = " ".join(f"{a}>{b}" for a, b in pairwise(names))
    pairs = [pair.split(">") for pair in connections.split()]
    table = pd.DataFrame(pairs, columns=["Source", "Destination"], dtype=object)
    return saved(matlab_class, Layers=layer_array(*layers), Connections=table)


def dlnetwork(layers, connections=None, outputs=()):
    return saved(
        "dlnetwork", LayerGraph=graph(layers, connections), **({"OutputNames": cell(*outputs)} if outputs else {})
    )


def write(folder, version="v7", **variables):
    path, serialize = folder / "network.mat", MatSubsystem.serialize_nested_props

    def with_arrays(subsystem, value):
        """mat-io takes an array of objects inside an object for a cell."""
        is_array = isinstance(value, MatlabOpaqueArray)
        return subsystem.set_object_metadata(value) if is_array else serialize(subsystem, value)

    with patch.object(MatSubsystem, "serialize_nested_props", with_arrays):
        matio.save_to_mat(str(path), {name: stored(value) for name, value in variables.items()}, version=version)
    return path


def read(folder, *layers):
    return read_mat(write(folder, net=series(*layers)))


def run(model, *arrays):
    """The outputs by name, for inputs in order."""
    inputs = {info.name: np.asarray(array, np.float32) for info, array in zip(inputs_of(model), arrays, strict=True)}
    has_matlab_layers = any(node.domain for node in model.graph)
    return (NodeInterpreter if has_matlab_layers else Reference)(model).run(inputs)


def to_onnx(observations, time=False):
    """From a list of observations, each spatial × channels (× time) as in MATLAB."""
    return np.stack([np.moveaxis(one, -2 if time else -1, 0) for one in observations])


def assert_computes(model, function, size, time_in=False, time_out=False):
    """`function` takes and gives one observation in MATLAB's layout."""
    observations = [random(*size, seed=seed) for seed in (1, 2, 3)]
    given = to_onnx(observations, time_in)
    if len(inputs_of(model)[0].shape) == 2:
        given = given.reshape(3, -1)
    (actual,) = run(model, given).values()
    expected = to_onnx([function(one.astype(float)) for one in observations], time_out)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-5)
    declared = model.graph.outputs[0].shape
    assert declared[0].value == "batch"
    assert all(said == found for said, found in zip(declared, actual.shape, strict=True) if isinstance(said, int))
