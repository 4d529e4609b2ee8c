"""Networks made by other people. `--whole-sweeps` takes all, and the large ones need a GPU."""

import numpy as np
import pytest

from tests.compiler.networks import assert_close
from tests.support import real_file
from tests.targets.vulkan.helpers import probed
from tests.workspace.test_real_networks import SHAPES
from workbench import InputError
from workbench.jobs.reporter import Reporter
from workbench.network.importers.reading import read_network


def test_resnet_18_in_fp16_agrees_with_fp32_on_the_photos(workspace):
    if probed().devices[0].is_software:
        pytest.skip("needs a GPU: a software driver would take many minutes")
    photos = real_file("photos/validation")
    try:
        read_network("pretrained:resnet18", Reporter(), may_download=False)
    except InputError:
        pytest.skip("needs the weights of pretrained:resnet18")
    workspace.set_source("pretrained:resnet18").result()
    workspace.set_data(validation=photos, preprocess="imagenet").result()
    (engine,) = workspace.validate(workspace.build("vulkan", "fp16").result().name).result()
    ran_in = engine.build.outcome.ran_in
    print(f"{ran_in} on {engine.ran_on}: {engine.accuracy.agreement}% of {engine.accuracy.samples} photos agree")
    assert ran_in.startswith("fp16") and not engine.accuracy.is_emulated
    assert engine.accuracy.samples == 400 and engine.accuracy.agreement >= 99


@pytest.mark.pool("real networks")
@pytest.mark.sweep(1)
@pytest.mark.parametrize(
    "name", ["onnx/mnist_cntk.onnx", "matlab/yaw_ddpg_agent_scaling3.mat", "matlab/traffic_cnn.onnx"]
)
def test_it_builds_and_matches_onnx_runtime(workspace, name):
    workspace.set_source(real_file(name), SHAPES.get(name)).result()
    assert workspace.repair("vulkan").result().blockers == ()
    engine = workspace.build("vulkan").result()
    draw = np.random.default_rng(0).standard_normal
    inputs = {x.name: draw(x.shape).astype(x.dtype) for x in engine.build.signature_at(1).inputs}
    expected = workspace.run(workspace.build("ort-cpu").result().name, inputs).result()
    assert_close(workspace.run(engine.name, inputs).result(), expected, 1e-4)
