import numpy as np
import pytest

from tests.network.importers.matlab import definitions as matlab
from tests.network.importers.matlab.files import (
    cell,
    dense,
    dlnetwork,
    features,
    graph,
    image,
    layer,
    plain,
    random,
    run,
    saved,
    sequence,
    write,
)
from workbench.base.errors import InputError
from workbench.network.graph import inputs_of, notes_of
from workbench.network.importers.matlab.reader import read_mat

WEIGHTS, BIAS, OBSERVATIONS = random(2, 3), random(2), 2 * random(50, 3)
MEANS = OBSERVATIONS @ WEIGHTS.T + BIAS
LOWER, UPPER = np.array([-1.0, 0.5]), np.array([2.0, 3.0])


def numeric(size, lower=-np.inf, upper=np.inf, suffix="_"):
    limits = {f"LowerLimit{suffix}": lower, f"UpperLimit{suffix}": upper}
    return plain("rl.util.rlNumericSpec", Dimension=[size, 1], **limits)


def finite(elements):
    return plain("rl.util.rlFiniteSetSpec", Elements=elements)


def linear(weights=WEIGHTS, bias=BIAS):
    return [features(3), dense("fc", weights, bias)]


def function(network, action, kind="rlContinuousDeterministicActor", model=None, **properties):
    properties = {"ObservationInfo": numeric(3), "ActionInfo": action, **properties}
    return plain(
        f"rl.function.{kind}",
        Model_=plain("rl.internal.model.DlnetworkLearnableModel", Network_=network, **model or {}),
        **properties,
    )


def agent(kind="rlDDPGAgent", **members):
    return saved(f"rl.agent.{kind}", **members)


def assert_acts(model, expected, *observations):
    outputs = run(model, *observations or [OBSERVATIONS])
    assert list(outputs) == ["action"]
    np.testing.assert_allclose(outputs["action"], expected, rtol=1e-5, atol=1e-5)


def operators(model):
    return [node.op_type for node in model.graph]


def generations():
    old = [image(3, 1, 1), dense("fc", WEIGHTS.T.reshape(3, 1, 1, 2), BIAS, OutputSize=[1, 1, 2])]
    old.append(plain("rl.layer.FcnLossLayer", Name="loss", ResponseNames=np.empty((0, 0))))
    specification, net = numeric(2, LOWER, UPPER, suffix=""), dlnetwork(linear())
    untrained = graph(linear(np.empty((0, 0))))

    def representation(model):
        actor = plain("rl.representation.rlDeterministicActorRepresentation", Model=model, ActionInfo_=specification)
        return {"agent": plain("rl.agent.rlDDPGAgent", Actor=actor)}

    first = saved(
        "rl.util.rlLayerRepresentation",
        rlFunction=untrained,
        adModelExternal=graph(old, None, "DAGNetwork"),
        ActionInfo=specification,
        ActionNames=cell("fc"),
    )
    middle = plain(
        "rl.function.rlContinuousDeterministicActor",
        Model_=saved("rl.internal.model.DLNetworkModel", Net=net),
        ActionInfo=specification,
    )
    data = {
        "PolicyType": "CONTINUOUS_DETERMINISTIC",
        "ActDimensions": cell([2, 1]),
        "LowerLimits": cell(LOWER),
        "UpperLimits": cell(UPPER),
    }
    return {
        "2019": {"agent": plain("rl.agent.rlDDPGAgent", Actor=first)},
        "2019 actor alone": {"mine": first},
        "2020": representation(saved("rl.representation.model.rlLayerModel", DLTModelExternal=graph(old))),
        "2021": representation(saved("rl.representation.model.rlDLNetworkModel", Net=net)),
        "2022": {"agent": agent(Actor=middle)},
        "2024": {"agent": agent(Actor=function(net, numeric(2, LOWER, UPPER)))},
        "2024 actor alone": {"mine": function(net, numeric(2, LOWER, UPPER))},
        "agentData": {"model": net, "policyData": data},
    }


