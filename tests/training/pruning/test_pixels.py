import numpy as np
import pytest

pytest.importorskip("torch")

from tests.support import network
from workbench.jobs.reporter import Reporter
from workbench.training.pruning import prune
from workbench.training.pruning.importance import Ranking

# Both layers have 32 channels, each of which costs 1,024 multiply-adds.
TEXT = """net (float[N, 2, 16, 16] x) => (float[N, 2, 16, 16] large, float[N, 32, 4, 4] small) {
    a = Conv(x, w1) large = Conv(a, w2)
    b = Conv<strides=[4, 4]>(x, w3) small = Conv(b, w4)
}"""


def test_of_two_layers_that_matter_alike_the_one_with_the_larger_map_loses_more(tmp_path, monkeypatch):
    shapes = {"w1": (32, 2, 1, 1), "w2": (2, 32, 1, 1), "w3": (32, 2, 4, 4), "w4": (32, 32, 1, 1)}
    random = np.random.default_rng(0)
    model = network(tmp_path, TEXT, {name: random.normal(size=shape) for name, shape in shapes.items()})
    losses = np.arange(33.0) ** 2
    monkeypatch.setattr(prune, "rank_channels", lambda _, own, *rest: [Ranking(each, losses) for each in own.groups])
    pruner = prune.Pruner(model, lambda _: {"x": np.ones((1, 2, 16, 16), np.float32)}, (), Reporter())
    weights = pruner.without(pruner.choose(0.5)).graph.initializers
    assert (weights["w1"].shape[0], weights["w3"].shape[0]) == (8, 24)
