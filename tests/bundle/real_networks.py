"""A network of each kind that others have made, with data. Each function gives the model, the data and its steps."""

import json

import numpy as np
import pytest

from tests.bundle.helpers import Rows
from tests.support import real_file
from workbench import InputError
from workbench.data.loading import open_samples
from workbench.data.preprocessing import PRESETS
from workbench.jobs.reporter import Reporter
from workbench.network.graph import signature_of
from workbench.network.importers.reading import read_network
from workbench.repair.apply import apply_edit
from workbench.repair.edits import Replace, SetShape


def _read(location, shape=None):
    """With MATLAB's own layers replaced."""
    try:
        model = read_network(str(location), Reporter(), may_download=False)[0]
    except InputError:
        pytest.skip(f"needs the weights of {location}")
    for node in [node for node in model.graph if node.domain == "com.mathworks"]:
        replacement = "unpool" if node.op_type == "MaxUnpool" else "affine"
        model = apply_edit(model, Replace(layer=node.name, replacement=replacement))
    return apply_edit(model, SetShape(input=model.graph.inputs[0].name, shape=shape)) if shape else model


def _with_photos(model, steps, count):
    photos = open_samples(str(real_file("photos/validation")), signature_of(model), steps)
    return model, Rows(**photos.read(0, count)), steps


def resnet18():
    return _with_photos(_read("pretrained:resnet18"), PRESETS["imagenet"], 100)


def ultraface():
    steps = PRESETS["none"].edited({"mean": 127, "deviation": 128})
    return _with_photos(_read(real_file("onnx/ultraface_pytorch12.onnx")), steps, 100)


def yaw_agent():
    name = "yaw_ddpg_agent_scaling3.mat"
    seen = np.array([case["observation"] for case in json.loads(real_file("matlab/expected.json").read_text())[name]])
    model = _read(real_file(f"matlab/{name}"))
    (tensor,) = signature_of(model).inputs
    observations = np.random.default_rng(0).normal(seen.mean(axis=0), seen.std(axis=0), (200, seen.shape[1]))
    return model, Rows(**{tensor.name: observations.reshape(200, *tensor.sized()[1:])}), None


def segnet():
    """At 48 × 64 in place of 720 × 960."""
    return _with_photos(_read(real_file("matlab/segnet_mathworks_maxunpool.onnx"), (1, 3, 48, 64)), PRESETS["none"], 8)


REAL_KINDS = {kind.__name__: kind for kind in (resnet18, ultraface, yaw_agent, segnet)}
