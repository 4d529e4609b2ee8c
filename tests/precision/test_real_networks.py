"""int8 with no settings, from a source to an engine."""

import numpy as np
import pytest

from tests.precision.engines import CPU_TARGETS
from tests.support import FIXTURES, real_file
from workbench.base.errors import WorkbenchError


@pytest.mark.sweep(1)
@pytest.mark.parametrize("target", CPU_TARGETS)
def test_the_cart_pole_policy_gives_nan_for_a_sensor_that_does(workspace, tmp_path, target):
    workspace.set_source("sample:cartpole").result()
    workspace.repair(target).result()
    np.save(tmp_path / "x.npy", np.random.default_rng(0).uniform(-0.2, 0.2, (64, 4)))
    workspace.set_data(calibration=tmp_path / "x.npy").result()
    engine = workspace.build(target, "int8", plain=True).result()
    assert engine.build.outcome.ran_in == "int8"
    action = workspace.run(engine.name, {"observation": [[0, 0, np.nan, 0], [0, 0, 0.05, 0]]}).result()["action"]
    np.testing.assert_allclose(action.ravel(), [np.nan, 6.15], atol=0.3)


def test_a_calibration_file_of_the_first_format_builds(workspace):
    workspace.set_source("sample:cartpole").result()
    workspace.repair("ort-cpu").result()
    workspace.load_calibration(FIXTURES / "calibration_v1.json").result()
    engine = workspace.build("ort-cpu", "int8").result()
    assert engine.build.outcome.ran_in == "int8"
    action = workspace.run(engine.name, {"observation": [[0, 0, 0.05, 0]]}).result()["action"]
    assert action.item() == pytest.approx(6.15, abs=0.3)


def test_the_biped_agent_keeps_its_small_observations(workspace, tmp_path):
    """With every layer in int8. Its actions span 60, and switch steeply between their limits."""
    x = np.random.default_rng(0).normal(size=(1300, 9)) * [0.1, 1, 0.5, 2, 0.3, 3, 1, 10, 10]
    workspace.set_source(real_file("matlab/biped_ddpg_agent_2019_scaling30.mat")).result()
    workspace.repair("ort-cpu").result()
    np.save(tmp_path / "x.npy", x[:300])
    workspace.set_data(calibration=tmp_path / "x.npy").result()
    engines = [
        workspace.build("ort-cpu", precision, plain=precision == "int8").result() for precision in ("fp32", "int8")
    ]
    assert engines[1].build.outcome.ran_in == "int8"
    inputs = {workspace.inspect().result().inputs[0].name: x[300:]}
    exact, rounded = (workspace.run(engine.name, inputs).result().popitem()[1] for engine in engines)
    assert np.mean(np.abs(rounded - exact) < 3) > 0.95


@pytest.mark.pool("real networks")
@pytest.mark.sweep(1)
@pytest.mark.parametrize("target", CPU_TARGETS)
@pytest.mark.parametrize("name", ["efficientnet-b0", "mobilenetv3-small"])
def test_a_mobile_network_agrees_with_fp32(workspace, name, target):
    photos = {purpose: real_file(f"photos/{purpose}/labels.csv").parent for purpose in ("calibration", "validation")}
    try:
        workspace.set_source(f"pretrained:{name}").result()
    except WorkbenchError as error:
        pytest.skip(f"needs the weights: {error.problem}")
    workspace.set_data(**photos).result()
    written = workspace.build(target, "int8").result().build.written
    assert written.int8_work > 0.4 * written.work
    assert workspace.validate().result()[0].accuracy.agreement >= 95
