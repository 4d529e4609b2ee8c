"""Ties are offered and never made unasked. They are checked when made, and can be undone."""

import shutil

import numpy as np
import onnxruntime
import pytest

from tests.bundle.helpers import imported
from tests.network.importers.matlab import definitions as matlab
from tests.network.importers.matlab.files import dlnetwork, layer, random, sequence, write
from tests.network.importers.matlab.test_policies import agent, function, numeric
from tests.state.networks import POSITIONS, by_hand, decoder, recurrent, steps_for
from tests.support import ROOT, network, workbench, write_network
from workbench import InputError, Workspace
from workbench.repair.state.suggestions import suggested_ties

TIES = {"memory_next": "memory", "count_next": "count"}


@pytest.mark.parametrize(
    ("given", "result", "is_offered"),
    [
        ("state", "stateN", True),
        ("h0", "hn", True),
        ("conv_cache", "conv_cache_out", True),
        ("in_state_2", "out_state_2", True),
        ("filter", "next_filter", True),
        ("image_in", "image_out", False),
        ("state", "action", False),
        ("state_1", "state_2", False),
    ],
)
def test_names_that_differ_only_in_time_are_offered(tmp_path, given, result, is_offered):
    text = f"g (float[N,4] x, float[N,4] {given}) => (float[N,4] {result}) {{ {result} = Add(x, {given}) }}"
    offered = suggested_ties(network(tmp_path, text).graph)
    assert list(map(str, offered)) == [f"{result}={given}"] * is_offered


def test_the_command_offers_ties_makes_them_and_takes_them_out(tmp_path):
    project = tmp_path / "net.wbproj"
    printed = workbench("new", recurrent(tmp_path), "-o", project)
    assert "memory_next=memory count_next=count" in printed.stdout + printed.stderr
    assert workbench("state", project, "--json")["ties"] == []
    assert "Give the output first" in workbench("state", project, "memory=memory_next", status=2).stderr
    workbench("state", project, "--suggested")
    assert len(workbench("state", project, "--json")["ties"]) == 2
    workbench("undo", project)
    assert workbench("state", project, "--json")["ties"] == []


def test_a_tie_that_cannot_hold_is_refused_and_changes_nothing(workspace, tmp_path):
    workspace.set_source(recurrent(tmp_path)).result()
    for ties, options, message in [
        ({"memory_nxt": "memory"}, {}, "memory_next"),
        ({"count_next": "memory"}, {}, "The output is int32, and the input float32"),
        ({"y": "x"}, {}, "The output is N × 2, and the input N × 3"),
        ([("memory_next", "memory"), ("y", "memory")], {}, "is tied already"),
        (TIES, {"limit": 8}, "None of the tied tensors grows"),
        (TIES, {"shown": ["y"]}, "tied output"),
        ("memory_next", {}, "not pairs of names"),
    ]:
        with pytest.raises(InputError, match=message):
            workspace.set_state(ties, **options).result()
    assert not workspace.edits


def test_ties_follow_a_new_name_and_predict_steps_through_the_rows(workspace, tmp_path):
    workspace.set_source(path := recurrent(tmp_path)).result()
    workspace.set_state(TIES).result()
    workspace.rename("memory", "past").result()
    assert [each.input for each in workspace.signature().result().state.tensors] == ["past", "count"]
    steps = steps_for(5)
    rows = {name: np.concatenate([step[name] for step in steps]) for name in steps[0]}
    for _ in range(2):
        found = [each.output for each in workspace.predict(values=rows).result()]
        np.testing.assert_allclose(found, by_hand(path, steps)[:, 0], atol=1e-6)
    assert len(workspace.remove_state().result()) == 2 and workspace.signature().result().state is None


def test_a_cache_is_limited_to_the_positions_that_the_network_knows(workspace, tmp_path):
    workspace.set_source(decoder(tmp_path)).result()
    ties = workspace.suggested_ties().result()
    with pytest.raises(InputError, match=f"takes at most {POSITIONS} positions"):
        workspace.set_state(ties, limit=POSITIONS + 1).result()
    with pytest.raises(InputError, match="also has present_value=past_value"):
        workspace.set_state(ties[:1]).result()
    workspace.set_state(ties).result()
    signature = workspace.signature().result()
    assert signature.state.cache.limit == POSITIONS
    assert [(each.name, each.shape[1]) for each in signature.inputs] == [("input_ids", f"step=1:{POSITIONS}")]
    workspace.set_state(ties, limit=5).result()
    assert workspace.signature().result().state.cache.limit == 5