@pytest.mark.parametrize("generation", generations())
def test_every_generation_acts_within_its_limits(tmp_path, generation):
    model = read_mat(write(tmp_path, **generations()[generation]))
    assert_acts(model, np.clip(MEANS, LOWER, UPPER))
    assert operators(model) == ["Gemm", "Max", "Min"]


@pytest.mark.parametrize(
    ("lower", "upper", "extra"),
    [
        (-1.0, 2.0, ["Clip"]),
        (0.0, np.inf, ["Clip"]),
        (-np.inf, np.ones(2), ["Clip"]),
        (-np.inf, np.inf, []),
        (np.array([-np.inf, 0]), np.inf, ["Max"]),
    ],
)
def test_limits_take_the_simplest_layers(tmp_path, lower, upper, extra):
    model = read_mat(write(tmp_path, agent=agent(Actor=function(dlnetwork(linear()), numeric(2, lower, upper)))))
    assert operators(model) == ["Gemm", *extra]
    assert_acts(model, np.clip(MEANS, lower, upper))


@pytest.mark.parametrize("exported", [False, True])
@pytest.mark.parametrize("kind", ["none", "zerocenter", "zscore", "rescale-zero-one", "rescale-symmetric"])
def test_observations_are_clipped_and_then_normalized(tmp_path, kind, exported):
    statistics = {
        "Mean": random(3),
        "StandardDeviation": np.array([2.0, 3, 4]),
        "Min": -2.0,
        "Max": np.array([1.0, 2, 6]),
    }
    lower, upper = np.array([-1, -np.inf, -2]), np.array([1, 2, np.inf])
    if exported:
        normalizer = {"Normalization": cell(kind), **{name: cell(value) for name, value in statistics.items()}}
        limits = {"ObservationLowerLimits": cell(lower), "ObservationUpperLimits": cell(upper)}
        sizes = {"ObsDimensions": cell([3, 1]), "ActDimensions": cell([2, 1])}
        variables = {
            "model": dlnetwork(linear()),
            "policyData": {"PolicyType": "CONTINUOUS_DETERMINISTIC", "Normalizer": normalizer, **limits, **sizes},
        }
    else:
        normalizer = plain("rl.normalizer.rlNormalizer", Normalization_=kind, NormData_=statistics)
        limits = {"EnableInputClipping": True, "LowerLimit": lower, "UpperLimit": upper}
        variables = {
            "agent": agent(
                Actor=function(
                    dlnetwork(linear()), numeric(2), Normalizer_=cell(normalizer), InputLimitData_=cell(limits)
                )
            )
        }
    u = np.clip(OBSERVATIONS, lower, upper)
    unit = (u + 2) / [3, 4, 8]
    seen = {
        "none": u,
        "zerocenter": u - random(3),
        "zscore": (u - random(3)) / [2, 3, 4],
        "rescale-zero-one": unit,
        "rescale-symmetric": 2 * unit - 1,
    }
    assert_acts(read_mat(write(tmp_path, **variables)), seen[kind] @ WEIGHTS.T + BIAS)


def test_observation_limits_that_the_agent_does_not_enforce_are_left_out(tmp_path):
    limits = {"EnableInputClipping": False, "LowerLimit": -1.0, "UpperLimit": 1.0}
    actor = function(
        dlnetwork(linear()), numeric(2), ObservationInfo=numeric(3, -1.0, 1.0), InputLimitData_=cell(limits)
    )
    assert_acts(read_mat(write(tmp_path, agent=agent(Actor=actor))), MEANS)


def test_each_observation_gets_its_own_normalizer(tmp_path):
    layers = [features(1, "a"), features(1, "b"), layer("Concatenation", "join", Dim=1, NumInputs=2)]
    normalizers = [
        plain("rl.normalizer.rlNormalizer", Normalization_="zerocenter", NormData_={"Mean": mean})
        for mean in (10.0, 20.0)
    ]
    actor = function(
        dlnetwork(layers, "a>join/in1 b>join/in2"),
        numeric(2),
        model={"InputOrder_": [2, 1]},
        Normalizer_=cell(*normalizers),
    )
    assert_acts(read_mat(write(tmp_path, agent=agent(Actor=actor))), [[-19, -8]], [[1]], [[2]])


