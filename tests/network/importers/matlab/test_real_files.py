import json

import numpy as np
import pytest

from tests.network.importers.matlab.files import random, run
from tests.support import real_file
from workbench.base.errors import InputError
from workbench.network.graph import inputs_of, notes_of
from workbench.network.importers.matlab.reader import read_layer, read_mat
from workbench.network.importers.onnx_file import read_onnx

LIMITS = {
    "yaw_ddpg_agent_scaling3.mat": (-3, 3),
    "yaw_agentData_scaling3.mat": (-3, 3),
    "biped_ddpg_agent_2019_scaling30.mat": (-30, 30),
    "pi_td3_agent_2026.mat": (-1, 1),
    "simreal_ddpg_agent_R2021b.mat": (0, 1),
}
STOCHASTIC = ["pi_sac_agent_2026.mat", "pendulum_agentData_gaussian_softplus.mat"]


@pytest.mark.parametrize("name", LIMITS)
def test_an_actor_gives_its_recorded_values(name):
    cases = json.loads(real_file("matlab/expected.json").read_text())[name]
    actions = run(read_mat(real_file(f"matlab/{name}")), [case["observation"] for case in cases])["action"]
    np.testing.assert_allclose(actions, np.clip([case["network_output"] for case in cases], *LIMITS[name]), rtol=1e-5)


def test_a_classifier_matches_matlabs_own_export():
    model = read_mat(real_file("matlab/traffic_cnn_SeriesNetwork.mat"))
    export = read_onnx(real_file("matlab/traffic_cnn.onnx"))
    images = np.random.default_rng(0).uniform(0, 255, (8, 3, 50, 20)) * np.linspace(0.1, 1, 8).reshape(-1, 1, 1, 1)
    np.testing.assert_allclose(run(model, images)["SoftMax"], run(export, images)["SoftMax"], rtol=0, atol=1e-4)
    assert model.graph.meta["workbench.classes"] == ("0", "1", "2", "3", "4")


@pytest.mark.parametrize("name", STOCHASTIC)
def test_a_stochastic_actor_gives_one_action_within_its_limits(name):
    model = read_mat(real_file(f"matlab/{name}"))
    outputs = run(model, 10 * random(100, inputs_of(model)[0].shape[1]))
    assert list(outputs) == ["action"]
    assert 0 < np.abs(outputs["action"]).max() <= 1
    assert ("action_squash" in [node.name for node in model.graph]) == ("sac" in name)


def test_every_network_of_an_agent_runs():
    path = real_file("matlab/biped_ddpg_agent_2019_scaling30.mat")
    widths = {}
    for part in read_mat(path).graph.meta["workbench.parts"]:
        model = read_mat(path, part)
        (output,) = run(model, *(random(2, info.shape[1]) for info in inputs_of(model))).values()
        widths[part] = output.shape[1]
    assert widths == {"actor": 2, "critic": 1, "target_actor": 2, "target_critic": 1}


def test_an_older_policy_file_says_that_it_holds_no_limits():
    model = read_mat(real_file("matlab/simreal_policy_DAGNetwork.mat"))
    assert run(model, random(4, 2))["action"].shape == (4, 1)
    assert "network alone" in notes_of(model)[0]


def test_an_agents_scaling_layer_is_read_alone():
    model = read_layer(real_file("matlab/biped_ddpg_agent_2019_scaling30.mat"), "ActorScaling", [("batch", 2, 1, 1)])
    np.testing.assert_allclose(run(model, random(3, 2, 1, 1))["ActorScaling"], 30 * random(3, 2, 1, 1), rtol=1e-6)


@pytest.mark.parametrize("name", ["acc_controller_plain_arrays.mat", "nav_rl_actor_plain_arrays.mat"])
def test_plain_arrays_are_listed(name):
    with pytest.raises(InputError, match=r"holds no network\. It holds: W \(\d×\d cell\)"):
        read_mat(real_file(f"matlab/{name}"))