@pytest.mark.parametrize("target", ["ort-cpu", pytest.param("c", marks=pytest.mark.sweep(1))])
def test_a_matlab_agent_starts_from_its_initial_state(workspace, tmp_path, target):
    weights, hidden, memory = (random(8, 3), random(8, 2), random(8)), random(2), random(2, seed=1)
    fields = dict(zip(("InputWeights", "RecurrentWeights", "Bias"), weights, strict=True))
    lstm = layer("LSTM", "m", NumHiddenUnits=2, InitialHiddenState=hidden, InitialCellState=memory, **fields)
    workspace.set_source(
        write(tmp_path, agent=agent(Actor=function(dlnetwork([sequence(3), lstm]), numeric(2))))
    ).result()
    workspace.set_state(workspace.suggested_ties().result()).result()
    engine, episode = workspace.build(target, "fp32").result(), random(3, 20)
    expected = matlab.lstm(episode, *weights, matlab.sigmoid, np.tanh, hidden, memory).T
    for _ in range(2):
        found = workspace.run(engine.name, {"x": episode.T}).result()
        assert list(found) == ["action"]
        np.testing.assert_allclose(found["action"], expected, atol=1e-5)


def test_a_stored_project_keeps_its_ties_and_its_drift(tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/project_v4", tmp_path / "moved")
    with Workspace(folder / "tied.wbproj") as workspace:
        assert workspace.signature().result().state.cache.limit == 10
        assert workspace.engines[0].accuracy.drift.longest == 8


@pytest.mark.sweep(1)
@pytest.mark.parametrize(("shape", "rows"), [(None, 1), (("1:5", 2, 3), 2), ((5, 2, 3), 2)])
def test_a_layer_with_time_first_goes_on_from_chunk_to_chunk(workspace, tmp_path, shape, rows):
    text = """g (float[T,N,3] x, float[1,N,4] h0) => (float[T,1,N,4] y, float[1,N,4] hn) {
        y, hn = GRU<hidden_size=4>(x, w, r, , , h0)
    }"""
    path = write_network(tmp_path / "gru.onnx", text, {"w": random(1, 12, 3), "r": random(1, 12, 4)})
    workspace.set_source(path, {"x": shape} if shape else {}).result()
    assert workspace.set_state({"hn": "h0"}).result().largest_difference == 0
    workspace.export(workspace.build("ort-cpu").result().name, tmp_path / "bundle").result()
    x, engine = np.float32(random(10, rows, 3)), imported(tmp_path / "bundle").load().network
    given = {"x": x, "h0": np.zeros((1, rows, 4), np.float32)}
    expected = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(["y"], given)[0]
    found = np.concatenate([engine.predict({"x": chunk})["y"] for chunk in np.split(x, 2)])
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert (tmp_path / "bundle/vectors/size_1").exists() == (shape == ("1:5", 2, 3))


def test_a_cache_that_grows_by_less_than_its_steps_needs_them_at_one_length(workspace, tmp_path):
    text = """g (float[N,2,T] x, float[N,2,P] cache) => (float[N,2,1] y, float[N,2,Q] cache_next) {
        k = Conv<strides=[2]>(x, w)  cache_next = Concat<axis=2>(cache, k)  y = ReduceMean<axes=[2]>(cache_next)
    }"""
    workspace.set_source(write_network(tmp_path / "half.onnx", text, {"w": random(2, 2, 1)})).result()
    with pytest.raises(InputError, match="A step of 4 along 'x' adds 2"):
        workspace.set_state({"cache_next": "cache"}).result()
    workspace.set_shapes({"x": ("N", 2, 4)}).result()
    workspace.set_state({"cache_next": "cache"}).result()
    assert workspace.signature().result().state.cache.growth == 2