def gaussian(kind, action, **properties):
    layers = [*linear(), dense("spread", random(2, 3, seed=5), BIAS), plain("rl.layer.SoftplusLayer", Name="std")]
    network = dlnetwork(layers, "x>fc x>spread spread>std", outputs=["std", "fc"])
    properties = properties or {"model": {"OutputOrder_": [2, 1]}}
    return agent(kind, Actor=function(network, action, "rlContinuousGaussianActor", **properties))


@pytest.mark.parametrize("properties", [{}, {"ModelOutputMap": {"Mean": "fc", "StandardDeviation": "std"}}])
def test_a_sac_agent_squashes_its_mean(tmp_path, properties):
    model = read_mat(write(tmp_path, agent=gaussian("rlSACAgent", numeric(2, LOWER, UPPER), **properties)))
    assert_acts(model, LOWER + (np.tanh(MEANS) + 1) / 2 * (UPPER - LOWER))
    assert [node.name for node in model.graph][:4] == ["fc", "action_squash", "action_scale", "action_shift"]


def test_a_sac_agent_with_half_bounded_actions_is_not_guessed_at(tmp_path):
    model = read_mat(write(tmp_path, agent=gaussian("rlSACAgent", numeric(2, 0.0))))
    assert operators(model) == ["Gemm", "Placeholder"]


def test_a_ppo_agent_takes_its_mean_and_says_whose_the_limits_are(tmp_path):
    model = read_mat(write(tmp_path, agent=gaussian("rlPPOAgent", numeric(2, LOWER, UPPER))))
    assert_acts(model, np.clip(MEANS, LOWER, UPPER))
    assert "leaves to its environment" in " ".join(notes_of(model))


def test_an_older_stochastic_actor_has_its_means_first(tmp_path):
    network = dlnetwork(linear(np.vstack([WEIGHTS, random(2, 3, seed=5)]), np.tile(BIAS, 2)))
    actor = plain(
        "rl.representation.rlStochasticActorRepresentation", Model=saved("m.Model", Net=network), ActionInfo_=numeric(2)
    )
    assert_acts(read_mat(write(tmp_path, agent=plain("rl.agent.rlPPOAgent", Actor=actor))), MEANS)


def test_a_discrete_actor_takes_its_likeliest_action(tmp_path):
    network = dlnetwork([*linear(), layer("Softmax", "action")])
    actor = function(network, finite(cell([1, 2, 3], [4, 5, 6])), "rlDiscreteCategoricalActor")
    model = read_mat(write(tmp_path, agent=agent("rlPPOAgent", Actor=actor)))
    assert_acts(model, np.array([[1, 2, 3], [4, 5, 6]])[MEANS.argmax(1)])


def test_a_dqn_agent_takes_its_best_action_and_offers_its_critic(tmp_path):
    path = write(
        tmp_path,
        agent=agent("rlDQNAgent", Critic=function(dlnetwork(linear()), finite([-10, 10]), "rlVectorQValueFunction")),
    )
    assert_acts(read_mat(path), np.array([[-10], [10]])[MEANS.argmax(1)])
    np.testing.assert_allclose(run(read_mat(path, "critic"), OBSERVATIONS)["fc"], MEANS, rtol=1e-5, atol=1e-5)


def test_a_critic_of_one_action_at_a_time_is_asked_about_each(tmp_path):
    first, second, actions = random(8, 4), random(1, 8), np.array([-1.0, 0.5, 2.0])
    layers = [features(1, "action"), features(3), layer("Concatenation", "join", Dim=1, NumInputs=2)]
    layers += [dense("hidden", first, np.zeros(8)), layer("Tanh", "tanh"), dense("q", second, 0.0)]
    network = dlnetwork(layers, "x>join/in1 action>join/in2 join>hidden hidden>tanh tanh>q")
    critic = function(network, finite(actions), "rlQValueFunction", ModelInputMap={"Observation": "x"})
    best = [[max(actions, key=lambda a: (second @ np.tanh(first @ [*x, a])).item())] for x in OBSERVATIONS]
    assert len(np.unique(best)) > 1
    assert_acts(read_mat(write(tmp_path, agent=agent("rlDQNAgent", Critic=critic))), best)


@pytest.mark.parametrize(
    "mode", ["LSTM", "after-multiplication", "before-multiplication", "recurrent-bias-after-multiplication"]
)
def test_a_recurrent_policy_takes_and_returns_its_state(tmp_path, mode):
    kind, rows = ("LSTM", 8) if mode == "LSTM" else ("GRU", 6)
    weights = random(rows, 3), random(rows, 2), random(rows * (1 + mode.startswith("recurrent")))
    fields = dict(zip(("InputWeights", "RecurrentWeights", "Bias"), weights, strict=True))
    memory = layer(kind, "m", NumHiddenUnits=2, **fields, **({} if kind == "LSTM" else {"ResetGateMode": mode}))
    model = read_mat(write(tmp_path, agent=agent(Actor=function(dlnetwork([sequence(3), memory]), numeric(2)))))

    names = ["m_hidden", "m_cell"][: 1 + (kind == "LSTM")]
    assert [(info.name, info.shape) for info in inputs_of(model)] == [
        ("x", ("batch", 3)),
        *((name, ("batch", 2)) for name in names),
    ]
    episode, states = OBSERVATIONS[:5].T, [np.zeros((1, 2))] * len(names)
    expected = matlab.lstm(episode, *weights) if kind == "LSTM" else matlab.gru(episode, *weights, mode)
    for observation, action in zip(episode.T, expected.T, strict=True):
        outputs = run(model, [observation], *states)
        states = [outputs[f"{name}_next"] for name in names]
        np.testing.assert_allclose(outputs["action"], [action], rtol=1e-4, atol=1e-5)


def test_an_unknown_kind_of_exported_policy_ends_in_a_placeholder(tmp_path):
    model = read_mat(write(tmp_path, model=dlnetwork(linear()), policyData={"PolicyType": "NOVEL"}))
    assert operators(model) == ["Gemm", "Placeholder"]
    assert model.graph[-1].attributes["matlab_class"].value == "NOVEL"


def test_the_actor_is_the_default_and_the_others_can_be_chosen(tmp_path):
    critics = [
        function(dlnetwork(linear(WEIGHTS[at : at + 1], BIAS[at : at + 1])), numeric(2), "rlValueFunction")
        for at in (0, 1)
    ]
    whole = agent("rlTD3Agent", Critic=cell(*critics), Actor=function(dlnetwork(linear()), numeric(2)))
    path = write(tmp_path, first=graph(linear(-WEIGHTS)), second=dlnetwork(linear(2 * WEIGHTS)), trained=whole)
    model = read_mat(path)
    assert model.graph.meta["workbench.parts"] == ("actor", "second", "critic1", "critic2", "first")
    assert_acts(model, MEANS)
    np.testing.assert_allclose(run(read_mat(path, "critic2"), OBSERVATIONS)["fc"], MEANS[:, 1:], rtol=1e-5, atol=1e-5)
    with pytest.raises(InputError, match="Did you mean 'critic2'"):
        read_mat(path, "critic22")


def test_several_agents_are_told_apart_by_their_variables(tmp_path):
    left, right = (
        agent(Actor=function(dlnetwork(linear(sign * WEIGHTS, sign * BIAS)), numeric(2))) for sign in (1, -1)
    )
    model = read_mat(write(tmp_path, left=left, right=right), "right.actor")
    assert model.graph.meta["workbench.parts"] == ("left.actor", "right.actor")
    assert_acts(model, -MEANS)


def test_a_network_that_does_not_fit_its_action_is_refused(tmp_path):
    with pytest.raises(InputError, match="gives 2 values for an action of 3"):
        read_mat(write(tmp_path, agent=agent(Actor=function(dlnetwork(linear()), numeric(3)))))
